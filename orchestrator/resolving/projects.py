"""Finding out what one source package is and needs: from the store if it was built before, or else from its backend."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.config.document import read_at_most
from orchestrator.config.fixes import known_fixes
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.model.findings import Finding, error, has_error, mended, routine, warning
from orchestrator.model.package import Package, Project, StoredWheel
from orchestrator.model.source import Source
from orchestrator.payload.base import typed_json, wheels
from orchestrator.payload.base.failure import summary_of
from orchestrator.payload.records.entry import Entry, entries_in
from orchestrator.payload.records.measurements import Measurements, measurements_file
from orchestrator.payload.records.spec import Answer
from orchestrator.planning import downloads, requirements, switches, targets
from orchestrator.planning.builds import plan_build, store_name
from orchestrator.resolving.backend import ask_backend
from orchestrator.resolving.context import Context, wheel_of
from orchestrator.resolving.purity import is_meant_to_be_pure
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.sources.editable import editable_of
from orchestrator.toolchains.overlay import overlay_folder, provide_overlay
from orchestrator.toolchains.provision import is_provided
from orchestrator.toolchains.selection import Option

if TYPE_CHECKING:
    from orchestrator.resolving.prebuilt.search import Outcome

_MOST_QUESTIONS = 5
_LARGEST_PATCH = 8 << 20
_PROJECT_FILES = ("setup.py", "setup.cfg", "pyproject.toml")
# What builds often import without declaring it. No other name is fetched on the strength of an import.
_BUILD_TOOLS = {
    **{
        name: name
        for name in ("cffi", "Cython", "jinja2", "ninja", "numpy", "packaging", "psutil", "pybind11")
    },
    **{name: name for name in ("requests", "setuptools_scm", "six", "toml", "tomli", "tqdm", "wheel")},
    "pkg_resources": "setuptools<82",
    "setuptools.command.bdist_wheel": "setuptools>=70.1",
    "yaml": "PyYAML",
}


def mentions_torch(source: Source) -> bool:
    """Return a first guess at whether the build uses torch. It picks the toolchain that the backend is asked with."""
    named = any(re.match(r"torch\b(?![-_.])", requirement) for requirement in source.build_requires)
    return named or bool(
        re.search(r"(?m)^\s*(from\s+torch\b|import\s+[\w, .]*\btorch\b)", source.build_file("setup.py"))
    )


def _may_compile(source: Source) -> bool:
    text = source.build_file("setup.py") + source.build_file("pyproject.toml")
    return source.has_cuda_files or bool(
        re.search(r"ext[_-]modules|Extension|cmake|meson|scikit.build|maturin", text)
    )


class ProjectResolver:
    def __init__(self, context: Context, request: Request) -> None:
        self._context = context
        snapshots = None if context.may_download else context.scratch / "snapshots"
        self.sourcing = Sourcing(context.home, context.site.network, request, context.env.version, snapshots)
        self._request = switches.with_exported_switches(request, self.sourcing.target.recipe, os.environ)
        self.findings: list[Finding] = []
        self.option: Option | None = None
        """The toolchain that the last description assumed."""
        self._searched: Outcome | None = None
        self._answers: dict[object, Answer] = {}

    def first_guess(self, option: Option | None) -> Project:
        """Pin the source, and describe it from its files alone. Without `option`, assume the likeliest toolchain."""
        context, torch = self._context, self._context.env.torch
        recipe = self.sourcing.target.recipe
        self.option = option
        if option is None and recipe.source.revisions:
            self.option = context.likeliest_toolchain(recipe, recipe.needs_torch is not False)
        source = self.sourcing.pin(self.option.toolchain if self.option else None, torch)
        recipe, self.findings = switches.forcing_a_source_build(
            self._with_settings(self.sourcing.target.recipe), source
        )
        self.findings += switches.of_overridden(recipe, self._request, os.environ)
        measurements = measurements_file(str(context.home.compiler_cache), source.origin, recipe.name)
        return Project(
            editable=editable_of(self._request, recipe, source),
            recipe=recipe,
            source=source,
            patches={path: _read_patch(path) for path in recipe.patches},
            check_script=Path(recipe.check).read_text("utf-8", "surrogateescape") if recipe.check else None,
            uses_torch=mentions_torch(source) if recipe.needs_torch is None else recipe.needs_torch,
            compiles=_may_compile(source) or bool(recipe.cmake and self._request.cmake),
            measured=typed_json.read_if_sound(measurements, Measurements),
        )

    def describe(self, option: Option | None, others: Sequence[Package], built_tools: set[str]) -> Package:
        """Return the package. `others` are the run's other packages, of which `built_tools` have no wheel to fetch."""
        project = self.first_guess(option)
        if project.compiles and project.uses_torch:
            self._context.start_probing_torch()
        if self.option is None and project.compiles:
            self.option = self._context.likeliest_toolchain(project.recipe, project.uses_torch)
        ready = self._from_store(project, others, built_tools) or self._prebuilt(project)
        if ready:
            return ready
        project = project.model_copy(update={"source": self.sourcing.complete(project.source)})
        edited = self._as_before_the_edit(project, others, built_tools)
        return edited or self._from_backend(project, others, built_tools)

    def _with_settings(self, recipe: Recipe) -> Recipe:
        request = self._request
        settings = {
            "env": {**recipe.env, **request.set},
            "config_settings": {**recipe.config_settings, **request.config_settings},
            "build_options": (*recipe.build_options, *request.build_options),
            "patches": (*recipe.patches, *request.patches),
        }
        return recipe.model_copy(update=settings)

    def _package(
        self, project: Project, name: str | None, version: str | None, requires: Sequence[str]
    ) -> Package:
        source, direct_url = project.source, project.source.direct_url
        if project.editable:
            url = Path(project.editable.folder).as_uri()
            direct_url = json.dumps({"dir_info": {"editable": True}, "url": url})
        return Package(
            name=canonicalize_name(name or source.distribution or project.recipe.package),
            version=version or source.version or "",
            request=self._request,
            requested=not self._request.dependency,
            extras=self.sourcing.target.extras,
            requires=(*requires, *project.recipe.requires),
            direct_url=direct_url,
            project=project,
        )

    def _with_tools(
        self, project: Project, others: Sequence[Package], built_tools: set[str]
    ) -> tuple[Project, list[Package], list[Finding]]:
        """Return the project with its overlay and needs, and the packages that meet those needs."""
        context = self._context
        stack = self.option.facts if self.option else None
        cmake = bool(project.recipe.cmake) and self._request.cmake
        tools, findings = requirements.build_tools(project, context.env, stack, cmake)
        declared = [*project.source.build_requires, *project.recipe.build_requires, *project.build_requires]
        used: set[str] = {
            canonicalize_name(each.name) for each in requirements.applicable(declared, context.env.version)
        }
        used.update(map(canonicalize_name, project.imports), built_tools)
        needs = [other for other in others if not other.is_present and _is_used(other, used)]
        # A tool that is built in this run brings its own requirements along.
        for tool in (package for package in needs if not package.install):
            wanted = requirements.without_torch(requirements.applicable(tool.requires, context.env.version))
            tools += [str(each) for each in wanted if not requirements.is_met(each, context.env)]
        names = {package.name for package in needs}
        tools = sorted({tool for tool in tools if canonicalize_name(Requirement(tool).name) not in names})
        changes = {
            "overlay_requirements": tuple(tools),
            "overlay": str(overlay_folder(context.home, context.env, tools)) if tools else None,
            "needs": tuple(sorted(names)),
        }
        return project.model_copy(update=changes), needs, findings

    def _from_store(self, guess: Project, others: Sequence[Package], built_tools: set[str]) -> Package | None:
        """Return the package as a stored build describes it, if that build would serve the request."""
        context = self._context
        if self._request.force:
            return None
        agreeing: list[tuple[Entry, Project]] = []
        for entry in context.store.of_source(store_name(guess.recipe, guess.source), guess.source.identity):
            if entry.record.prebuilt:
                continue
            project, needs, _ = self._with_tools(_as_built(guess, entry), others, built_tools)
            if not entry.agrees_with(context.surroundings(project, needs, self.option)):
                continue
            if entry.record.fixes and entry.has_outdated_fix(known_fixes(context.home)):
                continue
            if entry.is_whole():
                agreeing.append((entry, project))
            else:
                found = f"the stored build {entry.folder} is damaged"
                self.findings.append(mended("wheel-invalid", found, "", "It is not used."))
        stored = [
            StoredWheel(folder=str(e.folder), wheel=str(e.wheel), key=e.key, checks=tuple(e.checks()))
            for e, _ in agreeing
        ]
        for entry, project in agreeing:
            if self.option is None and project.compiles:
                self.option = context.likeliest_toolchain(project.recipe, project.uses_torch)
            project = project.model_copy(update={"stored": tuple(stored), "wheel": str(entry.wheel)})
            package = self._package(
                project, entry.record.distribution, entry.record.version, entry.record.requires
            )
            facts = context.facts([project], self.option)
            gpus, _ = targets.target_gpus(self._request, [project], facts, context.site)
            if plan_build(self._request, package, gpus, facts)[0].entry == str(entry.folder):
                return package
        return None

    def _prebuilt(self, guess: Project) -> Package | None:
        """Return the package as somebody else's wheel of it describes it, if there is a right one."""
        request, target = self._request, self.sourcing.target
        has_indexes = self._context.site.wheel_indexes or target.recipe.wheel_indexes
        is_allowed = request.prebuilt and not request.force and not os.environ.get("HPCBUILD_NO_PREBUILT")
        if not (has_indexes and is_allowed and target.location.kind == "index" and guess.compiles):
            return None
        from orchestrator.resolving.prebuilt import search

        if search.has_own_settings(request, target.recipe) or target.recipe.compiles_at_run_time:
            return None
        if self._searched is None:
            self._searched = search.Search(self._context, request, guess).run()
        project, record, findings = self._searched
        if project is None or record is None:
            self.findings += findings
            return None
        self.findings = list(findings)  # What was said about building it no longer holds.
        return self._package(project, record.distribution, record.version, record.requires)

    def _as_before_the_edit(
        self, guess: Project, others: Sequence[Package], built_tools: set[str]
    ) -> Package | None:
        """Return an editable package as its last build describes it, if only kernels have changed since.

        That saves asking the backend, which takes as long as importing torch.
        """
        if self._request.force or not (guess.editable and guess.editable.outline):
            return None
        for entry in entries_in(self._context.store.folder / store_name(guess.recipe, guess.source)):
            record = entry.record
            if record.outline == guess.editable.outline and record.parts["gcc"] != "none":
                project, needs, _ = self._with_tools(_as_built(guess, entry), others, built_tools)
                if entry.agrees_with(self._context.surroundings(project, needs, self.option)):
                    return self._package(project, record.distribution, record.version, record.requires)
                break
        return None

    def _from_backend(self, project: Project, others: Sequence[Package], built_tools: set[str]) -> Package:
        """Ask until the backend has all the tools that it asks for."""
        if project.compiles and self.option:
            self._context.start_trial(project, self.option)
        answer = None
        for _ in range(_MOST_QUESTIONS):
            project, needs, about_tools = self._with_tools(project, others, built_tools)
            answer = self._ask(project, needs)
            if answer is None:
                found = f"{project.recipe.name}'s build backend needs tools that are not here yet"
                self.findings.append(
                    routine("backend-failed", found, "`submit` asks it, and may add dependencies.")
                )
                break
            asked_with = (project.overlay_requirements, project.needs)
            project, _, about_tools = self._with_tools(
                self._as_answered(project, answer), others, built_tools
            )
            if answer.error is None or asked_with == (project.overlay_requirements, project.needs):
                break
        self.findings += about_tools
        lacking = []
        if answer:
            lacking += downloads.missing_sources(project, answer)
            lacking += downloads.of_downloads(project, answer, self._context.site)
        self.findings += lacking
        # An edit or a patch may be lifting the limit that the files give.
        is_edited = project.patches or any(
            posixpath.basename(e.file) in _PROJECT_FILES for e in project.recipe.edits
        )
        limit = (answer and answer.requires_python) or ("" if is_edited else project.source.requires_python)
        name = f"{project.source.distribution or 'the source'} {project.source.revision}"
        self.findings += requirements.unsupported_python(name, limit, self._context.env)
        if answer and answer.error is None:
            return self._package(project, answer.name, answer.version, answer.requires)
        if answer and answer.error and answer.missing_module != "torch" and not has_error(lacking):
            found = f"{project.recipe.name}'s build backend fails on this node: {summary_of(answer.error)}"
            fix = "Its requirements are read from its files instead. If the job fails too, its log has the whole error."
            self.findings.append(warning("backend-failed", found, fix=fix))
        compiles = project.compiles or answer is not None
        return self._package(
            project.model_copy(update={"compiles": compiles}), None, None, project.source.requires
        )

    def _ask(self, project: Project, needs: list[Package]) -> Answer | None:
        """Return the backend's answer, or None while a tool that it needs has not been fetched."""
        context = self._context
        option = self.option if self.option and not self.option.to_fetch else None
        if option is None and project.source.has_cuda_files:
            return None
        if project.overlay and not context.may_download and not is_provided(Path(project.overlay)):
            return None
        question = (project.source.identity, project.overlay_requirements, tuple(map(wheel_of, needs)))
        known = self._answers.get(project.source.identity) or self._answers.get((question, repr(option)))
        # A wheel that was built here must have seen all that its build needs.
        if known and (not known.wheel or self._answers.get(question) is known):
            return known
        provide_tools(context, project)
        answer = ask_backend(context, self._package(project, None, None, []), needs, option)
        self._answers[question] = self._answers[question, repr(option)] = answer
        if answer.error is None:
            self._answers[project.source.identity] = answer
        return answer

    def _as_answered(self, project: Project, answer: Answer) -> Project:
        asked_for = {*project.build_requires, *answer.build_requires}
        missing = answer.missing_module or ""
        declared = requirements.without_torch(
            requirements.applicable(project.source.requires, self._context.env.version)
        )
        tools = {each.name.replace("-", "_"): str(each) for each in declared}
        tool = _BUILD_TOOLS.get(missing) or {**_BUILD_TOOLS, **tools}.get(missing.partition(".")[0])
        if tool and tool not in asked_for:
            asked_for.add(tool)
            found = f"the build imports {missing} without asking for it"
            self.findings.append(
                mended("build-dependency-missing", found, tool, f"The build gets its own {tool}.")
            )
        uses_torch = project.recipe.needs_torch
        if uses_torch is None:
            uses_torch = "torch" in answer.imports or (answer.error is not None and project.uses_torch)
        has_cmake_part = bool(project.recipe.cmake) and self._request.cmake
        changes: dict[str, object] = {
            "build_requires": tuple(sorted(asked_for)),
            "imports": tuple(answer.imports),
            "uses_torch": uses_torch,
            "source_files": answer.source_files,
        }
        if answer.error is None:
            is_pure = answer.wheel is not None and not has_cmake_part
            if is_pure:
                self.findings += _without_gpu_code(project, Path(str(answer.wheel)))
            changes.update(compiles=not is_pure, wheel=answer.wheel if is_pure else None)
        return project.model_copy(update=changes)


