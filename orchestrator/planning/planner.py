"""From a graph, facts and a site to a plan. It does no I/O, and runs once for a request."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.gpus import listed, runs_on
from orchestrator.model.facts import Facts, Gpu
from orchestrator.model.findings import Finding, error, warning
from orchestrator.model.graph import FromSource, Graph, InStore, Node, Prebuilt, Present
from orchestrator.model.plan import Plan, Stage
from orchestrator.planning import queues, sizing, stages, targets
from orchestrator.planning.choices import Choice
from orchestrator.planning.devices import planned_devices
from orchestrator.planning.estimates import estimate_all
from orchestrator.planning.spreading import Spreading, most_nodes
from orchestrator.text import without_credentials


class _Way(NamedTuple):
    stages: tuple[Stage, ...] = ()
    helpers: Stage | None = None


def make_plans(request: Request, graph: Graph, facts: Facts, site: Site) -> tuple[list[Plan], list[Finding]]:
    """Return the site's first choice and then the other ways to run it. With an error, none of them may run."""
    for_gpus = [node for node in graph.change if isinstance(node, FromSource) and _is_for_gpus(node)]
    check_on_gpu = request.gpu_check and bool(for_gpus or request.check)
    ways, findings = _place(request, graph, check_on_gpu, facts, site)
    if check_on_gpu and not request.check:
        offered = targets.offered_gpus(site, request, facts.cluster)
        checks = [stage for stage in ways[0].stages if "check" in stage.steps]
        choices = [_gpus_of_check(stage, offered, graph.archs) for stage in checks]
        if all(_has_passed_on_gpus(node, choices) for node in for_gpus):
            check_on_gpu = False
            ways, findings = _place(request, graph, check_on_gpu, facts, site)
    plan = without_jobs(request, graph, facts, site).model_copy(update={"check_on_gpu": check_on_gpu})
    return [plan.model_copy(update=way._asdict()) for way in ways], findings


def without_jobs(request: Request, graph: Graph, facts: Facts, site: Site) -> Plan:
    """Return what a script needs to know, wherever it runs."""
    archs = graph.archs
    library_dirs = []
    for project in graph.projects:
        # Importing torch loads its CUDA libraries. Any other package may open them by name.
        if project.compiles and not project.uses_torch:
            names = ("cudart", *project.recipe.libraries)
            library_dirs += [facts.library_dirs[name] for name in names if name in facts.library_dirs]
    return Plan(
        run=facts.run,
        requested_at=facts.time,
        request=_recordable(request),
        site=_without_secrets(site),
        env=facts.env,
        toolchain=facts.toolchain,
        tools=facts.tools,
        gpus=tuple(gpu for gpu in facts.gpus if gpu.arch in archs or not archs),
        devices=planned_devices(targets.offered_gpus(site, request, facts.cluster), request.arch),
        graph=Graph(nodes=tuple(map(_recordable_node, graph.nodes)), edges=graph.edges, fixes=graph.fixes),
        run_time_library_dirs=tuple(dict.fromkeys(library_dirs)),
        stub_dirs=facts.stub_dirs,
        ccache_dir=facts.ccache_dir,
    )


def _gpus_of_check(stage: Stage, offered: list[Gpu], archs: list[int]) -> set[int]:
    """Return the architectures of which the stage's check would get one. Empty if they are not known."""
    if stage.check_arch:
        return {stage.check_arch}
    held = {gpu.arch for gpu in offered if stage.queue is None or gpu.queue == stage.queue_name}
    return held.intersection(archs) or held


def _is_for_gpus(node: FromSource) -> bool:
    project = node.project
    if project.check_script is not None:
        return True
    may_use_cuda = project.source.has_cuda_files or project.uses_torch or bool(project.recipe.origin)
    return may_use_cuda and (project.compiles or isinstance(node, Prebuilt))


def _has_passed_on_gpus(node: FromSource, choices: list[set[int]]) -> bool:
    """Return whether the stored wheel has passed on a GPU, and on one architecture of each of `choices`."""
    if not isinstance(node, InStore):
        return False
    passed = {check.arch for check in node.checks if check.gpu and check.check == node.check_digest}
    return bool(passed) and all(archs & passed for archs in choices if archs)


def _place(
    request: Request, graph: Graph, check_on_gpu: bool, facts: Facts, site: Site
) -> tuple[list[_Way], list[Finding]]:
    """Return the jobs of each way to run the graph. The first is the site's own choice."""
    compiling, archs = graph.to_compile, graph.archs
    work = stages.Work(
        # Several packages share one node, since one may need another.
        parts=len(compiling[0].parts) if len(compiling) == 1 else min(len(compiling), 1),
        check_on_gpu=check_on_gpu,
        size=sizing.size_of(compiling),
        estimate=estimate_all(compiling),
        requested_time=request.time,
        most_nodes=most_nodes(site, request),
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
        return [_Way()], [_no_gpu(request, site, offered, archs)]
    placement, findings = request.placement or site.placement, []
    if placement in ("split", "array") and compiling and not places.cpu:
        found = f"placement '{placement}' needs a CPU queue and an account for it; one job does everything"
        findings.append(warning("slurm-invalid-partition", found))
    if request.time and site.scheduler == "local":
        findings.append(warning("time-limit", "--time is Slurm's limit, so a build on this machine has none"))
    ways = [stages.plan_stages(site, placement, work, places)]
    # Code for the CPU that compiles it must not move to other nodes by itself.
    is_native = any("-march=native" in node.project.source.build_file("setup.py") for node in compiling)
    if needs_job and site.scheduler != "local":
        choice = Choice(site, placement, work, places)
        ways += choice.in_smaller_jobs() if pinned or is_native else choice.anywhere(usable, offered, archs)
    spreading = Spreading(site, request, compiling, work, replace(places, cpu=None) if is_native else places)
    return [_Way(tuple(jobs), spreading.helpers_for(jobs)) for jobs in ways], findings


def _no_gpu(request: Request, site: Site, offered: list[Gpu], archs: list[int]) -> Finding:
    if not offered:
        where = "this machine" if site.scheduler == "local" else f"the site '{site.name}'"
        fix = "Add --no-gpu-check to install without running a kernel."
        return error("driver-not-loaded", f"{where} has no GPU to check the build on", "a GPU", fix)
    where = f"--partition {request.partition}" if request.partition else "the site"
    found = f"no GPU of {where} can run {listed(archs)}"
    return error("built-for-other-gpu", found, "a GPU to check on", "Change --arch, or add --no-gpu-check.")


def _recordable_node(node: Node) -> Node:
    if isinstance(node, Present):
        return node
    return node.model_copy(update={"request": _recordable(node.request)})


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
