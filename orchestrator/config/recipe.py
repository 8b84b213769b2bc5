"""A recipe: what one package needs beyond `pip wheel`."""

import re
from typing import Annotated, Optional

from pydantic import AfterValidator

from orchestrator.config.values import (
    Architecture,
    Format,
    InnerPath,
    Line,
    Many,
    Mebibytes,
    Model,
    Name,
    PublicLine,
    RequirementText,
    Seconds,
    Variable,
    VersionRange,
)
from orchestrator.text import did_you_mean

_ADDRESS_FIELDS = "version python cpu torch torch_digits cuda cuda_major any_cuda cxx11abi".split()


def _with_known_fields(address: str) -> str:
    for name in re.findall(r"(?<!\$)\{(.*?)\}", address):
        if name not in _ADDRESS_FIELDS:
            raise ValueError(f"there is no field {{{name}}}. {did_you_mean(name, _ADDRESS_FIELDS)}")
    if not re.match(r"\w+://|[/~$]", address):
        raise ValueError(f"{address!r} is neither a URL nor a full path")
    return address


WheelIndexAddress = Annotated[PublicLine, AfterValidator(_with_known_fields)]


class When(Model):
    cuda: Optional[VersionRange] = None
    """The toolkit's version, like `>=12`."""
    torch: Optional[VersionRange] = None
    """The env's torch version."""
    gcc: Optional[VersionRange] = None
    """The host compiler's version."""
    setup_lacks: Optional[str] = None
    """Text that setup.py does not hold. It tells apart commits with one version number."""


class Revision(Model):
    ref: Line
    """A commit, tag or branch."""
    when: When = When()
    """The toolchains it suits."""
    why: Line = ""
    """Shown to the user."""


class RecipeSource(Model):
    git: Optional[PublicLine] = None
    """A repository. Without it, the source distribution comes from the package index."""
    subdirectory: InnerPath = ""
    """The folder with setup.py or pyproject.toml."""
    revisions: Many[Revision] = ()
    """With no `--ref`, the first that suits the toolchain is built."""


class Edit(Model):
    file: InnerPath
    """Relative to the top of the source."""
    find: str
    """Exact text. If the file lacks it, the edit is reported and skipped."""
    replace: str = ""
    """What every occurrence becomes."""
    when: When = When()
    """When the edit is needed."""
    why: Line = ""
    """Shown to the user."""


class Limit(Model):
    highest: Architecture
    """The newest architecture that the package accepts."""
    when: When = When()
    """When this limit holds."""


class Architectures(Model):
    compiled: bool = True
    """`no` for a package that holds no GPU code of its own."""
    separate_trees: bool = False
    """Build each architecture in its own checkout, all at once, and merge the wheels."""
    limits: Many[Limit] = ()
    """Limits tighter than the toolkit's."""


class CMake(Model):
    build_type: Name = "RelWithDebInfo"
    """CMAKE_BUILD_TYPE."""
    minimum: Line = "3.21"
    """An older cmake is replaced from the overlay."""
    options: Many[PublicLine] = ()
    """More arguments for the configure step."""
    headers: Many[InnerPath] = ()
    """Headers that only this build needs. The trial compile must find them."""
    libraries: Many[Name] = ()
    """Libraries that only this build needs. The trial compile must link them."""
    keep: dict[InnerPath, Many[InnerPath]] = {}
    """Folders of the prefix, each with patterns of what to copy there. cmake builds in `build/`."""


class Recipe(Model):
    format: Format = 1
    """The version of this file's format."""
    extends: Optional[Line] = None
    """A recipe name or a path. Mappings merge, other values replace, and `null` removes."""
    name: Name
    """The default is the file's name."""
    distribution: Optional[Name] = None
    """The name pip knows it by, if that differs."""
    description: Line = ""
    """One line."""
    source: RecipeSource = RecipeSource()
    """Where it comes from."""
    wheel_indexes: Many[WheelIndexAddress] = ()
    """Where its makers publish prebuilt wheels: indexes, pages, folders or files, with fields like `{torch}`."""
    needs_torch: Optional[bool] = None
    """The default is yes if its build imports torch."""
    env: dict[Variable, PublicLine] = {}
    """Variables for the build, taken literally, like `--set`."""
    config_settings: dict[PublicLine, Many[PublicLine]] = {}
    """Settings for the build backend, like `-C`."""
    build_options: Many[PublicLine] = ()
    """Arguments for setup.py, like `--build-option`."""
    patches: Many[Line] = ()
    """Patch files, relative to this file, like `--patch`."""
    switches: Many[Variable] = ()
    """Variables that choose what is built. One that the user has exported counts as a `--set`."""
    unset_env: Many[Variable] = ()
    """Variables that the build must not inherit."""
    build_requires: Many[RequirementText] = ()
    """Goes into the overlay if the env lacks it."""
    requires: Many[RequirementText] = ()
    """Run-time dependencies that the package does not declare."""
    headers: Many[InnerPath] = ()
    """Headers that the trial compile must find."""
    libraries: Many[Name] = ()
    """Libraries that the trial compile must link, like `nvrtc`."""
    edits: Many[Edit] = ()
    """Changes to the job's copy of the source."""
    architectures: Architectures = Architectures()
    """How it treats GPU architectures."""
    parallel_extensions: bool = True
    """`no` if one of its extensions needs another to be built first."""
    cmake: Optional[CMake] = None
    """A cmake build to run beside the wheel's."""
    memory_per_compile: Mebibytes = 3 * 1024
    """At first, parallel compiles are limited to the job's memory divided by this."""
    cpu_time: Optional[Seconds] = None
    """The CPU time of all its compiles for one architecture, like `5h`. It sizes the jobs of a first build."""
    time: Seconds = 3600
    """Time to ask for."""
    check: Optional[Line] = None
    """A Python script, relative to this file, that runs a kernel and fails if the result is wrong."""
    imports: Optional[Many[Name]] = None
    """The modules that the check imports, in place of the wheel's outermost ones."""
    imports_without_gpu: bool = True
    """`no` if importing it needs a GPU or its driver."""
    compiles_at_run_time: bool = False
    """The user's jobs need nvcc and the host compiler on PATH."""
    origin: str = ""

    @property
    def package(self) -> str:
        return self.distribution or self.name
