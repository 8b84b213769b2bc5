"""pyproject.toml as Poetry reads it, and poetry.lock."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.errors import InputError
from orchestrator.model.findings import warning
from orchestrator.payload.records.index_rules import ProjectIndex
from orchestrator.planning.requirements import accepts
from orchestrator.projects import indexes, markers
from orchestrator.projects.fitting import suits_python
from orchestrator.projects.listing import Listed, Listing
from orchestrator.projects.pyproject import ProjectTables, TomlFile, as_table, with_marker, with_source
from orchestrator.projects.requirements import parse_requirement
from orchestrator.projects.tool_locks import Need, ToolLock, with_locked

_READ = "dependencies dev-dependencies group extras source package-mode".split()
_FOR_ITS_BACKEND = """
    name version description authors maintainers license readme homepage repository documentation keywords
    classifiers packages include exclude scripts plugins urls build requires-poetry
""".split()
_OF_DEPENDENCY = """
    version extras optional markers python platform source git rev tag branch subdirectory url path develop
""".split()
_CLAUSE = re.compile(r"(\^|~=|~|===|==|!=|<=|>=|[<>=]|) *v?([^\s,<>=!^~]+)")


def as_specifier(constraint: str, place: str) -> str:
    """Translate one range of Poetry's, like ^1.2 or >=1, <3."""
    clauses = []
    for operator, version in _CLAUSE.findall(constraint):
        if version in ("*", "x"):
            continue
        if operator in (">", ">=", "<", "<="):
            version = version.removesuffix(".*")
        if operator not in ("^", "~"):
            clauses.append({"": "==", "=": "=="}.get(operator, operator) + version.replace(".x", ".*"))
            continue
        version = version.removesuffix(".*")
        try:
            numbers = Version(version).release
        except InvalidVersion:
            raise InputError(f"{place}: '{constraint}' is not a version", fix="Correct it.") from None
        rising = min(1, len(numbers) - 1)
        if operator == "^":
            rising = next((index for index, number in enumerate(numbers[:3]) if number), len(numbers[:3]) - 1)
        limit = ".".join(map(str, [*numbers[:rising], numbers[rising] + 1]))
        clauses += [f">={version}", f"<{limit}"]
    return parse_requirement(f"name{','.join(clauses)}", place, []).specifier


def _alternatives(constraint: str, place: str) -> list[str]:
    return [as_specifier(part, place) for part in re.split(r"\|\|?", constraint)]


def _pythons(constraint: str, place: str) -> frozenset[str]:
    """Return the series of Python that a constraint allows. In one, 3.9 stands for all its patch releases."""
    allowed: set[str] = set()
    for specifier in _alternatives(constraint, place):
        limits = re.sub(r"(==3\.\d+)(?![.\d])", r"\1.*", specifier)
        allowed.update(series for series in markers.EVERY_PYTHON if suits_python(limits, series))
    return frozenset(allowed)


def _dependencies(table: dict[str, Any]) -> Iterable[tuple[str, dict[str, Any]]]:
    """Yield each name with its details. A list gives several, for different machines."""
    for name, value in table.items():
        for details in value if isinstance(value, list) else [value]:
            yield name, as_table(details)


