"""Deciding who obtains a package, and fixing its source to one commit or checksum."""

from __future__ import annotations

import json
import logging

from packaging.requirements import Requirement

from orchestrator.errors import InputError
from orchestrator.model.graph import IndexWheel
from orchestrator.payload.install import installed
from orchestrator.payload.records.index_rules import IndexRules
from orchestrator.planning.requirements import is_met
from orchestrator.planning.targets import no_cuda_torch
from orchestrator.resolving import dating
from orchestrator.resolving.sourcing import mentions_torch
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution, Route
from orchestrator.secrecy import public_text

_progress = logging.getLogger(__name__)


def pin(resolution: Resolution, candidate: Candidate) -> list[Item]:
    world, target = resolution.world, candidate.sourcing.target
    torch = world.facts.env.torch
    _progress.info("fetching %s", candidate.request.what)
    if candidate.route is Route.OPEN:
        candidate.route = _choose_route(resolution, candidate)
    if candidate.route is Route.PIP:
        return []
    if target.recipe.needs_torch and not (torch and torch.cuda):
        # Said before the source is fetched, which can take minutes.
        candidate.findings = [no_cuda_torch(world.facts.env, world.toolchains.wanted_gpus)]
        return []
    if target.location.kind == "wheel":
        candidate.node = _of_wheel_file(resolution, candidate)
        return []
    pin_source(resolution, candidate)
    return [Item(Phase.LOOK_UP, candidate)]


def pin_source(resolution: Resolution, candidate: Candidate) -> None:
    """Set the candidate's guess. Where its recipe chooses the revision by the toolchain, one is assumed."""
    world, recipe = resolution.world, candidate.sourcing.target.recipe
    candidate.option = None
    if recipe.source.revisions:
        candidate.option = resolution.option_for(recipe, uses_torch=recipe.needs_torch is not False)
    toolchain = candidate.option.toolchain if candidate.option else None
    candidate.guess, candidate.findings = candidate.sourcing.guess(toolchain, world.facts.env.torch)


def _choose_route(resolution: Resolution, candidate: Candidate) -> Route:
    target, request = candidate.sourcing.target, candidate.request
    if candidate.name_on_index is None:
        return Route.OWN
    if candidate.name_on_index == "torch":
        return Route.PIP
    is_beside_files = resolution.world.request.has_install_files and not request.dependency
    if candidate.root.is_listed_release or is_beside_files:
        return _route_of_line(resolution, candidate)
    if target.has_recipe or request.has_build_settings or request.dependency or request.force:
        return Route.OWN
    # A release is taken as a wheel if it is not built on torch, or has no source at all.
    try:
        source = candidate.sourcing.pin(None, None)
    except InputError as refusal:
        if refusal.cause != "source-not-found":
            raise
        candidate.not_found = refusal
        return Route.PIP
    if source.has_wheel and not mentions_torch(source):
        return Route.PIP
    return Route.OWN


def _route_of_line(resolution: Resolution, candidate: Candidate) -> Route:
    """A listed release is left to pip unless something asks for its build, so no source is fetched to find out."""
    env, request, root = resolution.world.facts.env, resolution.world.request, candidate.root
    if not is_met(Requirement(root.request.what), env):
        is_pinned = root.name in IndexRules(request.pip_options).pinned
        if root.from_source or (candidate.sourcing.target.has_recipe and not is_pinned):
            if candidate.sourcing.target.has_recipe:
                dating.take_as_of_torch(resolution, candidate)
            return Route.OWN
        return Route.PIP
    record = installed.install_record(env.layout, candidate.name_on_index or "")
    if record is None or record.build is None:
        return Route.PIP
    is_for_other_torch = record.build.uses_torch and record.build.parts["torch"] != env.torch_identity
    has_lost_files = any(map(installed.lost_files, installed.copies(env.layout, record.package)))
    if is_for_other_torch or has_lost_files or request.force or request.has_build_settings:
        return Route.OWN
    return Route.PIP


def _of_wheel_file(resolution: Resolution, candidate: Candidate) -> IndexWheel:
    if candidate.request.has_build_settings:
        raise InputError(
            "a wheel is not built, so it takes no build settings", fix="Give its source instead."
        )
    (pinned, requires), file = resolution.index.take(candidate.sourcing.target.location.address)
    direct_url = {"url": public_text(pinned.url), "archive_info": {"hashes": {"sha256": pinned.sha256}}}
    return IndexWheel(
        name=pinned.name,
        version=pinned.version,
        request=candidate.request,
        requires=tuple(requires),
        direct_url=json.dumps(direct_url),
        url=pinned.url,
        sha256=pinned.sha256,
        wheel=str(file),
    )
