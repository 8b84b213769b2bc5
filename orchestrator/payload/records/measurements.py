"""How long each file of a package took to compile and how much memory it needed, kept for its next build."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Dict

from ..base import files
from .inputs import Key


@dataclass(frozen=True)
class Compile:
    seconds: float
    """Of CPU time."""
    memory: int
    """The MiB of its largest process."""


@dataclass(frozen=True)
class Measurements:
    conditions: str
    """What the figures hold for; see `conditions_of`."""
    compiles: int
    """How many there were. A file can be compiled more than once."""
    files: Dict[str, Compile]
    """By their names in the source."""


def conditions_of(key: Key) -> str:
    """Return a digest of all that changes the cost of a build, apart from an edit of its source."""
    parts = {name: value for name, value in key.parts.items() if name not in ("source", "edits")}
    return files.digest([parts, key.archs, key.cmake])


def measurements_file(compiler_cache: str, origin: str, recipe: str) -> Path:
    return Path(compiler_cache, "measurements", f"{files.digest([origin, recipe])[:32]}.json")
