"""What the packages in an env allow to be done to one another."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.env import Env
from orchestrator.model.facts import EnvFacts
from orchestrator.model.graph import Edge
from orchestrator.payload.install import installed
from orchestrator.planning.requirements import applicable, is_met


class HeldRequirement(NamedTuple):
    holder: str
    requirement: Requirement


def limits(facts: EnvFacts, leaving: Collection[str]) -> list[HeldRequirement]:
    """Return the version limits that hold in the env now, apart from those of the packages that are `leaving`."""
    env, found = Env.of(facts), []
    for name, (version, metadata) in env.distributions(facts.path).items():
        if name in leaving:
            continue
        is_in_env = metadata.parent == Path(facts.site_packages)
        if name == "torch" or (is_in_env and not is_replaceable(metadata)):
            found.append(HeldRequirement(name, Requirement(f"{name}==={version}")))
        for requirement in applicable(env.requirements(metadata), facts.version):
            if requirement.specifier and is_met(requirement, facts):
                limit = Requirement(f"{canonicalize_name(requirement.name)}{requirement.specifier}")
                found.append(HeldRequirement(name, limit))
    return found


def declared_by(facts: EnvFacts, name: str) -> list[str]:
    """Return the requirements of a package in the env."""
    env = Env.of(facts)
    distribution = env.distributions(facts.path).get(name)
    if distribution is None:
        return []
    return env.requirements(distribution.metadata)


def as_first_asked(facts: EnvFacts, name: str) -> Requirement | None:
    """Return the user's own limits on a package, if hpcbuild took it from an index and so may move it."""
    record = installed.install_record(facts.layout, name)
    if record is None or record.node.get("kind") != "index" or record.node.get("direct_url"):
        return None
    asked = Requirement(name)
    for edge in map(Edge.model_validate, record.edges):
        if edge.reason.asked_by != "package":
            for requirement in applicable([edge.reason.requirement], facts.version):
                asked.specifier &= requirement.specifier
    return asked


def is_replaceable(metadata: Path) -> bool:
    is_editable = '"editable"' in (installed.direct_url(metadata) or "")
    return (metadata / "RECORD").exists() and installed.installer(metadata) != "conda" and not is_editable
