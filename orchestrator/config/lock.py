"""The `[tool.hpcbuild]` tables of a pylock.toml: what a build needs beyond the standard's keys."""

from typing import Annotated, Any, Optional

from pydantic import ConfigDict, Field, field_validator

from orchestrator.config.fixes import FixEntry
from orchestrator.config.recipe import Recipe
from orchestrator.config.values import Format, Line, Model, Name, PublicLine, Variable

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class _Table(Model):
    """Its keys have hyphens, like the standard's."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True)

    def as_toml(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class LockedPatch(_Table):
    name: Line
    text: str


class LockedRecipe(_Table):
    values: dict[str, Any]
    """The keys of its file, apart from those that name other files."""
    patches: tuple[LockedPatch, ...] = ()
    check: Optional[str] = None

    @field_validator("values")
    @classmethod
    def _are_a_recipes(cls, values: dict[str, Any]) -> dict[str, Any]:
        Recipe.model_validate(values)
        return values


class LockedTool(_Table):
    name: Name
    version: Line
    url: Line
    sha256: Sha256


class LockedBuild(_Table):
    set: dict[Variable, PublicLine] = {}
    config_settings: dict[PublicLine, tuple[PublicLine, ...]] = {}
    build_options: tuple[PublicLine, ...] = ()
    patches: tuple[LockedPatch, ...] = ()
    recipe: Optional[LockedRecipe] = None
    cmake: bool = True
    plain_compile: bool = False
    fixes: dict[Name, FixEntry] = {}
    tools: tuple[LockedTool, ...] = ()
    is_pure: bool = False
    """Its authors published this release as pure Python."""
    prebuilt: Optional[Sha256] = None
    """The hash of somebody else's wheel that took the place of a build."""
    source: Optional[Line] = None
    """The commit or checksum of a folder, which the standard does not pin."""
    # What it was built with. A replay takes what its own cluster has.
    nvcc: Optional[Line] = None
    gcc: Optional[Line] = None
    gpus: tuple[Line, ...] = ()


class PackageTable(_Table):
    version: Optional[Line] = None
    """For a source tree, whose version the standard leaves out."""
    requested: bool = False
    files: Optional[Line] = None
    """A digest of an installed wheel's files, by which a copy that pip installed is recognised."""
    build: Optional[LockedBuild] = None


class LockedTorch(_Table):
    version: Line
    cuda: Optional[Line] = None
    build: Line = ""
    """Tells apart builds of one version, such as conda's and pip's."""

    def __str__(self) -> str:
        return f"torch {self.version} for CUDA {self.cuda or 'none'}"


class CondaPackage(_Table):
    name: Name
    version: Line
    build: Line
    url: Line
    sha256: Optional[Sha256] = None
    provides: dict[Name, Line] = {}
    """The versions of the Python packages in it."""

    @property
    def spec(self) -> str:
        return f"{self.name}={self.version}={self.build}"

    @property
    def channel(self) -> str:
        return self.url.rsplit("/", 2)[0]


class LockedImage(_Table):
    path: Line
    identity: Line
    provides: dict[Name, Line] = {}
    """The versions of the Python packages that the env gets from it."""


class Gap(_Table):
    """Something about a package that the lock cannot make again."""

    package: Line
    version: Line = ""
    reason: Line
    left_out: bool = False
    """The lock has no source for the package at all."""


class LockTable(_Table):
    format: Format = 1
    python: Optional[Annotated[str, Field(pattern=r"^3\.\d+\.\d+$")]] = None
    torch: Optional[LockedTorch] = None
    image: Optional[LockedImage] = None
    conda: tuple[CondaPackage, ...] = ()
    not_reproducible: tuple[Gap, ...] = ()
