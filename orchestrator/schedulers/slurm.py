"""Slurm, through its command-line tools and delimited text, which work alike from 20.11 on."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator import process
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.schedulers.base import Job, JobState, active
from orchestrator.schedulers.environment import slurm_environment

# sbatch retries a busy controller by itself for two minutes.
_SUBMIT_SECONDS = 180
_SEARCH_PAUSES = (0, 2, 5, 10)
_COLUMNS = "%i|%T|%S|%r|%j"
_HISTORY_COLUMNS = "JobID,State,Start,Reason,JobName"
_REJECTIONS = {
    "slurm-unreachable": "Unable to contact|Socket timed out|no answer after|Zero Bytes|No such file or dir",
    "slurm-invalid-account": "[Ii]nvalid account|account/partition|specify an account|project.*not valid",
    "slurm-qos-limit": "QOS|[Ii]nvalid qos|time limit|accounting/|Assoc(Max|Grp)",
    "slurm-invalid-partition": "partition|node configuration|[Ii]nvalid (feature|generic resource)|Memory spec",
}


def _slurm(
    *command: str | Path, timeout: float = 60, stdin: str = "", cwd: Path | None = None
) -> process.Result:
    return process.run(command, env=slurm_environment(), timeout=timeout, stdin=stdin, cwd=cwd)


def _me() -> str:
    """By number, since $USER may be inherited from somebody else."""
    return str(os.getuid())


def _on(cluster: str) -> list[str]:
    return ["-M", cluster] if cluster else []


def _unreachable(answer: process.Result) -> UnreachableError:
    return UnreachableError(
        f"Slurm does not answer: {answer.complaint(1)}",
        fix="Nothing is lost. Try again later with `hpcbuild status`.",
        cause="slurm-unreachable",
    )


def rejection_cause(message: str) -> str:
    return next((cause for cause, sign in _REJECTIONS.items() if re.search(sign, message)), "slurm-rejected")


def parse_job_id(stdout: str) -> tuple[str, str] | None:
    """The id and cluster, from the last line that is nothing else: some sites print a banner around it."""
    pattern = r"(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )([\w.-]+))?"
    matches = (re.fullmatch(pattern, line.strip(), re.ASCII) for line in reversed(stdout.splitlines()))
    return next(((match[1], match[2] or "") for match in matches if match), None)


def parse_states(text: str) -> dict[tuple[str, str], JobState]:
    """Lines of `id|state|start|reason|name`, by id and name. An array's tasks are summed up as one job."""
    tasks: dict[tuple[str, str], list[JobState]] = {}
    for line in text.splitlines():
        if row := re.fullmatch(r"(\d+)(?:_[^|]*)?\|([A-Z_]+)[^|]*\|([^|]*)\|([^|]*)\|(.*)", line, re.ASCII):
            start = row[3] if row[3][:1].isdigit() else ""
            reason = "" if row[4] in ("None", "(null)") else row[4]
            tasks.setdefault((row[1], row[5]), []).append(JobState(row[2], reason, start))
    return {job: min(states, key=_precedence) for job, states in tasks.items()}


def parse_history(text: str) -> dict[tuple[str, str], JobState]:
    """sacct lists earlier tries too, and lags behind, so only an ending in a task's last line counts."""
    last = {(line.partition("|")[0], line.rpartition("|")[2]): line for line in text.splitlines()}
    states = parse_states("\n".join(last.values()))
    # Its reason is why the job once waited, not why it ended.
    return {job: JobState(state.state) for job, state in states.items() if state.has_ended}


def _precedence(task: JobState) -> tuple[bool, bool, bool, bool]:
    return task.has_ended, task.is_waiting, task.state == "COMPLETED", task.state == "CANCELLED"


def test_only(options: Iterable[str]) -> str | None:
    """Slurm's objection to a job with these options, if it has one."""
    answer = _slurm("sbatch", "--test-only", *options, stdin="#!/bin/sh\ntrue\n", cwd=Path("/"))
    return None if answer.ok else answer.complaint(3).replace("sbatch: error: ", "").replace("\n", "; ")


class Slurm:
    def submit(self, name: str, script: Path, after_ok: Sequence[Job], after_any: Sequence[Job]) -> Job:
        kinds = {"afterok": after_ok, "afterany": after_any}
        waits = [":".join([kind, *(job.id for job in jobs)]) for kind, jobs in kinds.items() if jobs]
        options = [f"--dependency={','.join(waits)}", "--kill-on-invalid-dep=yes"] if waits else []
        command = ["sbatch", "--parsable", f"--job-name={name}", *options, str(script)]
        answer = _slurm(*command, timeout=_SUBMIT_SECONDS, cwd=script.parent)
        found = parse_job_id(answer.stdout)
        cause = rejection_cause(answer.stderr)
        # A banner may hold a line that is just a number, so anything but a lone id is confirmed by name.
        if answer.ok and found and (len(answer.stdout.split()) == 1 or found[1]):
            return Job(name, *found, _me())
        # Without a clear no, the job may exist. Submitting again could make a second one.
        unsure = answer.status <= 0 or answer.status > 128 or cause == "slurm-unreachable"
        for pause in _SEARCH_PAUSES if unsure and answer.status != process.NOT_FOUND else _SEARCH_PAUSES[:1]:
            time.sleep(pause)
            if job := self.find(name):
                return job
        if cause == "slurm-unreachable":
            raise _unreachable(answer)
        raise HpcbuildError(
            f"Slurm did not take the job: {answer.complaint()}",
            fix="`hpcbuild doctor` tests the request without submitting it.",
            cause=cause,
        )

    def find(self, name: str) -> Job | None:
        answer = _slurm("squeue", "-h", "-a", "-t", "all", "-u", _me(), "-n", name, "-o", _COLUMNS)
        if not answer.ok:
            raise _unreachable(answer)
        history = ["sacct", "-nPX", "-S", "now-14days", f"--name={name}", "-o", _HISTORY_COLUMNS]
        known = parse_states(answer.stdout) or parse_states(_slurm(*history).stdout)
        return next((Job(name, number, "", _me()) for number, named in known if named == name), None)

    def query(self, jobs: Sequence[Job], look_back: Sequence[Job] = ()) -> dict[str, JobState]:
        states = {}
        for cluster in sorted({job.cluster for job in jobs}):
            here = [job for job in jobs if job.cluster == cluster]
            users = ",".join(sorted({job.user or _me() for job in here}))
            answer = _slurm("squeue", *_on(cluster), "-h", "-a", "-t", "all", "-u", users, "-o", _COLUMNS)
            if not answer.ok:
                raise _unreachable(answer)
            known = parse_states(answer.stdout)
            forgotten = [
                job.id for job in look_back if job.cluster == cluster and (job.id, job.name) not in known
            ]
            if forgotten:
                history = _slurm(
                    "sacct", *_on(cluster), "-nPXD", "-j", ",".join(forgotten), "-o", _HISTORY_COLUMNS
                )
                known = {**parse_history(history.stdout), **known}
            states.update({job.name: known[job.id, job.name] for job in here if (job.id, job.name) in known})
        return states

    def cancel(self, jobs: Sequence[Job]) -> None:
        for job in reversed(self._active(jobs)):
            answer = _slurm("scancel", *_on(job.cluster), f"--name={job.name}", job.id)
            if not answer.ok and self._active([job]):
                raise _unreachable(answer)

    def _active(self, jobs: Sequence[Job]) -> list[Job]:
        return active(jobs, self.query(jobs))
