"""Telling whether an installed build is out of date, without running its backend or fetching a tool."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from orchestrator.model.package import Build, Package, Project
from orchestrator.model.plan import Plan
from orchestrator.payload.install.installed import install_record
from orchestrator.payload.records import inputs
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.planning import requirements, targets
from orchestrator.planning.builds import plan_build
from orchestrator.resolving.context import Context
from orchestrator.resolving.projects import ProjectResolver
from orchestrator.toolchains.selection import Option


class Changes(NamedTuple):
    of_key: list[str]
    of_other_inputs: list[str]
    lacking_variables: list[str]
    """Those that the build read, and that this shell does not have as they were. Their values are not stored."""

    @property
    def reasons(self) -> list[str]:
        return [*self.of_key, *self.of_other_inputs]


def not_in_env(plan: Plan) -> list[Build]:
    """Return the builds of the plan's change that the env does not have already."""

    def is_installed(build: Build) -> bool:
        package = build.package
        if package.project is None:
            return plan.env.packages.get(package.name) == package.version
        record = install_record(plan.env.layout, package.name)
        return record is not None and record.entry == build.entry

    return [build for build in plan.change if not is_installed(build)]


def changes_in_plan(plan: Plan) -> Changes:
    names = [f"{build.package.name} {build.package.version}" for build in not_in_env(plan)]
    return Changes([f"it lacks the current {', '.join(names)}"] if names else [], [], [])


def changes_since(context: Context, installed: InstallRecord, built: Key) -> Changes:
    """Return what is different from when the installed wheel, with the key `built`, was made."""
    resolver = ProjectResolver(context, context.request)
    entry = Entry.read(Path(installed.entry)) if installed.entry else None

    def project_for(option: Option | None) -> Project:
        project = resolver.first_guess(option)
        uses_torch = (
            built.parts["torch"] != "none" if project.recipe.needs_torch is None else project.uses_torch
        )
        tools = tuple(entry.record.build_requires) if entry else ()
        project = project.model_copy(
            update={
                "uses_torch": uses_torch,
                "compiles": built.parts["gcc"] != "none",
                "build_requires": tools,
            }
        )
        overlay, _ = requirements.build_tools(project, context.env, None, cmake=False)
        return project.model_copy(update={"overlay_requirements": tuple(overlay)})

    def key_for(option: Option | None) -> Key:
        project = project_for(option)
        facts = context.facts([project], option)
        gpus, _ = targets.target_gpus(context.request, [project], facts, context.site)
        key = plan_build(context.request, Package(name=installed.package, project=project), gpus, facts)[
            0
        ].key
        assert key
        return key

    option, project = None, project_for(None)
    if project.compiles:
        option = context.selection([project]).choose(
            lambda each: built.covers(key_for(each)), may_download=False
        )
    of_key = built.differences(key_for(option))
    observed = entry.observed() if entry else None
    if observed is None:
        return Changes(of_key, [], [])
    now = context.surroundings(project_for(option), [], option)
    lasting, variables = inputs.apart_from_the_shell(observed, now)
    others = [
        reason
        for reason in inputs.differences(lasting, now)
        if not (of_key and reason.startswith(("torch", "the git")))
    ]
    return Changes(of_key, others, [name for name in variables if name not in now.declared_variables])
