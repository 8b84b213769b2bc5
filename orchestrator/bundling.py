"""`hpcbuild bundle`: resolve a request for a cluster with no network, and write the graph with its files."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from orchestrator.bundles.contents import ANY_ADDRESS, address_of
from orchestrator.bundles.writing import write_bundle
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.errors import InputError
from orchestrator.locks.bundling import gather_lock
from orchestrator.model.facts import Machine
from orchestrator.model.findings import raise_first_error
from orchestrator.model.graph import Graph, Incoming, SourceBuild
from orchestrator.model.source import Source
from orchestrator.payload.records.pins import file_name_in
from orchestrator.probe.probes import Probes
from orchestrator.projects import fitting, names
from orchestrator.projects.dates import with_project_date
from orchestrator.projects.gathering import Gathering
from orchestrator.projects.listing import Listing
from orchestrator.resolving.elsewhere import open_world_elsewhere
from orchestrator.resolving.requirements import Requirements, listed_roots, named_roots
from orchestrator.resolving.resolver import resolve
from orchestrator.resolving.world import World
from orchestrator.sources.index import Index
from orchestrator.sources.target import resolve_target, with_absolute_paths
from orchestrator.toolchains.wheel_index import KNOWN_PIP

# What the cluster's env may lack. torch before 2.2 needs the older setuptools; both still have pkg_resources.
_TOOLS = ([str(KNOWN_PIP), "setuptools<70", "wheel", "packaging", "ninja"], ["setuptools<82"])


class Made(NamedTuple):
    source: Source | None
    """That of the one package, unless the bundle is for install files."""
    sources: int
    wheels: int


def make_bundle(
    probes: Probes, site: Site, request: Request, python: str, machine: Machine, target: Path
) -> Made:
    request, listing = with_absolute_paths(request), Listing()
    if request.has_install_files:
        Gathering(request, site.network, True, probes.say, listing).gather()
    if listing.lock:
        python = listing.lock.own.python or python
        return _bundle_lock(probes, site, request, listing, python, machine, target)
    request = with_project_date(request, listing, site.network)
    request, requirements = _requirements(probes, request, listing, python)
    with open_world_elsewhere(probes, request, site, python, machine) as (world, downloads):
        resolved = resolve(world, requirements)
        raise_first_error(resolved.findings)
        graph = resolved.graph
        _download_tools(world, graph)
        addresses, index, own = {}, Index(site.network, request.pip_options), None
        for node in graph.of_kind(Incoming):
            location = resolve_target(probes.home, node.request).location
            if isinstance(node, SourceBuild) and graph.is_requested(node) and not request.has_install_files:
                addresses[node.name], own = ANY_ADDRESS, node.project.source
            elif isinstance(node, SourceBuild) and location.kind == "index":
                url = index.find(Requirement(location.address), python, node.request.day).url
                index.download(url, downloads / file_name_in(url))
            elif node.direct_url and (location.kind == "git" or "://" in location.address):
                # A project's own folders travel with the project.
                addresses[node.name] = address_of(location)
        files = sorted(downloads.iterdir())
        write_bundle(target, graph, addresses, files)
    wheels = sum(file.suffix == ".whl" for file in files)
    snapshots = sum(node.name in addresses for node in graph.of_kind(SourceBuild))
    return Made(own, snapshots + len(files) - wheels, wheels)


def _bundle_lock(
    probes: Probes,
    site: Site,
    request: Request,
    listing: Listing,
    python: str,
    machine: Machine,
    target: Path,
) -> Made:
    with open_world_elsewhere(probes, request, site, python, machine) as (world, downloads):
        _download_tools(world, Graph())
        graph, addresses = gather_lock(world, listing, downloads)
        files = sorted(downloads.glob("[!.]*"))
        write_bundle(target, graph, addresses, files)
    wheels = sum(file.suffix == ".whl" for file in files)
    return Made(None, len(addresses) + len(files) - wheels, wheels)


def _requirements(
    probes: Probes, request: Request, listing: Listing, python: str
) -> tuple[Request, Requirements]:
    if not request.has_install_files:
        if resolve_target(probes.home, request).location.kind == "wheel":
            fix = "Copy it to the cluster, and give it to `hpcbuild submit`."
            raise InputError("a wheel needs no bundle", fix=fix)
        request = request.model_copy(update={"force": True})  # Its source, whatever wheels it has.
        return request, Requirements(named_roots(request))
    request = request.model_copy(update={"pip_options": tuple(listing.pip_options)})
    lines = [line for line in fitting.for_any_env(listing, python) if not names.comes_with_torch(line.name)]
    return request, Requirements([*named_roots(request), *listed_roots(request, listing, lines, [])])


def _download_tools(world: World, graph: Graph) -> None:
    index = world.index_for(None)
    for tools in _TOOLS:
        index.resolve_tools(tools, {})
    for project in graph.projects:
        if project.recipe.cmake and world.request.cmake:
            index.resolve_tools([f"cmake>={project.recipe.cmake.minimum}"], {})
