"""The part of a plan that its jobs read, in `job.json`, and the records that they write back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Dict, List, Optional

from .devices import Device
from .entry import Check, Provenance
from .events import Download, MissingHeader
from .fixes import Fix
from .inputs import Key
from .script import BuildScript, Helpers, Shell, StageSpec

INSTALL_RECORD = "hpcbuild.json"
# In the folder of a question to a backend: the wheels that earlier questions have unpacked.
UNPACKED = "unpacked"
LIST_FILTERED_FILES = ("ls-files", "-z", "--", ":(exclude,attr:!filter)")
"""The git command that lists the files which go through a filter, such as that of Git LFS."""


@dataclass(frozen=True)
class Layout:
    """Where an env keeps things."""

    prefix: str
    site_packages: str
    python: str

    def staged_site_packages(self, tree: Path) -> Path:
        """Return site-packages within `tree`, a folder that mirrors the prefix."""
        return tree / Path(self.site_packages).relative_to(self.prefix)


@dataclass(frozen=True)
class Tools:
    """What it takes to set up compilers in a work folder."""

    nvcc: str
    cc: str
    cxx: str
    include_dirs: List[str]
    library_dirs: List[str]
    """In both lists the toolkit's own come first, then those that torch's wheels lend."""
    torch_standard: int
    """The oldest C++ standard that torch's headers accept."""


@dataclass(frozen=True)
class InstallRecord:
    """`hpcbuild.json`, in the metadata folder of a package that hpcbuild has installed."""

    package: str = ""
    version: str = ""
    sha256: str = ""
    run: str = ""
    requested_at: float = 0
    request: Dict[str, object] = field(default_factory=dict)
    """What `sync` repeats."""
    key: Optional[str] = None
    build: Optional[Key] = None
    entry: Optional[str] = None
    checks: List[Check] = field(default_factory=list)
    run_time: List[str] = field(default_factory=list)
    node: Dict[str, object] = field(default_factory=dict)
    """Its node in the run's graph, without the request. Empty if hpcbuild 0.1 installed it."""
    edges: List[Dict[str, object]] = field(default_factory=list)
    """The edges that led to that node: who asked for it, and why."""


@dataclass(frozen=True)
class EditSpec:
    file: str
    find: str
    replace: str


@dataclass(frozen=True)
class Checkout:
    """What is done to a source once the job script has cloned or unpacked it."""

    subdirectory: str
    history: str
    history_mirror: Optional[str]
    history_branch: Optional[str]
    linked: Dict[str, str]
    patches: Dict[str, str]
    """From each patch's name to its text."""
    edits: List[EditSpec]
    leftovers: Dict[str, str] = field(default_factory=dict)
    edit_order: Optional[Dict[str, int]] = None
    """Set for a snapshot."""
    script: str = "setup.py"

    @property
    def extras(self) -> dict[str, str]:
        return {**self.linked, **self.leftovers}

    @property
    def has_work(self) -> bool:
        has_changes = bool(self.extras or self.patches or self.edits) or self.script != "setup.py"
        return self.edit_order is not None or has_changes


@dataclass(frozen=True)
class BuildSpec:
    entry: str
    """The store entry to build, or to install from."""
    compile: bool
    force: bool
    provenance: Provenance
    script: BuildScript
    checkout: Checkout
    backend: str
    backend_path: List[str]
    config_settings: Dict[str, List[str]]
    declared_variables: List[str]
    overlay: Optional[str]
    overlay_names: List[str]
    needs: List[int]
    """The numbers of the run's other packages that this build sees."""
    must_hold_gpu_code: bool
    may_compile_at_first_use: bool
    exact_archs: bool
    cmake_keep: Dict[str, List[str]]
    module_file: Optional[str]
    check_script: Optional[str]
    """Its text."""
    check_digest: str
    imports_without_gpu: bool
    compiles_at_run_time: bool
    targets: List[str] = field(default_factory=list)
    """The provenance's architectures with their suffixes, like 86, 90a or 86+PTX."""
    devices: List[Device] = field(default_factory=list)
    """The kinds of GPU that have those architectures."""
    imports: Optional[List[str]] = None
    """The modules that the check imports, if the recipe lists them."""
    secret_variables: Dict[str, str] = field(default_factory=dict)
    """The variables whose values the script does not show."""
    plain_compile: bool = False
    """Compile every file as written, with no shortcut."""
    editable_root: Optional[str] = None
    """For an editable install, the top of the user's own checkout."""
    script_checksum: Optional[str] = None
    """Set if a checkout that has this build script may import the extensions as modules of its own."""


