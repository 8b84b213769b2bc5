"""What install files ask for, each thing with the place where it is written."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from orchestrator.errors import InputError
from orchestrator.model.findings import Finding
from orchestrator.text import is_url

if TYPE_CHECKING:
    from orchestrator.projects.pylock import LockFile

MAX_REQUIREMENTS = 5000


@dataclass(frozen=True)
class Listed:
    """One requirement."""

    place: str
    """Like requirements.txt:3."""
    name: str = ""
    """Canonical. Empty for a source whose line does not name it."""
    specifier: str = ""
    source: str = ""
    """A URL or an absolute path. Empty for a release from an index."""
    extras: tuple[str, ...] = ()
    marker: str = ""
    editable: bool = False
    hashes: tuple[str, ...] = ()
    """The SHA-256 checksums that its file may have."""
    config_settings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    asked_by: Literal["file", "text", "import"] = "file"
    """What is at its place: an install file, a text such as the README, or an import."""
    module: str = ""
    """The import for whose sake alone it is added."""

    @property
    def what(self) -> str:
        """The requirement as `submit` takes it."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        if not self.source:
            return f"{self.name}{extras}{self.specifier}"
        if self.name and "://" in self.source:
            return f"{self.name}{extras} @ {self.source}"
        return f"{self.source}{extras}"

    @property
    def path(self) -> Path | None:
        """Where the package is, if that is on this machine."""
        if not self.source or is_url(self.source):
            return None
        return Path(self.source.replace("#subdirectory=", "/"))


class CondaSpec(NamedTuple):
    place: str
    name: str
    specifier: str
    """Its version in pip's terms. Empty if it has none, or one that pip cannot express."""
    text: str
    """As conda takes it."""


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    """All that were read, includes too."""
    requirements: list[Listed] = field(default_factory=list)
    constraints: list[Listed] = field(default_factory=list)
    pip_options: list[str] = field(default_factory=list)
    from_source: set[str] = field(default_factory=set)
    """The names given to --no-binary, which may be :all:."""
    conda: list[CondaSpec] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    python: Listed | None = None
    extras: set[str] = field(default_factory=set)
    """The optional groups of requirements that the files offer."""
    commands: list[tuple[str, str]] = field(default_factory=list)
    """The place and text of each command of the project's own that installs something."""
    fetched_submodules: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    """The folders of packages that no file lists."""
    without_source: list[Listed] = field(default_factory=list)
    """What the project needs from a repository that it does not name."""
    findings: list[Finding] = field(default_factory=list)
    lock: LockFile | None = None
    """If the one file is a pylock.toml. `requirements` then only names its packages, and gives their paths."""

    def add(self, listed: Listed, is_constraint: bool = False) -> None:
        (self.constraints if is_constraint else self.requirements).append(listed)
        if len(self.requirements) + len(self.constraints) > MAX_REQUIREMENTS:
            raise InputError(
                f"{listed.place}: past the limit of {MAX_REQUIREMENTS} requirements",
                fix="Check that this is the right file.",
            )


def shown(path: Path) -> str:
    """Return the path as the user would type it here."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "setup.py") or os.path.isfile(folder / "pyproject.toml")
