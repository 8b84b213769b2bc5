"""A plan as its jobs and their templates see it."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from orchestrator import __version__
from orchestrator.config.site import Network, Stack
from orchestrator.gpus import for_torch
from orchestrator.images.folders import read_by_build
from orchestrator.images.runtime import command_prefix
from orchestrator.model.graph import FromSource, Incoming, IndexWheel, SourceBuild, how_of, saved
from orchestrator.model.plan import Plan, Stage
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.install.in_place_finder import checksum_of
from orchestrator.payload.records.entry import Provenance
from orchestrator.payload.records.script import BuildScript, Clone, Container, Helpers, Part, Shell, StageSpec
from orchestrator.payload.records.spec import BuildSpec, Checkout, EditSpec, InstallRecord, PackageSpec, Spec
from orchestrator.planning import flavours
from orchestrator.planning.estimates import estimate_all
from orchestrator.planning.targets import must_hold_gpu_code
from orchestrator.runs import helpers
from orchestrator.schedulers.base import Scheduler
from orchestrator.secrecy import is_public_setting, public_document, public_text
from orchestrator.sources import git
from orchestrator.text import without_credentials

_LINE_LENGTH = 90

_LEAST_PATIENCE = 600


def job_spec(plan: Plan, folder: Path, scheduler: Scheduler) -> Spec:
    """Return the spec of a run in `folder`, without what only its jobs read: the fixes and the install records."""
    nodes = plan.graph.of_kind(Incoming)
    numbers = {node.name: number for number, node in enumerate(nodes)}
    expected = {"python": plan.env.abi}
    for node in plan.graph.of_kind(FromSource):
        for name in ("torch", "nvcc", "gcc"):
            if node.key.parts[name] != "none":
                expected[name] = node.key.parts[name]
    if plan.env.image:
        expected["image"] = plan.env.image.identity
    compiling = next((stage.queue for stage in plan.stages if "compile" in stage.steps), None)
    served_by = flavours.served_by(plan.graph, plan.env)
    return Spec(
        run=plan.run,
        folder=str(folder),
        layout=plan.env.layout,
        python_path=list(plan.env.path),
        tools=plan.tools,
        shell=_shell(plan, folder),
        stages=[_stage(plan, stage, folder, scheduler) for stage in plan.stages_and_helpers],
        expected=expected,
        packages=[_package(plan, node, numbers, served_by.get(node.name)) for node in nodes],
        memory_per_compile=estimate_all(plan.graph.to_compile).memory_per_compile,
        memory=compiling.memory if compiling else None,
        ccache_dir=plan.ccache_dir,
        ccache_size=plan.site.storage.compiler_cache_size,
        check_on_gpu=plan.check_on_gpu,
        check_archs=[stage.check_arch for stage in plan.stages if stage.check_arch],
        check_command=plan.request.check,
        check_folder=plan.request.check_folder,
        run_time=[],
        helpers=_helpers(plan, compiling.time if compiling else None),
    )


def _helpers(plan: Plan, time_limit: int | None) -> Helpers | None:
    if not (plan.helpers and plan.helpers.queue and plan.helpers.tasks and time_limit):
        return None
    # Long enough for a file that is slower than expected. A helper that hangs must not use up the job's time.
    slowest = max(_LEAST_PATIENCE, 4 * estimate_all(plan.graph.to_compile).longest)
    return Helpers(
        cores=plan.helpers.tasks * plan.helpers.queue.cores,
        patience=int(min(slowest, time_limit / 4)),
        job_names=[helpers.job_name(plan.run, is_retry) for is_retry in (False, True)],
    )


def _stack(plan: Plan) -> Stack:
    return plan.toolchain.stack if plan.toolchain else Stack(name="none")


def _shell(plan: Plan, folder: Path) -> Shell:
    return Shell(
        cpu=plan.env.cpu,
        module_init=plan.site.module_init,
        modules=list(_stack(plan).modules),
        env=_stack(plan).env,
        # A build drops the compiler flags that it inherits, but those that the site sets on purpose stand.
        flags=plan.toolchain.flags if plan.toolchain else {},
        node_local=list(plan.site.storage.node_local),
        compiles_at_run_time=any(project.recipe.compiles_at_run_time for project in plan.graph.projects),
        library_dirs=list(plan.run_time_library_dirs),
        has_driver_stubs=bool(plan.stub_dirs),
        image=_container(plan, folder),
    )


def users_folders(plan: Plan) -> list[str]:
    """Return the user's own folders that the run's builds and checks read."""
    folders = [plan.request.project, plan.request.check_folder]
    for project in plan.graph.projects:
        folders += [*read_by_build(project), project.editable.root if project.editable else None]
        if plan.site.network.clone == "direct" and git.is_local(project.source.origin):
            folders.append(project.source.origin.removeprefix("file://"))
    return [folder for folder in folders if folder]


def _container(plan: Plan, folder: Path) -> Container | None:
    image = plan.env.image
    if image is None:
        return None
    if plan.stages:  # Apptainer stops at a folder that the node lacks.
        temporary = (tempfile.gettempdir(), os.environ.get("TMPDIR"))
        image = image.model_copy(
            update={"folders": tuple(each for each in image.folders if each not in temporary)}
        )
    lines: list[list[str]] = [[]]
    for word in command_prefix(image, [folder, image.path, *users_folders(plan)], cwd="/")[:-1]:
        is_value = lines[-1][-1:] in (["-u"], ["--home"], ["--bind"], ["--mount"], ["--pwd"])
        if lines[-1] and not is_value and len(" ".join([*lines[-1], word])) > _LINE_LENGTH:
            lines.append([])
        lines[-1].append(word)
    return Container(image.path, image.identity, image.stamp, lines)


def _stage(plan: Plan, stage: Stage, folder: Path, scheduler: Scheduler) -> StageSpec:
    return StageSpec(
        name=stage.name,
        steps=list(stage.steps),
        tasks=stage.tasks,
        is_queued=stage.queue is not None,
        options=scheduler.options(plan, stage, folder / f"{stage.name}.log"),
        **scheduler.syntax._asdict(),
    )


def _package(plan: Plan, node: Incoming, numbers: dict[str, int], served_by: str | None) -> PackageSpec:
    is_pips_choice = isinstance(node, IndexWheel) and node.request.dependency and not node.direct_url
    return PackageSpec(
        number=numbers[node.name],
        name=node.name,
        how=how_of(node),
        requested=plan.graph.is_requested(node),
        install=plan.graph.is_for_env(node),
        replaces=not is_pips_choice or node.name in plan.env.packages,
        direct_url=node.direct_url,
        wheel=node.wheel if isinstance(node, IndexWheel) else None,
        build=_build(plan, node, numbers) if isinstance(node, FromSource) else None,
        served_by=served_by,
    )


def install_record(plan: Plan, node: Incoming) -> InstallRecord:
    """Return what the env keeps of a package. A group may share the env, so it holds no secret."""
    tools = (plan.toolchain.toolkit.nvcc, plan.toolchain.compiler.cxx) if plan.toolchain else ()
    request = node.request.model_copy(
        update={"force": False, "mail": None, "image": None, "known_tools": tools}
    )
    key = node.key if isinstance(node, FromSource) else None
    described = saved(node)
    del described["request"]
    return InstallRecord(
        run=plan.run,
        requested_at=plan.requested_at,
        request=public_document(request.model_dump(mode="json", exclude_defaults=True)),
        key=key.digest if key else None,
        build=key,
        node=public_document(described),
        edges=public_document([edge.model_dump() for edge in plan.graph.edges_to(node)]),
    )


def provenance(plan: Plan, node: FromSource) -> Provenance:
    project, key = node.project, node.key
    # A store may be shared, so it does not get the values that the user set.
    left_out = {*node.request.set, *_secret_variables(project)}
    return Provenance(
        key=key.digest,
        parts=key.parts,
        archs=key.archs,
        cmake=key.cmake,
        run=plan.run,
        recipe=project.recipe.name,
        origin=project.source.origin,
        revision=project.source.revision,
        modules=list(_stack(plan).modules) if project.compiles else [],
        variables={name: value for name, value in project.recipe.env.items() if name not in left_out},
        hpcbuild=__version__,
        private=_is_given_a_secret(node),
        build_requires=list(project.build_requires),
        tools=[replace(tool, url=public_text(tool.url)) for tool in node.tools],
        outline=project.editable.outline if project.editable else "",
    )


def _secret_variables(project: Project) -> dict[str, str]:
    """Return the build's variables that could hold a secret."""
    return {name: value for name, value in project.recipe.env.items() if not is_public_setting(name, value)}


