"""Gathering, on a machine with a network, all that a build on one without needs."""

from __future__ import annotations

import tempfile
import urllib.parse
from pathlib import Path
from typing import Callable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.facts import Machine
from orchestrator.model.source import Source
from orchestrator.payload.base import wheels
from orchestrator.planning.requirements import applicable
from orchestrator.projects import fitting, names
from orchestrator.projects.listing import Listing
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.sources.bundle import write_bundle
from orchestrator.sources.index import Index
from orchestrator.sources.project_bundle import ProjectBundle, key_of, write_project_bundle
from orchestrator.sources.target import with_absolute_paths
from orchestrator.toolchains.pip import download_for

# One setuptools for torch before 2.2 and one for later releases; both still have pkg_resources.
_TOOLS = ["pip", "setuptools<70", "setuptools<82", "wheel", "packaging", "ninja"]


def make_bundle(
    home: Home, site: Site, wanted: Request, python: str, machine: Machine, target: Path
) -> tuple[Source, int]:
    """Write the bundle, and return its source and the number of its wheels."""
    sourcing = Sourcing(home, site.network, wanted, python)
    if sourcing.target.location.kind == "wheel":
        raise InputError(
            "a wheel needs no bundle", fix="Copy it to the cluster, and give it to `hpcbuild submit`."
        )
    source = sourcing.complete(sourcing.pin(None, None))
    needed = [*_TOOLS, *_needs(sourcing, source, wanted)]
    with tempfile.TemporaryDirectory() as folder:
        download_for(python, machine.cpu, machine.glibc, needed, site.network, Path(folder))
        found = sorted(Path(folder).glob("*.whl"))
        write_bundle(source, found, target)
    return source, len(found)


def _needs(sourcing: Sourcing, source: Source, wanted: Request) -> list[str]:
    recipe = sourcing.target.recipe
    needed = [*source.build_requires, *recipe.build_requires, *source.requires, *recipe.requires]
    return needed + ([f"cmake>={recipe.cmake.minimum}"] if recipe.cmake and wanted.cmake else [])


def make_project_bundle(
    home: Home,
    site: Site,
    request: Request,
    python: str,
    machine: Machine,
    target: Path,
    say: Callable[[str], None],
) -> tuple[int, int]:
    """Write all that the request's install files fetch, and return the numbers of sources and of wheels."""
    from orchestrator.projects.gathering import Gathering

    request = with_absolute_paths(request)
    listing = Gathering(request, site.network, True, say, Listing()).gather()
    request = request.model_copy(update={"pip_options": tuple(listing.pip_options)})
    listed = fitting.for_any_env(listing, python)
    with tempfile.TemporaryDirectory() as scratch:
        packer = _Packer(home, site, request, python, Path(scratch))
        needed = list(_TOOLS)
        for each in listed:
            if each.source or packer.is_built_anyway(each.what) or listing.from_source & {each.name, ":all:"}:
                needed += map(str, applicable(packer.add(each.what), python, each.extras))
            elif not names.comes_with_torch(each.name):
                needed.append(each.what)
        for what in (named.what for named in request.for_each_package()):
            needed += packer.add(what) if packer.is_built_anyway(what) else [what]
        # A project's folders usually need the other packages that it lists.
        with_source = {each.name for each in listed if each.source} | packer.names
        needed = [
            str(each)
            for each in applicable(needed, python)
            if canonicalize_name(each.name) not in with_source
        ]

        def as_source(requirement: Requirement) -> list[str]:
            return [] if canonicalize_name(requirement.name) in with_source else packer.add(str(requirement))

        cpu, glibc = machine.cpu, machine.glibc
        download_for(python, cpu, glibc, needed, site.network, Path(scratch), request.pip_options, as_source)
        write_project_bundle(ProjectBundle(Path(scratch), packer.sources), target)
        count = len(list(Path(scratch).glob("*.whl")))
        return len(list(Path(scratch).iterdir())) - count, count


class _Packer:
    """Puts sources into a folder."""

    def __init__(self, home: Home, site: Site, request: Request, python: str, folder: Path) -> None:
        self._home = home
        self._network = site.network
        self._index = Index(site.network, request.pip_options)
        self._request = request
        self._python = python
        self._folder = folder
        self.sources: dict[str, str] = {}
        self.names: set[str] = set()

    def _sourcing_of(self, what: str) -> Sourcing:
        return Sourcing(self._home, self._network, self._request.for_package(what), self._python)

    def is_built_anyway(self, what: str) -> bool:
        target = self._sourcing_of(what).target
        return target.has_recipe or target.location.kind != "index"

    def add(self, what: str) -> list[str]:
        """Add a source, and return its requirements. The project's own folders travel with the project."""
        sourcing = self._sourcing_of(what)
        location = sourcing.target.location
        if location.kind == "wheel":
            file = Path(location.address)
            if "://" in location.address:
                file = self._download(location.address)
                self.sources[key_of(location)] = file.name
            return list(wheels.metadata(file).get_all("Requires-Dist", []))
        source = sourcing.pin(None, None)
        if location.kind == "index":
            self._download(self._index.find(Requirement(location.address), self._python).url)
        elif location.kind != "path":
            name = self.sources.setdefault(key_of(location), f"{len(self.sources)}.bundle")
            write_bundle(sourcing.complete(source), [], self._folder / name)
        self.names.add(canonicalize_name(source.distribution or sourcing.target.recipe.package))
        return _needs(sourcing, source, self._request)

    def _download(self, url: str) -> Path:
        file = self._folder / Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)).name
        self._index.download(url, file)
        return file
