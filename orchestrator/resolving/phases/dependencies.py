"""Meeting the packages' requirements with each other and with the env. What is left goes to pip."""

from __future__ import annotations

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.model.findings import error, warning
from orchestrator.payload.install import installed
from orchestrator.planning.requirements import accepts, accepts_in, applicable, is_met
from orchestrator.planning.targets import no_cuda_torch
from orchestrator.resolving import identity, torch_pins
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution, needed_by


def add_dependencies(resolution: Resolution) -> list[Item]:
    _drop_namesakes(resolution)
    resolution.run_edges, resolution.unmet, resolution.about_dependencies = [], [], []
    own, env = resolution.own, resolution.world.facts.env
    for candidate in own.values():
        assert candidate.node
        if candidate.root.place:
            resolution.about_dependencies += identity.replaced_fork(candidate.node, env)
            resolution.about_dependencies += identity.unchecked_hashes(candidate.root, candidate.node)
    if resolution.has_failed:
        return [Item(Phase.TOOLCHAIN)]

    known = len(resolution.candidates)
    waiting = [candidate for candidate in own.values() if candidate.is_for_env]
    while waiting:
        candidate = waiting.pop(0)
        assert candidate.node
        name = candidate.node.name
        requirements = list(applicable(candidate.node.requires, env.version, candidate.extras))
        if resolution.world.request.project:
            requirements, findings = torch_pins.without_pins_of_followers(name, requirements, env)
            resolution.about_dependencies += findings
        for requirement in requirements:
            needed = canonicalize_name(requirement.name)
            resolution.run_edges.append(needed_by(name, needed, requirement))
            if needed not in own:
                _meet_from_outside(resolution, name, requirement)
            elif meet_with_own(resolution, name, requirement, own[needed]):
                waiting.append(own[needed])
    added = [Item(Phase.PIN, candidate) for candidate in resolution.candidates[known:]]
    if added:
        return [*added, Item(Phase.DEPENDENCIES)]
    if resolution.has_failed:
        return [Item(Phase.TOOLCHAIN)]
    return [Item(Phase.WHEELS)]


def meet_with_own(resolution: Resolution, asker: str, requirement: Requirement, own: Candidate) -> bool:
    """Meet a requirement with a package of this run. Returns whether more of that one's requirements now apply."""
    assert own.node
    name, version = own.node.name, own.node.version
    if version and not accepts(requirement, version):
        found = f"{asker} requires {requirement}, and this run has {name} {version}"
        if own.root.place:
            found += f" from {own.root.place}"
        conflict = error("dependency-conflict", found, str(requirement), "Ask for versions that agree.")
        resolution.about_dependencies.append(conflict)
    return own.widen(requirement.extras)


def _meet_from_outside(resolution: Resolution, asker: str, requirement: Requirement) -> None:
    env, findings = resolution.world.facts.env, resolution.about_dependencies
    name = canonicalize_name(requirement.name)
    if name == "torch":
        if env.torch is None:
            findings.append(no_cuda_torch(env, []))
        elif not accepts_in(env, requirement, env.torch.version):
            found = f"{asker} requires {requirement}, and the env has torch {env.torch.version}"
            fix = "hpcbuild never changes torch. If the build or the check fails, use an env with that torch."
            findings.append(warning("dependency-conflict", found, fix=fix))
    elif requirement.url:
        obstacle = installed.why_not_replaceable(env.layout, name)
        if obstacle:
            found = f"{asker} requires {requirement}, but {obstacle[0]}, which hpcbuild leaves alone"
            findings.append(warning("dependency-conflict", found, fix=f"To have it replaced: {obstacle[1]}"))
        else:
            resolution.add_dependency(str(requirement))
    elif requirement.extras or not is_met(requirement, env):
        resolution.unmet.append(requirement)


def _drop_namesakes(resolution: Resolution) -> None:
    """Keep one package of each name, now that the sources have told theirs."""
    kept: dict[str, Candidate] = {}
    for candidate in list(resolution.candidates):
        if candidate.node is None:
            continue
        name = candidate.node.name
        first = kept.setdefault(name, candidate)
        if first is candidate:
            continue
        if not (candidate.root.place or candidate.request.dependency):
            raise InputError(f"{name} is asked for twice", fix="Name each package once.")
        dropped = candidate
        if first.root.place and candidate.root.place:
            if first.root.is_listed_release:  # A source wins over a release.
                kept[name], dropped = candidate, first
            elif not candidate.root.is_listed_release:
                _refuse_two_sources(name, first, candidate)
        if dropped.is_for_env:
            kept[name].widen(dropped.extras)
        resolution.candidates.remove(dropped)


def _refuse_two_sources(name: str, first: Candidate, second: Candidate) -> None:
    one, other = first.sourcing.target.location, second.sourcing.target.location
    if one != other:
        raise InputError(
            f"{second.root.place}: {name} comes from {other.address} here, "
            f"and from {one.address} in {first.root.place}",
            fix="An env holds one package of a name. Remove one, or leave a folder out with --skip.",
            cause="same-name-other-package",
        )
