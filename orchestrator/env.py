"""The one way, on the login side, to run something in the user's env and to read what its Python imports.

The env's own prefix is a plain folder of this machine, which `payload/install` reads and changes through a `Layout`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator import payload, process
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base.environment import distributions

PAYLOAD = Path(payload.__file__).parent


class Distribution(NamedTuple):
    version: str
    metadata: Path


@dataclass(frozen=True)
class Env:
    python: str

    @classmethod
    def of(cls, facts: EnvFacts) -> Env:
        return cls(facts.python)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        timeout: float,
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

    def glob(self, folder: str | Path, pattern: str) -> list[Path]:
        return sorted(Path(folder).glob(pattern))

    def read(self, file: str | Path) -> bytes:
        """Return the file's contents, or nothing if it cannot be read."""
        try:
            return Path(file).read_bytes()
        except OSError:
            return b""

    def distributions(self, folders: Iterable[str]) -> dict[str, Distribution]:
        """Return the packages in these folders by canonical name. Of two copies, the first counts."""
        found: dict[str, Distribution] = {}
        for folder in folders:
            for name, (version, metadata) in distributions(folder).items():
                found.setdefault(name, Distribution(version, Path(metadata)))
        return found

    def requirements(self, metadata: Path) -> list[str]:
        """Return what a package declares that it needs, with the markers."""
        import importlib.metadata

        return importlib.metadata.PathDistribution(metadata).requires or []
