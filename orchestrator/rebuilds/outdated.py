"""Telling whether an installed build is out of date, without running its backend or fetching a tool."""

from __future__ import annotations

from pathlib import Path

from orchestrator.model.graph import FromSource, Incoming
from orchestrator.model.plan import Plan
from orchestrator.payload.install.installed import install_record
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.resolving.building import Building
from orchestrator.resolving.phases.pin import pin_source
from orchestrator.resolving.requirements import Requirements, named_roots
from orchestrator.resolving.work import Resolution, ToolchainChoice
from orchestrator.resolving.world import World
from orchestrator.store import serving
from orchestrator.store.serving import Changes
from orchestrator.toolchains.selection import Option


def not_in_env(plan: Plan) -> list[Incoming]:
    """Return the packages of the plan's change that the env does not have already."""
    return [node for node in plan.graph.change if not _is_installed(plan, node)]


def _is_installed(plan: Plan, node: Incoming) -> bool:
    if not isinstance(node, FromSource):
        return plan.env.packages.get(node.name) == node.version
    record = install_record(plan.env.layout, node.name)
    return record is not None and record.entry == node.entry


def changes_in_plan(plan: Plan) -> Changes:
    names = [f"{node.name} {node.version}" for node in not_in_env(plan)]
    if not names:
        return Changes([], [], [])
    return Changes([f"it lacks the current {', '.join(names)}"], [], [])


def changes_since(world: World, installed: InstallRecord, built: Key) -> Changes:
    """Return what is different from when the installed wheel, with the key `built`, was made."""
    entry = Entry.read(Path(installed.entry)) if installed.entry else None
    resolution = Resolution(world, Requirements([]))
    candidate = resolution.add(named_roots(world.request)[0])

    def building_now() -> Building:
        pin_source(resolution, candidate)
        assert candidate.guess
        project = candidate.guess.as_built(built, entry.record.build_requires if entry else ())
        return Building(resolution, candidate, project)

    building = building_now()
    if building.project.compiles:
        gpus = building.gpus
        needs = world.toolchains.needs([building.project], gpus)

        def building_with(option: Option | None) -> Building:
            resolution.toolchain = ToolchainChoice(needs, option, gpus)
            return building_now()

        def has_built_it(option: Option) -> bool:
            return built.covers(building_with(option).variant.key)

        building = building_with(world.toolchains.choose(needs, has_built_it, may_download=False)[0])
    return serving.changes_since(built, entry, building.demand(None))
