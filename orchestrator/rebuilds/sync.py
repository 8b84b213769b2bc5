"""Rebuilding what is out of date, and nothing else."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.model.graph import FromSource
from orchestrator.model.plan import Plan
from orchestrator.model.run import RunRecord
from orchestrator.payload.base import files
from orchestrator.payload.install.changes import rolled_back_keys
from orchestrator.payload.install.installed import install_record
from orchestrator.probe.probes import Probes
from orchestrator.rebuilds.memory import Memory, keep, recall
from orchestrator.rebuilds.outdated import changes_in_plan, changes_of, not_in_env
from orchestrator.rebuilds.tracked import Tracked
from orchestrator.runs.folder import Run, read_all
from orchestrator.runs.following import PATIENCE_SECONDS, Poller
from orchestrator.runs.lifecycle import JobStates, Status, Tracker
from orchestrator.store.serving import Changes
from orchestrator.submit import Prepared, prepare, start
from orchestrator.text import counted


@dataclass(frozen=True)
class Event:
    kind: Literal["outdated", "started", "installed", "failed"]
    subject: str
    detail: str
    run: str | None = None
    cause: str | None = None
    notify: bool = False


@dataclass(frozen=True)
class SyncOptions:
    dry_run: bool = False
    force: bool = False
    wait: bool = True
    mail: str | None = None


class Sync:
    """The caller holds the sync lock. What it must remember is on disk before each event is yielded."""

    def __init__(self, probes: Probes, settings: SyncOptions) -> None:
        self._probes = probes
        self._home = probes.home
        self._settings = settings
        self._tracker = Tracker(probes.home, probes.say)
        self._waiting: dict[str, tuple[Tracked, Run]] = {}

    def run(self, packages: list[Tracked]) -> Iterator[Event]:
        for tracked in packages:
            memory = recall(self._home, tracked.id)
            if memory.run:
                self._waiting[tracked.id] = (tracked, Run(self._home.runs / memory.run))
            else:
                yield from self._consider(tracked, memory)
        if not self._settings.dry_run:
            yield from self._collect()

    def _consider(self, tracked: Tracked, memory: Memory) -> Iterator[Event]:
        settings = self._settings
        request = tracked.request.model_copy(update={"mail": settings.mail})
        try:
            if request.has_install_files:
                yield from self._consider_project(tracked, memory, request)
            else:
                yield from self._consider_package(tracked, memory, request)
            if not settings.dry_run:
                keep(self._home, f"{tracked.id}-refused", Memory())
        except HpcbuildError as failure:
            yield from self._refused(tracked, memory, failure)

    def _consider_package(self, tracked: Tracked, memory: Memory, request: Request) -> Iterator[Event]:
        changes = changes_of(self._probes, tracked)
        if not changes.reasons:
            return
        if changes.lacking_variables:
            name = changes.lacking_variables[0]
            raise HpcbuildError(
                f"{changes.reasons[0]}, but its build read {name}, which this shell does not have as it was",
                fix=f"Submit it once with --set {name}=VALUE.",
                cause="variable-needed",
            )
        with prepare(self._probes, request, not self._settings.dry_run, tracked.reasons) as prepared:
            yield from self._rebuild(tracked, memory, prepared, changes)

    def _consider_project(self, tracked: Tracked, memory: Memory, request: Request) -> Iterator[Event]:
        """Install files can change, so their plan is made again and held against the env."""
        request = request.model_copy(update={"leaves_editables": True})
        with prepare(self._probes, request, may_download=not self._settings.dry_run) as prepared:
            changes = changes_in_plan(prepared.plan)
            if changes.reasons or prepared.errors:
                yield from self._rebuild(tracked, memory, prepared, changes)

    def _rebuild(
        self, tracked: Tracked, memory: Memory, prepared: Prepared, changes: Changes
    ) -> Iterator[Event]:
        plan, settings = prepared.plan, self._settings
        if prepared.errors:
            first = prepared.errors[0]
            raise HpcbuildError(first.found, fix=first.fix, cause=first.cause)
        if not plan.graph.change:
            return
        _refuse_to_replace_editables(plan)
        own = next(
            (node for node in plan.graph.change if node.request == plan.request), plan.graph.change[-1]
        )
        key = own.key.digest if isinstance(own, FromSource) else own.version
        attempt = files.digest([key, changes.of_other_inputs]) if changes.of_other_inputs else key
        keys = {key}
        if plan.request.has_install_files:
            keys = {node.key.digest for node in not_in_env(plan) if isinstance(node, FromSource)}
            attempt = files.digest([sorted(keys), changes.reasons])
        why, hold = "; ".join(changes.reasons), None
        if not keys.isdisjoint(rolled_back_keys(Path(plan.env.prefix))):
            hold = "you rolled this build back"
        elif memory.attempt == attempt and memory.has_given_up:
            hold = f"this build has failed before ({memory.cause})"
        if settings.dry_run:
            yield Event(
                "outdated", str(tracked), why + (f"; but {hold}, so it needs --force" if hold else "")
            )
        elif settings.force or not hold:
            run = Run(self._home.runs / plan.run)
            started = Memory() if settings.force else Memory(**vars(memory))
            started.begin(attempt)
            started.run = run.id
            keep(self._home, tracked.id, started)  # First, so that a sync killed now leaves no run unwatched.
            try:
                start(prepared)
            except HpcbuildError:
                if not run.folder.exists():
                    raise
            self._waiting[tracked.id] = (tracked, run)
            yield Event("started", str(tracked), why, run.id)

    def _refused(self, tracked: Tracked, memory: Memory, failure: HpcbuildError) -> Iterator[Event]:
        detail = f"{failure.message}\n{failure.fix}".strip()
        if self._settings.dry_run:
            yield Event("failed", str(tracked), detail, cause=failure.cause)
            return
        # Kept apart from the memory of builds: a network fault must not make a broken commit look new.
        refusals = recall(self._home, f"{tracked.id}-refused")
        keep(self._home, tracked.id, memory)
        refusals.begin(failure.cause or failure.message)
        is_news = not refusals.has_given_up or self._settings.force
        notify = refusals.note_failure(failure.cause)
        keep(self._home, f"{tracked.id}-refused", refusals)
        if is_news:
            yield Event("failed", str(tracked), detail, cause=failure.cause, notify=notify)

    def _collect(self) -> Iterator[Event]:
        poller, answered = Poller(self._tracker), time.monotonic()
        while self._waiting:
            records = {}
            for tracked_id, (_, run) in list(self._waiting.items()):
                try:
                    records[tracked_id] = (run, run.read())
                except files.DamagedFileError:
                    del self._waiting[tracked_id]
                    keep(self._home, tracked_id, Memory())
            try:
                states = poller.news(list(records.values()))
                if states is not None:
                    yield from self._advance(records, states)
                    answered = time.monotonic()
            except UnreachableError:
                if time.monotonic() - answered > PATIENCE_SECONDS or not self._settings.wait:
                    raise
            if not self._settings.wait or not self._waiting:
                return
            poller.pause()

    def _advance(self, records: dict[str, tuple[Run, RunRecord]], states: JobStates) -> Iterator[Event]:
        for tracked_id, (run, record) in records.items():
            status = self._tracker.advance(self._tracker.observe(run, record, states), states)
            if status.is_final:
                yield self._ended(self._waiting.pop(tracked_id)[0], status)
            elif status.cause:
                del self._waiting[tracked_id]  # Held. A later sync looks again.

    def _ended(self, tracked: Tracked, status: Status) -> Event:
        if status.state == "installed":
            keep(self._home, tracked.id, Memory())
            done = status.run.installed()
            packages = done.packages if done else []
            version = next(
                (each.version for each in packages if each.requested),
                "".join(each.version for each in packages[-1:]),
            )
            detail = f"version {version} is installed"
            if tracked.request.has_install_files:
                detail = f"{counted(sum(not each.unchanged for each in packages), 'package')} installed"
            return Event("installed", str(tracked), detail, status.run.id, notify=True)
        if status.cause == "superseded":
            keep(self._home, tracked.id, Memory())
            return Event("installed", str(tracked), "a later request has installed it", status.run.id)
        memory, outcome = recall(self._home, tracked.id), status.record.outcome
        assert outcome
        notify = memory.note_failure(status.cause)
        keep(self._home, tracked.id, memory)
        evidence = [f"  {line.text}" for line in outcome.evidence]
        lines = [outcome.summary or status.state, *evidence, outcome.fix, "The env is unchanged."]
        return Event(
            "failed", str(tracked), "\n".join(filter(None, lines)), status.run.id, status.cause, notify
        )


def _refuse_to_replace_editables(plan: Plan) -> None:
    """A manifest can name a package that somebody is working on in this env."""
    for node in plan.graph.change:
        record = install_record(plan.env.layout, node.name)
        if record and record.request.get("editable"):
            raise HpcbuildError(
                f"{record.package} is an editable install, which sync leaves alone",
                fix="Rebuild it with `hpcbuild submit -e`, or uninstall it so that sync takes over.",
                cause="install-conflict",
            )


def advance_other_runs(probes: Probes) -> Iterator[Event]:
    """Advance the detached runs, which may be waiting for a retry, or for their install on the login node."""
    tracker = Tracker(probes.home, probes.say)
    watched = {
        (files.read_json_if_sound(p) or {}).get("run") for p in (probes.home.state / "sync").glob("*.json")
    }
    runs = [
        (run, record)
        for run, record in read_all(probes.home)[0]
        if not record.outcome and run.id not in watched
    ]
    waited_for_us = {run.id for run, _ in runs if not run.installed()}
    states = tracker.ask(runs)
    for run, record in runs:
        status = tracker.advance(tracker.observe(run, record, states), states)
        if status.state == "installed" and run.id in waited_for_us:
            yield Event("installed", f"{record.package} in {record.env}", "its build had finished", run.id)
