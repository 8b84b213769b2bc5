"""uv.lock and poetry.lock, which fix the release and the source of each package."""

from __future__ import annotations

import re
import urllib.parse
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.model.findings import warning
from orchestrator.payload.records.index_rules import ProjectIndex
from orchestrator.planning.requirements import accepts
from orchestrator.projects import indexes, markers
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.pyproject import TomlFile, with_source
from orchestrator.projects.requirements import parse_requirement
from orchestrator.sources.index_memory import is_file_of_pypi

_EXTRA_TEST = re.compile(r"""\bextra *(==|!=) *["']([^"']*)["']""")


class Need(NamedTuple):
    """An edge of a lock's graph."""

    package: int
    """Its position in the lock."""
    extras: tuple[str, ...]
    pythons: frozenset[str]


class ToolLock:
    def __init__(self, file: Path, listing: Listing) -> None:
        self.toml = TomlFile(file)
        self.packages = self.toml.items(dict, "package")
        self._listing = listing
        count = len(self.packages)
        self.places = self.toml.places_of_tables("package", count) or [f"{shown(file)}:1"] * count
        self._positions: dict[str, list[int]] = {}
        for position, package in enumerate(self.packages):
            name = canonicalize_name(self.toml.get(str, "name", below=package))
            self._positions.setdefault(name, []).append(position)
        listing.files.append(file)

    def named(self, name: str) -> list[int]:
        return self._positions.get(canonicalize_name(name), [])

    def pythons(self, marker: str, extras: Collection[str]) -> frozenset[str]:
        """Return the Pythons under which a marker holds, with all of `extras` chosen."""

        def decide(test: re.Match[str]) -> str:
            holds = (canonicalize_name(test[2]) in extras) == (test[1] == "==")
            return "os_name == 'posix'" if holds else "os_name != 'posix'"

        return markers.pythons_of(_EXTRA_TEST.sub(decide, marker), shown(self.toml.file))

    def walk(
        self, roots: Iterable[Need], needs_of: Callable[[int, str], Iterable[Need]]
    ) -> dict[int, frozenset[str]]:
        """Return the packages that `roots` lead to, each with the Pythons under which they do.

        `needs_of` gives the dependencies of a package's extra, or for "" its own.
        """
        reached: dict[tuple[int, str], frozenset[str]] = {}
        waiting = list(roots)
        while waiting:
            need = waiting.pop()
            for extra in ("", *need.extras):
                known = reached.get((need.package, extra), frozenset())
                if new := need.pythons - known:
                    reached[need.package, extra] = known | new
                    for further in needs_of(need.package, extra):
                        waiting.append(further._replace(pythons=further.pythons & new))
        return {position: pythons for (position, extra), pythons in sorted(reached.items()) if not extra}

    def line(self, position: int, pythons: frozenset[str], source: dict[str, Any]) -> Listed:
        """Return a package's requirement. `source` is a table as for `with_source`, or empty for a release."""
        package, place = self.packages[position], self.places[position]
        text = self.toml.get(str, "name", below=package)
        if not source:
            text += "==" + self.toml.get(str, "version", below=package)
        listed = replace(parse_requirement(text, place, []), marker=markers.marker_for(pythons))
        if source:
            return with_source(self.toml, listed, source, place)
        return listed

    def from_index(self, listed: Listed, index: ProjectIndex, files: list[dict[str, Any]]) -> Listed:
        """Return the requirement for a release of the project's own index, where a file may have been rebuilt."""
        indexes.pin_to_index(replace(listed, marker=""), index, self._listing)
        hashes = [self.toml.get(str, "hash", below=file) for file in files]
        if not all(each.startswith("sha256:") for each in hashes):
            return listed
        return replace(listed, hashes=tuple(each.removeprefix("sha256:") for each in hashes))


def with_locked(required: list[Listed], locked: list[Listed], listing: Listing) -> list[Listed]:
    """Return the project's requirements together with its lock's, which give way where the project has moved on."""
    kept = []
    outdated = _outdated(required, locked, listing)
    locked = [each for each in locked if each.name not in outdated]
    names = {each.name for each in locked}
    for listed in required:
        if listed.name in names and not listed.path:
            listed = replace(listed, source="", specifier="")  # The lock's line has the commit or version.
        kept.append(listed)
    return [*kept, *locked]


