"""What Slurm's answers mean: job ids, refusals, states, and the reasons for which a job waits."""

from __future__ import annotations

import re
import time

from orchestrator.model.run import JobState

_REJECTIONS = {
    "slurm-unreachable": "Unable to contact|Socket timed out|no answer after|Zero Bytes|No such file or dir",
    "slurm-invalid-account": "[Ii]nvalid account|account/partition|specify an account|project.*not valid",
    "slurm-qos-limit": "QOS|[Ii]nvalid qos|time limit|accounting/|Assoc(Max|Grp)",
    "slurm-invalid-partition": "partition|node configuration|[Ii]nvalid (feature|generic resource)|Memory spec"
    "|More processors requested|entry for --cluster",
}
_FAILURES = {
    "FAILED": None,
    "TIMEOUT": "time-limit",
    "DEADLINE": "time-limit",
    "OUT_OF_MEMORY": "out-of-memory",
    "NODE_FAIL": "node-failure",
    "BOOT_FAIL": "node-failure",
    "PREEMPTED": "preempted",
}
_HELD_STATES = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", *_HELD_STATES}
# The job itself breaks a rule, so it can never start. Slurm gives some of these as sentences.
_HOPELESS = {
    "slurm-invalid-partition": r"BadConstraints|PartitionTimeLimit|MaxMemPerLimit|uid.\d+.not.in.group.*",
    "slurm-invalid-account": "AccountNotAllowed|Job's.account.not.(permitted|known).*",
    "slurm-qos-limit": r"QOSNotAllowed|Job's.QOS.not.(permitted|known).*|(QOS|Assoc)Max\w*Per(Job|Node)\w*|QOSMin\w+",
    "input-missing": "DependencyNeverSatisfied",
    "job-held": ".*requeued.held",
}
# These last until somebody lifts a hold, adds to a budget or changes a partition. The job stays, but nobody
# waits for it. A limit on `RunMinutes` is no budget: it lifts as running jobs go on.
_HELD = (
    r"JobHeld\w+|JobHoldMaxRequeue|job.requeued.in.*|BurstBufferOperation|Reservation.*([Dd]eleted|[Ii]nvalid)"
    r"|(QOS|Assoc)Grp(\w*(?<!Run)Minutes|Wall)(Limit)?|PartitionConfig|PartitionNodeLimit"
)


def rejection_cause(message: str) -> str:
    return next((cause for cause, sign in _REJECTIONS.items() if re.search(sign, message)), "slurm-rejected")


def parse_job_id(stdout: str) -> tuple[str, str] | None:
    """The id and cluster, from the last line that is nothing else: some sites print a banner around it."""
    pattern = r"(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )([\w.-]+))?"
    matches = (re.fullmatch(pattern, line.strip(), re.ASCII) for line in reversed(stdout.splitlines()))
    return next(((match[1], match[2] or "") for match in matches if match), None)


def parse_start(stderr: str) -> float | None:
    """Return the time at which `sbatch --test-only` expects its job to start. Slurm writes it in the local zone."""
    match = re.search(r"Job \d+ to start at (\S+)", stderr)
    try:
        return time.mktime(time.strptime(match[1], "%Y-%m-%dT%H:%M:%S")) if match else None
    except (ValueError, OverflowError):
        return None


def job_state(label: str, reason: str = "", start: str = "") -> JobState:
    """Return what one of Slurm's states means. One that is not known counts as running."""
    if label in _WAITING:
        cause = next((cause for cause, sign in _HOPELESS.items() if re.fullmatch(sign, reason)), None)
        is_held = label in _HELD_STATES or bool(re.fullmatch(_HELD, reason))
        return JobState("waiting", label, reason, start, cause, is_held)
    if label in _FAILURES:
        return JobState(
            "failed", label, reason, start, _FAILURES[label], script_failed=reason == "NonZeroExitCode"
        )
    if label == "COMPLETED":
        return JobState("completed", label, reason, start)
    return JobState("cancelled" if label == "CANCELLED" else "running", label, reason, start)


def parse_states(text: str) -> dict[tuple[str, str], JobState]:
    """Lines of `id|state|start|reason|name`, by id and name. An array's tasks are summed up as one job."""
    tasks: dict[tuple[str, str], list[JobState]] = {}
    for line in text.splitlines():
        if row := re.fullmatch(r"(\d+)(?:_[^|]*)?\|([A-Z_]+)[^|]*\|([^|]*)\|([^|]*)\|(.*)", line, re.ASCII):
            start = row[3] if row[3][:1].isdigit() else ""
            reason = "" if row[4] in ("None", "(null)") else row[4]
            tasks.setdefault((row[1], row[5]), []).append(job_state(row[2], reason, start))
    return {job: min(states, key=_precedence) for job, states in tasks.items()}


def parse_history(text: str) -> dict[tuple[str, str], JobState]:
    """sacct lists earlier tries too, and lags behind, so only an ending in a task's last line counts."""
    last = {(line.partition("|")[0], line.rpartition("|")[2]): line for line in text.splitlines()}
    states = parse_states("\n".join(last.values()))
    # Its reason is why the job once waited, not why it ended.
    return {job: job_state(state.label) for job, state in states.items() if state.has_ended}


def _precedence(task: JobState) -> tuple[bool, bool, bool, bool]:
    return task.has_ended, task.phase == "waiting", task.phase == "completed", task.phase == "cancelled"
