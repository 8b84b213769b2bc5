"""How long a plan's jobs are expected to take, and what they will be charged."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace

from orchestrator.model.plan import Plan, Stage
from orchestrator.planning.estimates import estimate_all

# Rough seconds of each step apart from the compiles: the checkout, setup.py, the link, importing torch.
_SECONDS_OF_STEP = {"compile": 15, "collect": 5, "check": 10, "install": 5}
_ANY_MEMORY = 1 << 30


@dataclass(frozen=True)
class Forecast:
    seconds: int
    """From submitting to the end of the last job."""
    seconds_in_queue: int
    """The part of that which goes on waiting, as far as the scheduler has told."""
    core_hours: float
    gpu_hours: float


def forecast(plan: Plan) -> Forecast:
    ends: dict[str, tuple[float, float]] = {}
    core_seconds = gpu_seconds = 0.0
    for stage in plan.stages:
        start, waited = max((ends[name] for name in stage.after), default=(0, 0))
        wait, compiling = stage.expected_wait or 0, compile_seconds(plan, stage)
        seconds = compiling + sum(_SECONDS_OF_STEP.get(step, 0) for step in stage.steps)
        ends[stage.name] = (start + wait + seconds, waited + wait)
        if stage.queue:
            core_seconds += seconds * stage.queue.cores * (stage.tasks or 1)
            gpu_seconds += seconds * (stage.tasks or 1) if stage.queue.has_gpus else 0
        if plan.helpers and plan.helpers.queue and "compile" in stage.steps:
            each = max(compiling - _lateness(plan.helpers, stage), 0)
            helping = each * (plan.helpers.tasks or 1)
            core_seconds += helping * plan.helpers.queue.cores
            gpu_seconds += helping if plan.helpers.queue.has_gpus else 0
    end, waited = max(ends.values(), default=(0, 0))
    return Forecast(round(end), round(waited), round(core_seconds / 3600, 3), round(gpu_seconds / 3600, 3))


def compile_seconds(plan: Plan, stage: Stage) -> float:
    """Return how long the stage's compiles take if the compiler cache has none of them."""
    if "compile" not in stage.steps:
        return 0
    work, tasks = estimate_all(plan.graph.to_compile), stage.tasks or 1
    share = replace(work, compiles=math.ceil(work.compiles / tasks), core_seconds=work.core_seconds / tasks)
    if stage.queue is None:
        return share.seconds_with(_cores_here(plan), _ANY_MEMORY)
    own, helpers = stage.queue, plan.helpers
    alone = share.seconds_with(own.cores, own.memory)
    if helpers is None or helpers.queue is None:
        return alone
    count, theirs = helpers.tasks or 1, helpers.queue
    together = share.seconds_with(own.cores + count * theirs.cores, own.memory + count * theirs.memory)
    late = _lateness(helpers, stage)
    return alone if late >= alone else late + together * (1 - late / alone)


def _lateness(helpers: Stage, build: Stage) -> int:
    return max((helpers.expected_wait or 0) - (build.expected_wait or 0), 0)


def _cores_here(plan: Plan) -> int:
    cores = len(os.sched_getaffinity(0))
    return min(cores, plan.site.staff_limits.cores or cores)
