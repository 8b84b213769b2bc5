"""All that decides a wheel: the key, and the inputs that its build was seen to read."""

from __future__ import annotations

import csv
import os
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Dict, Iterable, List, Mapping, Optional, Sequence

from ..base import environment, files, slurm, wheels
from .devices import Device, not_covered

# The version of glibc, GCC or the toolkit stands for the files in these folders.
SYSTEM_FOLDERS = (
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/bin",
)
SEARCH_VARIABLES = {
    "header": ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"),
    "library": ("LIBRARY_PATH",),
}
# The job script sets or drops these, so the user's values never reach a build.
_SET_BY_THE_JOB = """
    CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDSHARED CUDAFLAGS CUDAARCHS CUDACXX CUDAHOSTCXX PYTORCH_NVCC NVCC_FLAGS
    NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES GIT_DIR GIT_WORK_TREE
    GIT_INDEX_FILE CUDA_HOME CUDA_PATH CC CXX MAX_JOBS FORCE_CUDA TORCH_NO_COMPILER_WRAPPER
    TORCH_DONT_CHECK_COMPILER_ABI TMPDIR CUDAToolkit_ROOT
"""
# These differ between logins and nodes. What a build finds through a search path is recorded instead.
_OF_THE_LOGIN = """
    PATH LD_LIBRARY_PATH LIBRARY_PATH MANPATH MODULEPATH LOADEDMODULES _LMFILES_ VIRTUAL_ENV VIRTUAL_ENV_PROMPT
    HOME USER LOGNAME MAIL SHELL SHLVL PWD OLDPWD _ PS1 HOSTNAME ENVIRONMENT DISPLAY LANG LANGUAGE TZ COLUMNS
    LINES COLORTERM LS_COLORS NO_COLOR FORCE_COLOR TEMP TMP CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
    ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK PYTHONPATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX
"""
_IGNORED_NAMES = frozenset((_SET_BY_THE_JOB + _OF_THE_LOGIN).split())
_IGNORED_PREFIXES = (
    *slurm.VARIABLE_PREFIXES,
    *"HPCBUILD_ _PYPROJECT_HOOKS_ PEP517_ PIP_ CCACHE_ XDG_ LC_ SSH_ DBUS_ TERM TMUX".split(),
    *"SLURMD_ LMOD_ __LMOD _ModuleTable BASH_FUNC_ CONDA_ _CE_ MAMBA_".split(),
)
_PREFIX_MARK = "$PREFIX"
_LARGEST_HASHED = 64 << 20


@dataclass(frozen=True)
class Key:
    """The inputs that are known before a build. They find its candidates in the store."""

    parts: Dict[str, str]
    archs: List[int]
    cmake: bool

    @property
    def digest(self) -> str:
        return files.digest([self.parts, self.archs, self.cmake])

    def covers(self, other: Key) -> bool:
        return self.parts == other.parts and set(self.archs) >= set(other.archs) and self.cmake >= other.cmake

    def differences(self, newer: Key) -> list[str]:
        """Return why a build with this key does not serve `newer`."""
        changes = [
            f"{name} changed from {_brief(self.parts.get(name, 'none'))} to {_brief(value)}"
            for name, value in {**dict.fromkeys(self.parts, "none"), **newer.parts}.items()
            if self.parts.get(name) != value
        ]
        changes += [f"sm_{arch} is wanted too" for arch in newer.archs if arch not in self.archs]
        if newer.cmake and not self.cmake:
            changes.append("the cmake build is wanted too")
        return changes


def _brief(value: str) -> str:
    return value[:7] if len(value) >= 40 and " " not in value else value


@dataclass
class Search:
    """The headers, or the libraries, that the compilers looked for."""

    names: List[str] = field(default_factory=list)
    folders: List[str] = field(default_factory=list)
    """Those that the build named, apart from its own and the toolchain's."""
    found: Dict[str, str] = field(default_factory=dict)
    """Checksums of the names that exist in those folders, or in the folders of the user's search variables."""
    variables: Dict[str, Optional[str]] = field(default_factory=dict)
    """Salted checksums of those variables. They matter only through what is found."""


