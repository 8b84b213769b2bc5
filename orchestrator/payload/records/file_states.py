"""What a path holds, in the four ways in which a process can ask: its content, kind, listing and link."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Dict

from ..base import files
from ..base.watcher_calls import UNWATCHED, status_of
from .places import Places, is_below

ABSENT, FOLDER = "absent", "folder"
CHANGED_MEANWHILE = "changed during the build"
"""The state of a path that had several. It equals no later state."""
CPU_FILE = "/proc/cpuinfo"

_MEMO_FILE = "hpcbuild-checksums.json"
_MOST_REMEMBERED = 30_000
_BLOCK = 1 << 20
_LARGEST_RELOCATED = 64 << 20
_COARSEST_CLOCK_SECONDS = 2


@dataclass
class FileStates:
    """The answers that some processes got, by path."""

    files: Dict[str, str] = field(default_factory=dict)
    """The checksum of each file that was read, run or mapped."""
    kinds: Dict[str, str] = field(default_factory=dict)
    """For paths that were only tested: absent, a folder, or a file's size and whether it can be run."""
    listings: Dict[str, str] = field(default_factory=dict)
    links: Dict[str, str] = field(default_factory=dict)

    def tables(self) -> tuple[dict[str, str], ...]:
        return self.files, self.kinds, self.listings, self.links

    def paths(self) -> set[str]:
        return {path for table in self.tables() for path in table}

    def only(self, is_kept: Callable[[str], bool]) -> FileStates:
        """Return the states of the paths that pass a test."""
        result = FileStates()
        for mine, theirs in zip(self.tables(), result.tables()):
            theirs.update((path, state) for path, state in mine.items() if is_kept(path))
        return result

    def merge(self, other: FileStates) -> None:
        for mine, theirs in zip(self.tables(), other.tables()):
            for path, state in theirs.items():
                note_state(mine, path, state)

    def mapped(self, change: Callable[[str], str]) -> FileStates:
        """Return the same with other paths, such as those that fit every env."""
        result = FileStates()
        for mine, theirs in zip(self.tables(), result.tables()):
            for path, state in mine.items():
                if mine is self.links:
                    state = change(state)
                note_state(theirs, change(path), state)
        return result


def note_state(table: dict[str, str], path: str, state: str) -> None:
    if table.setdefault(path, state) != state:
        table[path] = CHANGED_MEANWHILE


