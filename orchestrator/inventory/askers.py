"""Who asked for a package: a line of a file, the command line, or another package."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from packaging.utils import canonicalize_name

from orchestrator.env import Env
from orchestrator.inventory.packages import PackageInEnv
from orchestrator.model.facts import EnvFacts
from orchestrator.model.graph import Edge
from orchestrator.payload.install import installed
from orchestrator.planning.requirements import applicable


@dataclass
class Asker:
    asked_by: Literal["command-line", "file", "text", "import", "package", "request"]
    """A `request` is one whose place was not noted, by another installer or by an earlier release."""
    asker: str | None
    """A file and line, a package's name, or the installer that took the request."""
    requirement: str
    needed_to: Literal["run", "build"] = "run"
    reasons: list[Asker] = field(default_factory=list)
    """For a package, those who asked for it in turn. They are given only where it first appears."""


class Askers:
    def __init__(self, facts: EnvFacts, packages: Mapping[str, PackageInEnv]) -> None:
        self._packages = packages
        self._env = Env.of(facts)
        self._python = facts.version
        self._dependents: dict[str, list[Asker]] = {}
        self._explained: set[str] = set()
        for package in packages.values():
            if package.metadata is None:
                continue
            declared = self._env.requirements(package.metadata)
            for requirement in applicable(declared, facts.version):
                asker = Asker("package", package.name, str(requirement))
                self._dependents.setdefault(canonicalize_name(requirement.name), []).append(asker)

    def of(self, name: str) -> list[Asker]:
        """Return who asked for the package, each followed up to a file or a command."""
        self._explained.add(name)
        askers = self._direct(self._packages[name])
        for each in askers:
            if each.asked_by == "package" and each.asker and each.asker not in self._explained:
                each.reasons = self.of(each.asker)
        return askers

    def _direct(self, package: PackageInEnv) -> list[Asker]:
        """Return what its install noted and still holds, and the packages that require it now."""
        dependents = self._dependents.get(package.name, [])
        requiring = {each.asker for each in dependents}
        askers = _of_unnoted_request(self._env, package)
        for saved in package.record.edges if package.record else []:
            edge = Edge.model_validate(saved)
            reason = edge.reason
            if reason.asked_by == "package":
                is_said_by_metadata = edge.needed_to == "run" and reason.asker in requiring
                if is_said_by_metadata or not self._may_still_need(reason.asker, package.name, edge):
                    continue
            askers.append(Asker(reason.asked_by, reason.asker or None, reason.requirement, edge.needed_to))
        return [*askers, *dependents]

    def _may_still_need(self, asker: str, name: str, edge: Edge) -> bool:
        """Return False if the asker has left the env, or no extra of its present version names the package."""
        package = self._packages.get(asker)
        if package is None or package.metadata is None:
            return False
        if edge.needed_to == "build":
            return True
        for declared in self._env.requirements(package.metadata):
            for requirement in applicable([declared.partition(";")[0]], self._python):
                if canonicalize_name(requirement.name) == name:
                    return True
        return False


def _of_unnoted_request(env: Env, package: PackageInEnv) -> list[Asker]:
    record, metadata = package.record, package.metadata
    if record:
        if record.node or record.request.get("dependency"):
            return []
        return [Asker("request", "hpcbuild", str(record.request.get("what", package.name)))]
    if metadata and env.exists(metadata / "REQUESTED"):
        return [Asker("request", env.call(installed.installer, metadata) or None, package.name)]
    return []
