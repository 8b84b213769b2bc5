"""How each schedule is doing: its record, set against its table and what its script has written."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.payload.base.files import DamagedFileError
from orchestrator.payload.base.lock import start_time
from orchestrator.rebuilds.schedule import entries, timing
from orchestrator.rebuilds.schedule.entries import CronEntry
from orchestrator.rebuilds.schedule.records import Firing, Folder, Schedule
from orchestrator.rebuilds.schedule.tables import CRONTAB, METHODS, SCRONTAB, CronJob, Table

# How late a run may be before it counts as missed. A scrontab entry waits in the queue like any job.
GRACE_SECONDS = {CRONTAB: 600, SCRONTAB: 3600}
_ADD_AGAIN = "`hpcbuild schedule add`, with the same name and options, puts it back."


@dataclass(frozen=True)
class Sighting:
    """What one table showed. `holder` is empty if it could not be read."""

    holder: str = ""
    entries: dict[str, CronEntry] = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class Report:
    name: str
    state: str
    """active, running, elsewhere, stopped, disabled, missing, unknown, unrecorded or damaged."""
    detail: str = ""
    method: str | None = None
    holder: str | None = None
    when: str | None = None
    manifest: str | None = None
    next_run: datetime | None = None
    last: Firing | None = None
    """It has no `ended` if it is still running or was killed."""
    last_failure: Firing | None = None
    log: str | None = None


def reports(home: Home) -> list[Report]:
    sightings = {method: _look_at(Table(method)) for method in METHODS}
    found = []
    for folder in Folder.all(home):
        try:
            schedule = folder.schedule()
            if schedule:
                sighting = sightings[schedule.method]
                found.append(assess(schedule, folder, sighting, _jobs(schedule, sighting), time.time()))
        except (DamagedFileError, InputError) as error:
            found.append(Report(folder.path.name, "damaged", f"{error}. Add the schedule again."))
    recorded = {(report.name, report.method, report.holder) for report in found}
    for method, sighting in sightings.items():
        for name, entry in sighting.entries.items():
            if (name, method, sighting.holder) not in recorded:
                detail = f"It runs {entry.command}, but {home.state} has no record of this entry."
                found.append(Report(name, "unrecorded", detail, method, sighting.holder, entry.when))
    return found


def assess(
    schedule: Schedule, folder: Folder, sighting: Sighting, jobs: Sequence[CronJob] | None, now: float
) -> Report:
    """`jobs` is None if Slurm was not asked, or did not answer."""
    here = sighting.holder == schedule.holder
    entry = sighting.entries.get(schedule.name) if here else None
    when = entry.when if entry else schedule.when  # The user may have changed the time by hand.
    zone = timing.zone(schedule.timezone)
    last = _last_firing(folder)
    report = Report(
        name=schedule.name,
        state="active",
        method=schedule.method,
        holder=schedule.holder,
        when=when,
        manifest=schedule.manifest,
        next_run=timing.next_run(when, now, zone),
        last=last,
        last_failure=folder.firing("failed"),
        log=str(folder.log),
    )
    if here and (fault := _fault(schedule, folder, entry, jobs)):
        return replace(report, state=fault[0], detail=fault[1], next_run=None)
    if here and last and last.ended is None and _is_running(schedule, last, jobs):
        return replace(report, state="running")
    # scrontab skips the times that pass during a run, so count from the run's end.
    due = timing.next_run(when, max(schedule.added, last.ended or last.started if last else 0), zone)
    if due and now - due.timestamp() > GRACE_SECONDS[schedule.method]:
        why = _why_late(schedule, folder, jobs)
        return replace(report, state="stopped", detail=f"It did not run at {due:%Y-%m-%d %H:%M %Z}. {why}")
    if sighting.error:
        return replace(report, state="unknown", detail=sighting.error)
    if not here:
        return replace(report, state="elsewhere", detail=f"Only {schedule.holder} can show the entry itself.")
    return report


def calls(entry: CronEntry, folder: Folder) -> bool:
    return entries.command_for(folder.script) in entry.command


def _look_at(table: Table) -> Sighting:
    try:
        return Sighting(entries=entries.find(table.read()), holder=table.holder())
    except HpcbuildError as error:
        return Sighting(error=error.message)


def _jobs(schedule: Schedule, sighting: Sighting) -> list[CronJob] | None:
    if schedule.method != SCRONTAB or schedule.holder != sighting.holder:
        return None
    try:
        return Table(SCRONTAB).jobs(schedule.name)
    except HpcbuildError:
        return None


def _last_firing(folder: Folder) -> Firing | None:
    started, ended = folder.firing("started"), folder.firing("ended")
    if started and ended and ended.ended and ended.ended >= started.started:
        return ended
    return started or ended


def _fault(
    schedule: Schedule, folder: Folder, entry: CronEntry | None, jobs: Sequence[CronJob] | None
) -> tuple[str, str] | None:
    if entry is None:
        return "missing", f"The entry is no longer in your {schedule.method}. {_ADD_AGAIN}"
    if not calls(entry, folder):
        return "missing", f"The entry of this name now runs {entry.command}. {_ADD_AGAIN}"
    if entry.disabled_by_slurm:
        return "disabled", f"Slurm disabled the entry when its job was cancelled. {_ADD_AGAIN}"
    if entry.prefix:
        return "disabled", f"The entry is commented out. {_ADD_AGAIN}"
    if not folder.script.is_file():
        return "stopped", f"{folder.script} is gone. {_ADD_AGAIN}"
    if jobs is not None and not jobs:
        return "stopped", f"Slurm has no job for the entry. {_ADD_AGAIN}"
    return None


def _is_running(schedule: Schedule, firing: Firing, jobs: Sequence[CronJob] | None) -> bool:
    if schedule.method == SCRONTAB:
        return any(job.state != "PENDING" for job in jobs or ())
    return start_time(firing.pid) is not None


def _why_late(schedule: Schedule, folder: Folder, jobs: Sequence[CronJob] | None) -> str:
    if jobs and jobs[0].state == "PENDING" and jobs[0].reason != "BeginTime":
        return f"Its job {jobs[0].id} is pending ({jobs[0].reason})."
    daemon = "Slurm" if schedule.method == SCRONTAB else "cron"
    return f"Check that {daemon} runs on {schedule.holder}, and look for errors in {folder.login_log}."
