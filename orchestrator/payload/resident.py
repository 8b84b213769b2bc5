"""`python -I -S resident.py`: stays in an image, and calls the functions that hpcbuild sends it from outside.

Each question on stdin is a pickled function with its arguments. Each answer on stdout is a result or an exception.
"""

from __future__ import annotations

import glob
import os
import pickle
import subprocess
import sys
import types
from pathlib import Path
from typing import IO, Any, Mapping, Sequence

READY = b"hpcbuild-is-inside\n"
_PROTOCOL = 4  # The newest of Python 3.7.
# They tell how the container was started, and so differ between a login and a job.
_OF_THE_LAUNCHER = ("APPTAINER", "SINGULARITY")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class("pathlib" if module == "pathlib._local" else module, name)  # Python 3.13's.


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message, _PROTOCOL))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    return _Unpickler(stream).load()


def variables_after(outside: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str]:
    """Return the image's variables, with the changes that lead from `outside` to `wanted`."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_LAUNCHER)}
    for name, value in outside.items():
        if name not in wanted and variables.get(name) == value:
            del variables[name]
    variables.update((name, value) for name, value in wanted.items() if outside.get(name) != value)
    return variables


def run(command: Sequence[str], variables: Mapping[str, str], cwd: str) -> tuple[int, bytes, bytes]:
    done = subprocess.run(command, env=variables, cwd=cwd, capture_output=True)
    return done.returncode, done.stdout, done.stderr


def matching(folder: str, pattern: str) -> list[Path]:
    """Unlike `Path.glob`, it passes over a folder that is closed to the user."""
    return sorted(map(Path, glob.glob(os.path.join(glob.escape(folder), pattern))))


def read(file: str, start: int = 0, count: int = -1) -> bytes:
    with open(file, "rb") as stream:
        stream.seek(start)
        return stream.read(count)


def _serve() -> None:
    # The programs that it starts must not read the questions, or write among the answers.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    answers.write(b"\n" + READY)
    answers.flush()
    while questions.peek(1):
        function, arguments = receive(questions)
        try:
            result = function(*arguments)
        except Exception as error:
            send(answers, (None, error))
        else:
            send(answers, (result, None))


if __name__ == "__main__":
    # Only the payload can be imported, under the name that it has outside.
    package = types.ModuleType("orchestrator")
    package.__path__ = [str(Path(__file__).parents[1])]
    sys.modules[package.__name__] = package
    _serve()
