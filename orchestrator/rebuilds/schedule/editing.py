"""Adding and removing schedules."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator import process
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.payload.base import files
from orchestrator.payload.base.lock import Lock, LockBusyError
from orchestrator.rebuilds.schedule import entries, health
from orchestrator.rebuilds.schedule.drafting import Draft
from orchestrator.rebuilds.schedule.records import Folder, Schedule
from orchestrator.rebuilds.schedule.tables import METHODS, Table
from orchestrator.text import did_you_mean

_LOCK_SECONDS = 300
_TRIAL_SECONDS = 120


@dataclass(frozen=True)
class TableChange:
    name: str
    existed: bool
    backup: Path | None


def add(home: Home, draft: Draft) -> TableChange:
    """If the trial fails or the table is refused, an earlier schedule of that name stays as it was."""
    schedule, folder = draft.schedule, draft.folder
    with _editing(home) as backups:
        earlier = folder.schedule_if_sound()
        if earlier:
            _require_held_here(earlier)
        with files.replacing(folder.script) as script:
            files.write_text(script, draft.script, mode=0o600)
            _try_in_bare_environment(script)
            backup = Table(schedule.method).put(schedule.name, draft.block, backups)
        folder.save(schedule)
        if earlier and earlier.method != schedule.method:
            _take_out(Table(earlier.method), folder, backups)
    return TableChange(schedule.name, earlier is not None, backup)


def remove(home: Home, name: str | None, force: bool = False) -> TableChange:
    """With no name, the only schedule. `force` forgets one whose table is out of reach."""
    name = _only_name(home) if name is None else name
    entries.require_valid_name(name)
    folder = Folder.of(home, name)
    with _editing(home) as backups:
        schedule, backup = folder.schedule_if_sound(), None
        if schedule:
            with contextlib.suppress(HpcbuildError) if force else contextlib.nullcontext():
                table = Table(schedule.method)
                backup = _take_out(table, folder, backups)
                if backup and table.holder() != schedule.holder:
                    return TableChange(name, True, backup)  # A stray copy; the schedule itself goes on.
                _require_held_here(schedule)
        else:
            backup = _take_out_unrecorded(home, folder, backups, force)
        folder.clear()
    return TableChange(name, True, backup)


def _require_held_here(schedule: Schedule) -> None:
    here = Table(schedule.method).holder()
    if schedule.holder != here:
        raise HpcbuildError(
            f"schedule {schedule.name} is in your {schedule.method} on {schedule.holder}, and this is {here}",
            fix=f"Log in to {schedule.holder} and run the command there. If it is gone for good, "
            f"`hpcbuild schedule remove --force {schedule.name}` forgets the schedule.",
        )


@contextlib.contextmanager
def _editing(home: Home) -> Iterator[Path]:
    """Hold the lock on the tables, and yield the folder for their backups."""
    try:
        with Lock(home.state / "schedules.lock", patience=_LOCK_SECONDS):
            yield home.state / "table-backups"
    except LockBusyError as error:
        raise HpcbuildError(str(error), fix="Try again when that command has ended.") from None
    except OSError as error:
        raise HpcbuildError(
            f"cannot write under {home.state}: {error.strerror}", fix="Check its permissions and your quota."
        ) from None


def _try_in_bare_environment(script: Path) -> None:
    """Find out now, and not tonight, whether hpcbuild starts with only what cron provides."""
    bare = {name: os.environ[name] for name in ("HOME", "LOGNAME") if name in os.environ}
    trial = process.run(
        ["bash", "-l", script, "trial"], env={**bare, "PATH": "/usr/bin:/bin"}, timeout=_TRIAL_SECONDS
    )
    if not (trial.ok and "hpcbuild starts" in trial.stdout):
        raise HpcbuildError(
            f"hpcbuild does not start in a fresh login shell, as a schedule needs: {trial.complaint()}",
            fix="Have ~/.bash_profile load any module that hpcbuild's Python needs, and let it start "
            "another shell only when interactive.",
        )


def _take_out(table: Table, folder: Folder, backups: Path) -> Path | None:
    entry = entries.find(table.read()).get(folder.path.name)
    if entry and not health.calls(entry, folder):
        return None  # It was added again from another HPCBUILD_HOME, which owns it now.
    return table.put(folder.path.name, "", backups)


def _take_out_unrecorded(home: Home, folder: Folder, backups: Path, force: bool) -> Path | None:
    """The record is lost or damaged, so look in both tables."""
    name, backup = folder.path.name, None
    known = {other.path.name for other in Folder.all(home)}
    for table in map(Table, METHODS):
        try:
            names = entries.find(table.read())
        except HpcbuildError:
            continue
        known.update(names)
        if name in names:
            backup = table.put(name, "", backups)
    if name not in known:
        raise InputError(f"there is no schedule named {name!r}", fix=did_you_mean(name, known))
    if backup is None and not force:
        raise HpcbuildError(
            f"{folder.record} cannot be read, and no table within reach holds {name}",
            fix="Run the command on the login node that has the entry, or add --force to forget it.",
        )
    return backup


def _only_name(home: Home) -> str:
    names = sorted({report.name for report in health.reports(home)})
    if not names:
        raise InputError("there is no schedule to remove", fix="`hpcbuild schedule add` makes one.")
    if len(names) > 1:
        raise InputError("there are several schedules", fix=f"Name one of: {', '.join(names)}.")
    return names[0]