def provide_tools(context: Context, project: Project) -> None:
    """Fill the project's overlay, unless it is whole."""
    if project.overlay is None:
        return
    if not is_provided(Path(project.overlay)):
        context.probes.say(
            f"fetching build tools for the build alone: {', '.join(project.overlay_requirements)}"
        )
    index = context.wheel_index(project.source.wheels)
    provide_overlay(Path(project.overlay), context.env, project.overlay_requirements, index)


def _without_gpu_code(project: Project, wheel: Path) -> list[Finding]:
    """Return an error if a source with CUDA files gives a wheel that neither compiles nor ships them.

    Such a build may have missed the GPU and left its kernels out, unless there is proof of the contrary.
    """
    if not (project.source.has_cuda_files and project.recipe.architectures.compiled):
        return []
    if not project.recipe.origin and any(name.endswith(".cu") for name in wheels.members(wheel)):
        return [
            warning(
                "pycuda-runtime-compile",
                f"{project.recipe.name} ships its CUDA files, to compile them at first use",
                fix='Your own jobs need nvcc and a C++ compiler. Start them with: eval "$(hpcbuild env)"',
            )
        ]
    if not project.recipe.origin and is_meant_to_be_pure(project.source):
        found = f"{project.recipe.name} has CUDA files, but is pure Python by its authors' choice"
        return [routine("built-without-cuda", found, "They are not compiled.")]
    options = re.findall(r"""["'](--[\w-]+)["'] +in +sys\.argv""", project.source.build_file("setup.py"))
    switch = f"--build-option={options[0]}" if options else "--set NAME=VALUE or --build-option ARG"
    fix = f"Turn its kernels on with the package's own switch: {switch}\n"
    fix += "If none is meant to be built, say `architectures: {compiled: no}` in a recipe."
    return [
        error(
            "built-without-cuda",
            f"{project.recipe.name} has CUDA files, but its build compiles none",
            "GPU code",
            fix,
        )
    ]


