"""The part of a plan that its jobs read."""

from __future__ import annotations

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator import __version__
from orchestrator.model.package import Build, Package, Project
from orchestrator.model.plan import Plan
from orchestrator.payload.records.entry import Provenance
from orchestrator.payload.records.fixes import Fix
from orchestrator.payload.records.spec import BuildSpec, Checkout, Edit, InstallRecord, PackageSpec, Spec
from orchestrator.planning.sizing import size_of
from orchestrator.planning.targets import must_hold_gpu_code
from orchestrator.secrecy import is_public_setting, public_document
from orchestrator.sources import git

_ARCHITECTURE_VARIABLES = ("TCNN_CUDA_ARCHITECTURES", "TORCH_CUDA_ARCH_LIST")


def declared_variables(project: Project) -> list[str]:
    """Return the variables whose values come from the plan, whatever the user has exported."""
    recipe = project.recipe
    return [
        *recipe.env,
        *recipe.unset_env,
        *(_ARCHITECTURE_VARIABLES if recipe.architectures.compiled else ()),
    ]


def secret_variables(project: Project) -> dict[str, str]:
    """Return the build's variables that could hold a secret."""
    return {name: value for name, value in project.recipe.env.items() if not is_public_setting(name, value)}


def _is_given_a_secret(package: Package, project: Project) -> bool:
    given: dict[str, object] = {"requires": [*package.requires, *project.build_requires]}
    if package.request:
        given.update(
            package.request.model_dump(mode="json", include={"set", "config_settings", "build_options"})
        )
    return bool(public_document(given) != given)


def overlay_names(project: Project) -> list[str]:
    return [canonicalize_name(Requirement(text).name) for text in project.overlay_requirements]


def provenance(plan: Plan, build: Build) -> Provenance:
    project, key, request = build.package.project, build.key, build.package.request
    assert project and key
    # A store may be shared, so it does not get the values that the user set.
    left_out = {*(request.set if request else ()), *secret_variables(project)}
    return Provenance(
        key=key.digest,
        parts=key.parts,
        archs=key.archs,
        cmake=key.cmake,
        run=plan.run,
        recipe=project.recipe.name,
        origin=project.source.origin,
        revision=project.source.revision,
        modules=list(plan.toolchain.stack.modules) if plan.toolchain and project.compiles else [],
        variables={name: value for name, value in project.recipe.env.items() if name not in left_out},
        hpcbuild=__version__,
        private=_is_given_a_secret(build.package, project),
        build_requires=list(project.build_requires),
        outline=project.editable.outline if project.editable else "",
    )


def job_spec(plan: Plan, run_time: list[str], module_files: dict[str, str], fixes: list[Fix]) -> Spec:
    """`module_files` holds the text for each package that has a cmake build."""
    builds = numbered(plan)
    numbers = {build.package.name: number for number, build in enumerate(builds)}
    expected = {}
    for key in filter(None, (build.key for build in builds)):
        expected.update(
            {name: key.parts[name] for name in ("torch", "nvcc", "gcc") if key.parts[name] != "none"}
        )
    compiling = next((stage.queue for stage in plan.stages if "compile" in stage.steps), None)
    return Spec(
        run=plan.run,
        layout=plan.env.layout,
        python_path=list(plan.env.path),
        tools=plan.tools,
        expected={**expected, "python": plan.env.abi},
        packages=[_package(plan, build, numbers, module_files.get(build.package.name)) for build in builds],
        memory_per_compile=size_of(plan.to_compile).memory_per_compile,
        memory=compiling.memory if compiling else None,
        ccache=plan.ccache,
        ccache_dir=plan.ccache_dir,
        ccache_size=plan.site.storage.compiler_cache_size,
        check_on_gpu=plan.check_on_gpu,
        check_archs=[stage.check_arch for stage in plan.stages if stage.check_arch],
        check_command=plan.request.check,
        check_folder=plan.request.check_folder,
        run_time=run_time,
        fixes=fixes,
    )


def numbered(plan: Plan) -> list[Build]:
    """Return the builds that the jobs handle. Scripts name each by its place in this list."""
    return [build for build in plan.builds if build.how != "present"]


def _package(plan: Plan, build: Build, numbers: dict[str, int], module_file: str | None) -> PackageSpec:
    package = build.package
    return PackageSpec(
        number=numbers[package.name],
        name=package.name,
        how=build.reported_how,
        requested=package.requested,
        install=package.install,
        replaces=package.request is not None or package.name in plan.env.packages,
        direct_url=package.direct_url,
        record=_install_record(plan, build),
        wheel=package.wheel,
        build=_build(plan, build, package.project, numbers, module_file) if package.project else None,
    )


def _install_record(plan: Plan, build: Build) -> InstallRecord | None:
    if build.package.request is None:
        return None
    tools = (plan.toolchain.toolkit.nvcc, plan.toolchain.compiler.cxx) if plan.toolchain else ()
    request = build.package.request.model_copy(update={"force": False, "mail": None, "known_tools": tools})
    return InstallRecord(
        run=plan.run,
        requested_at=plan.requested_at,
        request=public_document(request.model_dump(mode="json", exclude_defaults=True)),
        key=build.key.digest if build.key else None,
        build=build.key,
    )


def _build(
    plan: Plan, build: Build, project: Project, numbers: dict[str, int], module_file: str | None
) -> BuildSpec:
    assert build.entry
    recipe, source = project.recipe, project.source
    config_settings = {name: list(values) for name, values in recipe.config_settings.items()}
    if recipe.build_options:
        config_settings["--build-option"] = [
            *config_settings.get("--build-option", []),
            *recipe.build_options,
        ]
    variables = {**(plan.toolchain.stack.env if plan.toolchain else {}), **recipe.env}
    return BuildSpec(
        entry=build.entry,
        compile=build.needs_compiling,
        force=plan.request.force and build.package.requested,
        provenance=provenance(plan, build),
        checkout=Checkout(
            subdirectory=source.subdirectory,
            history=source.history,
            history_mirror=source.history_mirror,
            history_branch=git.pinned_branch(source.commit) if source.commit else None,
            linked=source.linked,
            patches=project.patches,
            edits=[Edit(edit.file, edit.find, edit.replace) for edit in build.edits],
        ),
        backend=source.backend,
        backend_path=list(source.backend_path),
        config_settings=config_settings,
        declared_variables=declared_variables(project),
        secret_variables=secret_variables(project),
        nvcc_settings={name: value for name, value in variables.items() if name.startswith("NVCC_")},
        overlay=project.overlay,
        overlay_names=overlay_names(project),
        needs=sorted(numbers[name] for name in project.needs if name in numbers),
        must_hold_gpu_code=must_hold_gpu_code(project),
        may_compile_at_first_use=not recipe.origin,
        exact_archs=recipe.architectures.separate_trees,
        cmake_keep={name: list(patterns) for name, patterns in recipe.cmake.keep.items()}
        if recipe.cmake
        else {},
        module_file=module_file,
        check_script=project.check_script,
        check_digest=build.check_digest,
        imports=None if recipe.imports is None else list(recipe.imports),
        imports_without_gpu=recipe.imports_without_gpu,
        compiles_at_run_time=recipe.compiles_at_run_time,
        targets=list(build.targets),
        devices=[device for device in plan.devices if build.key and device.arch in build.key.archs],
        plain_compile=plan.request.plain_compile,
        editable_root=project.editable.root if project.editable else None,
    )
