"""Reading a pylock.toml (PEP 751), whichever tool wrote it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from packaging import pylock
from pydantic import BaseModel, ValidationError

from orchestrator.config.lock import LockTable, PackageTable
from orchestrator.errors import InputError
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.pyproject import TomlFile

Table = TypeVar("Table", bound=BaseModel)
_FIX = "Write it again with `hpcbuild lock`, or with the tool that made it."


@dataclass(frozen=True)
class LockFile:
    file: Path
    standard: pylock.Pylock
    own: LockTable
    places: Mapping[str, str]
    """The file and line of each package."""

    @property
    def label(self) -> str:
        return shown(self.file)

    def table_of(self, package: pylock.Package) -> PackageTable:
        return _own_table(PackageTable, package.tool, f"{self.places[package.name]}: {package.name}")

    def path_of(self, written: str) -> Path:
        return Path(os.path.normpath(self.file.parent / written))


def is_lock(file: Path) -> bool:
    if pylock.is_valid_pylock_path(file):
        return True
    return file.suffix.lower() == ".toml" and "lock-version" in TomlFile(file).values


def read_lock(file: Path, listing: Listing) -> None:
    """Add the lock to `listing`, with a line for each package, so that its folders are fetched and uploaded."""
    toml, label = TomlFile(file), shown(file)
    try:
        standard = pylock.Pylock.from_dict(toml.values)
    except pylock.PylockValidationError as mistake:
        raise InputError(f"{label}: {mistake}", fix=_FIX) from None
    own = _own_table(LockTable, standard.tool, label)
    names = [package.name for package in standard.packages]
    places = toml.places_of_tables("packages", len(names)) or [label] * len(names)
    lock = LockFile(file, standard, own, dict(zip(names, places)))
    listing.files.append(file)
    listing.lock = lock
    listing.extras.update(standard.extras or (), standard.dependency_groups or ())
    for package in standard.packages:
        lock.table_of(package)
        listing.add(_line_of(lock, package))
    for gap in own.not_reproducible:
        if gap.left_out:
            listing.add(Listed(label, gap.package))
    for of_conda in own.conda:
        for name in of_conda.provides:
            listing.add(Listed(label, name))
    for name in own.image.provides if own.image else ():
        listing.add(Listed(label, name))


def _own_table(kind: type[Table], tools: Mapping[str, Any] | None, place: str) -> Table:
    try:
        return kind.model_validate((tools or {}).get("hpcbuild", {}))
    except ValidationError as mistakes:
        first = mistakes.errors()[0]
        key = ".".join(["tool.hpcbuild", *map(str, first["loc"])])
        raise InputError(f"{place}: {key}: {first['msg'].removeprefix('Value error, ')}", fix=_FIX) from None


def _line_of(lock: LockFile, package: pylock.Package) -> Listed:
    place, folder = lock.places[package.name], package.directory
    if folder:
        path = lock.path_of(os.path.join(folder.path, folder.subdirectory or ""))
        return Listed(place, package.name, source=str(path), editable=bool(folder.editable))
    for file in (package.archive, package.sdist, *(package.wheels or ())):
        if file and file.path and lock.path_of(file.path).is_file():
            return Listed(place, package.name, source=str(lock.path_of(file.path)))
    return Listed(place, package.name)