def identity(status: os.stat_result) -> str:
    """Return what changes whenever the file is written or replaced."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def kind_of(status: os.stat_result | None) -> str:
    if status is None:
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    kind = "program" if status.st_mode & stat.S_IXUSR else "file"
    return f"{kind} of {status.st_size} bytes"


def link_target(path: str) -> str | None:
    try:
        return os.readlink(path, dir_fd=UNWATCHED)
    except OSError:
        return None


def names_in(folder: str) -> list[str]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY, dir_fd=UNWATCHED)
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)


def listing_of(folder: str) -> str:
    """Return a checksum of the names in a folder. Python adds `__pycache__` whenever it likes."""
    try:
        return files.digest(sorted(set(names_in(folder)) - {"__pycache__"}))[:32]
    except OSError:
        return ABSENT


class Disk:
    """Answers questions about files with few system calls, since those are slow on a shared file system.

    It lists a folder once for all the names that it lacks, and keeps checksums in `memo_folder` for as long
    as their files are untouched. Make a new one when files may have changed.
    """

    def __init__(self, prefix: str, memo_folder: str, scratch: str = "") -> None:
        self._prefix = prefix
        self._scratch = [scratch] if scratch else []
        self._memo_file = Path(memo_folder, _MEMO_FILE) if memo_folder else None
        self._memo: dict[str, str] | None = None
        self._learnt: dict[str, str] = {}
        self._statuses: dict[str, os.stat_result | None] = {}
        self._names: dict[str, frozenset[str] | None] = {}

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            self._statuses[path] = status_of(path)
        return self._statuses[path]

    def names(self, folder: str) -> frozenset[str] | None:
        """Return the names in `folder`, or None if it can only be asked for them one by one."""
        if folder not in self._names:
            try:
                self._names[folder] = frozenset(names_in(folder) if self._may_exist(folder) else ())
            except (FileNotFoundError, NotADirectoryError):
                self._names[folder] = frozenset()
            except OSError:
                self._names[folder] = None
        return self._names[folder]

    def _may_exist(self, folder: str) -> bool:
        """Ask the parent's listing only below what is listed anyway: /home is long, and may hide automounts."""
        parent = folder
        while parent.count("/") > 1:
            parent, _, name = parent.rpartition("/")
            if parent in self._names:
                listed = self._names[parent]
                return listed is None or name in listed or parent.count("/") < 3
        return True

    def lacks(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        names = self.names(folder) if folder.count("/") > 1 else None
        if names is not None and name not in names:
            return True
        return self.status(path) is None

    def is_file(self, path: str) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def checksum(self, path: str) -> str:
        status = self.status(path)
        if status is None or not stat.S_ISREG(status.st_mode):
            return kind_of(status)
        if path == CPU_FILE:
            return _cpu_features()
        if is_below(path, self._scratch):
            return self._read_checksum(path, status.st_size)
        key = f"{identity(status)} {status.st_ctime_ns} {path}"
        known = self._learnt.get(key) or self._remembered().get(key)
        if known:
            return known
        checksum = self._read_checksum(path, status.st_size)
        # A file that is written again within one tick of the clock keeps its times.
        if checksum != ABSENT and time.time() - status.st_ctime > _COARSEST_CLOCK_SECONDS:
            self._learnt[key] = checksum
        return checksum

    def _read_checksum(self, path: str, size: int) -> str:
        hasher = hashlib.sha256()
        try:
            with open(os.open(path, os.O_RDONLY, dir_fd=UNWATCHED), "rb", buffering=0) as stream:
                if is_below(path, [self._prefix]) and size < _LARGEST_RELOCATED:
                    hasher.update(self._without_prefix(stream.readall()))
                else:
                    for block in iter(lambda: stream.read(_BLOCK), b""):
                        hasher.update(block)
        except OSError:
            return ABSENT
        return hasher.hexdigest()[:32]

    def _without_prefix(self, content: bytes) -> bytes:
        """Installers write the env's path into scripts, and conda into binaries too, padded with zeros."""
        prefix = os.fsencode(self._prefix)
        if prefix not in content:
            return content
        return content.replace(prefix, b"$PREFIX").replace(b"\0", b"")

    def _remembered(self) -> dict[str, str]:
        if self._memo is None:
            self._memo = self._read_memo()
        return self._memo

    def _read_memo(self) -> dict[str, str]:
        record = files.read_json_if_sound(self._memo_file) if self._memo_file else None
        checksums = record.get("checksums") if record else None
        return checksums if isinstance(checksums, dict) else {}

    def remember(self) -> None:
        """Add the new checksums to the memo. If two processes do so at once, some are only computed again."""
        if not self._learnt or self._memo_file is None:
            return
        newest = list({**self._read_memo(), **self._learnt}.items())[-_MOST_REMEMBERED:]
        self._memo, self._learnt = dict(newest), {}
        with contextlib.suppress(OSError), files.replacing(self._memo_file) as draft:
            draft.write_text(json.dumps({"format": files.FORMAT, "checksums": self._memo}))

    def changed(self, then: FileStates, places: Places) -> list[str]:
        """Return the portable paths for which a process would get another answer now."""
        changed = []
        for path, checksum in then.files.items():
            if self.checksum(places.local(path)) != checksum:
                changed.append(path)
        for path, kind in sorted(then.kinds.items()):  # A folder's listing serves for those below it.
            if kind == ABSENT:
                is_same = self.lacks(places.local(path))
            else:
                is_same = kind_of(self.status(places.local(path))) == kind
            if not is_same:
                changed.append(path)
        for path, listing in then.listings.items():
            if listing_of(places.local(path)) != listing:
                changed.append(path)
        for path, target in then.links.items():
            if places.portable(link_target(places.local(path)) or "") != target:
                changed.append(path)
        return list(dict.fromkeys(changed))


def _cpu_features() -> str:
    """The rest of the file, such as the clock rate, changes all the time."""
    lines = Path(CPU_FILE).read_bytes().splitlines()
    features = {line.hex() for line in lines if line.startswith((b"flags", b"Features"))}
    return files.digest(sorted(features))[:32]