class PoetryProject:
    def __init__(self, toml: TomlFile, listing: Listing) -> None:
        self._toml = toml
        self._listing = listing
        self._poetry = toml.get(dict, "tool", "poetry")
        self._tables = ProjectTables(toml)
        self._sources = {str(each.get("name")).lower(): each for each in self._items(dict, "source")}

    def _items(self, kind: type[Any], *keys: str) -> list[Any]:
        return self._toml.items(kind, *keys, below=self._poetry)

    def read(self, extras: Collection[str]) -> None:
        toml, listing = self._toml, self._listing
        toml.name_unread(listing, self._poetry, [*_READ, *_FOR_ITS_BACKEND])
        self._tables.describe(listing)
        main = dict(toml.get(dict, "dependencies", below=self._poetry))
        if "python" in main:
            self._read_python(str(main.pop("python")))
        groups = self._groups()
        optional_groups = {name for name, group in groups.items() if group.get("optional")}
        chosen = (groups.keys() - optional_groups) | set(extras)
        for name in list(chosen & groups.keys()):
            chosen.update(map(canonicalize_name, toml.items(str, "include-groups", below=groups[name])))
        required = self._tables.requirements(sorted(chosen))
        own = self._requirements(main, self._of_extras(extras))
        if toml.get(list, "project", "dependencies"):
            # Poetry's table then only adds details to those that [project] lists.
            own = [each for each in own if each.name in {listed.name for listed in required}]
        required += own
        for name in sorted(chosen & groups.keys()):
            required += self._requirements(toml.get(dict, "dependencies", below=groups[name]), ())
        self._read_sources()
        file = toml.file.with_name("poetry.lock")
        if file.is_file():
            locked = _locked(ToolLock(file, listing), required, chosen)
            required = with_locked(required, locked, listing)
        for listed in required:
            listing.add(listed)

    def _read_python(self, constraint: str) -> None:
        place = self._toml.place("python", is_key=True)
        allowed = _pythons(constraint, place)
        specifier, *others = _alternatives(constraint, place)
        if others:
            specifier = ",".join(f"!={series}.*" for series in sorted(markers.EVERY_PYTHON - allowed))
        self._listing.python = Listed(place, "python", specifier)

    def _groups(self) -> dict[str, dict[str, Any]]:
        groups: dict[str, dict[str, Any]] = {name: {} for name in self._tables.groups}
        for name in self._toml.get(dict, "group", below=self._poetry):
            groups[canonicalize_name(name)] = self._toml.get(dict, "group", name, below=self._poetry)
        if older := self._toml.get(dict, "dev-dependencies", below=self._poetry):
            newer = self._toml.get(dict, "dev", "dependencies", below=groups)
            groups["dev"] = {**groups.get("dev", {}), "dependencies": {**older, **newer}}
        self._listing.extras.update(groups)
        return groups

    def _of_extras(self, extras: Collection[str]) -> set[str]:
        """Return the optional dependencies that these extras ask for."""
        names: set[str] = set()
        for extra in self._toml.get(dict, "extras", below=self._poetry):
            self._listing.extras.add(canonicalize_name(extra))
            if canonicalize_name(extra) in extras:
                names.update(map(canonicalize_name, self._items(str, "extras", extra)))
        return names

    def _requirements(self, table: dict[str, Any], wanted: Collection[str]) -> list[Listed]:
        """Return a table's requirements. Of the optional ones, only those that are `wanted`."""
        required = []
        for name, details in _dependencies(table):
            if name != "python" and (not details.get("optional") or canonicalize_name(name) in wanted):
                required.append(self._requirement(name, details))
        return required

    def _requirement(self, name: str, details: dict[str, Any]) -> Listed:
        toml = self._toml
        place = toml.place(name, is_key=True)
        toml.name_unread(self._listing, details, _OF_DEPENDENCY)
        # pip has no "or". Any of the ranges will do, and the last is the newest.
        specifier = _alternatives(toml.get(str, "version", below=details), place)[-1]
        extras = ",".join(toml.items(str, "extras", below=details))
        listed = parse_requirement(f"{name}[{extras}]{specifier}", place, [])
        listed = with_marker(listed, toml.get(str, "markers", below=details))
        if python := toml.get(str, "python", below=details):
            listed = with_marker(listed, markers.marker_for(_pythons(python, place)))
        if platform := toml.get(str, "platform", below=details):
            listed = with_marker(listed, f"sys_platform == {platform!r}")
        if details.keys() & {"git", "url", "path"}:
            return with_source(toml, listed, {**details, "editable": bool(details.get("develop"))})
        source = toml.get(str, "source", below=details).lower()
        if source not in ("", "pypi", *self._sources):
            raise toml.mistake(name, f"there is no source '{source}'", "Add it as a [[tool.poetry.source]].")
        if url := toml.get(str, source, "url", below=self._sources):
            indexes.pin_to_index(listed, ProjectIndex(toml.address(url)), self._listing)
        return listed

    def _read_sources(self) -> None:
        """Primary sources are searched together, and take the place of PyPI unless it is one of them."""
        toml, primary, has_pypi = self._toml, [], False
        for name, source in self._sources.items():
            url = toml.get(str, "url", below=source)
            priority = source.get("priority", "secondary" if source.get("secondary") else "primary")
            if not url or indexes.is_pypi(url):
                has_pypi = has_pypi or priority != "explicit"
            elif priority in ("primary", "default"):
                primary.append(toml.address(url))
            elif priority != "explicit":
                found = f"{toml.place(url)}: the source '{name}' is asked only for packages that name it"
                self._listing.findings.append(warning("not-in-install-file", found))
        if primary and not has_pypi:
            self._listing.pip_options.append(f"--index-url={primary.pop(0)}")
        self._listing.pip_options += [f"--extra-index-url={url}" for url in primary]


