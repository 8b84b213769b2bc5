"""Learning from a package's build backend what it is and needs, when no ready wheel serves."""

from __future__ import annotations

import logging
import posixpath
from dataclasses import replace
from pathlib import Path

from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.model.findings import Finding, has_error, mended, routine
from orchestrator.model.graph import SourceBuild, wheel_of
from orchestrator.model.project import Project
from orchestrator.payload.records.spec import Answer
from orchestrator.planning import downloads, refusals, requirements
from orchestrator.resolving import old_tools
from orchestrator.resolving.backend import Question
from orchestrator.resolving.building import Building, Metadata
from orchestrator.resolving.purity import without_gpu_code
from orchestrator.resolving.work import Candidate, Item, Resolution
from orchestrator.store import serving
from orchestrator.store.keys import new_entry
from orchestrator.toolchains.pip import PipError

_progress = logging.getLogger(__name__)

_MOST_QUESTIONS = 5
_PROJECT_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
# What builds often import without declaring it. No other name is fetched on the strength of an import.
_UNDECLARED = """
    cffi Cython jinja2 ninja numpy packaging psutil pybind11 requests setuptools_scm six toml tomli tqdm wheel
"""
_TOOL_OF_MODULE = {
    **{name: name for name in _UNDECLARED.split()},
    "pkg_resources": "setuptools<82",
    "setuptools.command.bdist_wheel": "setuptools>=70.1",
    "yaml": "PyYAML",
}
# The key of an answer that holds whatever the backend is given.
_FINAL = "final"


def describe(resolution: Resolution, candidate: Candidate) -> list[Item]:
    assert candidate.guess
    _progress.info("fetching the source of %s", candidate.guess.name)
    source = candidate.sourcing.complete(candidate.guess.source)
    _progress.info("asking the build of %s what it needs", candidate.guess.name)
    guess = candidate.guess.model_copy(update={"source": source})
    if not candidate.request.force:
        # That saves asking the backend, which takes as long as importing torch.
        earlier = serving.find_before_edit(
            Env.of(resolution.world.facts.env),
            resolution.world.store,
            guess,
            demand_for=lambda entry: Building.like(entry, resolution, candidate, guess).demand(entry),
        )
        if earlier:
            _settle(resolution, Building.like(earlier, resolution, candidate, guess), Metadata.of(earlier))
            return []

    building, answer = _ask_with_tools_of_its_time(resolution, candidate, guess)
    project = building.project
    candidate.findings += building.about_tools + _about_answer(resolution, building, answer)
    if answer and answer.error is None:
        wheel = None if project.compiles else answer.wheel
        _settle(resolution, building, Metadata(answer.name, answer.version, answer.requires), wheel)
        return []
    if answer:
        # Its failure may come from the lack of a compiler.
        building = Building(resolution, candidate, project.model_copy(update={"compiles": True}))
    _settle(resolution, building, Metadata(None, None, source.requires))
    return []


def _settle(resolution: Resolution, building: Building, metadata: Metadata, wheel: str | None = None) -> None:
    node = SourceBuild(
        **building.node_fields(metadata),
        entry=new_entry(building.project, building.variant.key, resolution.world.facts),
        tools=building.tools,
        overlay=resolution.world.backends.overlay_for(building.tools),
        wheel=wheel,
    )
    building.settle(node)


def _ask_with_tools_of_its_time(
    resolution: Resolution, candidate: Candidate, guess: Project
) -> tuple[Building, Answer | None]:
    """Older releases of setuptools are tried only if today's refuses, and kept only if they do not."""
    env = resolution.world.facts.env
    cython = old_tools.cython_of_its_time(guess, resolution.world.request.day, env)

    def ask(tools: tuple[str, ...]) -> tuple[Building, Answer | None]:
        project = guess.model_copy(update={"build_requires": (*guess.build_requires, *cython, *tools)})
        return _ask_until_it_has_its_tools(resolution, candidate, project)

    try:
        building, answer = ask(candidate.older_tools)
    except PipError as refusal:
        if "cython" not in refusal.survey.missing or not cython:
            raise
        cython = []  # A centre's own index may lack it.
        building, answer = ask(candidate.older_tools)
    latest = answer
    for tools in old_tools.older_setuptools(guess, env):
        if not old_tools.is_refused_by_setuptools(latest):
            break
        try:
            with_older, latest = ask(tools)
        except HpcbuildError:
            break  # The index lacks them, or is out of reach.
        if not old_tools.is_refused_by_setuptools(latest):
            building, answer, candidate.older_tools = with_older, latest, tools
    if given := ", ".join([*cython, *candidate.older_tools]):
        found = f"{guess.name} was written for older build tools"
        candidate.findings.append(
            mended("setuptools-too-new", found, given, f"The build gets its own {given}.")
        )
    return building, answer


