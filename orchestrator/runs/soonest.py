"""Choosing, among the ways to run a plan, the one that the scheduler expects to end first."""

from __future__ import annotations

import math
from collections.abc import Sequence

from orchestrator.model.facts import Cluster
from orchestrator.model.findings import Finding, has_error, mended
from orchestrator.model.plan import Plan, Stage
from orchestrator.planning.forecast import compile_seconds, forecast
from orchestrator.runs.admission import admit
from orchestrator.schedulers.base import Scheduler
from orchestrator.text import counted
from orchestrator.units import about

# docs/staff.md promises this bound.
MOST_QUESTIONS = 8
# Seconds. The site's first choice is not left for less, since no forecast is that good.
_LEAST_GAIN = 180
# To compile for longer than this beside an idle GPU counts as a delay, so that a CPU node wins a near tie.
_LONG_GPU_HOLD, _DELAY_FOR_GPU_HOLD = 600, 480


def admit_soonest(
    plans: Sequence[Plan], scheduler: Scheduler, cluster: Cluster
) -> tuple[Plan, list[Finding]]:
    """Return the plan to run, and what there is to say of it. The first of `plans` is the site's own choice."""
    first, findings = admit(plans[0], scheduler, cluster)
    others = [_with_accounts_of(first, plans[0], plan) for plan in plans[1:]]
    if has_error(findings):
        # A job may be too large for its queue. Any other fault is for the user to see, and not to be avoided.
        others = [plan for plan in others if _queues(plan) == _queues(first)]
    is_blocked = any(finding.level != "mended" for finding in findings)
    chosen = soonest(first, others, scheduler, is_blocked)
    if chosen is first:
        return first, findings
    accounts = {stage.account for stage in chosen.stages}
    replaced = {new.account for old, new in zip(plans[0].stages, first.stages) if new.account != old.account}
    kept = [finding for finding in findings if finding.level == "mended" and replaced & accounts]
    wait = forecast(first).seconds_in_queue
    if is_blocked:
        found = f"Slurm would not start {_described(first)} now"
    elif wait >= _LEAST_GAIN:
        found = f"{_described(first)} would queue for about {about(wait)}"
    else:
        return chosen, kept
    fix = f"The run uses {_described(chosen)} instead; --partition keeps it in one queue."
    return chosen, [*kept, mended("slurm-busy", found, "", fix)]


def _with_accounts_of(admitted: Plan, planned: Plan, other: Plan) -> Plan:
    """Return `other` with the accounts that the scheduler took in the place of the planned ones."""
    accounts = {
        (old.queue.has_gpus, old.account): new.account
        for old, new in zip(planned.stages, admitted.stages)
        if old.queue
    }
    stages = []
    for stage in other.stages:
        if stage.queue:
            account = accounts.get((stage.queue.has_gpus, stage.account), stage.account)
            stage = stage.model_copy(update={"account": account})
        stages.append(stage)
    return other.model_copy(update={"stages": tuple(stages)})


def _queues(plan: Plan) -> list[str]:
    return [stage.queue_name for stage in plan.stages]


def _described(plan: Plan) -> str:
    jobs = [f"{counted(each.queue.cores, 'core')} on {each.queue_name}" for each in plan.stages if each.queue]
    return " and ".join(dict.fromkeys(jobs))


def soonest(first: Plan, others: Sequence[Plan], scheduler: Scheduler, is_blocked: bool = False) -> Plan:
    """Return the plan to run, with the waits that the scheduler expects.

    `first` has been admitted. If it `is_blocked`, the scheduler would not start it now.
    A job that was not asked about is taken to start at once, so the scheduler is asked only about a plan that
    could still win. If `first` is the fastest and need not wait, it is not asked at all.
    """
    waits = {_request(stage): stage.expected_wait for stage in first.stages if stage.queue}
    if not others or (None in waits.values() and not is_blocked):
        return first  # There is nothing to compare with.
    to_beat = math.inf if is_blocked else _end(first) - _LEAST_GAIN
    most_known = len(waits) + MOST_QUESTIONS
    while True:
        plans = [_with_waits(plan, waits) for plan in others if not _is_ruled_out(plan, waits)]
        hopeful = [plan for plan in plans if _end(plan) < to_beat]
        if len(waits) == most_known:
            hopeful = [plan for plan in hopeful if not _unasked(plan, waits)]
        if not hopeful:
            return first
        plan = min(hopeful, key=_end)
        unasked = _unasked(plan, waits)
        if not unasked:
            return plan
        waits[_request(unasked[0])] = scheduler.trial(plan.site, unasked[0]).wait


def _request(stage: Stage) -> str:
    """Return all that the scheduler is told of the stage's job."""
    return stage.model_dump_json(include={"queue", "account", "tasks"})


def _unasked(plan: Plan, waits: dict[str, int | None]) -> list[Stage]:
    return [stage for stage in plan.stages if stage.queue and _request(stage) not in waits]


def _is_ruled_out(plan: Plan, waits: dict[str, int | None]) -> bool:
    return any(waits.get(_request(stage), 0) is None for stage in plan.stages)


def _with_waits(plan: Plan, waits: dict[str, int | None]) -> Plan:
    stages = [stage.model_copy(update={"expected_wait": waits.get(_request(stage))}) for stage in plan.stages]
    return plan.model_copy(update={"stages": tuple(stages)})


def _end(plan: Plan) -> float:
    plan = plan.model_copy(update={"helpers": None})  # They may never start.
    on_gpus = [stage for stage in plan.stages if stage.queue and stage.queue.has_gpus]
    holds_gpu = any(compile_seconds(plan, stage) > _LONG_GPU_HOLD for stage in on_gpus)
    return forecast(plan).seconds + (_DELAY_FOR_GPU_HOLD if holds_gpu else 0)
