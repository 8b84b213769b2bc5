"""Slurm, through its command-line tools and delimited text, which work alike from 20.11 on."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import process
from orchestrator.errors import HpcbuildError
from orchestrator.model.run import JobId, JobState
from orchestrator.schedulers import commands, obstacles
from orchestrator.schedulers.answers import (
    parse_history,
    parse_job_id,
    parse_start,
    parse_states,
    rejection_cause,
)
from orchestrator.schedulers.base import NoRoomError, Objection, ScriptSyntax, Trial, active
from orchestrator.schedulers.commands import my_uid, on, unreachable
from orchestrator.units import slurm_size, slurm_time

if TYPE_CHECKING:
    from orchestrator.config.site import Site
    from orchestrator.model.facts import Cluster
    from orchestrator.model.plan import Plan, Stage

# sbatch retries a busy controller by itself for two minutes.
_SUBMIT_SECONDS = 180
_SEARCH_PAUSES = (0, 2, 5, 10)
_COLUMNS = "%i|%T|%S|%r|%j"
_HISTORY_COLUMNS = "JobID,State,Start,Reason,JobName"


def resource_options(site: Site, stage: Stage) -> list[str]:
    """Return each option once: the queue's beats the site's, which beats hpcbuild's own."""
    queue = stage.queue
    if queue is None:
        return []
    own = {
        "account": stage.account,
        "partition": queue.partition,
        "qos": queue.qos,
        "constraint": queue.constraint,
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": queue.cores,
        "mem": slurm_size(queue.memory),
        "time": slurm_time(queue.time or 0),
        "array": f"0-{stage.tasks - 1}" if stage.tasks else None,
    }
    options = [f"--{name}={value}" for name, value in own.items() if value]
    options += ["--requeue", "--open-mode=append", *queue.gpu_request, *site.options, *queue.options]
    by_name = {option[2:].partition("=")[0].removeprefix("no-"): option for option in options}
    omitted = {*site.omit, *queue.omit}
    if {"mem-per-cpu", "mem-per-gpu"} & set(by_name):
        omitted.add("mem")
    return sorted(option for name, option in by_name.items() if name not in omitted)


