"""The requirements that could cure a failed import. Only another trial tells whether one does."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Iterator, Mapping

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from orchestrator.errors import HpcbuildError
from orchestrator.payload.records.starts import Failure
from orchestrator.planning.compatibility import release
from orchestrator.projects import import_names, names
from orchestrator.projects.listing import Listed
from orchestrator.resolving.world import World
from orchestrator.sources.index import Index
from orchestrator.starts import advice

_ALIASES_OF_OLD_NUMPY = ("float", "int", "bool", "object", "str", "complex", "unicode", "long")
_YEAR = datetime.timedelta(days=365)


class Cures:
    def __init__(self, world: World) -> None:
        self._world = world
        self._days_of = functools.cache(self._ask_index)

    def of(self, failure: Failure, versions: Mapping[str, str]) -> Iterator[Listed]:
        """Yield the likeliest first. `versions` are those of the env in which it failed."""
        place = f"{failure.place} needs {failure.lacks or failure.module or failure.owner}"
        for name, specifier in self._changes(failure, versions):
            if names.is_tied_to_torch(name) or name in self._world.request.skip:
                continue
            if not self._is_for_older_pythons(name, specifier):
                yield Listed(place, name, specifier)
        lacks = failure.lacks.partition(".")[0]
        is_absent = failure.error.startswith("ModuleNotFoundError") and not failure.owner
        packages = import_names.packages_for(failure.lacks) if is_absent else []
        if packages and not {"torch", *versions, *self._world.request.skip}.intersection(packages):
            yield Listed(failure.place, packages[0], asked_by="import", module=lacks)

    def _changes(self, failure: Failure, versions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        user = next((name for name in reversed(failure.packages) if name != failure.owner), None)
        is_of_stack = advice.last_python(failure) or advice.is_about_torch(failure)
        if advice.is_for_numpy_1(failure):
            yield "numpy", "<2"
        elif failure.lacks == "pkg_resources":
            yield "setuptools", "<82"
        elif failure.lacks.startswith("pkg_resources."):
            yield "setuptools", "<70"
        elif failure.lacks == "distutils":
            yield "setuptools", ""
        elif failure.owner == "numpy":
            yield from self._later(user, versions)
            yield "numpy", "<1.24" if failure.lacks.partition(".")[2] in _ALIASES_OF_OLD_NUMPY else "<2"
        elif is_of_stack:
            yield from self._later(user, versions)
        elif failure.owner:
            yield from self._of_its_users_day(failure.owner, user, versions)
            yield from self._later(user, versions)
            yield from _series_before(failure.owner, versions)
        elif "Descriptors cannot" in failure.error:  # Code that an old protoc wrote.
            yield "protobuf", "<3.21"
        elif not failure.lacks and "cannot open shared object" not in failure.error:
            yield from self._later(user, versions)

    def _of_its_users_day(
        self, name: str, user: str | None, versions: Mapping[str, str]
    ) -> Iterator[tuple[str, str]]:
        """Yield the release that was the newest when the code that uses it was written."""
        day = self._day(user, versions) if user else self._world.request.day or datetime.date.today()
        then, now = self._newest(name, day), _version(name, versions)
        if then and now and then != now:
            yield name, f"<={then}" if then < now else f">={then}"

    def _later(self, name: str | None, versions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Yield the releases of one, two and four years later, which may have caught up."""
        day, now = self._day(name, versions), _version(name, versions)
        for years in (1, 2, 4) if day else ():
            assert name and day and now
            later = self._newest(name, day + years * _YEAR)
            if later and later > now:
                yield name, f">={later}"

    def _day(self, name: str | None, versions: Mapping[str, str]) -> datetime.date | None:
        version = _version(name, versions)
        return self._days_of(name).get(version) if name and version else None

    def _newest(self, name: str, day: datetime.date | None) -> Version | None:
        days = self._days_of(name) if day else {}
        return max(
            (each for each in days if day and days[each] <= day and not each.is_prerelease), default=None
        )

    def _is_for_older_pythons(self, name: str, specifier: str) -> bool:
        """Return whether only older Pythons have wheels of these releases. Resolving takes minutes to find that."""
        if self._world.request.source:  # A bundle is used where no index answers.
            return False
        minor = release(self._world.facts.env.version)[1]
        pythons = [f"3.{each}" for each in range(5, minor + 1)]
        try:
            served = self._index.pythons_with_wheel(name, SpecifierSet(specifier), pythons)
        except HpcbuildError:
            return False
        return bool(served) and pythons[-1] not in served

    @functools.cached_property
    def _index(self) -> Index:
        return Index(self._world.site.network, self._world.request.pip_options)

    def _ask_index(self, name: str) -> dict[Version, datetime.date]:
        try:
            return self._index.upload_days(name)
        except HpcbuildError:
            return {}


def _series_before(name: str, versions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Names are mostly removed at the start of a series."""
    if version := _version(name, versions):
        yield name, f"<{version.major}.{version.minor}"


def _version(name: str | None, versions: Mapping[str, str]) -> Version | None:
    try:
        return Version(Version(versions.get(name or "", "")).public)
    except InvalidVersion:
        return None
