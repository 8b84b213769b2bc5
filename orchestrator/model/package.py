"""A package of a run: what resolving found out about it, and how the plan obtains it."""

from typing import Literal, Optional

from orchestrator.config.recipe import Edit, Recipe
from orchestrator.config.request import Request
from orchestrator.config.values import Model
from orchestrator.model.source import Source
from orchestrator.payload.records.entry import Check
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.measurements import Measurements

How = Literal["built", "store", "prebuilt", "index", "present"]


class StoredWheel(Model):
    """A sound entry of the store whose build read nothing that is different now."""

    folder: str
    wheel: str
    key: Key
    checks: tuple[Check, ...] = ()


class Prebuilt(Model):
    """Somebody else's wheel of a release, which has been inspected and kept in the store."""

    origin: str
    """The index that offered it, without credentials."""
    key: Key
    entry: str


class Editable(Model):
    """A checkout from which the env is to import the package's Python files."""

    folder: str
    """The one with setup.py or pyproject.toml."""
    root: str
    """The top of the source, which may lie above `folder`."""
    outline: str = ""
    """A digest of its settings and files, apart from what its C, C++ and CUDA files hold. Empty for a commit."""


class Project(Model):
    """A package that comes as source."""

    recipe: Recipe
    """With the request's own settings laid over it."""
    source: Source
    patches: dict[str, str] = {}
    """From each patch's path to its text."""
    check_script: Optional[str] = None
    uses_torch: bool
    compiles: bool = True
    build_requires: tuple[str, ...] = ()
    """What the backend asked for, beyond the source's own list."""
    imports: tuple[str, ...] = ()
    """The modules and packages that its build was seen to use."""
    overlay_requirements: tuple[str, ...] = ()
    overlay: Optional[str] = None
    needs: tuple[str, ...] = ()
    """The run's other packages that its build must see."""
    source_files: int = 0
    """How many files it compiles, or 0 if that is not known."""
    measured: Optional[Measurements] = None
    """What its last build cost."""
    stored: tuple[StoredWheel, ...] = ()
    wheel: Optional[str] = None
    """Built on the login node, since there was nothing to compile."""
    prebuilt: Optional[Prebuilt] = None
    editable: Optional[Editable] = None


class Package(Model):
    """With neither a project nor a wheel, it is in the env already, or a dry run has not fetched it."""

    name: str
    version: str = ""
    request: Optional[Request] = None
    """What `sync` repeats for this package alone. None for a dependency from an index."""
    requested: bool = False
    install: bool = True
    """False if only another package's build needs it."""
    is_present: bool = False
    extras: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    direct_url: Optional[str] = None
    wheel: Optional[str] = None
    project: Optional[Project] = None


class Part(Model):
    """A share of a build that runs in a checkout of its own."""

    name: str
    archs: list[int]


class Build(Model):
    """One package, and how it is obtained."""

    package: Package
    how: How
    key: Optional[Key] = None
    entry: Optional[str] = None
    edits: tuple[Edit, ...] = ()
    check_digest: str = ""
    targets: tuple[str, ...] = ()
    """The key's architectures with their suffixes, like 86, 90a or 86+PTX."""

    @property
    def reported_how(self) -> str:
        """`how` for users. An editable install is made from a wheel that is built or stored like any other."""
        return "editable" if self.package.project and self.package.project.editable else self.how

    @property
    def needs_compiling(self) -> bool:
        project = self.package.project
        return self.how == "built" and project is not None and project.compiles

    @property
    def parts(self) -> list[Part]:
        assert self.key and self.package.project
        archs = self.key.archs
        parts = [Part(name="wheel", archs=archs)]
        if self.package.project.recipe.architectures.separate_trees and archs:
            parts = [Part(name=f"sm_{arch}", archs=[arch]) for arch in archs]
        if self.key.cmake:
            parts.append(Part(name="cmake", archs=archs))
        return parts
