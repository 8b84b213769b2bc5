"""What the build of one project would be given: a toolchain, GPUs, build tools and the run's other packages."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.model.facts import Facts, Gpu
from orchestrator.model.findings import Finding
from orchestrator.model.graph import Incoming, IndexWheel, SourceBuild, Stored, wheel_of
from orchestrator.model.project import Project
from orchestrator.payload.base import wheels
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.pins import Pin
from orchestrator.payload.records.serving import Demand
from orchestrator.planning import requirements
from orchestrator.resolving.work import Candidate, Resolution
from orchestrator.store.keys import Variant, check_digest, variant_of


class Metadata(NamedTuple):
    name: str | None
    version: str | None
    requires: Sequence[str]

    @classmethod
    def of(cls, entry: Entry) -> Metadata:
        return cls(entry.record.distribution, entry.record.version, entry.record.requires)


class Building:
    """Until the toolchain is chosen, it assumes the likeliest one."""

    def __init__(self, resolution: Resolution, candidate: Candidate, project: Project) -> None:
        self._resolution = resolution
        self._candidate = candidate
        self._world = resolution.world
        self.project = project
        self.option = candidate.option
        if self.option is None and project.compiles:
            self.option = resolution.option_for(project.recipe, project.uses_torch)
        self.needs = needs_of(resolution, candidate, project)
        self.tool_requirements, self.about_tools = self._tool_requirements()

    @classmethod
    def like(cls, entry: Entry, resolution: Resolution, candidate: Candidate, guess: Project) -> Building:
        """Return the build of the project as a stored build showed it to be."""
        observed = entry.observed()
        imports = [*observed.packages, *observed.modules] if observed else []
        return cls(resolution, candidate, guess.as_built(entry.key, entry.record.build_requires, imports))

    def _tool_requirements(self) -> tuple[list[str], list[Finding]]:
        """Return the requirements that neither the env nor the run's other packages meet."""
        env, project = self._world.facts.env, self.project
        stack = self.option.facts if self.option else None
        cmake = project.builds_with_cmake(self._candidate.request)
        wanted, findings = requirements.build_tools(
            project, env, stack, cmake, self._resolution.of_setuptools
        )
        # A tool that is built only for this build brings its own requirements along.
        for tool in self.needs:
            if self._resolution.is_only_a_tool(tool):
                of_tool = requirements.without_torch(requirements.applicable(tool.requires, env.version))
                wanted += [str(each) for each in of_tool if not requirements.is_met(each, env)]
        in_the_run = {node.name for node in self.needs}
        locked = {
            tool.name: f"{tool.name}=={tool.version}" for tool in self._candidate.root.locked_tools or ()
        }
        wanted = [text for text in wanted if _name_in(text) not in {*in_the_run, *locked}]
        return sorted({*wanted, *locked.values()}), findings

    @functools.cached_property
    def tools(self) -> tuple[Pin, ...]:
        """The wheels that meet the tool requirements. Raises NoWheelError for a tool that has none."""
        built = {node.name: node.version for node in self.needs if node.name in self._candidate.built_tools}
        index = self._world.index_for(self.project.source.wheels)
        locked = self._candidate.root.locked_tools or ()
        provided = {**built, **{tool.name: tool.version for tool in locked}}
        to_resolve = [text for text in self.tool_requirements if _name_in(text) not in provided]
        return (*locked, *index.resolve_tools(to_resolve, provided))

    def _own_tools(self) -> list[Pin]:
        """Return the tools that the package asks for. A new pip or ninja, which hpcbuild adds, changes no wheel."""
        names = {_name_in(text) for text in self.tool_requirements}
        helpers = names - _declared_names(self.project, self._world.facts.env.version)
        if helpers == names:
            return []
        return [tool for tool in self.tools if tool.name not in helpers]

    @functools.cached_property
    def facts(self) -> Facts:
        return self._world.toolchains.facts([self.project], self.option)

    @functools.cached_property
    def gpus(self) -> list[Gpu]:
        if self._resolution.toolchain:
            return self._resolution.toolchain.gpus
        return self._world.toolchains.gpus([self.project])[0]

    @functools.cached_property
    def variant(self) -> Variant:
        return variant_of(self._candidate.request, self.project, self.gpus, self.facts)

    def demand(self, entry: Entry | None) -> Demand:
        """Return what `entry` is held against. Fixes and tools are slow to find, and matter only if it had any."""
        tool_names = [_name_in(text) for text in self.tool_requirements]
        now = self._world.toolchains.surroundings(self.project, tool_names, self.needs, self.option)
        fixes = self._world.known_fixes() if entry and entry.record.fixes else []
        tools = self._own_tools() if entry and entry.record.tools else []
        return Demand(self.variant.key, now, fixes, tools)

    def node_fields(self, metadata: Metadata) -> dict[str, Any]:
        """Return what a stored build and a new one have in common."""
        project, source = self.project, self.project.source
        return {
            "name": canonicalize_name(metadata.name or project.name),
            "version": metadata.version or source.version or "",
            "request": self._candidate.request,
            "requires": (*metadata.requires, *project.recipe.requires),
            "direct_url": project.direct_url,
            "project": project,
            "key": self.variant.key,
            "edits": self.variant.edits,
            "targets": self.variant.targets,
            "check_digest": check_digest(project, self._world.facts.env),
        }

    def settle(self, node: Stored | SourceBuild) -> None:
        """Give the candidate its node, and note what the node assumes."""
        candidate = self._candidate
        candidate.node, candidate.option, candidate.gpus = node, self.option, self.gpus
        candidate.needs = sorted(other.name for other in self.needs)
        candidate.findings += self.variant.findings