@dataclass
class Observed:
    """What one build read from outside its source. None stands for something that it did not find."""

    salt: str
    variables: Dict[str, Optional[str]] = field(default_factory=dict)
    """Salted checksums, since some values are tokens."""
    all_variables: Optional[str] = None
    """Set if it went through all variables, so that any of them may matter."""
    torch: Optional[str] = None
    packages: Dict[str, Optional[str]] = field(default_factory=dict)
    supplied: List[str] = field(default_factory=list)
    """The packages that came from the overlay, or were built only for this build."""
    modules: Dict[str, Optional[str]] = field(default_factory=dict)
    """Modules that belong to no package."""
    files: Dict[str, Optional[str]] = field(default_factory=dict)
    paths_tested: Dict[str, bool] = field(default_factory=dict)
    programs: Dict[str, Optional[str]] = field(default_factory=dict)
    searches: Dict[str, Search] = field(default_factory=dict)
    history: Optional[str] = None
    """Set if it asked git."""
    native_cpu: Optional[str] = None
    """Set if it compiled with -march=native."""
    devices: List[Device] = field(default_factory=list)
    """The planned GPUs with the properties that it read, if it read any."""


@dataclass(frozen=True)
class Surroundings:
    """What a build would find if it started now. Each method returns a checksum of one input."""

    variables: Mapping[str, str]
    prefix: str
    python_path: Sequence[str]
    torch: str
    history: str
    toolchain_folders: Sequence[str] = ()
    declared_variables: Sequence[str] = ()
    """Those that the recipe or the request sets or drops. They are part of the key already."""
    overlay_names: Sequence[str] = ()
    incoming: Mapping[str, str | None] = field(default_factory=dict)
    """The run's other wheels that the build sees, by name. None for one that is yet to be built."""
    compiler: str | None = None
    """Set only on the machine that would compile."""
    devices: Sequence[Device] = ()

    def counts(self, variable: str) -> bool:
        """Return whether the user's value of `variable` can be an input."""
        is_ignored = variable in _IGNORED_NAMES or variable.startswith(_IGNORED_PREFIXES)
        return not is_ignored and variable not in self.declared_variables

    def portable(self, text: str) -> str:
        """Return `text` in a form that is the same for every env."""
        return text.replace(f"{self.prefix}/", f"{_PREFIX_MARK}/")

    def local(self, text: str) -> str:
        return text.replace(f"{_PREFIX_MARK}/", f"{self.prefix}/")

    def variable(self, name: str, salt: str) -> str | None:
        if name not in self.variables:
            return None
        return files.digest([salt, name, self.portable(self.variables[name])])[:32]

    def all_variables(self, salt: str) -> str:
        return files.digest(
            [self.variable(name, salt) for name in sorted(self.variables) if self.counts(name)]
        )

    def package(self, name: str) -> str | None:
        """Return the package's version, and a checksum that tells two builds of that version apart."""
        if name in self.incoming:
            wheel = self.incoming[name]
            if wheel is None:
                return "a new build"
            return _package_checksum(wheels.metadata(Path(wheel))["Version"], wheels.listing(Path(wheel)))
        for folder in self.import_folders():
            found = environment.distributions(folder).get(name)
            if found:
                listing = Path(found[1], "RECORD")
                return _package_checksum(found[0], listing.read_text("utf-8") if listing.is_file() else "")
        return None

    def import_folders(self) -> list[str]:
        return [*self._folders_in("PYTHONPATH"), *self.python_path]

    def incoming_with(self, module: str) -> str | None:
        """Return the name of the incoming package that holds `module`."""
        for name, wheel in self.incoming.items():
            members = wheels.members(Path(wheel)) if wheel else []
            if name == environment.canonical(module) or any(
                m.startswith((f"{module}/", f"{module}.")) for m in members
            ):
                return name
        return None

    def module(self, name: str) -> str | None:
        if self.incoming_with(name):
            return "a new package"
        for folder in map(Path, self.import_folders()):
            places = [folder / name / "__init__.py", *folder.glob(f"{name}.*so"), folder / f"{name}.py"]
            for place in [*places, folder / name]:
                if os.path.exists(place):
                    return file_checksum(str(place))
        return None

    def program(self, name: str) -> str | None:
        path = shutil.which(name, path=f"{self.prefix}/bin:{self.variables.get('PATH', '')}")
        if path and is_below(path, SYSTEM_FOLDERS):
            return "the system's"
        return file_checksum(path) if path else None

    def search(self, kind: str, search: Search) -> dict[str, list[str]]:
        """Return every place outside the toolchain at which each of the names exists, in search order."""
        folders = [self.local(folder) for folder in search.folders]
        for variable in SEARCH_VARIABLES[kind]:
            folders += self._folders_in(variable)
        places: dict[str, list[str]] = {}
        for folder in dict.fromkeys(map(os.path.realpath, folders)):
            if is_below(folder, [*SYSTEM_FOLDERS, *self.toolchain_folders]) or not os.access(folder, os.R_OK):
                continue
            present = set(os.listdir(folder)) if os.path.isdir(folder) else set()
            for name in search.names:
                if name.partition("/")[0] in present and os.path.isfile(f"{folder}/{name}"):
                    places.setdefault(name, []).append(f"{folder}/{name}")
        return places

    def native_cpu(self) -> str:
        if self.compiler is None:
            return "that of a node which is not known yet"
        command = [self.compiler, "-march=native", "-E", "-dM", "-x", "c", os.devnull]
        macros = subprocess.run(command, capture_output=True, text=True, env=self.variables).stdout
        return files.digest(sorted(macros.splitlines()))

    def _folders_in(self, variable: str) -> list[str]:
        return [folder for folder in self.variables.get(variable, "").split(":") if os.path.isabs(folder)]


