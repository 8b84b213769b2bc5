"""Asking the scheduler whether it will take a plan's jobs, before anything is submitted."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from orchestrator.model.facts import Cluster
from orchestrator.model.findings import Finding, error, mended, warning
from orchestrator.model.plan import Plan, Stage
from orchestrator.planning.queues import partition_key
from orchestrator.schedulers.base import Objection, Scheduler
from orchestrator.text import did_you_mean

# Each costs the controller a question.
_MOST_ACCOUNTS = 8


def admit(plan: Plan, scheduler: Scheduler, cluster: Cluster) -> tuple[Plan, list[Finding]]:
    """Return the plan with accounts that the scheduler accepts, and what the scheduler has against it."""
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda stage: _admit_stage(plan, stage, scheduler, cluster), plan.stages))
    findings = {finding.found: finding for _, finding in answers if finding}
    return plan.model_copy(update={"stages": tuple(stage for stage, _ in answers)}), list(findings.values())


def _admit_stage(
    plan: Plan, stage: Stage, scheduler: Scheduler, cluster: Cluster
) -> tuple[Stage, Finding | None]:
    site, queue = plan.site, stage.queue
    if queue is None:
        return stage, None
    objection, wait = scheduler.trial(site, stage)
    if objection is None:
        return stage.model_copy(update={"expected_wait": wait}), None
    if objection.is_temporary:
        fix = "The run waits its turn. Another --partition may be quicker."
        return stage, warning(objection.cause, objection.message, fix=fix)
    if objection.cause == "slurm-unreachable":
        return stage, _refusal(objection, "Try again later.")

    names = queue.partition.split(",") if queue.partition else []
    if any(partition_key(site, queue, name) not in cluster.partitions for name in names):
        known = [partition.name for partition in cluster.partitions.values()]
        fix = f"Add --partition, or correct the site file. {did_you_mean(queue.partition or '', known)}"
        return stage, _refusal(objection, fix)

    mine = scheduler.accounts(stage)
    if objection.cause == "slurm-invalid-account" and stage.account and stage.account not in mine:
        return stage, _refusal(objection, f"Add --account. {did_you_mean(stage.account, mine)}")
    other = _with_another_account(plan, stage, scheduler, mine)
    if other is None:
        fix = f"Correct the queue '{stage.queue_name}' in {site.origin}."
        if objection.cause == "slurm-invalid-account":
            fix = "None of your accounts may use it. Choose another --partition, or name one with --account."
        return stage, _refusal(objection, fix)
    # Somebody who has said which project pays is not overruled.
    named = (plan.request.account, site.accounts.cpu, site.accounts.gpu, cluster.default_account)
    if stage.account and stage.account in named:
        return stage, _refusal(objection, f"Slurm would take it with --account {other.account}.")
    refused = f"the account {stage.account}" if stage.account else "your default account"
    fix = f"It is charged to {other.account} instead; --account chooses another."
    return other, mended("slurm-invalid-account", f"Slurm refuses {refused} on {stage.queue_name}", "", fix)


def _with_another_account(plan: Plan, stage: Stage, scheduler: Scheduler, mine: list[str]) -> Stage | None:
    """Return the stage with the first of the user's other accounts that the scheduler accepts."""
    accounts = plan.site.accounts
    pattern = accounts.gpu_pattern if stage.queue and stage.queue.has_gpus else accounts.cpu_pattern
    others = [name for name in mine if name != stage.account and fnmatchcase(name, pattern or "*")]
    for account in others[:_MOST_ACCOUNTS]:
        other = stage.model_copy(update={"account": account})
        objection, wait = scheduler.trial(plan.site, other)
        if objection is None or objection.is_temporary:
            return other.model_copy(update={"expected_wait": wait})
    return None


def _refusal(objection: Objection, fix: str) -> Finding:
    return error(objection.cause, objection.message, f"it to accept {objection.request}", fix)