def needs_of(resolution: Resolution, candidate: Candidate, project: Project) -> list[Incoming]:
    """Return the run's other packages that the build must see."""
    used = _declared_names(project, resolution.world.facts.env.version)
    used.update(map(canonicalize_name, project.imports), candidate.built_tools)
    others, locked_tools = resolution.others(candidate), candidate.root.locked_tools
    if locked_tools is not None:
        # The locked build saw its whole env, behind its own tools.
        hidden = {tool.name for tool in locked_tools}
        others = [other for other in others if other.name not in hidden]
        used.update(other.name for other in others if isinstance(other, IndexWheel))
    limits = requirements.tool_limits(project, resolution.world.facts.env, resolution.of_setuptools)
    others = [other for other in others if not _breaks_a_tool(other, limits)]
    waiting = [other for other in others if _is_used(other, used)]
    wheels_by_name = {
        other.name: other for other in others if isinstance(other, IndexWheel) and wheel_of(other)
    }
    seen = {other.name for other in waiting}
    while waiting:
        # A wheel that hides the env's copy must not come without what it imports.
        for requirement in requirements.applicable(
            waiting.pop().requires, resolution.world.facts.env.version
        ):
            name = canonicalize_name(requirement.name)
            if name in wheels_by_name and name not in seen:
                seen.add(name)
                waiting.append(wheels_by_name[name])
    return [other for other in others if other.name in seen]


def _breaks_a_tool(node: Incoming, limits: Sequence[Requirement]) -> bool:
    for limit in limits:
        if canonicalize_name(limit.name) == node.name and not requirements.accepts(limit, node.version):
            return isinstance(node, IndexWheel)
    return False


def _is_used(node: Incoming, names: set[str]) -> bool:
    """Return whether a build that uses `names` may see `node`. One that was asked for as a wheel always may."""
    if node.name in names:
        return True
    wheel = wheel_of(node)
    if wheel is None:
        return False
    if isinstance(node, IndexWheel) and not node.request.dependency:
        return True
    modules = {re.split(r"[/.]", member)[0] for member in wheels.members(Path(wheel))}
    return not names.isdisjoint(map(canonicalize_name, modules))


def _declared_names(project: Project, python: str) -> set[str]:
    return {
        canonicalize_name(each.name) for each in requirements.applicable(project.all_build_requires, python)
    }


def _name_in(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
