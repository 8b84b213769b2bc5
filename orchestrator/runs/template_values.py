"""What the job templates are given. Users may keep copies of them, so these names keep their meanings."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.recipe import Edit, Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Site, Stack
from orchestrator.gpus import for_torch
from orchestrator.model.facts import Compiler, Env, Gpu, Toolchain, Toolkit
from orchestrator.model.package import Build, Part, Project
from orchestrator.model.plan import Plan, Stage
from orchestrator.model.source import Source
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.spec import Tools
from orchestrator.rendering import shell_word, shell_word_with_variables
from orchestrator.runs.job_spec import numbered, secret_variables
from orchestrator.schedulers.base import ScriptSyntax
from orchestrator.sources import git
from orchestrator.text import without_credentials

_NO_TOOLCHAIN = Toolchain(
    stack=Stack(name="none"),
    toolkit=Toolkit(nvcc="none", version="none", archs=(), max_gcc=None),
    compiler=Compiler(cc="none", cxx="none", version="none"),
)


class _Edits(tuple[Edit, ...]):
    """True even when empty: templates call `payload edit` if it is, and that step also applies patches and more."""

    def __bool__(self) -> bool:
        return True


@dataclass(frozen=True)
class PlanView:
    """The templates' `plan`: the run, as seen from one of its packages."""

    request: Request
    site: Site
    env: Env
    toolchain: Toolchain
    tools: Tools | None
    gpus: tuple[Gpu, ...]
    stages: tuple[Stage, ...]
    cached: bool
    run_time_library_dirs: tuple[str, ...]
    stub_dirs: tuple[str, ...]
    ccache: str | None
    ccache_dir: str
    missing_dependencies: tuple[str, ...]
    dependency_wheels: tuple[str, ...]
    package: str
    recipe: Recipe
    source: Source
    edits: tuple[Edit, ...]
    uses_torch: bool
    key: Key
    parts: list[Part]
    entry: str
    check_digest: str
    overlay: str | None
    overlay_requirements: tuple[str, ...]
    max_compiles: None = None


def leading_build(plan: Plan) -> Build:
    """Return the build that stands for the run outside the part of a script that compiles."""
    from_source = [build for build in plan.requested if build.package.project]
    return (plan.to_compile or from_source or plan.requested or plan.builds)[0]


def _view(plan: Plan, build: Build) -> PlanView:
    package = build.package
    project = package.project or Project(
        recipe=Recipe(name=package.name),
        source=Source(origin="the package index", identity="", revision=package.version),
        uses_torch=False,
    )
    # The lines for the user's own jobs serve all the packages.
    projects = filter(None, (each.package.project for each in plan.builds))
    compiles_later = any(each.recipe.compiles_at_run_time for each in projects)
    dependencies = [
        each.package for each in plan.change if each.how == "index" and not each.package.requested
    ]
    has_work = build.edits or project.patches or project.source.linked or project.source.history_mirror
    return PlanView(
        request=package.request or plan.request,
        site=plan.site,
        env=plan.env,
        toolchain=plan.toolchain or _NO_TOOLCHAIN,
        tools=plan.tools,
        gpus=plan.gpus,
        stages=plan.stages,
        cached=plan.cached,
        run_time_library_dirs=plan.run_time_library_dirs,
        stub_dirs=plan.stub_dirs,
        ccache=plan.ccache,
        ccache_dir=plan.ccache_dir,
        missing_dependencies=tuple(each.name for each in dependencies),
        dependency_wheels=tuple(each.wheel for each in dependencies if each.wheel),
        package=package.name,
        recipe=project.recipe.model_copy(update={"compiles_at_run_time": compiles_later}),
        source=project.source,
        edits=_Edits(build.edits) if has_work else (),
        uses_torch=project.uses_torch,
        key=build.key or Key({}, [], cmake=False),
        parts=build.parts if build.key else [],
        entry=build.entry or "",
        check_digest=build.check_digest,
        overlay=project.overlay,
        overlay_requirements=project.overlay_requirements,
    )


def template_values(plan: Plan, build: Build, folder: Path, syntax: ScriptSyntax) -> dict[str, object]:
    view = _view(plan, build)
    source, network = view.source, plan.site.network
    if network.clone == "direct":
        settings = [
            f"url.{without_credentials(to)}.insteadOf={prefix}" for prefix, to in network.rewrites.items()
        ]
        if any(map(git.is_local, [source.origin, *network.rewrites.values()])):
            settings.append("protocol.file.allow=always")
    else:
        settings = git.clone_options(source.submodules)
    # The build drops inherited compiler flags, but those that the site sets on purpose stand.
    site_flags = {name: value for name, value in view.toolchain.stack.env.items() if name.endswith("FLAGS")}
    secrets = secret_variables(build.package.project) if build.package.project else {}
    return {
        "plan": view,
        "number": numbered(plan).index(build) if build.how != "present" else 0,
        "scheduler": syntax,
        "run_id": plan.run,
        "run_folder": folder,
        "nvcc_folder": os.path.dirname(view.toolchain.toolkit.nvcc),
        "tool_folders": [f"{each}/bin" for each in (view.overlay, plan.env.prefix) if each],
        "build_variables": {
            **{name: shell_word_with_variables(value) for name, value in site_flags.items()},
            **{name: shell_word(value) for name, value in view.recipe.env.items()},
            **{name: f'"$(<"$work/secrets/{name}")"' for name in secrets},
        },
        "git_settings": "".join(
            f"-c {shell_word(each)} \\\n    " for each in ["advice.detachedHead=false", *settings]
        ),
        "branch": git.pinned_branch(source.identity),
        "mirror_url": Path(source.mirror).as_uri() if source.mirror else None,
        "dotted": lambda archs: ";".join(for_torch(arch, build.targets) for arch in archs),
        "for_cmake": lambda archs: ";".join(f"{arch}-real" for arch in archs),
    }
