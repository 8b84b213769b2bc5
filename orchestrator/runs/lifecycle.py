"""The states of a run, and the steps between them.

`judge` and `Tracker.observe` tell where a run stands, and change nothing. `Tracker.advance` takes the step that is
due: it records an ending, retries, submits a deferred job, or installs on the login node. There is no daemon, so
commands call it. Silence is never success: only a recorded install is.
"""

from __future__ import annotations

import contextlib
import subprocess
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Literal, NamedTuple

from orchestrator.cache import Cache
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.home import Home
from orchestrator.model.run import FINAL_STATES, JobId, JobState, Outcome, RunRecord, StageRecord
from orchestrator.payload.base import files, typed_json
from orchestrator.payload.base.environment import canonical
from orchestrator.payload.base.lock import LockBusyError
from orchestrator.payload.install import transaction
from orchestrator.payload.records.spec import Installed, InstalledPackage
from orchestrator.runs import helpers
from orchestrator.runs.advice import improved_fix, is_in_checkout
from orchestrator.runs.folder import Run
from orchestrator.schedulers.base import active
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.schedulers.environment import slurm_environment
from orchestrator.schedulers.local import interpreter_of
from orchestrator.store import envs

# A shared file system may show a job's last files this long after the job has ended.
GRACE_SECONDS = 90
# How long to wait for another run's install, to see the env at rest.
_INSTALL_SECONDS = 30
JobStates = Mapping[str, JobState]


class Verdict(NamedTuple):
    """What the jobs and result files of a run without a recorded install add up to."""

    state: Literal["pending", "running", "deferred", "ready", "silent", "failed", "cancelled"]
    """`deferred` waits to be submitted, and `ready` for its install on the login node. `silent` has neither a job
    nor a result."""
    stage: StageRecord
    job: JobState | None = None
    cause: str | None = None
    """Known from the scheduler alone; otherwise the log must tell."""


def judge(stages: list[StageRecord], states: JobStates, exits: Mapping[str, int | None]) -> Verdict:
    """Return the verdict. `states` are by job name, and the scripts' `exits` by stage name."""
    verdicts = [verdict for stage in stages if (verdict := _judge_stage(stage, states, exits[stage.name]))]
    if not verdicts:
        return Verdict("silent", stages[-1])
    first = verdicts[0]
    if first.state == "cancelled" or first.cause == "input-missing":
        # A scheduler drops the children of a job that it counts as failed, whatever that job's script said.
        for stage in stages[: stages.index(first.stage)]:
            job = _job_of(stage, states)
            if job and (job.cause or exits[stage.name]):
                return Verdict("failed", stage, job, job.cause)
    # Check jobs run side by side: one's failure settles the run while another still queues.
    if first.stage.name.startswith("check"):
        checks = [verdict for verdict in verdicts if verdict.stage.name.startswith("check")]
        ended = [verdict for verdict in checks if verdict.state in ("failed", "cancelled")]
        running = [verdict for verdict in checks if verdict.state == "running"]
        return (ended or running or checks)[0]
    return first


def _job_of(stage: StageRecord, states: JobStates) -> JobState | None:
    return states.get(stage.job.name) if stage.job else None


def _judge_stage(stage: StageRecord, states: JobStates, exit_status: int | None) -> Verdict | None:
    """Return None if the stage has succeeded."""
    job = _job_of(stage, states)
    if job and job.phase == "running":
        return Verdict("running", stage, job)
    if job and job.phase == "waiting":
        if job.cause:
            return Verdict("failed", stage, job, job.cause)
        return Verdict("pending", stage, job, "job-held" if job.is_held else None)
    if exit_status == 0 or (job and job.phase == "completed"):
        return None
    if job and job.phase == "cancelled":
        return Verdict("cancelled", stage, job, "job-cancelled")
    if job or exit_status:
        return Verdict("failed", stage, job, job.cause if job else None)
    return Verdict("ready" if stage.on_login_node else "silent", stage)