def _is_given_a_secret(node: FromSource) -> bool:
    given = node.request.model_dump(mode="json", include={"set", "config_settings", "build_options"})
    given["requires"] = [*node.requires, *node.project.build_requires]
    return bool(public_document(given) != given)


def _build(plan: Plan, node: FromSource, numbers: dict[str, int]) -> BuildSpec:
    project, recipe, source = node.project, node.project.recipe, node.project.source
    config_settings = {name: list(values) for name, values in recipe.config_settings.items()}
    if recipe.build_options:
        config_settings.setdefault("--build-option", []).extend(recipe.build_options)
    script_checksum = None
    if project.editable or (source.may_be_in_place and source.url is None):
        script_checksum = checksum_of(source.build_file("setup.py"))
    cmake_keep = {}
    if recipe.cmake:
        cmake_keep = {name: list(patterns) for name, patterns in recipe.cmake.keep.items()}
    return BuildSpec(
        entry=node.entry,
        compile=isinstance(node, SourceBuild) and project.compiles,
        force=node.request.force,
        provenance=provenance(plan, node),
        script=_script(plan, node),
        checkout=Checkout(
            subdirectory=source.subdirectory,
            history=source.history,
            history_mirror=source.history_mirror,
            history_branch=git.pinned_branch(source.commit) if source.commit else None,
            linked=source.linked,
            leftovers=source.leftovers,
            edit_order=source.edit_order if source.snapshot else None,
            script=source.script,
            patches=project.patches,
            edits=[EditSpec(edit.file, edit.find, edit.replace) for edit in node.edits],
        ),
        backend=source.backend,
        backend_path=list(source.backend_path),
        config_settings=config_settings,
        declared_variables=project.declared_variables,
        secret_variables=_secret_variables(project),
        overlay=node.overlay if isinstance(node, SourceBuild) else None,
        overlay_names=[tool.name for tool in node.tools],
        needs=sorted(numbers[name] for name in plan.graph.build_needs(node)),
        must_hold_gpu_code=must_hold_gpu_code(project),
        may_compile_at_first_use=not recipe.origin,
        exact_archs=recipe.architectures.separate_trees,
        cmake_keep=cmake_keep,
        module_file=None,
        check_script=project.check_script,
        check_digest=node.check_digest,
        imports=None if recipe.imports is None else list(recipe.imports),
        imports_without_gpu=recipe.imports_without_gpu,
        compiles_at_run_time=recipe.compiles_at_run_time,
        targets=list(node.targets),
        devices=[device for device in plan.devices if device.arch in node.key.archs],
        plain_compile=node.request.plain_compile,
        editable_root=project.editable.root if project.editable else None,
        script_checksum=script_checksum,
    )


