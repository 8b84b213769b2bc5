"""What runs and envs still need, and pruning the rest: the store, the downloads and old runs."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from orchestrator.config.site import expand_path
from orchestrator.env import HOST
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.run import RunRecord
from orchestrator.payload.base import ownership
from orchestrator.payload.records.entry import Entry
from orchestrator.runs.folder import Run, read_all
from orchestrator.runs.submitting import saved_site
from orchestrator.schedulers.choice import local_scheduler
from orchestrator.store import downloads, entries, envs
from orchestrator.store.entries import Store, size_of

# However old they are, the newest runs are kept to look at.
_RUNS_ALWAYS_KEPT = 20
# A submit takes its snapshot before it saves its run, and may download for this many seconds in between.
_LONGEST_SUBMIT = 86400
# What is written into a run's folder after its launch. TASK is the name of one of its jobs.
_RESULTS = (
    "run.json",
    "limits.json",
    "installed.json",
    "checked-*.json",
    "TASK.log",
    "TASK.log.[0-9]*",
    "TASK.progress",
    "TASK.result",
    "TASK.*.events",
    "first-try/TASK.*",
)
# What earlier releases wrote at the launch, with no inventory.
_EARLIER_INPUTS = ("plan.json", "job.json", "shell.sh", "payload", "dependencies")


def after_run(home: Home, run: Run, record: RunRecord) -> None:
    """Mark the run's entries as used, and keep the store and the snapshots within the site's limit."""
    done = run.installed()
    used = [Path(package.entry) for package in (done.packages if done else []) if package.entry]
    for entry in used:
        entries.touch(entry)
    site = None if record.cached else saved_site(run)
    if site is None:
        return
    with contextlib.suppress(HpcbuildError, OSError):
        home = home.with_large_files_in(expand_path(site.storage.large))
        store, limit = Store.of(home, site), site.storage.store_size << 20
        room = limit - sum(map(size_of, store.entries()))
        if room < 0:
            room += sum(map(size_of, store.prune(limit, _needed_entries(home))))
        snapshots = downloads.snapshots(home)
        if sum(each.size for each in snapshots) > room:
            in_use = [_plan_text(run), *_unfinished_plans(home), *_awaiting_their_runs(home, snapshots)]
            downloads.prune(snapshots, room, in_use)


def _awaiting_their_runs(home: Home, snapshots: list[downloads.CachedDownload]) -> list[str]:
    """Return the snapshots that were used lately, and by no run that has been saved since."""
    cutoff = time.time() - _LONGEST_SUBMIT
    plans = [
        (record.created, _plan_text(run)) for run, record in read_all(home)[0] if record.created > cutoff
    ]
    awaiting = []
    for each in snapshots:
        later_plans = [text for created, text in plans if created >= each.last_used]
        if each.last_used > cutoff and not each.is_named_in(later_plans):
            awaiting.append(str(each.path))
    return awaiting


def prune(
    home: Home, store: Store, limit: int, dry_run: bool
) -> tuple[list[Entry], list[downloads.CachedDownload]]:
    """Prune the store to `limit` bytes, and then the downloads to what is left of that."""
    before = store.entries()
    removed = store.prune(limit, _needed_entries(home), dry_run)
    kept = [entry for entry in before if entry not in removed]
    in_use = [*_unfinished_plans(home), *envs.library_search_paths(home)]
    for record in envs.present_and_restorable(home):
        in_use += record.run_time
    for entry in kept:
        in_use += entry.record.tool_folders
        if entry.module_file.exists():
            in_use.append(entry.module_file.read_text("utf-8", "replace"))
    room = limit - sum(map(size_of, kept))
    return removed, downloads.prune(downloads.downloads(home), room, in_use, dry_run)


def prune_runs(home: Home, max_age: float) -> None:
    """Remove old runs, and old snapshots that no unfinished run needs."""
    cutoff = time.time() - max_age
    for run, record in read_all(home)[0][:-_RUNS_ALWAYS_KEPT]:
        if record.outcome and record.outcome.time < cutoff:
            is_gone = ownership.discard(run.folder, _inventory(run, record))
            if is_gone and record.scheduler == "local":
                local_scheduler(home).forget(record.jobs)
    in_snapshots = [each for each in downloads.downloads(home) if each.path.parent == home.snapshots]
    old = [each for each in in_snapshots if each.last_used < cutoff]
    if old:
        downloads.prune(old, 0, _unfinished_plans(home))


def _inventory(run: Run, record: RunRecord) -> ownership.Inventory:
    inventory = ownership.read(run.folder)
    if not inventory:
        inputs = [run.script(stage.name) for stage in record.stages]
        for name in _EARLIER_INPUTS:
            inputs += ownership.contents(run.folder / name)
        inventory = ownership.take_older(run.folder, inputs, run.folder / "run.json")
    results: set[Path] = set()
    for task in [task for stage in record.stages_and_helpers for task in stage.task_names]:
        for pattern in _RESULTS:
            results.update(run.folder.glob(pattern.replace("TASK", task)))
    return {**inventory, **ownership.take(run.folder, results, checksums=False)}


def _plan_text(run: Run) -> str:
    return HOST.read(run.folder / "plan.json").decode(errors="replace")


def _unfinished_plans(home: Home) -> list[str]:
    """A run whose record is damaged may have jobs too."""
    sound, damaged = read_all(home)
    runs = [run for run, record in sound if record.outcome is None]
    runs += [Run(error.path.parent) for error in damaged]
    return list(map(_plan_text, runs))


def _needed_entries(home: Home) -> set[str]:
    needed = [record.entry for record in envs.present_and_restorable(home)]
    for _, record in read_all(home)[0]:
        if record.outcome is None:
            needed += [package.entry for package in record.packages]
    return set(filter(None, needed))
