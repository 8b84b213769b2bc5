"""Telling whether an installed build is out of date, without running its backend or fetching a tool."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.config.request import Request
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.model.graph import FromSource, Incoming
from orchestrator.model.plan import Plan
from orchestrator.model.project import Project
from orchestrator.payload.install.installed import install_record
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.probe.probes import Probes
from orchestrator.rebuilds.tracked import Tracked
from orchestrator.resolving.building import Building
from orchestrator.resolving.outside import open_world
from orchestrator.resolving.phases.pin import pin_source
from orchestrator.resolving.requirements import Requirements, named_roots
from orchestrator.resolving.work import Resolution, ToolchainChoice
from orchestrator.resolving.world import World
from orchestrator.secrecy import HIDDEN, HIDDEN_IN_URL
from orchestrator.store import serving
from orchestrator.store.serving import Changes
from orchestrator.submit import for_any_shell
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


def changes_of(probes: Probes, tracked: Tracked) -> Changes:
    """Return why a package is stale. `sync` rebuilds by this answer, and `list` shows it."""
    request, installed = _refusing_hidden_urls(tracked.request), tracked.installed
    if installed is None:
        changes = Changes(["it is not installed"], [], [])
    elif installed.build is None:
        changes = Changes([], [], [])  # It came as a wheel.
    else:
        with open_world(probes, for_any_shell(probes, request), may_download=False) as world:
            changes = _changes_since(world, installed, installed.build)
    return _without_secrets(request, changes)


def _changes_since(world: World, installed: InstallRecord, built: Key) -> Changes:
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
    if _has_only_python_edits(installed, building.project):
        built = replace(built, parts={**built.parts, "source": building.variant.key.parts["source"]})
    return serving.changes_since(
        Env.of(world.facts.env), building.project, built, entry, building.demand(None)
    )


def _has_only_python_edits(installed: InstallRecord, project: Project) -> bool:
    """An editable install imports its modules from the checkout, so edits to them need no build."""
    node: dict[str, Any] = installed.node
    then = node.get("project", {}).get("editable", {}).get("without_modules")
    return project.editable is not None and project.editable.without_modules == then


def _refusing_hidden_urls(request: Request) -> Request:
    """In a group's env, a colleague's install has only the public form of its request."""
    for address in (request.what, request.source or "", *request.pip_options):
        if "://" in address and (HIDDEN_IN_URL in address or "${" in address):
            raise HpcbuildError(
                f"it came from {address}, and only the user who installed it has the whole address",
                fix="Leave it to their `sync`, or submit it once yourself.",
                cause="variable-needed",
            )
    return request


def _without_secrets(request: Request, changes: Changes) -> Changes:
    """Return what has changed as far as that can be told without a colleague's secret settings."""
    lacking = [name for name, value in request.set.items() if value == HIDDEN]
    lacking += [name for name, values in request.config_settings.items() if HIDDEN in values]
    if HIDDEN in request.build_options:
        lacking.append("--build-option")
    if not lacking:
        return changes
    of_key = [reason for reason in changes.of_key if not reason.startswith("flags changed")]
    if of_key or changes.of_other_inputs:
        raise HpcbuildError(
            f"{[*of_key, *changes.of_other_inputs][0]}, but only the user who installed it has its {lacking[0]}",
            fix="Leave it to their `sync`, or submit it once yourself with that setting.",
            cause="variable-needed",
        )
    return Changes([], [], [])