def _as_built(guess: Project, entry: Entry) -> Project:
    observed, parts = entry.observed(), entry.record.parts
    facts = {
        "uses_torch": parts.get("torch") != "none" if guess.recipe.needs_torch is None else guess.uses_torch,
        "compiles": parts.get("gcc") != "none",
        "build_requires": tuple(entry.record.build_requires),
        "imports": (*observed.packages, *observed.modules) if observed else (),
    }
    return guess.model_copy(update=facts)


def _is_used(package: Package, names: set[str]) -> bool:
    """Return whether a build that uses `names` may see `package`. One that was asked for as a wheel always may."""
    wheel = wheel_of(package)
    if package.name in names or (package.requested and package.wheel):
        return True
    modules = {re.split(r"[/.]", member)[0] for member in wheels.members(Path(wheel))} if wheel else set()
    return not names.isdisjoint(map(canonicalize_name, modules))


def _read_patch(path: str) -> str:
    data = read_at_most(Path(path), _LARGEST_PATCH, fix="Build from a folder with the change instead.")
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    if not re.search(r"(?m)^(@@ -\d|diff --git )", text):
        raise InputError(f"{path} is not a patch in UTF-8", fix=f"Make one with: git diff --output={path}")
    return text if text.endswith("\n") else text + "\n"
