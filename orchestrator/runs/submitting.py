"""Creating a run, and queueing its chain of jobs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from orchestrator.config.site import Site
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.home import Home
from orchestrator.model.graph import FromSource, how_of
from orchestrator.model.plan import Plan, Stage
from orchestrator.model.run import Addition, JobId, Outcome, PlannedPackage, RunRecord, StageRecord
from orchestrator.payload.base import files, ownership, typed_json
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.records.entry import make_shared_folder, share_like
from orchestrator.payload.records.spec import Limits
from orchestrator.planning.forecast import compile_seconds
from orchestrator.runs import helpers, private_requests
from orchestrator.runs.folder import Run
from orchestrator.runs.progress import read_progress
from orchestrator.runs.scripts import Scripts
from orchestrator.schedulers.base import NoRoomError, Scheduler, active
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.store import envs
from orchestrator.units import slurm_time

_WHO_SUBMITS = "a waiting hpcbuild, or the next `status` or `sync`, submits"


@dataclass(frozen=True)
class _Claim:
    """Says that these jobs are building the wheels with certain keys."""

    scheduler: str
    jobs: list[JobId]


def planned_packages(plan: Plan) -> list[PlannedPackage]:
    packages = []
    for node in filter(plan.graph.is_for_env, plan.graph.nodes):
        entry = node.entry if isinstance(node, FromSource) else None
        packages.append(PlannedPackage(node.name, node.version, how_of(node), entry))
    return packages


def additions(plan: Plan) -> list[Addition]:
    found = []
    for edge in plan.graph.additions:
        module = edge.reason.requirement if edge.reason.asked_by == "import" else None
        found.append(Addition(edge.package, edge.reason.asker, module))
    return found


def _record_of(stage: Stage) -> StageRecord:
    return StageRecord(stage.name, stage.tasks, stage.on_login_node, stage.queue_name)


def launch(home: Home, plan: Plan) -> Run:
    run = Run(home.runs / plan.run)
    record = RunRecord(
        package=", ".join(node.name for node in plan.graph.requested or plan.graph.nodes[-1:]),
        site=plan.site.name,
        scheduler=plan.site.scheduler,
        env=plan.env.prefix,
        cached=plan.graph.cached,
        created=time.time(),
        poll_interval=plan.site.pause_between_polls,
        stages=[_record_of(stage) for stage in plan.stages],
        packages=planned_packages(plan),
        adds=additions(plan),
        helpers=_record_of(plan.helpers) if plan.helpers else None,
        compile_seconds=round(sum(compile_seconds(plan, stage) for stage in plan.stages)),
    )
    envs.remember(home, plan.env.layout)
    private_requests.keep(home, plan)
    with files.replacing(run.folder) as draft:
        draft.mkdir(mode=0o700)
        Scripts(home, plan, run.folder).write(draft)
        Run(draft).write(record)
        # A Slurm job is bounded by what it asks for.
        if record.scheduler == "local" and (cores := plan.site.staff_limits.cores):
            typed_json.write(draft / "limits.json", Limits(cores))
        ownership.claim(draft, ownership.contents(draft))
    with run.lock():
        record = run.read()  # Another command may have got here first.
        if not (record.outcome or record.cancel_requested):
            record.silent_since = None
            chain = _Chain(scheduler_named(record.scheduler, home), run, record, plan.stages)
            with chain.ending_the_run_if_refused():
                if plan.graph.to_compile and not plan.request.force:
                    _submit_behind_identical_builds(chain, plan)
                else:
                    chain.submit()
    return run


def retry(home: Home, run: Run, record: RunRecord, cause: str, failed_stage: str) -> bool:
    """Submit the scripts again with more time or fewer compiles. False if that cannot help.

    The caller holds the run's lock.
    """
    stage = next((stage for stage in _saved_stages(run) if stage.name == failed_stage), None)
    progress = read_progress(run, record)
    # Even where memory allowed only one, a compiler that hpcbuild does not see may have run more.
    compiles = progress.allowed_by_memory if progress.allowed_by_memory > 1 else progress.compiles_at_once
    if stage and cause == "out-of-memory" and "compile" in stage.steps and compiles > 1:
        typed_json.write(run.folder / "limits.json", Limits(compiles // 2))
        note = f"out of memory with {compiles} compiles at once; trying again with {compiles // 2}"
    elif stage and cause == "time-limit" and stage.queue and stage.queue.time and not _has_own_time(run):
        had = stage.queue.time
        longer = min(2 * had, stage.queue.max_time or 2 * had)
        if longer <= had:
            return False
        record.times[stage.name] = longer
        note = f"out of time after {slurm_time(had)}; trying again with {slurm_time(longer)}"
    else:
        return False
    run.first_try.mkdir(exist_ok=True)
    for path in [path for kind in ("log", "result", "progress") for path in run.folder.glob(f"*.{kind}")]:
        files.rename(path, run.first_try / path.name)
    record.earlier_jobs += [job.id for job in record.confirmed_jobs]
    for noted in record.stages_and_helpers:
        noted.job = None
    record.retried, record.silent_since, record.waits_for = True, None, []
    record.notes.append(note)
    run.write(record)
    return resume(home, run, record)


def resume(home: Home, run: Run, record: RunRecord) -> bool:
    """Submit the stages that have no job. False if the plan is lost. The caller holds the run's lock."""
    stages = _saved_stages(run)
    chain = _Chain(scheduler_named(record.scheduler, home), run, record, stages)
    with chain.ending_the_run_if_refused():
        chain.submit()
    return bool(stages)


