"""A package's source, pinned so that a job gets exactly what was planned."""

import posixpath
from pathlib import Path
from typing import NamedTuple, Optional

from pydantic import Field

from orchestrator.config.values import Model


class Submodule(Model):
    name: str
    mirror: str


class BundledSource(NamedTuple):
    """A source as an opened bundle has it."""

    origin: str
    revision: str
    subdirectory: str
    direct_url: Optional[str]
    snapshot: Path
    wheels: Path


class Source(Model):
    origin: str
    """Where it came from, without credentials."""
    identity: str
    """A commit, or the checksum of a snapshot."""
    revision: str
    """Short, for people and folder names."""
    subdirectory: str = ""
    script: str = "setup.py"
    """The build runs this file as its setup.py, and `texts` has it under that name."""
    may_be_in_place: bool = False
    """Whether a checkout of it may import its extensions as modules of its own."""
    mirror: Optional[str] = None
    submodules: tuple[Submodule, ...] = ()
    snapshot: Optional[str] = None
    commit: Optional[str] = None
    """For a snapshot of a checkout: its HEAD. `history_mirror` holds it under its pinned branch, with its tags."""
    history_mirror: Optional[str] = None
    history: str = ""
    """A digest of what git can tell a build beyond the files: the commit, and the tags that lead to it."""
    linked: dict[str, str] = {}
    """Data that a snapshot leaves out, from its path in the tree to its real path. The job links to it."""
    leftovers: dict[str, str] = {}
    """Logs, and what earlier builds may have made, in the same way. The job copies them."""
    edit_order: dict[str, int] = Field(default={}, exclude=True)
    """For a snapshot of a folder: a rank for each of its newest files, by the time when it was written."""
    has_cuda_files: bool = False
    """Whether it has .cu files outside its tests, examples and vendored folders."""
    cuda_files: int = 0
    """How many of those it has."""
    direct_url: Optional[str] = None
    """The text of direct_url.json. None for a release from an index."""
    backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()
    wheels: Optional[str] = None
    """A bundle's build tools and dependencies."""
    why: str = ""
    distribution: Optional[str] = None
    version: Optional[str] = None
    """As far as it can be read without running anything."""
    url: Optional[str] = None
    """For a release from an index: the public form of its archive's address."""
    sha256: Optional[str] = None
    """Of that archive."""
    released: Optional[str] = None
    """For a release from an index: the day on which it came out, if the index says."""
    has_wheel: bool = False
    """For a release from an index: whether the index also lists a wheel of it, for any platform."""
    is_pure: bool = False
    """For a release from an index: whether its authors published it as pure Python, and in no other form."""
    requires_python: str = ""
    requires: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()
    texts: dict[str, str] = {}
    """setup.py, pyproject.toml and the files that the recipe edits."""

    @property
    def extras(self) -> dict[str, str]:
        """All that a build is given besides what `identity` covers."""
        return {**self.linked, **self.leftovers}

    def build_file(self, name: str) -> str:
        return self.texts.get(posixpath.join(self.subdirectory, name), "")