def _ask_until_it_has_its_tools(
    resolution: Resolution, candidate: Candidate, guess: Project
) -> tuple[Building, Answer | None]:
    building = Building(resolution, candidate, guess)
    if guess.compiles and building.option:
        resolution.world.toolchains.start_trial(guess, building.option)
    answer = None
    for _ in range(_MOST_QUESTIONS):
        answer = _ask(resolution, candidate, building)
        if answer is None:
            break
        asked_with = building
        project = _as_answered(resolution, candidate, building.project, answer)
        building = Building(resolution, candidate, project)
        has_gained = (
            building.tool_requirements != asked_with.tool_requirements or building.needs != asked_with.needs
        )
        if answer.error is None or not has_gained:
            break
    return building, answer


def _ask(resolution: Resolution, candidate: Candidate, building: Building) -> Answer | None:
    """Return the backend's answer, or None while a tool that it needs has not been fetched."""
    project, option = building.project, building.option
    if option and option.to_fetch:
        option = None
    if option is None and project.source.has_cuda_files:
        return None
    final_key = (project.source.identity, _FINAL)
    if final_key in candidate.answers:
        return candidate.answers[final_key]

    wheels = {node.name: wheel for node in building.needs if (wheel := wheel_of(node))}
    toolchain = option.toolchain if option else None
    key = (project.source.identity, building.tools, tuple(wheels.items()), repr(toolchain))
    if key not in candidate.answers:
        facts = resolution.world.toolchains.facts_so_far(project, option)
        answer = resolution.world.backends.ask(
            Question(candidate.request, project, building.tools, wheels, facts)
        )
        if answer is None:
            return None
        candidate.answers[key] = answer
        # A wheel that it has built must have seen all that its build needs. Metadata alone does not change.
        if answer.error is None and answer.wheel is None:
            tools = [*answer.build_requires, *project.build_requires]
            candidate.answers[final_key] = replace(answer, build_requires=tools)
    return candidate.answers[key]


def _as_answered(resolution: Resolution, candidate: Candidate, project: Project, answer: Answer) -> Project:
    asked_for = {*project.build_requires, *answer.build_requires}
    tool = _tool_with(answer.missing_module or "", project, resolution.world.facts.env.version)
    if tool and tool not in asked_for:
        asked_for.add(tool)
        found = f"the build imports {answer.missing_module} without asking for it"
        candidate.findings.append(
            mended("build-dependency-missing", found, tool, f"The build gets its own {tool}.")
        )
    learnt: dict[str, object] = {
        "build_requires": tuple(sorted(asked_for)),
        "imports": tuple(answer.imports),
        "source_files": answer.source_files,
    }
    if project.recipe.needs_torch is None:
        may_have_failed_first = answer.error is not None and project.uses_torch
        learnt["uses_torch"] = "torch" in answer.imports or may_have_failed_first
    if answer.error is None:
        learnt["compiles"] = answer.wheel is None or project.builds_with_cmake(candidate.request)
    return project.model_copy(update=learnt)


def _tool_with(module: str, project: Project, python: str) -> str | None:
    """Return the requirement that supplies a module which the build failed to import."""
    if module in _TOOL_OF_MODULE:
        return _TOOL_OF_MODULE[module]
    top = module.partition(".")[0]
    for requirement in requirements.without_torch(requirements.applicable(project.source.requires, python)):
        if requirement.name.replace("-", "_") == top:
            return str(requirement)
    return _TOOL_OF_MODULE.get(top)


def _about_answer(resolution: Resolution, building: Building, answer: Answer | None) -> list[Finding]:
    world, project = resolution.world, building.project
    name = project.recipe.name
    findings = []
    if answer is None:
        found = f"{name}'s build backend needs tools that are not here yet"
        findings.append(routine("backend-failed", found, "`submit` asks it, and may add dependencies."))
    else:
        findings += downloads.missing_sources(project, answer)
        findings += downloads.missing_headers(answer)
        findings += downloads.of_downloads(project, answer, world.site)
        if answer.error and answer.missing_module != "torch" and not has_error(findings):
            has_all_needs = all(map(wheel_of, building.needs))
            findings.append(refusals.of_failure(project, answer, world.facts.env, has_all_needs))
        if answer.wheel and answer.error is None and not project.compiles:
            findings += without_gpu_code(project, Path(answer.wheel))
    label = f"{project.source.distribution or 'the source'} {project.source.revision}"
    return findings + requirements.unsupported_python(label, _python_limit(project, answer), world.facts.env)


def _python_limit(project: Project, answer: Answer | None) -> str:
    if answer and answer.requires_python:
        return answer.requires_python
    # An edit or a patch may be lifting the limit that the files give.
    if project.patches or any(
        posixpath.basename(edit.file) in _PROJECT_FILES for edit in project.recipe.edits
    ):
        return ""
    return project.source.requires_python
