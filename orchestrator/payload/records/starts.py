"""What must start, and whether it did."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import List, Optional


@dataclass(frozen=True)
class EntryPoint:
    script: str
    """Its path from the project's folder."""
    place: str = ""
    """Where it is named, like README.md:31 or --entry. Empty if it was found by its place in the project."""
    module: str = ""
    """Its name, if it is run with `python -m` or is a package."""
    folder: str = "."
    """Where it is run from."""
    python_path: List[str] = field(default_factory=list)
    """The project's folders that its command puts on PYTHONPATH."""
    is_main: bool = False
    """The project does not start unless this does."""


@dataclass(frozen=True)
class Failure:
    """A statement of the project that fails."""

    module: str
    """What it imports. Empty if it is no import."""
    name: str
    """What it takes from that module."""
    place: str
    error: str
    lacks: str = ""
    """The module or name that is not there, in full, if that is the error."""
    owner: str = ""
    """The installed package that ought to have it, or whose function TorchScript cannot compile."""
    packages: List[str] = field(default_factory=list)
    """The installed packages that the error went through, the outermost first."""
    output: str = ""

    def __str__(self) -> str:
        through = f" (in {self.packages[-1]})" if self.packages else ""
        what = f"import {self.module}: " if self.module and not self.module.startswith(".") else ""
        return f"{self.place}: {what}{self.error}{through}"


@dataclass(frozen=True)
class Start:
    """What became of one entry point."""

    entry: EntryPoint
    failures: List[Failure] = field(default_factory=list)
    python_path: List[str] = field(default_factory=list)
    """The project's folders that must be on PYTHONPATH, though its command does not put them there."""
    untried: List[str] = field(default_factory=list)
    """The imports that wait for a build, or for a GPU."""

    @property
    def lacks(self) -> list[str]:
        return list(dict.fromkeys(each.lacks or each.module or each.place for each in self.failures))


@dataclass(frozen=True)
class Starts:
    """`starts.json`."""

    entries: List[Start]

    @property
    def blocking(self) -> list[Start]:
        """The entry points for whose failure the project does not start: the main ones, or else all."""
        failed = [start for start in self.entries if start.failures]
        main = [start for start in failed if start.entry.is_main]
        return main or (failed if len(failed) == len(self.entries) else [])

    @property
    def refusal(self) -> str:
        first = self.blocking[0]
        return f"{first.entry.script} does not start: {first.failures[0]}"


@dataclass(frozen=True)
class Proof:
    """`proof.json`: what a run's check must prove."""

    project: str
    entries: List[EntryPoint]
    known: Optional[Starts] = None
    """What was found before queueing, if the env could be tried then."""
    is_settled: bool = False
    """Whether the check could find nothing else."""
    tree: str = ""
    """The folder in which all the run's wheels were unpacked for that. The check may take it over."""


@dataclass(frozen=True)
class Question:
    """`question.json`, for the proof's own process."""

    project: str
    entries: List[EntryPoint]
    prefix: str
    site_packages: str
    tree: str
    """It mirrors the env's prefix, and holds the new packages."""
    leaving: List[str]
    on_gpu: bool = False
    unbuilt: List[str] = field(default_factory=list)
    """The words that the names of modules which are still to be built could be made of."""


def words_of(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))
