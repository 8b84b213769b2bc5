"""Source distributions from the index that pip is set to use.

`pip download` would run setup.py, which needs the very toolchain that is yet to be chosen.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator import process
from orchestrator.config.site import Network
from orchestrator.errors import InputError, UnreachableError
from orchestrator.payload.base import files
from orchestrator.payload.records.index_rules import IndexRules
from orchestrator.planning.requirements import allows_python
from orchestrator.sources import network as net

if TYPE_CHECKING:
    from unearth import Link

_PIPS_DEFAULT_INDEX = "https://pypi.org/simple"


class IndexRelease(NamedTuple):
    version: Version
    url: str
    has_wheel: bool
    """Whether the index also lists a wheel of this version, for any platform."""
    is_pure: bool
    """Whether it has wheels, and none of them is for a platform."""
    day: datetime.date | None


class Index:
    def __init__(self, network: Network, pip_options: Sequence[str] = ()) -> None:
        """`pip_options` are an install file's, like --find-links=URL."""
        from orchestrator.sources.index_client import IndexClient

        listing = process.run([sys.executable, "-m", "pip", "config", "list"], timeout=60).stdout
        found = re.findall(r"^(global|install|download|:env:)\.([\w-]+)='(.*)'$", listing, re.MULTILINE)
        found.sort(key=lambda setting: ("global", "install", "download", ":env:").index(setting[0]))
        self._settings = {name: value.replace("\\n", " ") for _, name, value in found}
        for option in pip_options:
            name, _, value = option.removeprefix("--").partition("=")
            if name in ("find-links", "extra-index-url", "trusted-host"):
                value = f"{self._settings.get(name, '')} {value}"
            self._settings[name] = value or "1"
        self._client = IndexClient(self._settings, net.environment(network), self._pips_pages(""))
        self._rules = IndexRules(pip_options)

    def _pages(self, name: str) -> list[str]:
        """Return the pages from which the package may come."""
        if name in self._rules.pinned:
            return [self._rules.pinned[name].page_of(name)]
        for index in self._rules.first:
            if any(_files_of(name, net.retrying(functools.partial(self._client.links, index.page_of(name))))):
                return [index.page_of(name)]
        return self._pips_pages(name)

    def _links(self, name: str) -> list[Link]:
        """Return the links of all those pages. Each is asked only once."""
        links: list[Link] = []
        for page in self._pages(name):
            links += self._client.links(page)
        return links

    def pythons_with_wheel(self, name: str, versions: SpecifierSet, pythons: Sequence[str]) -> set[str]:
        """Return those of the series `pythons` for which one of these releases has a wheel for Linux."""
        found = set()
        for link in self._links(name):
            parts = link.filename.removesuffix(".whl").split("-")
            if not link.is_wheel or len(parts) < 5 or canonicalize_name(parts[0]) != name:
                continue
            python_tag, abi, platform = parts[-3:]
            if not (platform == "any" or "linux" in platform) or not versions.contains(parts[1]):
                continue
            for series in pythons:
                is_built_for_it = abi in ("none", "abi3") or python_tag == "cp" + series.replace(".", "")
                if is_built_for_it and allows_python(link.requires_python or "", f"{series}.99"):
                    found.add(series)
        return found

    def _pips_pages(self, name: str) -> list[str]:
        indexes = [
            self._settings.get("index-url", _PIPS_DEFAULT_INDEX),
            *self._settings.get("extra-index-url", "").split(),
        ]
        if self._settings.get("no-index", "0").lower() in ("1", "true", "yes", "on"):
            indexes = []
        return [*self._settings.get("find-links", "").split(), *(f"{i.rstrip('/')}/{name}/" for i in indexes)]

    def find(self, requirement: Requirement, python: str, day: datetime.date | None = None) -> IndexRelease:
        """Return the newest release that accepts `python`, or else the newest, whose needs can then be shown.

        With `day`, that is the newest of that day, or else the first after it.
        """
        name, fault = canonicalize_name(requirement.name), None
        links: list[Link] = []
        for page in self._pages(name):
            try:
                links += net.retrying(functools.partial(self._client.links, page))
            except UnreachableError as error:
                fault = fault or error
        usable: dict[Version, Link] = {}
        wheels: dict[Version, list[str]] = {}
        for version, link in _files_of(name, links):
            if link.is_wheel:
                wheels.setdefault(version, []).append(link.filename)
            elif not link.is_yanked or is_pinned(requirement):
                usable.setdefault(version, link)
        suitable = [v for v, link in usable.items() if allows_python(link.requires_python or "", python)]
        for candidates in (suitable, list(usable)):
            if matching := list(requirement.specifier.filter(candidates)):
                days = _upload_days(name, links)
                version = _of_the_day(matching, days, day)
                url, has_wheel = _with_checksum(usable[version]), version in wheels
                is_pure = has_wheel and all(wheel.endswith("-none-any.whl") for wheel in wheels[version])
                return IndexRelease(version, url, has_wheel, is_pure, days.get(version))
        versions = ", ".join(map(str, sorted(usable)[-8:]))
        raise fault or InputError(
            f"the package index has no source distribution for '{requirement}'",
            fix=f"It has {versions}."
            if versions
            else "Check the name, or give git+URL, a folder or an archive.",
            cause="source-not-found",
        )

    def upload_days(self, name: str) -> dict[Version, datetime.date]:
        """Return the day on which each release came out, as far as the indexes say. They are asked only once."""
        return _upload_days(name, self._links(name))

    def wheels(self, location: str, name: str) -> list[str]:
        """Return the URLs of the wheels in a folder, on a page or in an index. It is asked only once."""
        pages = [location] if location.endswith(".html") else [f"{location.rstrip('/')}/{name}/", location]
        for page in pages:
            if links := [link for link in self._client.links(page) if link.is_wheel and not link.is_yanked]:
                return [_with_checksum(link) for link in links]
        return []

    def files(self, name: str, version: Version) -> list[str]:
        """Return the URLs of one release's wheels and source distributions."""
        links: list[Link] = []
        for page in self._pages(name):
            links += net.retrying(functools.partial(self._client.links, page))
        return [
            _with_checksum(link) for its_version, link in _files_of(name, links) if its_version == version
        ]

    def download_end(self, url: str, target: Path, size: int) -> None:
        """Download at least the last `size` bytes. `target` stays empty if the server refuses."""
        with contextlib.suppress(UnreachableError):
            self._client.download(url, target, size)

    def download(self, url: str, target: Path) -> None:
        def attempt() -> None:
            self._client.download(url, target)
            expected = re.search("[#&]sha256=([0-9a-f]{64})", url)
            if expected and files.sha256(target) != expected[1]:
                raise net.unreachable(url, "the download does not match its checksum")

        net.retrying(attempt)