def _locked(lock: ToolLock, required: list[Listed], chosen: Collection[str]) -> list[Listed]:
    """Return the packages of poetry.lock that the project's requirements lead to."""
    toml = lock.toml

    def needs_for(name: str, ranges: list[str], extras: Iterable[str], pythons: frozenset[str]) -> list[Need]:
        """A lock may hold several releases of a package. Each Python gets the newest that fits."""
        needs, positions = [], lock.named(name)
        for position in reversed(positions):
            package, here = lock.packages[position], pythons
            if len(positions) > 1:
                version = toml.get(str, "version", below=package)
                if not any(accepts(Requirement(f"name{each}"), version) for each in ranges):
                    continue
                here &= _pythons(toml.get(str, "python-versions", below=package), lock.places[position])
                if isinstance(package.get("markers"), str):
                    here &= lock.pythons(package["markers"], chosen)
            needs.append(Need(position, tuple(map(canonicalize_name, extras)), here))
            pythons -= here
        return needs

    def needs_of(position: int, extra: str) -> Iterable[Need]:
        package, place = lock.packages[position], lock.places[position]
        wanted = set()
        for name in toml.get(dict, "extras", below=package):
            if canonicalize_name(name) == extra:
                for text in toml.items(str, "extras", name, below=package):
                    wanted.add(canonicalize_name(re.split(r"[^\w.-]", text)[0]))
        for name, details in _dependencies(toml.get(dict, "dependencies", below=package)):
            if details.get("optional") and canonicalize_name(name) not in wanted:
                continue
            ranges = [""]
            if len(lock.named(name)) > 1:
                ranges = _alternatives(toml.get(str, "version", below=details), place)
            pythons = lock.pythons(toml.get(str, "markers", below=details), [extra])
            yield from needs_for(name, ranges, toml.items(str, "extras", below=details), pythons)

    roots = []
    for listed in required:
        roots += needs_for(
            listed.name, [listed.specifier], listed.extras, lock.pythons(listed.marker, chosen)
        )
    return [_line(lock, position, pythons) for position, pythons in lock.walk(roots, needs_of).items()]


def _line(lock: ToolLock, position: int, pythons: frozenset[str]) -> Listed:
    toml, package = lock.toml, lock.packages[position]
    source = toml.get(dict, "source", below=package)
    kind, url, subdirectory = (toml.get(str, key, below=source) for key in ("type", "url", "subdirectory"))
    if kind == "git":
        commit = source.get("resolved_reference") or source.get("reference", "")
        return lock.line(position, pythons, {"git": url, "rev": commit, "subdirectory": subdirectory})
    if kind == "url":
        return lock.line(position, pythons, {"url": url, "subdirectory": subdirectory})
    if kind in ("directory", "file"):
        return lock.line(position, pythons, {"path": url, "editable": bool(package.get("develop"))})
    listed = lock.line(position, pythons, {})
    if not url or indexes.is_pypi(url):
        return listed
    return lock.from_index(listed, ProjectIndex(toml.address(url)), toml.items(dict, "files", below=package))
