"""How hpcbuild's own code within a build speaks to the watcher. Without a watcher, these calls do nothing."""

from __future__ import annotations

import os

UNWATCHED = 0x68706362
"""A `dir_fd` that the watcher lets pass. The kernel ignores it if the path is absolute."""
O_PATH = 0o10000000
"""`os` lacks it in a Python that was built for an old C library, as conda's older ones were."""
MESSAGE_FOLDER = "/proc/hpcbuild/"

IS_PYTHON = "python"
"""This Python notes the variables and modules that it uses."""
IS_OWN = "own"
"""This process is hpcbuild's own, so what it reads is no input."""
ENTER_IMPORT, LEAVE_IMPORT = "enter-import", "leave-import"
"""Between these, this thread imports torch or a build tool."""
BEGIN_TRACE, END_TRACE = "begin-trace", "end-trace"
"""Between these, what this thread starts has a trace of its own. The second names the file for it."""
ADD_TRACE = "add-trace"
"""The trace in this file is part of the build's."""


def tell_watcher(message: str, path: str = "") -> None:
    """Send a message, as a question about a file. The watcher has acted on it when this returns."""
    os.access(f"{MESSAGE_FOLDER}{message}{path}", os.F_OK)


def status_of(path: str) -> os.stat_result | None:
    """Return the status of an absolute path, unseen by the watcher."""
    try:
        return os.stat(path, dir_fd=UNWATCHED)
    except OSError:
        return None


def real_path(path: str) -> str:
    """Return `os.path.realpath(path)`, which would stop for the watcher at every folder on the way."""
    try:
        descriptor = os.open(os.path.join(os.getcwd(), path), O_PATH, dir_fd=UNWATCHED)
    except OSError:
        return os.path.realpath(path)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}", dir_fd=UNWATCHED)
    finally:
        os.close(descriptor)
