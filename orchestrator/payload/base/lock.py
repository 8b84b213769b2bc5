"""A lock that excludes across nodes on NFS, Lustre and GPFS, where flock may not.

The lock is a directory holding one empty file, whose name says who owns it. It is taken by renaming a
prepared directory into place, and taken over from a dead owner by renaming that file. So there is never a
lock without an owner, only one of several heirs wins, and taking over needs no free space. A lock is as open as
the folder that holds it, whatever the umask, so whoever may take it may also take it over.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import threading
import time
from pathlib import Path
from typing import Callable, NamedTuple

from . import files, slurm

HEARTBEAT_SECONDS = 5.0
# Twice the time for which NFS may cache a file's attributes.
SILENCE_SECONDS = 120.0
_JOB_POLL_SECONDS = 60.0
# NFS gives the second for what another node has just removed.
_GONE = (errno.ENOENT, errno.ESTALE)


class LockBusyError(Exception):
    """Somebody else holds the lock."""


class Owner(NamedTuple):
    host: str
    pid_space: str
    pid: str
    started: str
    job: str
    token: str

    @classmethod
    def me(cls) -> Owner:
        host, pid = os.uname().nodename.replace("+", "-"), os.getpid()
        return cls(host, pid_space(), str(pid), start_time(pid) or "", slurm.this_job(), os.urandom(4).hex())

    @property
    def is_my_user(self) -> bool:
        return self.pid_space.rpartition(".")[2] == str(os.getuid())

    def process_lives(self) -> bool | None:
        """Return whether the owner's process is still there, or None if that cannot be seen from here."""
        if not self.pid_space or self.pid_space.rpartition(".")[0] != pid_space().rpartition(".")[0]:
            return None
        started = start_time(int(self.pid))
        if started is not None or self.is_my_user:
            return started == self.started
        # Login nodes often hide other users' processes in /proc.
        try:
            os.getpgid(int(self.pid))
        except ProcessLookupError:
            return False
        return None

    def __str__(self) -> str:
        job = f" (job {self.job.partition('@')[0]})" if self.job else ""
        return f"process {self.pid} on {self.host}{job}"


def pid_space() -> str:
    """Return the boot and namespace within which process ids mean something, and the user who looks."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot[:13]}.{os.stat('/proc/self/ns/pid').st_ino}.{os.getuid()}"
    except OSError:
        return ""


def start_time(pid: int) -> str | None:
    """Tells a process from a later one with its id. None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] == b"Z" else fields[19].decode()


class Lock:
    """Use as a context manager. `patience` is how many seconds to wait for a living owner.

    Telling whether an owner on another node lives can take longer; `outwait_silence` waits for that too.
    """

    def __init__(
        self,
        path: Path,
        patience: float = 3600.0,
        on_wait: Callable[[str], None] | None = None,
        silence: float = SILENCE_SECONDS,
        outwait_silence: bool = False,
    ) -> None:
        self.path = path
        self._patience = patience
        self._on_wait = on_wait
        self._silence = silence
        self._outwait_silence = outwait_silence
        self._owner_lives = False
        self._mine = path / "+".join(Owner.me())
        self._released = threading.Event()
        self._last_beat: tuple[object, float] = (None, 0.0)
        self._job: tuple[str, bool | None, float] = ("", None, 0.0)

    def __enter__(self) -> Lock:
        begun, pause = time.monotonic(), 0.02
        while not self._try_to_take():
            waited = time.monotonic() - begun
            if waited >= self._patience and (self._owner_lives or not self._outwait_silence):
                raise LockBusyError(f"{self.path} is held by {self._holder()}")
            if self._on_wait and waited > 2:
                self._on_wait(f"waiting for {self._holder()}, which holds {self.path}")
                self._on_wait = None
            time.sleep(pause)
            pause = min(pause * 1.5, 1.0)
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with contextlib.suppress(OSError):
            self._mine.unlink()
            self.path.rmdir()

    def confirm(self) -> None:
        """Raise if the lock was taken over while this process was stopped."""
        if not self._mine.exists():
            raise LockBusyError(f"{self.path} was taken over by {self._holder()}")

    def _names(self) -> list[str]:
        try:
            return sorted(os.listdir(self.path))
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return []

    def _holder(self) -> str:
        owner = _parse(next(iter(self._names()), ""))
        return str(owner) if owner else "another process"

    def _try_to_take(self) -> bool:
        names = self._names()
        if not names:
            self._create()
        elif self._is_dead(names[0]):
            self._take_over(names[0])
        return self._mine.exists()

    def _take_over(self, name: str) -> None:
        try:
            os.rename(self.path / name, self._mine)
        except PermissionError:
            # A lock that is closed to this user can only be moved aside. It stays there under its owner's
            # token, so the same rename by a second heir fails instead of moving the next owner's lock.
            if self._rename_folder(self.path, f".{self.path.name}.{name.rpartition('+')[2]}.dead"):
                self._create()
        except OSError as error:
            if error.errno not in _GONE:
                raise

    def _rename_folder(self, folder: Path, name: str) -> bool:
        """Return False if somebody else was first."""
        try:
            os.rename(folder, self.path.with_name(name))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, *_GONE):
                raise
            return False
        return True

    def _create(self) -> None:
        draft = files.aside(self.path)
        try:
            draft.mkdir(parents=True)
            (draft / self._mine.name).touch()
            _open_like_its_parent(draft)
            self._rename_folder(draft, self.path.name)
        except FileNotFoundError:
            pass  # Another process has tidied the draft away.
        finally:
            files.remove(draft)

    def _is_dead(self, name: str) -> bool:
        owner, now = _parse(name), time.monotonic()
        lives = owner.process_lives() if owner else None
        if lives is not None:
            self._owner_lives = lives
            return not lives
        if owner and owner.job:
            if self._job[0] != name or now - self._job[2] > _JOB_POLL_SECONDS:
                self._job = (name, slurm.has_processes(owner.job, owner.is_my_user), now)
            if self._job[1] is not None:
                self._owner_lives = self._job[1]
                return not self._owner_lives
        # Clocks differ between nodes, so watch for a change instead of comparing times.
        try:
            beat = (name, (self.path / name).stat().st_mtime_ns)
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return False
        if beat != self._last_beat[0]:
            self._owner_lives = self._last_beat[0] is not None
            self._last_beat = (beat, now)
        return now - self._last_beat[1] > self._silence

    def _beat(self) -> None:
        while not self._released.wait(min(HEARTBEAT_SECONDS, self._silence / 4)):
            with contextlib.suppress(OSError):
                os.utime(self._mine)


def _open_like_its_parent(folder: Path) -> None:
    """Give the folder and its files the parent's group and mode. An heir must be able to touch the file."""
    parent = folder.parent.stat()
    if parent.st_mode & stat.S_ISVTX:
        return  # In a folder like /tmp, nobody may remove another user's files.
    for path in [folder, *folder.iterdir()]:
        with contextlib.suppress(OSError):
            os.chown(path, -1, parent.st_gid)
        with contextlib.suppress(OSError):
            path.chmod((parent.st_mode | stat.S_IRWXU) & (0o777 if path is folder else 0o666))


def _parse(name: str) -> Owner | None:
    fields = name.split("+")
    return Owner(*fields) if len(fields) == len(Owner._fields) and fields[2].isdigit() else None
