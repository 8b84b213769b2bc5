"""What runs and envs still need, and pruning the rest of the store and the downloads."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.run import RunRecord
from orchestrator.payload.base import files
from orchestrator.payload.records.entry import Entry
from orchestrator.runs.folder import Run, read_all
from orchestrator.runs.submitting import saved_site
from orchestrator.store import downloads, entries, envs
from orchestrator.store.entries import Store, size_of


def after_install(home: Home, run: Run, record: RunRecord) -> None:
    """Mark the run's entries as used, and keep the store within the site's limit."""
    files.remove(run.folder / "dependencies")  # Runs of hpcbuild 0.1 kept copies.
    done = run.installed()
    used = [Path(package.entry) for package in (done.packages if done else []) if package.entry]
    for entry in used:
        entries.touch(entry)
    site = saved_site(run) if used and not record.cached else None
    if site:
        with contextlib.suppress(HpcbuildError, OSError):
            store, limit = Store(used[0].parent.parent), site.storage.store_size << 20
            if sum(map(size_of, store.entries())) > limit:
                store.prune(limit, _needed_entries(home))


def prune(
    home: Home, store: Store, limit: int, dry_run: bool
) -> tuple[list[Entry], list[downloads.CachedDownload]]:
    """Prune the store to `limit` bytes, and then the downloads to what is left of that."""
    before = store.entries()
    removed = store.prune(limit, _needed_entries(home), dry_run)
    kept = [entry for entry in before if entry not in removed]
    in_use = [folder for entry in kept for folder in entry.record.tool_folders]
    for record in envs.present_and_restorable(home):
        in_use += record.run_time
    for entry in kept:
        if entry.module_file.exists():
            in_use.append(entry.module_file.read_text("utf-8", "replace"))
    for run, _ in _unfinished(home):
        in_use.append(json.dumps(files.read_json_if_sound(run.folder / "plan.json"), ensure_ascii=False))
    return removed, downloads.prune(home, limit - sum(map(size_of, kept)), in_use, dry_run)


def _unfinished(home: Home) -> list[tuple[Run, RunRecord]]:
    return [(run, record) for run, record in read_all(home)[0] if record.outcome is None]


def _needed_entries(home: Home) -> set[str]:
    needed = [record.entry for record in envs.present_and_restorable(home)]
    for _, record in _unfinished(home):
        needed += [package.entry for package in record.packages]
    return set(filter(None, needed))
