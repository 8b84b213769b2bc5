"""A run's helper jobs. No job depends on them and no verdict counts them, so whatever befalls them costs only time."""

from __future__ import annotations

import contextlib

from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.model.findings import Finding, warning
from orchestrator.model.plan import Plan
from orchestrator.model.run import JobId, RunRecord
from orchestrator.payload.base import claims, files
from orchestrator.runs.folder import Run
from orchestrator.schedulers.base import NoRoomError, Scheduler
from orchestrator.text import counted


def admit(plan: Plan, scheduler: Scheduler) -> tuple[Plan, list[Finding]]:
    """Return the plan without helpers that the scheduler would refuse. Its stages have been admitted."""
    helpers = plan.helpers
    if helpers is None:
        return plan, []
    build = next(stage for stage in plan.stages if "compile" in stage.steps)
    if build.queue is None:
        return plan.model_copy(update={"helpers": None}), []
    if build.queue == helpers.queue:
        return plan.model_copy(update={"helpers": helpers.model_copy(update={"account": build.account})}), []
    # As one task, since the room for more is only known when they are submitted.
    objection, wait = scheduler.trial(plan.site, helpers.model_copy(update={"tasks": None}))
    if objection is None or objection.is_temporary:
        if objection:  # The forecast must not count on them.
            wait = (build.expected_wait or 0) + (build.queue.time or 0)
        return plan.model_copy(update={"helpers": helpers.model_copy(update={"expected_wait": wait})}), []
    found = f"the build gets no helpers on {helpers.queue_name}. {objection.message}"
    fix = "It runs on one node. --nodes 1 asks for no helpers."
    return plan.model_copy(update={"helpers": None}), [warning(objection.cause, found, fix=fix)]


def invite(run: Run, record: RunRecord) -> None:
    """Let the build's job, which is about to be submitted, share its files."""
    if record.helpers and not record.waits_for:
        with contextlib.suppress(OSError):
            (run.folder / claims.FOLDER).mkdir(exist_ok=True)


def submit(scheduler: Scheduler, run: Run, record: RunRecord, build: JobId) -> None:
    """Queue as many helpers for the job `build` as there is room for. The run's other jobs come first."""
    helpers = record.helpers
    if helpers is None or not (run.folder / claims.FOLDER).is_dir():
        return
    intent = JobId(job_name(run.id, record.retried), cluster=build.cluster)
    helpers.job = intent
    run.write(record)  # The intent first: if the answer is lost, the name finds the job.
    try:
        helpers.job, tasks = _submit_those_that_fit(scheduler, run, intent, helpers.name, helpers.tasks or 1)
        note = f"job {helpers.job.id} adds {counted(tasks, 'helper')} on {helpers.queue_name}"
    except UnreachableError as failure:
        note = f"the build may have no helpers: {failure.message}"
    except (NoRoomError, HpcbuildError) as refusal:
        helpers.job = None
        files.remove(run.folder / claims.FOLDER)
        note = f"the build has no helpers: {refusal}"
    record.notes.append(note)
    run.write(record)


def job_name(run: str, is_retry: bool) -> str:
    return f"hpcbuild-{run}-help{'-again' if is_retry else ''}"


def _submit_those_that_fit(
    scheduler: Scheduler, run: Run, job: JobId, stage: str, tasks: int
) -> tuple[JobId, int]:
    """Slurm counts each task against a submit limit, and refuses the whole array."""
    while True:
        try:
            return scheduler.submit(job, run.script(stage), [], [], None, tasks), tasks
        except NoRoomError:
            if tasks == 1:
                raise
            tasks //= 2


def stop(scheduler: Scheduler, run: Run, record: RunRecord) -> None:
    """Cancel the helpers that are left. Even if the scheduler cannot be reached, they compile no further file."""
    if record.helpers is None:
        return
    files.remove(run.folder / claims.FOLDER)
    job = record.helpers.job
    if job and not job.id:
        job = record.helpers.job = scheduler.find(job)
    if job:
        scheduler.cancel([job])