def is_pinned(requirement: Requirement) -> bool:
    return any(
        clause.operator in ("==", "===") and "*" not in clause.version for clause in requirement.specifier
    )


def _files_of(name: str, links: list[Link]) -> Iterator[tuple[Version, Link]]:
    """Yield the wheels and source distributions of `name` among `links`, for any platform."""
    from unearth.evaluator import Evaluator

    evaluator = Evaluator(name, ignore_compatibility=True, allow_yanked=True)
    for link in links:
        package = evaluator.evaluate_link(link)
        if package and package.version:
            yield Version(package.version), link


def _upload_days(name: str, links: list[Link]) -> dict[Version, datetime.date]:
    days: dict[Version, datetime.date] = {}
    for version, link in _files_of(name, links):
        if link.upload_time:
            day = link.upload_time.date()
            days[version] = min(day, days.get(version, day))
    return days


def _of_the_day(
    versions: list[Version], days: dict[Version, datetime.date], day: datetime.date | None
) -> Version:
    if day is None:
        return max(versions)
    return max((version for version in versions if days.get(version, day) <= day), default=min(versions))


def _with_checksum(link: Link) -> str:
    if link.hashes and "sha256" in link.hashes:  # A JSON index gives it beside the URL.
        return f"{link.url_without_fragment}#sha256={link.hashes['sha256']}"
    return str(link.url)