def is_below(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def file_checksum(path: str) -> str | None:
    """Return a checksum of a file or of a folder's listing, or None if it cannot be read."""
    try:
        if os.path.isdir(path):
            return files.digest(sorted(os.listdir(path)))[:32]
        status = os.stat(path)
        if status.st_size > _LARGEST_HASHED or not os.path.isfile(path):
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return files.sha256(Path(path))[:32]
    except OSError:
        return None


def search_checksums(places: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {name: " ".join(str(file_checksum(path)) for path in paths) for name, paths in places.items()}


def _package_checksum(version: str, listing: str) -> str:
    # Installers add or rewrite the other rows, so these alone are the same in a wheel and in any env.
    rows = [
        row[:2]
        for row in csv.reader(listing.splitlines())
        if row
        and not row[0].endswith(".pyc")
        and not row[0].partition("/")[0].endswith((".dist-info", ".data", ".."))
    ]
    return f"{version} {files.digest(sorted(rows))[:12]}"


def differences(observed: Observed, now: Surroundings) -> list[str]:
    """Return a sentence for each input of the build that is different now."""
    changed = [f"the variable {name}" for name in _changed_variables(observed.variables, observed, now)]
    if observed.all_variables not in (None, now.all_variables(observed.salt)):
        changed.append("a variable")
    if observed.torch not in (None, now.torch):
        changed.append("torch")
    changed += [f"the package {name}" for name in observed.packages if not _same_package(name, observed, now)]
    changed += [f"the module {name}" for name, then in observed.modules.items() if now.module(name) != then]
    changed += [
        f"the program {name}" for name, then in observed.programs.items() if now.program(name) != then
    ]
    for path, checksum in observed.files.items():
        if file_checksum(now.local(path)) != checksum:
            changed.append(now.local(path))
    for path, existed in observed.paths_tested.items():
        if os.path.exists(now.local(path)) != existed:
            changed.append(now.local(path))
    for kind in observed.searches:
        changed += [f"the {kind} {name}" for name in _found_otherwise(kind, observed, now)]
    if observed.history not in (None, now.history):
        changed.append("the git history or its tags")
    changed += [f"the GPU ({device.name})" for device in not_covered(observed.devices, now.devices)]
    if observed.native_cpu and observed.native_cpu != now.native_cpu():
        changed.append("the CPU that -march=native stands for")
    return [f"{what} changed" for what in changed]


def apart_from_the_shell(observed: Observed, now: Surroundings) -> tuple[Observed, list[str]]:
    """Return the inputs that do not depend on who asks, and the variables that this shell has otherwise."""
    variables = _changed_variables(observed.variables, observed, now)
    searches = {}
    for kind, search in observed.searches.items():
        changed = _changed_variables(search.variables, observed, now)
        if changed and _found_otherwise(kind, observed, now):
            variables += changed
        else:
            searches[kind] = search
    rest = replace(
        observed, variables={}, all_variables=None, programs={}, native_cpu=None, searches=searches
    )
    return rest, variables


def _changed_variables(
    checksums: Mapping[str, str | None], observed: Observed, now: Surroundings
) -> list[str]:
    return [name for name, then in checksums.items() if now.variable(name, observed.salt) != then]


def _found_otherwise(kind: str, observed: Observed, now: Surroundings) -> list[str]:
    search = observed.searches[kind]
    found = search_checksums(now.search(kind, search))
    return [name for name in sorted({*found, *search.found}) if found.get(name) != search.found.get(name)]


def _same_package(name: str, observed: Observed, now: Surroundings) -> bool:
    present = now.package(name)
    if (
        name in observed.supplied
        and name not in now.incoming
        and (present is None or name in now.overlay_names)
    ):
        return True  # It would come from the overlay again.
    return present == observed.packages[name]
