"""All that decides a wheel: the key, and the inputs that its build was seen to read."""

from __future__ import annotations

import contextlib
import csv
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Dict, List, Mapping, Optional, Sequence

from ..base import compilers, environment, files, wheels
from . import lookups, variables
from .devices import Device
from .extras import UsedExtras
from .file_states import Disk, FileStates, listing_of
from .lookups import Lookup
from .places import Places

# setuptools runs what is installed under these entry points, whether a package asks for it or not.
_PLUGIN_GROUP = re.compile(rb"\[setuptools\.(finalize_distribution_options|file_finders)\]")


@dataclass(frozen=True)
class Key:
    """The inputs that are known before a build. They find its candidates in the store."""

    parts: Dict[str, str]
    archs: List[int]
    cmake: bool

    @property
    def digest(self) -> str:
        return files.digest([self.parts, self.archs, self.cmake])

    @property
    def compiles(self) -> bool:
        return self.parts.get("gcc", "none") != "none"

    @property
    def uses_torch(self) -> bool:
        return self.parts.get("torch", "none") != "none"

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
class Observed(FileStates):
    """What one build, or one compile, read. None stands for something that it did not find."""

    salt: str = ""
    is_watched: bool = False
    """Earlier releases saw only part of a build."""
    escapes: List[str] = field(default_factory=list)
    """Why there may be inputs that were not seen."""
    variables: Dict[str, Optional[str]] = field(default_factory=dict)
    """Salted checksums, since some values are tokens."""
    patterns: List[str] = field(default_factory=list)
    """It may also have read any variable that fits one of these."""
    matching: Dict[str, str] = field(default_factory=dict)
    """The variables that did fit. Their checksums are too short to confirm a guess at a value."""
    matching_digest: str = ""
    lookups: Dict[str, Lookup] = field(default_factory=dict)
    torch: Optional[str] = None
    packages: Dict[str, Optional[str]] = field(default_factory=dict)
    supplied: List[str] = field(default_factory=list)
    """The packages that came from the overlay, or were built only for this build."""
    modules: Dict[str, Optional[str]] = field(default_factory=dict)
    """Modules that belong to no package."""
    plugins: Optional[Dict[str, Optional[str]]] = None
    """Set if it used setuptools."""
    extras: UsedExtras = field(default_factory=UsedExtras)
    modules_read: List[str] = field(default_factory=list)
    """The source's Python files that it read. They show an editable install where the packages lie."""
    only_for_env: Optional[str] = None
    """Set if the result holds a path into the env in which it was built."""
    history: Optional[str] = None
    """Set if it read the source's git folder."""
    compilers: List[str] = field(default_factory=list)
    """Set if it compiled."""
    native_cpu: Optional[str] = None
    """Set if it compiled with -march=native."""
    devices: List[Device] = field(default_factory=list)
    """The planned GPUs with the properties that it read, if it read any."""
    host: str = ""
    time: float = 0
    """When a job last found all this to be so."""


@dataclass(frozen=True)
class Surroundings:
    """What a build would find if it started now. Most methods return a checksum of one input."""

    variables: Mapping[str, str]
    prefix: str
    python_path: Sequence[str]
    torch: str
    history: str
    cache_folder: str
    """The compiler cache. It also remembers the checksums of files."""
    compilers: Sequence[str] = ()
    """nvcc, and the C and C++ compilers."""
    toolchain_folders: Sequence[str] = ()
    declared_variables: Sequence[str] = ()
    """Those that the recipe or the request sets or drops. They are part of the key already."""
    overlay_names: Sequence[str] = ()
    incoming: Mapping[str, str | None] = field(default_factory=dict)
    """The run's other wheels that the build sees, by name. None for one that is yet to be built."""
    compiler: str | None = None
    """Set only on the machine that would compile."""
    devices: Sequence[Device] = ()
    extras: Mapping[str, str] = field(default_factory=dict)
    """The data, logs and leftovers that the source is given, with their real paths."""
    work: str = ""
    """Set only within a build."""

    def counts(self, variable: str) -> bool:
        """Return whether the user's value of `variable` can be an input."""
        return variables.counts(variable) and variable not in self.declared_variables

    def withheld(self) -> list[str]:
        return variables.withheld(self.variables, self.declared_variables, self.compilers)

    def dropped_flags(self) -> str | None:
        """Return a sentence if some of the user's compiler flags do not reach the build."""
        dropped = [name for name in self.withheld() if name in variables.COMPILER_FLAGS]
        if not dropped:
            return None
        other = variables.other_compiler(self.variables, self.compilers)
        return f"the build is not given {', '.join(dropped)}, which were set for {other}"

    def places(self) -> Places:
        home = self.variables.get("HOME")
        folders = {
            "$WORK": self.work,
            "$PREFIX": self.prefix,
            "$TOOLS": os.path.realpath(f"{os.path.dirname(self.cache_folder)}/tools"),
            "$HOME": os.path.realpath(home) if home else "",
        }
        return Places(folders, self.import_folders())

    def disk(self) -> Disk:
        return Disk(self.prefix, self.cache_folder, self.work)

    def variable_checksums(self, salt: str) -> dict[str, str]:
        """Return a salted checksum of each variable that reaches the build. It is the same for every env."""
        checksums = {}
        for name, value in variables.without(self.variables, self.withheld()).items():
            if name == "PATH":
                value = ":".join(dict.fromkeys(self.search_folders(name)))
            if self.work:
                value = value.replace(self.work, "$WORK")
            checksums[name] = files.digest([salt, name, value.replace(f"{self.prefix}/", "$PREFIX/")])[:32]
        return checksums

    def matching(self, patterns: Sequence[str], salt: str) -> tuple[dict[str, str], str]:
        """Return a short checksum of each variable that fits one of the patterns, and a digest of them all."""
        fits = variables.matcher(patterns)
        checksums = {}
        for name, checksum in self.variable_checksums(salt).items():
            if fits(name) and self.counts(name):
                checksums[name] = checksum
        return {name: checksum[:4] for name, checksum in checksums.items()}, files.digest(checksums)

    def search_folders(self, variable: str) -> list[str]:
        if variable == lookups.TOOLKIT:
            return list(self.toolchain_folders)
        folders = lookups.folders_in(self.variables, variable)
        if variable == "PATH":
            return [f"{self.prefix}/bin", *folders]
        return [folder for folder in folders if folder not in self.toolchain_folders]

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
        return [*map(os.path.realpath, lookups.folders_in(self.variables, "PYTHONPATH")), *self.python_path]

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
                if os.access(place, os.R_OK):
                    return listing_of(str(place)) if place.is_dir() else files.sha256(place)[:32]
        return None

    def plugins(self) -> dict[str, str | None]:
        """Return the env's packages that take part in every build by setuptools."""
        found = {}
        for folder in self.import_folders():
            for name, (_, metadata) in environment.distributions(folder).items():
                with contextlib.suppress(OSError):
                    if _PLUGIN_GROUP.search(Path(metadata, "entry_points.txt").read_bytes()):
                        found[name] = self.package(name)
        found.pop("setuptools", None)
        return found

    def native_cpu(self) -> str:
        if self.compiler is None:
            return "that of a node which is not known yet"
        return compilers.native_cpu(self.compiler, self.variables)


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