@dataclass(frozen=True)
class Status:
    run: Run
    record: RunRecord
    state: str
    verdict: Verdict | None = None
    is_due: bool = False
    """`Tracker.advance` has a step to take."""

    @property
    def is_final(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def cause(self) -> str | None:
        if self.is_final:
            return self.record.outcome.cause if self.record.outcome and self.state != "installed" else None
        return self.verdict.cause if self.verdict and self.state == "pending" else None


class Tracker:
    def __init__(self, home: Home, say: Callable[[str], None], grace: float = GRACE_SECONDS) -> None:
        self._home = home
        self.say = say
        self._grace = grace

    def ask(self, runs: Iterable[tuple[Run, RunRecord]]) -> dict[str, JobState]:
        """Return the states of the runs' jobs, with one question to each scheduler."""
        jobs: dict[str, list[JobId]] = {}
        without_result = []
        for run, record in runs:
            if record.outcome is None and not run.installed():
                jobs.setdefault(record.scheduler, []).extend([*record.confirmed_jobs, *record.waits_for])
                for stage in record.stages:
                    if stage.job and stage.job.id and run.exit_status(stage) != 0:
                        without_result.append(stage.job)
        states: dict[str, JobState] = {}
        for name, asked in jobs.items():
            if asked:
                states.update(scheduler_named(name, self._home).query(asked, without_result))
        return states

    def observe(self, run: Run, record: RunRecord, states: JobStates) -> Status:
        """Return where the run stands. `states` must have been asked for after `record` was read."""
        if record.outcome:
            # The script may have been submitted again by hand, so an install beats any earlier ending.
            is_installed = record.outcome.state == "installed" or run.installed()
            return Status(run, record, "installed" if is_installed else record.outcome.state)
        if run.installed():
            return Status(run, record, "installed", is_due=True)
        verdict = judge(
            record.stages, states, {stage.name: run.exit_status(stage) for stage in record.stages}
        )
        awaited = [states[job.name] for job in record.waits_for if job.name in states]
        if verdict.state == "pending" and any(job.is_stuck for job in awaited):
            verdict = verdict._replace(cause="job-held")
        if verdict.state == "silent" and record.deferred and not verdict.stage.job:
            return Status(run, record, "pending", verdict._replace(state="deferred"), is_due=True)
        if verdict.state in ("pending", "running"):
            return Status(run, record, verdict.state, verdict, is_due=record.jobs != record.confirmed_jobs)
        has_begun = record.confirmed_jobs or all(stage.on_login_node for stage in record.stages)
        return Status(run, record, "running" if has_begun else "pending", verdict, is_due=True)

    def status(self, run: Run) -> Status:
        record = run.read()
        return self.observe(run, record, self.ask([(run, record)]))

    def advance(self, status: Status, states: JobStates) -> Status:
        """Take the step that is due, if there is one and no other command is taking it."""
        if not status.is_due:
            return status
        try:
            with status.run.lock(patience=0):
                if status.run.read() == status.record:
                    return self._step(status, states)
        except LockBusyError:
            return status
        return self.update(status.run)

    def update(self, run: Run) -> Status:
        """Observe one run, and advance it."""
        record = run.read()
        states = self.ask([(run, record)])
        return self.advance(self.observe(run, record, states), states)

    def update_all(self, runs: list[tuple[Run, RunRecord]]) -> tuple[list[Status], list[Exception]]:
        """Observe and advance many runs. One that cannot be observed is `unknown`, and holds up no other."""
        statuses = []
        failures: list[Exception] = []
        try:
            states = self.ask(runs)
        except UnreachableError as failure:
            states = None
            failures.append(failure)
        for run, record in runs:
            status = Status(run, record, "unknown")
            try:
                if states is not None or record.outcome or run.installed():
                    status = self.advance(self.observe(run, record, states or {}), states or {})
            except (HpcbuildError, files.DamagedFileError, OSError) as failure:
                failures.append(failure)
            statuses.append(status)
        return statuses, failures

    def cancel(self, run: Run) -> Status:
        with run.lock():
            record = run.read()
            if record.outcome is None:
                self._adopt_unconfirmed_job(run, record)
                self._stop_jobs(run, record, record.confirmed_jobs)
                record.cancel_requested = True
                run.write(record)
        for pause in (0.5, 1.5, 4, 10, 15, 15):
            with contextlib.suppress(UnreachableError):
                if (status := self.update(run)).is_final:
                    return status
            time.sleep(pause)
        return self.update(run)

    def _step(self, status: Status, states: JobStates) -> Status:
        run, record, verdict = status.run, status.record, status.verdict
        if verdict is None:
            return self._succeed(run, record)
        if self._adopt_unconfirmed_job(run, record):
            return Status(run, record, "pending")
        if verdict.state in ("pending", "running"):
            return status
        if verdict.state == "deferred" and not record.cancel_requested:
            from orchestrator.runs.submitting import resume

            if resume(self._home, run, record):
                return Status(run, record, record.outcome.state if record.outcome else "pending")
            verdict = Verdict("silent", verdict.stage)
        if verdict.state == "ready" and not record.cancel_requested:
            exit_status = _run_here(run.script(verdict.stage.name))
            if run.installed():
                return self._succeed(run, record)
            verdict = Verdict("failed" if exit_status else "silent", verdict.stage)
        if record.cancel_requested and not (verdict.state == "failed" and verdict.job):
            verdict = Verdict("cancelled", verdict.stage, cause="job-cancelled")
        elif self._files_may_still_show(run, record, verdict):
            return replace(status, verdict=verdict)
        self._stop_jobs(run, record, active(record.confirmed_jobs, states))
        return self._fail(run, record, verdict)

    def _stop_jobs(self, run: Run, record: RunRecord, jobs: list[JobId]) -> None:
        """Cancel these jobs of the run, and its helpers."""
        scheduler = scheduler_named(record.scheduler, self._home)
        scheduler.cancel(jobs)
        helpers.stop(scheduler, run, record)

    def _adopt_unconfirmed_job(self, run: Run, record: RunRecord) -> bool:
        """Find a job whose submitter died, or lost the scheduler, before it learnt the job's id."""
        for stage in record.stages:
            if stage.job and not stage.job.id:
                job = scheduler_named(record.scheduler, self._home).find(stage.job)
                if job:
                    stage.job, record.silent_since = job, None
                    run.write(record)
                    return True
        return False

    def _files_may_still_show(self, run: Run, record: RunRecord, verdict: Verdict) -> bool:
        """Return whether to wait for a result, or for the log that explains a failure, to become visible."""
        lacks_log = verdict.job is not None and verdict.job.script_failed and not run.logs([verdict.stage])
        if verdict.state != "silent" and not lacks_log:
            return False
        if record.silent_since is None:
            record.silent_since = time.time()
            run.write(record)
        return time.time() - record.silent_since < self._grace

    def _succeed(self, run: Run, record: RunRecord) -> Status:
        if record.helpers:
            with contextlib.suppress(UnreachableError):
                self._stop_jobs(run, record, [])
        return self._end(run, record, Outcome("installed", time.time()))

    def _fail(self, run: Run, record: RunRecord, verdict: Verdict) -> Status:
        """End the run, or submit it again. Its jobs have been stopped."""
        from orchestrator.runs.submitting import retry

        if transaction.is_unsettled(Path(record.env)):
            envs.recover(Path(record.env), self.say, _INSTALL_SECONDS)
        if self._record_install_from_env(run, record):
            return self._succeed(run, record)
        outcome = outcome_of(run, verdict)
        if outcome.cause == "env-changed":
            Cache(self._home.cache).forget("stacks")
        may_retry = verdict.state == "failed" and not (record.retried or record.cancel_requested)
        if may_retry and retry(self._home, run, record, outcome.cause or "", verdict.stage.name):
            return Status(run, record, record.outcome.state if record.outcome else "pending")
        for leftover in [run.folder / "outputs", *run.folder.glob("*.events")]:
            files.remove(leftover)
        return self._end(run, record, outcome)

    def _end(self, run: Run, record: RunRecord, outcome: Outcome) -> Status:
        from orchestrator.runs.pruning import after_run

        record.outcome = outcome
        run.write(record)
        after_run(self._home, run, record)
        return Status(run, record, outcome.state)

    def _record_install_from_env(self, run: Run, record: RunRecord) -> bool:
        """Record an install that the env shows. A job that was killed just after it had no time to."""
        layouts = [layout for layout in envs.known(self._home) if layout.prefix == record.env]
        ours = [each for layout in layouts for each in envs.installs(layout) if each.run == run.id]
        if not ours or transaction.is_half_changed(Path(record.env)):
            return False
        how = {package.name: package.how for package in record.packages}
        packages = [
            InstalledPackage(
                name=each.package,
                version=each.version,
                how=how.get(canonical(each.package), "store"),
                requested=not each.request.get("dependency"),
                entry=each.entry,
                checks=each.checks,
            )
            for each in ours
        ]
        typed_json.write(run.folder / "installed.json", Installed(packages, ours[0].run_time, time.time()))
        return True


def outcome_of(run: Run, verdict: Verdict) -> Outcome:
    """Return the final state that `verdict` leads to, explained from the log where the scheduler cannot tell."""
    from orchestrator.diagnosis.explain import explain_cause, explain_files

    logs = run.logs([verdict.stage])
    explanation = explain_files(logs, known_failed=True) if logs else None
    known_cause = verdict.cause or ("job-lost" if verdict.state == "silent" else None)
    if explanation is None or known_cause not in (None, explanation.cause):
        explanation = explain_cause(known_cause or "unknown")
        if verdict.job:
            said = " ".join(filter(None, [verdict.job.label, verdict.job.reason]))
            explanation = replace(explanation, summary=f"{explanation.summary} The job's state: {said}.")
    state = "lost" if verdict.state == "silent" else verdict.state
    # Once the scheduler has forgotten the job, only its log tells that somebody cancelled it.
    if explanation.cause == "superseded" or (verdict.job is None and explanation.cause == "job-cancelled"):
        state = "cancelled"
    evidence = list(explanation.evidence)
    if explanation.cause == "unknown" and is_in_checkout(run, evidence):
        explanation = explain_cause("checkout-error")
    fix = explanation.fix
    if state == "failed":
        fix = improved_fix(run, verdict.stage, explanation.cause, fix)
    return Outcome(state, time.time(), explanation.cause, explanation.summary, evidence, fix)


def _run_here(script: Path) -> int:
    with open(script.with_suffix(".log"), "ab") as log:
        # In a session of its own, so that Ctrl-C detaches from an install instead of breaking it off.
        return subprocess.Popen(
            interpreter_of(script),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=script.parent,
            env=slurm_environment(),
            start_new_session=True,
        ).wait()