def _script(plan: Plan, node: FromSource) -> BuildScript:
    recipe = node.project.recipe

    def part(name: str, archs: list[int]) -> Part:
        return Part(name, archs, ";".join(for_torch(arch, node.targets) for arch in archs))

    secrets = _secret_variables(node.project)
    return BuildScript(
        snapshot=node.project.source.snapshot,
        clone=_clone(node.project.source, plan.site.network),
        variables={name: value for name, value in recipe.env.items() if name not in secrets},
        unset_variables=list(recipe.unset_env),
        parallel_extensions=recipe.parallel_extensions,
        names_architectures=recipe.architectures.compiled,
        whole=part("wheel", node.key.archs),
        parts=[part(name, archs) for name, archs in node.parts.items()],
        cmake_build_type=recipe.cmake.build_type if recipe.cmake else "",
        cmake_options=list(recipe.cmake.options) if recipe.cmake else [],
    )


def _clone(source: Source, network: Network) -> Clone | None:
    if source.mirror is None:
        return None
    if network.clone != "direct":
        address, settings = Path(source.mirror).as_uri(), git.clone_options(source.submodules)
        return Clone(address, source.identity, git.pinned_branch(source.identity), settings)
    settings = [
        f"url.{without_credentials(to)}.insteadOf={prefix}" for prefix, to in network.rewrites.items()
    ]
    if any(map(git.is_local, [source.origin, *network.rewrites.values()])):
        settings.append("protocol.file.allow=always")
    return Clone(source.origin, source.identity, None, settings)
