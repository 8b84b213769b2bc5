"""What a run's jobs and result files add up to. Silence is never success."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from orchestrator.schedulers.base import Job, JobState

_CAUSES = {
    "TIMEOUT": "time-limit",
    "DEADLINE": "time-limit",
    "OUT_OF_MEMORY": "out-of-memory",
    "NODE_FAIL": "node-failure",
    "BOOT_FAIL": "node-failure",
    "PREEMPTED": "preempted",
}
# Reasons for pending that no wait will cure.
_HOPELESS = {
    "slurm-invalid-partition": "BadConstraints|Partition(Time|Node)Limit|PartitionConfig",
    "slurm-invalid-account": "InvalidAccount|AccountNotAllowed",
    "slurm-qos-limit": r"InvalidQOS|QOSNotAllowed|(QOS|Assoc)Max\w*Per(Job|Node)\w*|QOSMin\w+",
    "input-missing": "DependencyNeverSatisfied",
    "job-held": ".*requeued.held",
}
# Only a person can cure these, so the job stays but nobody waits for it.
_HELD = r"JobHeld\w+|(QOS|Assoc)Grp\w*Minutes\w*"


class Verdict(NamedTuple):
    state: str
    """pending, running, ready (to install on the login node), silent, failed or cancelled."""
    stage: dict[str, Any]
    job: JobState | None = None
    cause: str | None = None
    """Known from the scheduler alone; otherwise the log must tell."""


def judge(
    stages: list[dict[str, Any]], states: Mapping[str, JobState], exits: Mapping[str, int | None]
) -> Verdict:
    """For a run that has not recorded an install. `exits` are by stage name, `states` by job name."""
    verdicts = [v for stage in stages if (v := _of_stage(stage, states, exits[stage["name"]]))]
    if not verdicts:
        return Verdict("silent", stages[-1])
    first = verdicts[0]
    if first.state == "cancelled" or first.cause == "input-missing":
        # Slurm drops the children of a job that it counts as failed, whatever that job's script said.
        for stage in stages[: stages.index(first.stage)]:
            job = _job_of(stage, states)
            if job and (job.state in _CAUSES or exits[stage["name"]]):
                return Verdict("failed", stage, job, _CAUSES.get(job.state))
    # Check jobs run side by side: one's failure settles the run while another still queues.
    if first.stage["name"].startswith("check"):
        siblings = [verdict for verdict in verdicts if verdict.stage["name"].startswith("check")]
        return min(siblings, key=lambda v: (v.state not in ("failed", "cancelled"), v.state != "running"))
    return first


def is_stuck(job: JobState) -> bool:
    """Whether waiting alone will never get it going."""
    return job.is_waiting and any(re.fullmatch(sign, job.reason) for sign in [_HELD, *_HOPELESS.values()])


def _job_of(stage: dict[str, Any], states: Mapping[str, JobState]) -> JobState | None:
    return states.get(Job(*stage["job"]).name) if stage.get("job") else None


def _of_stage(
    stage: dict[str, Any], states: Mapping[str, JobState], exit_status: int | None
) -> Verdict | None:
    """None if it has succeeded."""
    job = _job_of(stage, states)
    if job and not job.has_ended:
        if not job.is_waiting:
            return Verdict("running", stage, job)
        cause = next((cause for cause, sign in _HOPELESS.items() if re.fullmatch(sign, job.reason)), None)
        if cause:
            return Verdict("failed", stage, job, cause)
        return Verdict("pending", stage, job, "job-held" if re.fullmatch(_HELD, job.reason) else None)
    if exit_status == 0 or (job and job.state == "COMPLETED"):
        return None
    if job and job.state == "CANCELLED":
        return Verdict("cancelled", stage, job, "job-cancelled")
    if job or exit_status:
        return Verdict("failed", stage, job, _CAUSES.get(job.state) if job else None)
    return Verdict("ready" if stage["on_login_node"] else "silent", stage)
