"""Having pip choose wheels for all that is left to it. A release without one becomes a package to build."""

from __future__ import annotations

import logging

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import HpcbuildError
from orchestrator.model.graph import IndexWheel, Present
from orchestrator.planning.requirements import applicable
from orchestrator.resolving import choosing, dating, env_requirements, identity, implied, refusals
from orchestrator.resolving.phases.dependencies import meet_with_own
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution, Route, needed_by
from orchestrator.toolchains.pip import NoWheelError, PipError
from orchestrator.toolchains.wheel_index import Chosen

_progress = logging.getLogger(__name__)


def choose_wheels(resolution: Resolution) -> list[Item]:
    _progress.info("choosing wheels with pip")
    own, has_widened = resolution.own, False
    asked: dict[str, Candidate] = {}
    requirements = []
    for candidate in resolution.candidates:
        if candidate.route is not Route.PIP:
            continue
        requirement = Requirement(candidate.request.what)
        name = canonicalize_name(requirement.name)
        if name in own:
            asker = candidate.root.at_its_place("the request")
            has_widened |= meet_with_own(resolution, asker, requirement, own[name])
        else:
            asked[name] = candidate
            requirements.append(requirement)
    try:
        chosen = choosing.choose(resolution, requirements)
        resolution.from_index = _nodes_of(resolution, chosen, asked)
    except HpcbuildError as failure:
        return _after_failure(resolution, failure, asked)
    if chosen:
        has_widened |= _add_edges(resolution, [*requirements, *resolution.unmet])
    if implied.add_implied(resolution) or has_widened:
        return [Item(Phase.DEPENDENCIES)]
    resolution.about_dependencies += dating.about_undated(resolution, chosen)
    return [Item(Phase.BUILD_NEEDS)]


def _after_failure(resolution: Resolution, failure: HpcbuildError, asked: dict[str, Candidate]) -> list[Item]:
    if isinstance(failure, PipError) and dating.loosen_outgrown_pins(resolution, asked, failure.survey):
        return [Item(Phase.DEPENDENCIES)]
    if (
        isinstance(failure, NoWheelError)
        and not failure.survey.missing
        and failure.name not in resolution.implied
    ):
        builds = _build_pinned_sources(resolution, failure, asked)
        if not dating.follow_torch_if_built_on_it(resolution, failure):
            builds.insert(0, _build_instead(resolution, failure, asked))
        return [*builds, Item(Phase.DEPENDENCIES)]
    if isinstance(failure, PipError) and implied.withdraw_last(resolution):
        return [Item(Phase.DEPENDENCIES)]
    resolution.about_dependencies += refusals.of_pip(resolution, failure, asked)
    return [Item(Phase.TOOLCHAIN)]


def _nodes_of(
    resolution: Resolution, chosen: list[Chosen], asked: dict[str, Candidate]
) -> list[IndexWheel | Present]:
    world, index = resolution.world, resolution.index
    if world.may_download:
        index.fetch([each.pin for each in chosen])
    nodes: list[IndexWheel | Present] = []
    for pin, requires in chosen:
        if pin.name in asked:
            request = asked[pin.name].request
        else:
            request = world.request.for_dependency(f"{pin.name}=={pin.version}")
        node = IndexWheel(
            name=pin.name,
            version=pin.version,
            request=request,
            requires=tuple(requires),
            url=pin.url,
            sha256=pin.sha256,
            wheel=str(index.place_of(pin)),
            why=resolution.implied[pin.name].why if pin.name in resolution.implied else "",
        )
        nodes.append(node)
        if pin.name in asked:
            resolution.about_dependencies += identity.unchecked_hashes(asked[pin.name].root, node)
    for name in sorted(asked.keys() - {node.name for node in nodes}):
        nodes.append(Present(name=name, version=world.facts.env.packages.get(name, "")))
    return nodes


def _add_edges(resolution: Resolution, given_to_pip: list[Requirement]) -> bool:
    """Find who asks for each wheel. Returns whether one asks for more of a package that hpcbuild obtains itself."""
    env, own = resolution.world.facts.env, resolution.own
    declared = {node.name: node.requires for node in resolution.from_index if isinstance(node, IndexWheel)}
    waiting, has_widened = list(given_to_pip), False
    for name, each in resolution.implied.items():
        resolution.run_edges.append(needed_by(each.asker, name, each.requirement))
    visited: set[tuple[str, frozenset[str]]] = set()
    while waiting:
        asker = waiting.pop()
        name = canonicalize_name(asker.name)
        if (name, frozenset(asker.extras)) in visited:
            continue
        visited.add((name, frozenset(asker.extras)))
        requires = declared[name] if name in declared else env_requirements.declared_by(env, name)
        for requirement in applicable(requires, env.version, asker.extras):
            needed = canonicalize_name(requirement.name)
            resolution.run_edges.append(needed_by(name, needed, requirement))
            if needed in own:
                has_widened |= own[needed].widen(requirement.extras)
            else:
                waiting.append(requirement)
    return has_widened


def _build_pinned_sources(
    resolution: Resolution, first: NoWheelError, asked: dict[str, Candidate]
) -> list[Item]:
    """pip stops at the first source. Those that are pinned cannot change, so it need not be run for each."""
    builds = []
    for name, version in first.survey.pinned_sources.items():
        if name in asked and name != first.name and name not in resolution.implied:
            builds.append(_build_instead(resolution, NoWheelError(name, version), asked))
    return builds


def _build_instead(resolution: Resolution, lacking: NoWheelError, asked: dict[str, Candidate]) -> Item:
    candidate = asked.get(lacking.name)
    if candidate is None:
        dependency = resolution.add_dependency(f"{lacking.name}=={lacking.version}")
        if dependency is None:  # Its source gave another name or no version, so pip would ask for it again.
            raise lacking
        return Item(Phase.PIN, dependency)
    if candidate.not_found:
        raise candidate.not_found
    is_allowed = Requirement(candidate.request.what).specifier.contains(lacking.version, prereleases=True)
    if candidate.root.is_listed_release and is_allowed:  # pip chose it to suit the file's other lines.
        resolution.limit(candidate, f"=={lacking.version}")
    candidate.route = Route.OWN
    return Item(Phase.PIN, candidate)