def _saved_stages(run: Run) -> list[Stage]:
    try:
        return TypeAdapter(list[Stage]).validate_python(_saved_plan(run, "stages"))
    except ValueError:
        return []


def _has_own_time(run: Run) -> bool:
    """Return whether --time set the limit, which a retry must then keep to."""
    request = _saved_plan(run, "request")
    return isinstance(request, dict) and bool(request.get("time"))


def saved_site(run: Run) -> Site | None:
    try:
        return Site.model_validate(_saved_plan(run, "site"))
    except ValueError:
        return None


def _saved_plan(run: Run, part: str) -> object:
    """Return one part of `plan.json`. The site and the stages have the same form in every release."""
    return (files.read_json_if_sound(run.folder / "plan.json") or {}).get(part)


@dataclass(frozen=True)
class _Chain:
    scheduler: Scheduler
    run: Run
    record: RunRecord
    stages: Sequence[Stage]

    def submit(self) -> dict[str, JobId]:
        """Queue each stage that has no job, after those that it follows, until one has to be deferred.

        Stages that have a job already must have succeeded.
        """
        run, record = self.run, self.record
        clusters = {stage.name: stage.cluster for stage in self.stages}
        jobs: dict[str, JobId] = {}
        record.deferred = False
        for stage, noted in zip(self.stages, record.stages):
            if stage.on_login_node or noted.job:
                continue
            unfinished = [parent for parent in stage.after if parent in jobs]
            # Slurm has no dependencies between clusters.
            sent_to = {jobs[parent].cluster for parent in unfinished}
            if len(sent_to) > 1 or any(clusters[parent] != stage.cluster for parent in unfinished):
                self._defer(
                    f"its jobs are on several clusters, so {_WHO_SUBMITS} the next when its turn comes"
                )
                break
            if "compile" in stage.steps:
                helpers.invite(run, record)
            name = f"hpcbuild-{run.id}-{stage.name}{'-again' if record.retried else ''}"
            noted.job = JobId(name, cluster=stage.cluster)
            run.write(record)  # The intent first: if the answer is lost, the name finds the job.
            parents = [jobs[parent] for parent in unfinished]
            others = [] if stage.after else record.waits_for
            try:
                noted.job = jobs[stage.name] = self.scheduler.submit(
                    noted.job, run.script(stage.name), parents, others, record.times.get(stage.name)
                )
            except NoRoomError as refusal:
                noted.job = None
                if others:
                    record.waits_for = []  # They may be forgotten by then, and building twice is only slow.
                self._defer(f"{refusal}; {_WHO_SUBMITS} this one when there is room")
                break
            run.write(record)
        for stage in self.stages:
            if "compile" in stage.steps and stage.name in jobs:
                helpers.submit(self.scheduler, run, record, jobs[stage.name])
        return jobs

    def _defer(self, note: str) -> None:
        self.record.deferred = True
        if note not in self.record.notes:
            self.record.notes.append(note)
        self.run.write(self.record)

    @contextlib.contextmanager
    def ending_the_run_if_refused(self) -> Iterator[None]:
        try:
            yield
        except UnreachableError:
            raise  # A job may exist. The next command that advances this run searches for it by name.
        except HpcbuildError as error:
            with contextlib.suppress(UnreachableError):
                self.scheduler.cancel(self.record.confirmed_jobs)
                helpers.stop(self.scheduler, self.run, self.record)
            self.record.outcome = Outcome("failed", time.time(), error.cause, error.message, fix=error.fix)
            self.run.write(self.record)


def _submit_behind_identical_builds(chain: _Chain, plan: Plan) -> None:
    """If another run is building the same wheels, wait for it, and then find them in the store."""
    record = chain.record
    store = Path(plan.graph.to_compile[0].entry).parent.parent
    keys = files.digest(sorted(node.key.digest for node in plan.graph.to_compile))
    claim = make_shared_folder(store, store / ".building") / f"{keys[:32]}.json"
    with Lock(claim.with_suffix(".lock")):
        first = next(stage for stage in plan.stages if not stage.on_login_node)
        others = _live_jobs(chain, typed_json.read_if_sound(claim, _Claim))
        # A job can wait only for jobs of its own cluster.
        record.waits_for = [job for job in others if job.cluster == first.cluster]
        if record.waits_for:
            record.notes.append(
                f"job {record.waits_for[-1].id} is building the same wheel, so this run waits for it"
            )
        jobs = chain.submit()
        building = [
            jobs[stage.name] for stage in plan.stages if "collect" in stage.steps and stage.name in jobs
        ]
        if building and not record.waits_for:
            typed_json.write(claim, _Claim(record.scheduler, building))
            share_like(store, claim)


def _live_jobs(chain: _Chain, claim: _Claim | None) -> list[JobId]:
    """Return the claim's jobs that will end by themselves. In doubt there are none: building twice is only slow."""
    if claim is None or claim.scheduler != chain.record.scheduler:
        return []
    try:
        states = chain.scheduler.query(claim.jobs)
    except UnreachableError:
        return []
    return [job for job in active(claim.jobs, states) if not states[job.name].is_stuck]
