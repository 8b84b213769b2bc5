"""Gathering every file and repository of a lock, for a cluster with no network."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from packaging import pylock, tags
from packaging.utils import parse_wheel_filename

from orchestrator.bundles.contents import address_of
from orchestrator.config.lock import LockedBuild
from orchestrator.locks import selecting, sources
from orchestrator.locks.fetching import LockedFiles, bundled_name
from orchestrator.locks.replaying import tools_of
from orchestrator.locks.selecting import Selected
from orchestrator.model.graph import Graph, IndexWheel, Node, SourceBuild
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.pins import Pin
from orchestrator.planning.compatibility import manylinux_platforms
from orchestrator.projects import names
from orchestrator.projects.listing import Listed, Listing
from orchestrator.projects.pylock import LockFile
from orchestrator.resolving.world import World


def gather_lock(world: World, listing: Listing, folder: Path) -> tuple[Graph, dict[str, str]]:
    """Put the lock's files into `folder`. Return their graph, and the address of each repository in it."""
    lock, python, machine = listing.lock, world.facts.env.version, world.facts.machine
    assert lock
    accepted = selecting.tags_for(python, None, manylinux_platforms(machine)) + _own_tags(lock)
    selected = selecting.select(listing, world.request.extras, python, machine.cpu, accepted)

    nodes: list[Node] = []
    pins: list[Pin] = []
    addresses = {}
    for each in _without_skipped_torch(selected, world.request.skip):
        pins += tools_of(each.own.build or LockedBuild())
        if each.pin:
            pins.append(each.pin)
        if each.pin and each.is_wheel:
            wheel = IndexWheel(
                name=each.name,
                version=each.version,
                request=world.request,
                url=each.pin.url,
                sha256=each.pin.sha256,
                wheel=each.pin.file_name,
            )
            nodes.append(wheel)
        elif isinstance(each.source, pylock.PackageVcs):
            request = world.request.for_package(sources.address_of(lock, each, Listed(each.place)))
            sourcing = world.sourcing_for(request)
            project = sourcing.guess(None, None)[0]
            project = project.model_copy(update={"source": sourcing.complete(project.source)})
            addresses[each.name] = address_of(sourcing.target.location)
            # The cluster decides the key.
            unplaced = {"key": Key({}, [], False), "entry": "", "check_digest": ""}
            fields = {"name": each.name, "version": each.version, "request": request, "project": project}
            nodes.append(SourceBuild.model_validate({**fields, **unplaced}))
    LockedFiles(world.site.network).fetch_all([(pin, folder / bundled_name(pin)) for pin in pins])
    return Graph(nodes=tuple(nodes)), addresses


def _own_tags(lock: LockFile) -> list[tags.Tag]:
    """hpcbuild's lock has one wheel of each package, which is taken whatever --glibc says."""
    accepted: list[tags.Tag] = []
    for package in lock.standard.packages if lock.own.python else ():
        for wheel in package.wheels or ():
            accepted += parse_wheel_filename(wheel.filename)[3]
    return accepted


def _without_skipped_torch(selected: list[Selected], skipped: Collection[str]) -> list[Selected]:
    """With `--skip torch`, NVIDIA's libraries stay behind too. An env with that torch has them."""
    if "torch" not in skipped:
        return selected
    return [each for each in selected if not names.comes_with_torch(each.name)]