class Slurm:
    syntax = ScriptSyntax("#SBATCH", "sbatch", "SLURM_ARRAY_TASK_ID", "SLURM_RESTART_COUNT")

    def describe(self, site: Site) -> Cluster:
        from orchestrator.model.facts import Cluster
        from orchestrator.schedulers.resources import probe_foreign_cpus, probe_partitions

        home = site.cluster_of(None)
        partitions = probe_partitions(home, with_hidden=True)
        for other in sorted({site.cluster_of(queue) for queue in site.queues.values()} - {home}):
            there = probe_partitions(other, with_hidden=True)
            partitions.update({f"{name}@{other}": partition for name, partition in there.items()})
        has_patterns = site.accounts.cpu_pattern or site.accounts.gpu_pattern
        return Cluster(
            partitions=partitions,
            foreign_cpus=probe_foreign_cpus(home),
            accounts=self._accounts_to_choose_from(site) if has_patterns else (),
            # The Alliance tells its users to export this. It would beat the script, so it is written in instead.
            default_account=os.environ.get("SBATCH_ACCOUNT"),
            any_gpu_request=("--gres=gpu:1",),
        )

    def _accounts_to_choose_from(self, site: Site) -> tuple[str, ...]:
        """Return the user's accounts. Of several GPU accounts, those that have run out are left out."""
        from orchestrator.model.plan import Stage
        from orchestrator.schedulers.resources import probe_accounts

        mine = probe_accounts(site.cluster_of(None))
        for_gpus = [name for name in mine if fnmatchcase(name, site.accounts.gpu_pattern or "")]
        queue = next((queue for queue in site.queues.values() if queue.has_gpus), None)
        if queue is None or len(for_gpus) < 2 or site.accounts.gpu:
            return tuple(mine)
        short = queue.model_copy(update={"time": 60})
        refused = []
        for name in for_gpus:
            trial = Stage(name="trial", steps=(), queue=short, account=name, cluster=site.cluster_of(queue))
            objection = self.trial(site, trial).objection
            if objection and not objection.is_temporary:
                refused.append(name)
        return tuple(mine if refused == for_gpus else (name for name in mine if name not in refused))

    def accounts(self, stage: Stage) -> list[str]:
        from orchestrator.schedulers.resources import probe_accounts

        return probe_accounts(stage.cluster)

    def options(self, plan: Plan, stage: Stage, log: Path) -> list[str]:
        options = resource_options(plan.site, stage)
        if not options:
            return []
        pattern = str(log.with_suffix("")).replace("%", "%%") + ("-%a" if stage.tasks else "")
        options += [f"--job-name=hpcbuild-{plan.run}-{stage.name}", f"--output={pattern}.log"]
        if plan.request.mail and stage is not plan.helpers:
            is_last = stage is [each for each in plan.stages if each.queue][-1]
            options += [
                f"--mail-user={plan.request.mail}",
                f"--mail-type={'END,FAIL' if is_last else 'FAIL'}",
            ]
        return sorted(options)

    def trial(self, site: Site, stage: Stage) -> Trial:
        assert stage.queue
        options = resource_options(site, stage)
        request = " ".join(options)
        answer, limit = _sbatch(["--test-only", *options], stage.cluster, stdin="#!/bin/sh\ntrue\n")
        if answer.ok:
            start = parse_start(answer.stderr)
            return Trial(wait=None if start is None else max(0, int(start - time.time())))
        said = answer.complaint(3).replace("sbatch: error: ", "").replace("\n", "; ")
        if limit and not obstacles.is_closed(stage.account, stage.cluster):
            return Trial(Objection("slurm-busy", _no_room(limit), request, is_temporary=True))
        if obstacles.only_waits(said, options, stage.cluster):
            message = f"the nodes of {stage.queue_name} are out of service or reserved for now"
            return Trial(Objection("slurm-busy", message, request, is_temporary=True))
        return Trial(Objection(rejection_cause(said), f"Slurm would refuse the job: {said}", request))

    def submit(
        self,
        job: JobId,
        script: Path,
        after_ok: Sequence[JobId],
        after_any: Sequence[JobId],
        seconds: int | None,
        tasks: int | None = None,
    ) -> JobId:
        kinds = {"afterok": after_ok, "afterany": after_any}
        waits = [":".join([kind, *(each.id for each in jobs)]) for kind, jobs in kinds.items() if jobs]
        options = [f"--dependency={','.join(waits)}", "--kill-on-invalid-dep=yes"] if waits else []
        if after_ok and after_ok[0].cluster:
            options.append(f"--clusters={after_ok[0].cluster}")  # The script may name several.
        if seconds:
            options.append(f"--time={slurm_time(seconds)}")
        if tasks:
            options.append(f"--array=0-{tasks - 1}")
        arguments = ["--parsable", f"--job-name={job.name}", *options, str(script)]
        answer, limit = _sbatch(arguments, job.cluster, cwd=script.parent)
        found = parse_job_id(answer.stdout)
        cause = rejection_cause(answer.stderr)
        # A banner may hold a line that is just a number, so anything but a lone id is confirmed by name.
        if answer.ok and found and (len(answer.stdout.split()) == 1 or found[1]):
            return JobId(job.name, *found, my_uid())
        if limit:
            raise NoRoomError(_no_room(limit))
        # Without a clear no, the job may exist. Submitting again could make a second one.
        unsure = answer.status <= 0 or answer.status > 128 or cause == "slurm-unreachable"
        for pause in _SEARCH_PAUSES if unsure and answer.status != process.NOT_FOUND else _SEARCH_PAUSES[:1]:
            time.sleep(pause)
            if confirmed := self.find(job):
                return confirmed
        if cause == "slurm-unreachable":
            raise unreachable(answer)
        raise HpcbuildError(
            f"Slurm did not take the job: {answer.complaint()}",
            fix="`hpcbuild doctor` tests the request without submitting it.",
            cause=cause,
        )

    def find(self, job: JobId) -> JobId | None:
        for cluster in job.cluster.split(","):
            known = _queued(cluster, my_uid(), "-n", job.name)
            if not known:
                history = ["-nPX", "-S", "now-14days", f"--name={job.name}", "-o", _HISTORY_COLUMNS]
                known = parse_states(commands.run("sacct", *on(cluster), *history).stdout)
            for number, name in known:
                if name == job.name:
                    return JobId(name, number, cluster, my_uid())
        return None

    def query(self, jobs: Sequence[JobId], look_back: Sequence[JobId] = ()) -> dict[str, JobState]:
        states = self._states(jobs, look_back)
        for job in jobs:
            if job.name in states and states[job.name].phase == "waiting":
                states[job.name] = obstacles.reviewed(job, states[job.name])
        return states

    def _states(self, jobs: Sequence[JobId], look_back: Sequence[JobId] = ()) -> dict[str, JobState]:
        states = {}
        for cluster in sorted({job.cluster for job in jobs}):
            here = [job for job in jobs if job.cluster == cluster]
            known = _queued(cluster, ",".join(sorted({job.user or my_uid() for job in here})))
            forgotten = [
                job.id for job in look_back if job.cluster == cluster and (job.id, job.name) not in known
            ]
            if forgotten:
                history = ["-nPXD", "-j", ",".join(forgotten), "-o", _HISTORY_COLUMNS]
                known = {**parse_history(commands.run("sacct", *on(cluster), *history).stdout), **known}
            states.update({job.name: known[job.id, job.name] for job in here if (job.id, job.name) in known})
        return states

    def cancel(self, jobs: Sequence[JobId]) -> None:
        for job in reversed(self._active(jobs)):
            answer = commands.run("scancel", *on(job.cluster), f"--name={job.name}", job.id)
            if not answer.ok and self._active([job]):
                raise unreachable(answer)

    def _active(self, jobs: Sequence[JobId]) -> list[JobId]:
        return active(jobs, self._states(jobs))


def _queued(cluster: str, users: str, *more: str) -> dict[tuple[str, str], JobState]:
    answer = commands.run("squeue", *on(cluster), "-h", "-a", "-t", "all", "-u", users, *more, "-o", _COLUMNS)
    if not answer.ok:
        raise unreachable(answer)
    return parse_states(answer.stdout)


def _sbatch(
    arguments: list[str], cluster: str, stdin: str = "", cwd: Path = Path("/")
) -> tuple[process.Result, str | None]:
    """Return sbatch's answer, and the limit on queued jobs that refused the job, if waiting can cure it."""
    # Twice, since the job that was in the way may have ended between the two questions.
    for _ in range(2):
        answer = commands.run("sbatch", *arguments, timeout=_SUBMIT_SECONDS, stdin=stdin, cwd=cwd)
        limit = None if answer.ok else obstacles.submit_limit(answer.stderr)
        if limit is None or obstacles.room_may_come(limit, cluster):
            return answer, limit
    return answer, None


def _no_room(limit: str) -> str:
    return f"Slurm takes no more jobs until one has ended ({limit})"
