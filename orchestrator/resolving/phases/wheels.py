"""Having pip choose wheels for all that is left to it. A release without one becomes a package to build."""

from __future__ import annotations

import logging
import re
import shlex
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.model.findings import Finding, error, warning
from orchestrator.model.graph import IndexWheel, Present
from orchestrator.planning.requirements import accepts, applicable, is_met
from orchestrator.resolving import env_requirements, identity
from orchestrator.resolving.env_requirements import HeldRequirement
from orchestrator.resolving.phases.dependencies import meet_with_own
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution, Route, needed_by
from orchestrator.toolchains.pip import NoWheelError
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
        chosen = _ask_pip(resolution, requirements)
        resolution.from_index = _nodes_of(resolution, chosen, asked)
    except NoWheelError as lacking:
        return [_build_instead(resolution, lacking, asked), Item(Phase.DEPENDENCIES)]
    except HpcbuildError as failure:
        resolution.about_dependencies.append(_refusal_by_pip(resolution, failure))
        return [Item(Phase.TOOLCHAIN)]
    if chosen:
        has_widened |= _add_edges(resolution, [*requirements, *resolution.unmet])
    if has_widened:
        return [Item(Phase.DEPENDENCIES)]
    return [Item(Phase.BUILD_NEEDS)]


def _ask_pip(resolution: Resolution, asked: list[Requirement]) -> list[Chosen]:
    env, own = resolution.world.facts.env, resolution.own
    open_questions = [each for each in asked if each.extras or not is_met(each, env)] + resolution.unmet
    if not open_questions:
        return []
    leaving = [*own, *(canonicalize_name(each.name) for each in open_questions)]
    limits = env_requirements.limits(env, leaving)
    provided = {name: candidate.node.version for name, candidate in own.items() if candidate.node}
    provided = {name: version for name, version in provided.items() if version}
    chosen = _resolve_or_leave_alone(resolution, asked, _constraints(resolution, asked, limits), provided)

    versions = {**provided, **{each.pin.name: each.pin.version for each in chosen}}
    for holder, requirement in limits:
        version = versions.get(requirement.name)
        if version and holder != requirement.name and not accepts(requirement, version):
            found = f"{holder} in the env requires {requirement}, and you asked for {version}"
            fix = "`hpcbuild rollback` undoes the change."
            resolution.about_dependencies.append(warning("dependency-conflict", found, fix=fix))
    return chosen


def _constraints(
    resolution: Resolution, asked: list[Requirement], limits: list[HeldRequirement]
) -> list[str]:
    env, own = resolution.world.facts.env, resolution.own
    named = {canonicalize_name(each.name) for each in asked}
    binding = set()
    for holder, requirement in limits:
        # What the user names may break another package's limit, but not torch's.
        if requirement.name not in own and (holder == "torch" or requirement.name not in named):
            binding.add(str(requirement))
    constraints = sorted(binding)
    constraints += [each.what for each in resolution.requirements.constraints if each.name not in own]
    if "torch" in env.packages:
        constraints.append(f"torch==={env.packages['torch']}")
    return constraints


def _resolve_or_leave_alone(
    resolution: Resolution, asked: list[Requirement], constraints: list[str], provided: dict[str, str]
) -> list[Chosen]:
    """Resolve all. If the env's other packages object to a change of version, keep that version and warn."""
    env = resolution.world.facts.env
    new, changing = [], []
    for requirement in resolution.unmet:
        if canonicalize_name(requirement.name) in env.packages and not is_met(requirement, env):
            changing.append(requirement)
        else:
            new.append(requirement)

    def resolve(requirements: list[Requirement]) -> list[Chosen]:
        return resolution.index.resolve(sorted(set(map(str, requirements))), constraints, provided)

    try:
        return resolve([*asked, *new, *changing])
    except (NoWheelError, UnreachableError):
        raise
    except HpcbuildError:
        if not changing:
            raise
    chosen = resolve([*asked, *new])
    for requirement in changing:
        version = env.packages[canonicalize_name(requirement.name)]
        found = f"the env has {requirement.name} {version}, which hpcbuild leaves alone: no other version suits all"
        fix = "If the check fails: " + shlex.join([env.python, "-m", "pip", "install", str(requirement)])
        resolution.about_dependencies.append(warning("dependency-conflict", found, str(requirement), fix))
    return chosen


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


def _build_instead(resolution: Resolution, lacking: NoWheelError, asked: dict[str, Candidate]) -> Item:
    candidate = asked.get(lacking.name)
    if candidate is None:
        dependency = resolution.add_dependency(f"{lacking.name}=={lacking.version}")
        if dependency is None:  # Its source gave another name or no version, so pip would ask for it again.
            raise lacking
        return Item(Phase.PIN, dependency)
    if candidate.not_found:
        raise candidate.not_found
    if candidate.root.is_listed_release:  # pip chose this release to suit the file's other lines.
        release = Requirement(candidate.request.what)
        release.specifier = SpecifierSet(f"=={lacking.version}")
        request = candidate.root.request.model_copy(update={"what": str(release)})
        candidate.root = replace(candidate.root, request=request)
        candidate.sourcing = resolution.world.sourcing_for(request)
    candidate.route = Route.OWN
    return Item(Phase.PIN, candidate)


def _refusal_by_pip(resolution: Resolution, failure: HpcbuildError) -> Finding:
    """Return pip's refusal with the lines that it is about."""
    for candidate in resolution.candidates:
        said = f"requirement {candidate.sourcing.target.location.name}"
        if candidate.not_found and said.lower() in failure.message.lower():
            raise candidate.not_found from None
    words = set(map(canonicalize_name, re.findall(r"(?<![\w.-])[A-Za-z][\w.-]*\w", failure.message)))
    lines = [(candidate.root.name, candidate.root.place) for candidate in resolution.candidates]
    lines += [(limit.name, limit.place) for limit in resolution.requirements.constraints]
    places = dict.fromkeys(place for name, place in lines if name in words and name != "torch")
    if not places or failure.cause != "dependency-conflict":
        return error(failure.cause or "dependency-conflict", failure.message, "", failure.fix)
    fix = "Change the line, leave its package out with --skip NAME, or name another version on the command line."
    if "torch" in words or any(each.cause == "other-torch-pinned" for each in resolution.findings):
        fix += "\n`hpcbuild setup --create ENV` makes an env with the project's own Python and torch."
    return error(failure.cause, f"{', '.join(places)}: {failure.message}", "", fix)
