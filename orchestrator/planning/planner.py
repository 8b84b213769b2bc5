"""From packages, facts and a site to a plan."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.gpus import listed, runs_on
from orchestrator.model.facts import Facts, Gpu
from orchestrator.model.findings import Finding, error, warning
from orchestrator.model.package import Build, Package
from orchestrator.model.plan import Plan, Stage
from orchestrator.planning import notices, queues, sizing, stages, targets
from orchestrator.planning.builds import plan_build
from orchestrator.planning.devices import planned_devices
from orchestrator.text import without_credentials


def make_plan(
    request: Request, packages: Sequence[Package], facts: Facts, site: Site
) -> tuple[Plan, list[Finding]]:
    """Return the plan and what there is to say about it. With an error among the findings, it must not run."""
    projects = [package.project for package in packages if package.project]
    gpus, findings = targets.target_gpus(request, projects, facts, site)
    builds = []
    for package in packages:
        recordable = package.model_copy(update={"request": package.request and _recordable(package.request)})
        build, about_build = plan_build(request, recordable, gpus, facts)
        builds.append(build)
        findings += about_build
    archs = sorted({arch for build in builds if build.key for arch in build.key.archs})
    if archs:
        gpus = [gpu for gpu in gpus if gpu.arch in archs]

    jobs, check_on_gpu, about_jobs = _plan_jobs(request, builds, archs, facts, site)
    # Importing torch loads its CUDA libraries. Any other package may open them by name.
    without_torch = [project for project in projects if project.compiles and not project.uses_torch]
    libraries = [name for project in without_torch for name in ("cudart", *project.recipe.libraries)]
    plan = Plan(
        run=facts.run,
        requested_at=facts.time,
        request=_recordable(request),
        site=_without_secrets(site),
        env=facts.env,
        toolchain=facts.toolchain,
        tools=facts.tools,
        gpus=tuple(gpus),
        devices=planned_devices(targets.offered_gpus(site, request, facts.cluster), request.arch),
        builds=tuple(builds),
        stages=tuple(jobs),
        check_on_gpu=check_on_gpu,
        run_time_library_dirs=tuple(dict.fromkeys(filter(None, map(facts.library_dirs.get, libraries)))),
        stub_dirs=facts.stub_dirs,
        ccache=facts.ccache,
        ccache_dir=facts.ccache_dir,
    )
    return plan, [*findings, *about_jobs, *notices.of_plan(plan, facts)]


def _plan_jobs(
    request: Request, builds: list[Build], archs: list[int], facts: Facts, site: Site
) -> tuple[list[Stage], bool, list[Finding]]:
    """Return the stages, and whether their check is on a GPU."""
    for_gpus = [build for build in builds if build.package.install and _is_for_gpus(build)]
    check_on_gpu = request.gpu_check and bool(for_gpus or request.check)
    jobs, findings = _place(request, builds, archs, check_on_gpu, facts, site)
    if check_on_gpu and not request.check:
        offered = targets.offered_gpus(site, request, facts.cluster)
        choices = [_gpus_of_check(stage, offered, archs) for stage in jobs if "check" in stage.steps]
        if all(_has_passed_on_gpus(build, choices) for build in for_gpus):
            check_on_gpu = False
            jobs, findings = _place(request, builds, archs, check_on_gpu, facts, site)
    return jobs, check_on_gpu, findings


def _gpus_of_check(stage: Stage, offered: list[Gpu], archs: list[int]) -> set[int]:
    """Return the architectures of which the stage's check would get one. Empty if they are not known."""
    if stage.check_arch:
        return {stage.check_arch}
    held = {gpu.arch for gpu in offered if stage.queue is None or gpu.queue == stage.queue_name}
    return held.intersection(archs) or held


def _is_for_gpus(build: Build) -> bool:
    project = build.package.project
    if project is None:
        return False
    may_use_cuda = project.source.has_cuda_files or project.uses_torch or bool(project.recipe.origin)
    return project.check_script is not None or (bool(project.compiles or project.prebuilt) and may_use_cuda)