@dataclass(frozen=True)
class PackageSpec:
    number: int
    name: str
    how: str
    requested: bool
    install: bool
    """False for a package that only another's build needs."""
    replaces: bool
    """Whether it may take the place of a copy that the env has."""
    direct_url: Optional[str]
    record: Optional[InstallRecord] = None
    wheel: Optional[str] = None
    build: Optional[BuildSpec] = None
    served_by: Optional[str] = None
    """The flavour of it that gives the files. Only its own metadata is then installed."""


@dataclass(frozen=True)
class Spec:
    run: str
    folder: str
    layout: Layout
    python_path: List[str]
    tools: Optional[Tools]
    shell: Shell
    stages: List[StageSpec]
    expected: Dict[str, str]
    """Python, torch and the compilers as they were when the run was planned."""
    packages: List[PackageSpec]
    memory_per_compile: int
    memory: Optional[int]
    ccache_dir: str
    ccache_size: int
    check_on_gpu: bool
    check_archs: List[int]
    """Each must pass the GPU check. If there are none, any one GPU will do."""
    check_command: Optional[str]
    check_folder: Optional[str]
    run_time: List[str]
    """The lines that give the user's own jobs the check's environment."""
    fixes: List[Fix] = field(default_factory=list)
    helpers: Optional[Helpers] = None

    @property
    def to_compile(self) -> list[PackageSpec]:
        return [package for package in self.packages if package.build and package.build.compile]

    @property
    def rounds(self) -> list[list[PackageSpec]]:
        """The packages to compile, grouped so that each round needs only those of the rounds before it."""
        rounds: list[list[PackageSpec]] = []
        round_of: dict[int, int] = {}
        for package in self.to_compile:
            assert package.build
            earlier = [round_of[number] for number in package.build.needs if number in round_of]
            round_of[package.number] = max(earlier, default=-1) + 1
            if round_of[package.number] == len(rounds):
                rounds.append([])
            rounds[round_of[package.number]].append(package)
        return rounds


@dataclass(frozen=True)
class Limits:
    """`limits.json`, which a retry leaves for its jobs."""

    max_compiles: int


@dataclass(frozen=True)
class Answer:
    """What a package's build backend said on the login node."""

    error: Optional[str] = None
    missing_module: Optional[str] = None
    name: Optional[str] = None
    version: Optional[str] = None
    requires: List[str] = field(default_factory=list)
    requires_python: str = ""
    build_requires: List[str] = field(default_factory=list)
    imports: List[str] = field(default_factory=list)
    """The modules that it imported, or tried to."""
    wheel: Optional[str] = None
    """Set if there was nothing to compile. `inputs.json` lies beside it."""
    urls: List[str] = field(default_factory=list)
    """The package's links, each as `label, address`."""
    source_files: int = 0
    """How many files it compiles, or 0 if that is not known."""
    missing_sources: List[str] = field(default_factory=list)
    """The files that were absent when it was about to compile them."""
    missing_headers: List[MissingHeader] = field(default_factory=list)
    fails_by_itself: bool = False
    """Whether its error came with no compiler refused, so that a job may well repeat it."""
    downloads: List[Download] = field(default_factory=list)
    fails_offline: bool = False
    """Whether it failed when it was asked again with its downloads refused."""


@dataclass(frozen=True)
class InstalledPackage:
    name: str
    version: str
    how: str
    requested: bool
    unchanged: bool = False
    replaced: List[str] = field(default_factory=list)
    modules: List[str] = field(default_factory=list)
    entry: Optional[str] = None
    checks: List[Check] = field(default_factory=list)
    fixed: List[str] = field(default_factory=list)


@dataclass(frozen=True)
class Installed:
    """`installed.json`, written once the install is committed."""

    packages: List[InstalledPackage]
    run_time: List[str]
    time: float
