"""Finding a wheel that needs no build: in the store, or else among prebuilt ones."""

from __future__ import annotations

import logging

from orchestrator.env import Env
from orchestrator.model.findings import Finding, mended
from orchestrator.model.graph import Stored
from orchestrator.model.project import Project
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.serving import DAMAGED
from orchestrator.resolving.building import Building, Metadata
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution
from orchestrator.store import serving
from orchestrator.store.keys import check_digest

_progress = logging.getLogger(__name__)

_MOST_REASONS = 3


def look_up(resolution: Resolution, candidate: Candidate) -> list[Item]:
    guess = candidate.guess
    assert guess
    _progress.info("looking for a finished build of %s", guess.name)
    candidate.other_wheels = resolution.other_wheels(candidate)
    if guess.compiles and guess.uses_torch:
        resolution.world.toolchains.start_probing_torch()
    if guess.compiles:
        candidate.findings += _dropped_flags(resolution, candidate, guess)
    if candidate.request.force:
        return [Item(Phase.DESCRIBE, candidate)]

    world = resolution.world
    lookup = serving.find_build(
        Env.of(world.facts.env),
        world.store,
        guess,
        demand_for=lambda entry: Building.like(entry, resolution, candidate, guess).demand(entry),
        check_digest=check_digest(guess, world.facts.env),
    )
    if lookup.serving:
        _take_stored(resolution, candidate, guess, lookup.serving)
        return []
    if _take_prebuilt(resolution, candidate, guess):
        return []
    candidate.findings += _why_it_is_built(guess, lookup)
    return [Item(Phase.DESCRIBE, candidate)]


def _dropped_flags(resolution: Resolution, candidate: Candidate, guess: Project) -> list[Finding]:
    option = candidate.option or resolution.option_for(guess.recipe, guess.uses_torch)
    dropped = resolution.world.toolchains.surroundings(guess, [], [], option).dropped_flags()
    if dropped is None:
        return []
    return [mended("variable-overridden", dropped, "", "To give it flags, use --set NAME=VALUE.")]


def _take_stored(resolution: Resolution, candidate: Candidate, guess: Project, entry: Entry) -> None:
    building = Building.like(entry, resolution, candidate, guess)
    node = Stored(
        **building.node_fields(Metadata.of(entry)),
        entry=str(entry.folder),
        wheel=str(entry.wheel),
        checks=tuple(entry.checks()),
        tools=tuple(entry.record.tools),
    )
    building.settle(node)


def _take_prebuilt(resolution: Resolution, candidate: Candidate, guess: Project) -> bool:
    if candidate.sourcing.target.location.kind != "index" or not guess.compiles:
        return False
    if candidate.prebuilt is None:
        candidate.prebuilt = resolution.world.find_prebuilt(candidate.sourcing, guess)
    node, findings = candidate.prebuilt
    if node is None:
        candidate.findings += findings
        return False
    candidate.node, candidate.needs = node, []
    candidate.findings = list(findings)  # What was said about building it no longer holds.
    return True


def _why_it_is_built(guess: Project, lookup: serving.StoreAnswer) -> list[Finding]:
    """Return why the newest build of this same source does not serve."""
    if not lookup.passed_over:
        return []
    entry, reasons = lookup.passed_over[0]
    if reasons == [DAMAGED]:
        return [mended("wheel-invalid", f"the stored build {entry.folder} is damaged", "", "It is not used.")]
    found = f"the stored build of {guess.recipe.name} does not serve: {'; '.join(reasons[:_MOST_REASONS])}"
    return [mended("stored-build-outdated", found, "", "It is built again.")]