def _has_passed_on_gpus(build: Build, choices: list[set[int]]) -> bool:
    """Return whether the stored wheel has passed on a GPU, and on one architecture of each of `choices`."""
    assert build.package.project
    checks = [
        check for each in build.package.project.stored if each.folder == build.entry for check in each.checks
    ]
    passed = {check.arch for check in checks if check.gpu and check.check == build.check_digest}
    return bool(passed) and all(archs & passed for archs in choices if archs)


def _place(
    request: Request, builds: list[Build], archs: list[int], check_on_gpu: bool, facts: Facts, site: Site
) -> tuple[list[Stage], list[Finding]]:
    compiling = [build for build in builds if build.needs_compiling]
    size = sizing.size_of(compiling)
    work = stages.Work(
        # Several packages share one node, since one may need another.
        parts=len(compiling[0].parts) if len(compiling) == 1 else min(len(compiling), 1),
        check_on_gpu=check_on_gpu,
        time=size.time,
        memory_per_compile=size.memory_per_compile,
        most_compiles=size.most_compiles,
        requested_time=request.time,
    )
    cluster, offered = facts.cluster, targets.offered_gpus(site, request, facts.cluster)
    known = queues.queues_with(site, request.partition, cluster)
    usable, excluded = {}, {}
    for name, queue in known.items():
        limited = queues.within_limits(site, queue, cluster)
        if exclusion := queues.exclusion(site, name, limited, request, cluster):
            excluded[name] = exclusion
        else:
            usable[name] = limited
    needs_job, pinned = bool(compiling or check_on_gpu), bool(request.partition)
    if needs_job and pinned and next(iter(known)) in excluded:
        raise next(iter(excluded.values()))
    accounts = queues.choose_accounts(site, request, cluster) if needs_job else {}
    places = queues.choose_places(site, cluster, usable, offered, archs, accounts, pinned)
    if site.scheduler == "local":
        has_gpu = any(runs_on(arch, gpu.arch) for gpu in offered for arch in archs or [gpu.arch])
        can_compile = True
    else:
        has_gpu = bool(places.gpu)
        can_compile = bool(places.gpu or places.cpu)
    if (check_on_gpu and not has_gpu) or (compiling and not can_compile):
        for name, exclusion in excluded.items():
            if known[name].has_gpus or not check_on_gpu:
                raise exclusion
        return [], [_no_gpu(request, site, offered, archs)]
    placement, findings = request.placement or site.placement, []
    if placement != "single" and compiling and not places.cpu:
        found = f"placement '{placement}' needs a CPU queue and an account for it; one job does everything"
        findings.append(warning("slurm-invalid-partition", found))
    if request.time and site.scheduler == "local":
        findings.append(warning("time-limit", "--time is Slurm's limit, so a build on this machine has none"))
    return stages.plan_stages(site, placement, work, places), findings


def _no_gpu(request: Request, site: Site, offered: list[Gpu], archs: list[int]) -> Finding:
    if not offered:
        where = "this machine" if site.scheduler == "local" else f"the site '{site.name}'"
        fix = "Add --no-gpu-check to install without running a kernel."
        return error("driver-not-loaded", f"{where} has no GPU to check the build on", "a GPU", fix)
    where = f"--partition {request.partition}" if request.partition else "the site"
    found = f"no GPU of {where} can run {listed(archs)}"
    return error("built-for-other-gpu", found, "a GPU to check on", "Change --arch, or add --no-gpu-check.")


def _recordable(request: Request) -> Request:
    without_logins = {
        "what": without_credentials(request.what),
        "also": tuple(map(without_credentials, request.also)),
        "source": request.source and without_credentials(request.source),
    }
    return request.model_copy(update=without_logins)


def _without_secrets(site: Site) -> Site:
    rewrites = {
        without_credentials(old): without_credentials(new) for old, new in site.network.rewrites.items()
    }
    network = site.network.model_copy(update={"proxy": None, "rewrites": rewrites})
    indexes = tuple(map(without_credentials, site.wheel_indexes))
    return site.model_copy(update={"network": network, "wheel_indexes": indexes})
