"""Keeping a build from changing the env. Some setup.py files run `pip uninstall` or `pip install`."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..records.places import is_below

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC
# For each audit event that changes a file, how many of its first arguments are paths.
_CHANGES = {
    "os.remove": 1,
    "os.rmdir": 1,
    "os.mkdir": 1,
    "os.truncate": 1,
    "os.rename": 2,
    "shutil.rmtree": 1,
}
_ELSEWHERE = re.compile(r"-t|--(target|prefix|root)(=.*)?|--dry-run")


def mount_read_only(folders: list[str]) -> bool:
    """Make `folders` read-only for this process and its children. False where the kernel does not allow it."""
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.getuid(), os.getgid()
    if libc.unshare(_CLONE_NEWNS) != 0:
        if not _may_map_ids() or libc.unshare(_CLONE_NEWNS | _CLONE_NEWUSER) != 0:
            return False
        _map_ids(user, group)

    def mount(source: str | None, target: str, options: int) -> bool:
        encoded = os.fsencode(source) if source else None
        return bool(libc.mount(encoded, os.fsencode(target), None, ctypes.c_ulong(options), None) == 0)

    # As a slave, the namespace still gets automounts, and none of its own mounts leave it.
    if not mount(None, "/", _MS_REC | _MS_SLAVE):
        return False
    return all(
        mount(folder, folder, _MS_BIND | _MS_REC)
        and mount(
            None, folder, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | os.statvfs(folder).f_flag & _LOCKED_FLAGS
        )
        for folder in folders
    )


def _map_ids(user: int, group: int) -> None:
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _may_map_ids() -> bool:
    """Try in a child first: some systems grant a user namespace and then deny its use, and there is no way back."""
    user, group = os.getuid(), os.getgid()
    child = os.fork()
    if child == 0:
        try:
            if ctypes.CDLL(None).unshare(_CLONE_NEWNS | _CLONE_NEWUSER) == 0:
                _map_ids(user, group)
                os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def skip_if_pip_changes_the_env(command: list[str]) -> None:
    """End this process with success if it is a pip that would install or uninstall."""
    is_pip = any(re.fullmatch(r"(-m)?pip[\d.]*", os.path.basename(word)) for word in command[1:4])
    verbs = [word for word in command if word in ("install", "uninstall")]
    if is_pip and verbs and not any(map(_ELSEWHERE.fullmatch, command)):
        words = " ".join(command[command.index(verbs[0]) :])
        print(
            f"hpcbuild: `pip {words}` is skipped, since a build may not change the env",
            file=sys.stderr,
            flush=True,
        )
        os._exit(0)


def refuse_writes(folders: list[str]) -> None:
    """Make this Python's own writes to `folders` fail. It serves where they cannot be mounted read-only."""

    def on_audit(event: str, arguments: tuple[Any, ...]) -> None:
        is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        for path in arguments[: 1 if is_writing else _CHANGES.get(event, 0)]:
            if isinstance(path, int):
                continue
            folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
            real = os.path.join(os.path.realpath(folder), name)
            if is_below(real, folders) and "__pycache__" not in real:
                raise PermissionError(
                    f"hpcbuild: error [build-changed-env]: the build tried to change {real}"
                )

    if hasattr(sys, "addaudithook"):
        sys.addaudithook(on_audit)
