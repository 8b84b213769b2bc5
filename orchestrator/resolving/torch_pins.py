"""The versions that the env's torch decides, whatever an install file pins."""

from __future__ import annotations

from dataclasses import replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, warning
from orchestrator.planning.requirements import accepts_in, applicable
from orchestrator.planning.torch_releases import series_of_followers
from orchestrator.projects import names
from orchestrator.projects.listing import Listed
from orchestrator.resolving import env_requirements

_GOES_ON = (
    "hpcbuild never changes torch, and goes on without those pins. "
    "`hpcbuild setup --create ENV` makes an env with the project's own."
)


def give_way(lines: list[Listed], env: EnvFacts) -> tuple[list[Listed], list[Finding]]:
    """Return the lines without the pins that the env's torch rules out, and with the series that follow it."""
    if env.torch is None:
        return lines, []
    followers = series_of_followers(env.packages.get("torch", "0"))
    limits = {name: SpecifierSet(series) for name, series in followers.items()}
    for requirement in applicable(env_requirements.declared_by(env, "torch"), env.version):
        limits[canonicalize_name(requirement.name)] = requirement.specifier
    kept, dropped = [], []
    for line in lines:
        if line.name in limits and not line.source and not line.hashes:
            if (SpecifierSet(line.specifier) & limits[line.name]).is_unsatisfiable():
                dropped.append(f"{line.what} ({line.place})")
                line = replace(line, specifier="")
            if line.name in followers and not line.specifier:
                line = replace(line, specifier=followers[line.name])
        kept.append(line)
    if not dropped:
        return kept, []
    found = f"the env's torch {env.torch.version} rules out {', '.join(dropped)}"
    return kept, [warning("other-torch-pinned", found, fix=_GOES_ON)]


def without_pins_of_followers(
    asker: str, requirements: list[Requirement], env: EnvFacts
) -> tuple[list[Requirement], list[Finding]]:
    """Return a source package's requirements, less the pins of torchvision and its like that are for another torch."""
    if env.torch is None:
        return requirements, []
    series = series_of_followers(env.packages.get("torch", "0"))
    torch = [each for each in requirements if canonicalize_name(each.name) == "torch"]
    is_for_other_torch = not all(accepts_in(env, each, env.torch.version) for each in torch)
    kept, dropped = [], []
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        is_ruled_out = (requirement.specifier & series.get(name, "")).is_unsatisfiable()
        if names.follows_torch(name) and requirement.specifier and (is_for_other_torch or is_ruled_out):
            dropped.append(str(requirement))
            requirement = Requirement(name)
        kept.append(requirement)
    if not dropped:
        return kept, []
    found = f"{asker} requires {', '.join(dropped)}, for another torch than the env's {env.torch.version}"
    return kept, [warning("other-torch-pinned", found, fix=_GOES_ON)]
