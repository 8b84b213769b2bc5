"""The one way, on the login side, to run something in the user's env and to read what its Python imports.

The env's own prefix is a plain folder of this machine, which `payload/install` reads and changes through a `Layout`.
Any other path that the env's Python or its compilers name may be an image's, and only the `Env` can look there.
"""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Callable, NamedTuple, TypeVar

from orchestrator import payload, process
from orchestrator.images import resident
from orchestrator.model.facts import EnvFacts
from orchestrator.model.image import Image
from orchestrator.payload import resident as inside
from orchestrator.payload.base.environment import distributions

PAYLOAD = Path(payload.__file__).parent
T = TypeVar("T")


class Distribution(NamedTuple):
    version: str
    metadata: Path


@dataclass(frozen=True)
class Env:
    python: str

    @staticmethod
    def of(facts: EnvFacts) -> Env:
        return ImageEnv(facts.python, facts.image) if facts.image else Env(facts.python)

    def seeing(self, *folders: str | Path) -> Env:
        """Return the env with these folders of this machine in sight."""
        return self

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of the payload or the standard library among the env's files."""
        return function(*arguments)

    def variables(self, given: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return the variables that a command gets when it is run with `given`, or else with the user's."""
        return dict(os.environ if given is None else given)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        timeout: float | None,
        variables: Mapping[str, str] | None = None,
        cwd: str | Path = "/",
    ) -> process.Result:
        """Run with `variables`, or else the user's. The current folder is left, since Python would import from it."""
        return process.run(command, env=variables, cwd=cwd, timeout=timeout)

    def run_python(
        self,
        arguments: Sequence[str | Path],
        *,
        timeout: float,
        variables: Mapping[str, str] | None = None,
        cwd: str | Path = "/",
    ) -> process.Result:
        return self.run([self.python, *arguments], timeout=timeout, variables=variables, cwd=cwd)

    def exists(self, path: str | Path) -> bool:
        return self.call(os.path.exists, str(path))

    def real_path(self, path: str | Path) -> str:
        return str(self.call(os.path.realpath, str(path)))

    def glob(self, folder: str | Path, pattern: str) -> list[Path]:
        return self.call(inside.matching, str(folder), pattern)

    def open(self, file: str | Path) -> IO[bytes]:
        return open(file, "rb")

    def read(self, file: str | Path) -> bytes:
        """Return the file's contents, or nothing if it cannot be read."""
        try:
            return self.call(inside.read, str(file))
        except OSError:
            return b""

    def distributions(self, folders: Iterable[str]) -> dict[str, Distribution]:
        """Return the packages in these folders by canonical name. Of two copies, the first counts."""
        found: dict[str, Distribution] = {}
        for folder in folders:
            for name, (version, metadata) in self.call(distributions, folder).items():
                found.setdefault(name, Distribution(version, Path(metadata)))
        return found

    def requirements(self, metadata: Path) -> list[str]:
        """Return what a package declares that it needs, with the markers."""
        import importlib.metadata

        read = self.read

        class InEnv(importlib.metadata.PathDistribution):
            def read_text(self, filename: Any) -> str:
                return read(metadata / filename).decode(errors="replace")

        return InEnv(metadata).requires or []


HOST = Env(sys.executable)
"""hpcbuild's own."""


@dataclass(frozen=True)
class ImageEnv(Env):
    """A venv on a container image. It sees the image's files, and those folders of this machine that are bound."""

    image: Image

    def seeing(self, *folders: str | Path) -> ImageEnv:
        more = (*self.image.folders, *map(str, folders))
        return replace(self, image=self.image.model_copy(update={"folders": more}))

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        result: T = resident.call(self._start, self.image.identity, function, arguments, timeout)
        return result

    @functools.cached_property
    def _start(self) -> list[str]:
        from orchestrator.images import runtime  # It imports Jinja.

        return [*runtime.command_prefix(self.image), self.python]

    def variables(self, given: Mapping[str, str] | None = None) -> dict[str, str]:
        """Of `given`, only what differs from the user's variables overrides the image's."""
        return self.call(inside.variables_after, dict(os.environ), super().variables(given))

    def run(
        self,
        command: Sequence[str | Path],
        *,
        timeout: float | None,
        variables: Mapping[str, str] | None = None,
        cwd: str | Path = "/",
    ) -> process.Result:
        env, words = self.seeing(cwd), [os.fspath(word) for word in command]
        try:
            status, *output = env.call(inside.run, words, env.variables(variables), str(cwd), timeout=timeout)
        except resident.NoAnswerError as failure:
            return process.Result(process.TIMED_OUT, "", f"{command[0]}: {failure.message}")
        except OSError as error:
            return process.Result(process.NOT_FOUND, "", f"{command[0]}: {error.strerror}")
        stdout, stderr = (stream.decode("utf-8", "surrogateescape") for stream in output)
        return process.Result(status, stdout, stderr)

    def open(self, file: str | Path) -> IO[bytes]:
        return io.BufferedReader(_FileInImage(self, str(file)), 1 << 16)


class _FileInImage(io.RawIOBase):
    """Fetches only the parts that are read: torch's libraries have gigabytes."""

    def __init__(self, env: Env, file: str) -> None:
        self._env, self._file, self._position = env, file, 0
        self._size = env.call(os.path.getsize, file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (
            offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        )
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._env.call(inside.read, self._file, self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