def _outdated(required: list[Listed], locked: list[Listed], listing: Listing) -> set[str]:
    by_name: dict[str, list[Listed]] = {}
    for pin in locked:
        by_name.setdefault(pin.name, []).append(pin)
    outdated = set()
    for listed in required:
        for pin in by_name.get(listed.name, ()):
            pythons = markers.pythons_of(listed.marker, listed.place)
            if pythons & markers.pythons_of(pin.marker, pin.place) and not _agree(listed, pin):
                outdated.add(listed.name)
                found = f"{pin.place} has {pin.what}, and {listed.place} asks for {listed.what}"
                fix = "The lock is out of date, so it is not followed for this package."
                listing.findings.append(warning("dependency-conflict", found, fix=fix))
    return outdated


def _agree(listed: Listed, pin: Listed) -> bool:
    if listed.source:
        return _repository(listed.source) == _repository(pin.source)
    return bool(pin.source) or accepts(Requirement(listed.what), pin.specifier.removeprefix("=="))


def _repository(source: str) -> str:
    """Return a source without its revision."""
    return re.sub(r"(\.git)?/?(@[^:]*)?$", "", urllib.parse.urlsplit(source).path).lower()


def read_uv_lock(file: Path, project: str, chosen: Collection[str], listing: Listing) -> list[Listed]:
    """Return what `uv export` gives for the project with these extras and groups."""
    lock = ToolLock(file, listing)
    toml = lock.toml
    if toml.values.get("version") != 1:
        raise InputError(
            f"{shown(file)}:1: hpcbuild reads only version 1 of this format",
            fix="Write a pylock.toml with `uv export -o pylock.toml`.",
        )
    # uv marks what only one of some conflicting extras needs with names like these.
    labels: set[str] = set()
    for name in chosen:
        labels.update(f"{kind}-{len(project)}-{project}-{name}" for kind in ("extra", "group"))

    def needs_in(items: list[dict[str, Any]]) -> Iterable[Need]:
        for item in items:
            pythons = lock.pythons(toml.get(str, "marker", below=item), labels)
            extras = tuple(toml.items(str, "extra", below=item))
            for position in lock.named(toml.get(str, "name", below=item)):
                package = lock.packages[position]
                if all(item[key] == package.get(key) for key in item.keys() & {"version", "source"}):
                    yield Need(position, extras, pythons)

    def needs_of(position: int, extra: str) -> Iterable[Need]:
        package = lock.packages[position]
        if not extra:
            return needs_in(toml.items(dict, "dependencies", below=package))
        items = toml.items(dict, "optional-dependencies", extra, below=package)
        if position in own:
            items = [*items, *toml.items(dict, "dev-dependencies", extra, below=package)]
        return needs_in(items)

    own = lock.named(project)
    roots = [Need(position, tuple(chosen), markers.EVERY_PYTHON) for position in own]
    for group in chosen:  # A workspace without a [project] has its groups here.
        roots += needs_in(toml.items(dict, "manifest", "dependency-groups", group))
    locked = []
    for position, pythons in lock.walk(roots, needs_of).items():
        if position not in own and "virtual" not in toml.get(dict, "source", below=lock.packages[position]):
            locked.append(_line_of_uv(lock, position, pythons))
    return locked


def _line_of_uv(lock: ToolLock, position: int, pythons: frozenset[str]) -> Listed:
    toml, package = lock.toml, lock.packages[position]
    source = toml.get(dict, "source", below=package)
    if git := toml.get(str, "git", below=source):
        parts = urllib.parse.urlsplit(git)
        subdirectory = urllib.parse.parse_qs(parts.query).get("subdirectory", [""])[0]
        table = {"git": re.split("[?#]", git)[0], "rev": parts.fragment, "subdirectory": subdirectory}
        return lock.line(position, pythons, table)
    if folder := source.get("editable") or source.get("directory"):
        return lock.line(position, pythons, {"path": folder, "editable": "editable" in source})
    registry = toml.get(str, "registry", below=source)
    if not registry:
        return lock.line(position, pythons, source)
    listed = lock.line(position, pythons, {})
    files = toml.items(dict, "wheels", below=package)
    if "sdist" in package:
        files = [*files, toml.get(dict, "sdist", below=package)]
    # Its author's mirror of PyPI may be out of reach, and pip is set to the one that is in reach.
    if indexes.is_pypi(registry) or any(is_file_of_pypi(str(file.get("url"))) for file in files):
        return listed
    url = toml.address(registry)
    is_flat = any(str(file.get("path", "/")).count("/") == 0 for file in files)
    is_flat = is_flat or url.endswith(".html")
    return lock.from_index(listed, ProjectIndex(url, is_flat), files)
