"""`python PAYLOAD standby PARENT`: import torch while the job compiles, and then do the check's tests.

It listens in the job's scratch folder, which is the working directory and which only the user can enter. It
declines whenever a new process could behave otherwise, and the check then starts one.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import sys
from pathlib import Path

from ..base import environment
from . import exercising, startup

_SOCKET = "standby"
_PR_SET_PDEATHSIG = 1


class _ImportsTried(set):  # type: ignore[type-arg]
    """A finder that finds nothing, and notes each top-level module that is looked for."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.add(name.partition(".")[0])


def ask_to_exercise(folder: Path, variables: dict[str, str]) -> None:
    """Have the job's standby, if it has one, write the results for `folder`. Return once it has ended."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(_SOCKET)
        connection.sendall(json.dumps([str(folder), variables]).encode() + b"\n")
        connection.recv(1)


def main(arguments: list[str]) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != int(arguments[1]):
        return 0  # The job has ended already.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_SOCKET)
    listener.listen()
    packages = _installed()
    tried = _import_torch()
    connection, _ = listener.accept()
    listener.close()
    folder, variables = json.loads(connection.makefile().readline())
    env = startup.read_staged_env(Path(folder))
    has_same_libraries = variables.get("LD_LIBRARY_PATH") == os.environ.get("LD_LIBRARY_PATH")
    if not has_same_libraries or packages != _installed() or _bears_on_torch(env, tried):
        return 0
    os.environ.update(variables)
    os.chdir(Path(folder, "empty"))
    startup.start(folder)
    return exercising.main(["exercise", folder])


def _installed() -> list[object]:
    return [environment.distributions(folder) for folder in sys.path]


def _import_torch() -> set[str]:
    """Import torch, and return the modules that are loaded, or that it would have loaded if they were there."""
    tried = _ImportsTried()
    gc.set_threshold(100_000)  # The import makes many objects, and keeps them.
    sys.meta_path.insert(0, tried)
    importlib.import_module("torch")
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not tried]
    return {*tried, *sys.modules, "nvidia"}


def _bears_on_torch(env: startup.StagedEnv, tried: set[str]) -> bool:
    """Return whether importing torch could go otherwise after the install."""
    arriving = [path for path in Path(env.staged).iterdir() if not path.is_symlink()]
    leaving = [Path(os.path.relpath(path, env.site_packages)).parts[0] for path in env.leaving]
    names = [*(path.name for path in arriving), *leaving, *(n for each in env.subjects for n in each.modules)]
    names = [name for name in names if not name.startswith("__editable__")]
    if any(name.endswith(".pth") or name.partition(".")[0] in tried for name in names):
        return True
    entry_points = Path(env.staged).glob("*.dist-info/entry_points.txt")
    return any(b"torch.backends" in path.read_bytes() for path in entry_points)
