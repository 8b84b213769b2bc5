"""What the packages in an env allow to be done to one another."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.model.facts import Env
from orchestrator.payload.base.environment import distributions
from orchestrator.payload.install import installed
from orchestrator.planning.requirements import applicable, is_met


class HeldRequirement(NamedTuple):
    holder: str
    requirement: Requirement


def limits(env: Env, leaving: Collection[str]) -> list[HeldRequirement]:
    """Return the version limits that hold in the env now, apart from those of the packages that are `leaving`."""
    found, seen = [], set(leaving)
    for folder in env.path:
        for name, (version, metadata) in distributions(folder).items():
            if name in seen:
                continue
            seen.add(name)
            if name == "torch" or (folder == env.site_packages and not _is_replaceable(Path(metadata))):
                found.append(HeldRequirement(name, Requirement(f"{name}==={version}")))
            declared = importlib.metadata.PathDistribution(Path(metadata)).requires or []
            for requirement in applicable(declared, env.version):
                if requirement.specifier and is_met(requirement, env):
                    found.append(
                        HeldRequirement(
                            name, Requirement(f"{canonicalize_name(requirement.name)}{requirement.specifier}")
                        )
                    )
    return found


def declared_by(env: Env, name: str) -> list[str]:
    """Return the requirements of a package in the env."""
    for folder in env.path:
        if name in distributions(folder):
            return importlib.metadata.PathDistribution(Path(distributions(folder)[name][1])).requires or []
    return []


def _is_replaceable(metadata: Path) -> bool:
    is_editable = '"editable"' in (installed.direct_url(metadata) or "")
    return (metadata / "RECORD").exists() and installed.installer(metadata) != "conda" and not is_editable
