"""Dividing a run into jobs, and what each asks the scheduler for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.config.site import Queue, Site
from orchestrator.model.plan import Stage, Step
from orchestrator.planning.estimates import Estimate
from orchestrator.planning.queues import QueueChoice
from orchestrator.planning.sizing import Size
from orchestrator.units import slurm_time

_SHORT_JOB = {"cores": 2, "memory": 8 * 1024, "time": 15 * 60}
# With fewer compilers than this for each part, one node is too small for all the parts.
_COMPILES_PER_PART = 4
# MiB for what runs beside the compilers: each build's own torch, and then the check.
_MEMORY_BESIDE_COMPILES = 6 * 1024
# A build gets more of a node than this only if it is known to have the work for it.
USUAL_CORES = 16
# Compiles often need less memory than was planned, and then more of them start.
_SPARE_CORES = 1.25
# With less CPU time than this for each core, a larger job would only be harder to schedule.
_SECONDS_PER_CORE = 20


@dataclass(frozen=True)
class Work:
    parts: int
    """How many builds run side by side; none if nothing is to be compiled."""
    check_on_gpu: bool
    size: Size
    estimate: Estimate
    requested_time: int | None = None
    """From --time. It beats every other limit of the jobs that compile or check."""
    most_nodes: int | None = None


def plan_stages(site: Site, placement: str, work: Work, places: QueueChoice) -> list[Stage]:
    building: tuple[Step, ...] = ("compile", "collect") if work.parts else ()
    if not work.parts and not work.check_on_gpu:
        return [Stage(name="install", steps=("check", "install"), on_login_node=True)]
    if site.scheduler == "local":
        stages = [Stage(name="build" if work.parts else "check", steps=(*building, "check"))]
    elif places.cpu and (placement in ("split", "array") or places.build_on_cpu or not places.gpu):
        stages = _split(placement, work, places)
    else:
        name, queue = next(iter(places.gpu.items()))
        sized = _sized(queue, work if work.parts else None)
        job = "build" if work.parts else "check"
        stages = [_job(job, (*building, "check"), name, sized, places)]
    return [_finished(site, stage, work) for stage in _with_install(site, stages, places)]


def _finished(site: Site, stage: Stage, work: Work) -> Stage:
    """Return the stage with its cluster, and with the time that the user asked for."""
    queue = stage.queue
    if queue is None:
        return stage
    if work.requested_time and {"compile", "check"} & set(stage.steps):
        options = (*queue.options, f"--time={slurm_time(work.requested_time)}")
        queue = queue.model_copy(update={"time": work.requested_time, "options": options})
    return stage.model_copy(update={"queue": queue, "cluster": site.cluster_of(queue)})


def _split(placement: str, work: Work, places: QueueChoice) -> list[Stage]:
    assert places.cpu
    name, queue = places.cpu
    on_cpu: tuple[Step, ...] = () if work.check_on_gpu else ("check",)
    compiles = min(queue.cores, queue.memory // work.estimate.memory_per_compile)
    wanted = min(_COMPILES_PER_PART * work.parts, work.size.most_compiles or math.inf)
    too_small = compiles < wanted and queue.max_submitted is None and placement != "auto"
    stages = []
    if 1 < work.parts <= (work.most_nodes or math.inf) and (placement == "array" or too_small):
        stages = [
            _job("compile", ("compile",), name, _sized(queue, work), places, tasks=work.parts),
            _job("collect", ("collect", *on_cpu), name, _sized(queue), places, after=("compile",)),
        ]
    elif work.parts:
        stages = [_job("build", ("compile", "collect", *on_cpu), name, _sized(queue, work), places)]
    if work.check_on_gpu:
        after = tuple(stage.name for stage in stages[-1:])
        checks: dict[int | None, tuple[str, Queue]] = dict(places.checks.items())
        for arch, (name, queue) in (checks or {None: next(iter(places.gpu.items()))}).items():
            label = f"check-sm_{arch}" if arch else "check"
            stages.append(_job(label, ("check",), name, _sized(queue), places, after=after, check_arch=arch))
    return stages


def _with_install(site: Site, stages: list[Stage], places: QueueChoice) -> list[Stage]:
    parents = {name for stage in stages for name in stage.after}
    last = tuple(stage.name for stage in stages if stage.name not in parents)
    # A lone check job may install too; one of several cannot know whether the others pass.
    if site.install_on == "job" and len(last) == 1:
        return [*stages[:-1], stages[-1].model_copy(update={"steps": (*stages[-1].steps, "install")})]
    if site.install_on == "job" and places.cpu and places.cpu[1].max_submitted != 1:
        return [
            *stages,
            _job("install", ("install",), places.cpu[0], _sized(places.cpu[1]), places, after=last),
        ]
    return [*stages, Stage(name="install", steps=("install",), on_login_node=True, after=last)]


def _sized(queue: Queue, work: Work | None = None) -> Queue:
    """Return the queue with the cores, memory and time for compiling `work`, or else for a short job."""
    if work is None:
        cores, memory, time = _SHORT_JOB["cores"], _SHORT_JOB["memory"], _SHORT_JOB["time"]
    else:
        cores, memory = _cores_and_memory(queue, work)
        expected = work.estimate.seconds_with(cores, memory)
        time = queue.time or max(work.size.time, 60 * math.ceil(2 * expected / 60))
    size = {
        "cores": queue.cores if queue.fixed_cores else min(cores, queue.cores),
        "memory": min(memory, queue.memory),
        "time": min(time, queue.max_time or time),
    }
    return queue.model_copy(update=size)


def _cores_and_memory(queue: Queue, work: Work) -> tuple[int, int]:
    """Return as much of the queue's share of a node as the compiles can keep busy."""
    size, estimate = work.size, work.estimate
    worthwhile = int(estimate.core_seconds / _SECONDS_PER_CORE)
    compiles = max(USUAL_CORES, min(worthwhile, size.most_compiles or estimate.compiles))
    compiles = min(compiles, size.most_compiles or compiles)
    needed = max(compiles * estimate.memory_per_compile, 2 * size.largest_compile) + _MEMORY_BESIDE_COMPILES
    if size.most_compiles is None:
        # Nothing speaks against the memory that the site gives to that many cores.
        needed = max(needed, queue.memory * compiles // queue.cores)
    memory = min(max(needed, _SHORT_JOB["memory"]), queue.memory)
    fed = max(int(_SPARE_CORES * memory / estimate.memory_per_compile), USUAL_CORES)
    return min(max(min(compiles, fed), _SHORT_JOB["cores"]), queue.cores), memory


def _job(
    name: str, steps: tuple[Step, ...], queue_name: str, queue: Queue, places: QueueChoice, **more: object
) -> Stage:
    account = places.accounts.get("gpu" if queue.has_gpus else "cpu")
    values = {"name": name, "steps": steps, "queue_name": queue_name, "queue": queue, "account": account}
    return Stage.model_validate({**values, **more})


def compiling_job(stages: Sequence[Stage]) -> Stage | None:
    return next((stage for stage in stages if "compile" in stage.steps), None)


def highest_charge(stage: Stage) -> float | None:
    """Return the service units if the job uses all its time. None if the site gives no rates."""
    queue = stage.queue
    if queue is None or queue.charge is None:
        return None
    rate = queue.charge
    fractions = [queue.cores / (rate.cores or math.inf), queue.memory / (rate.memory or math.inf)]
    shares = max(*fractions, 1 if queue.has_gpus or not any(fractions) else 0)
    return rate.per_hour * shares * max(queue.time or 0, rate.minimum or 0) / 3600 * (stage.tasks or 1)
