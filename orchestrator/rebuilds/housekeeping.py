"""Removing old runs, and the snapshots that only they used."""

from __future__ import annotations

import time

from orchestrator.home import Home
from orchestrator.payload.base import files
from orchestrator.runs.folder import read_all
from orchestrator.schedulers.choice import local_scheduler

# However old they are, the newest runs are kept to look at.
_ALWAYS_KEPT = 20


def prune_runs(home: Home, max_age: float) -> None:
    runs, _ = read_all(home)
    cutoff = time.time() - max_age
    for run, record in runs[:-_ALWAYS_KEPT]:
        if record.outcome and record.outcome.time < cutoff:
            if record.scheduler == "local":
                local_scheduler(home).forget(record.jobs)
            doomed = files.aside(run.folder)
            files.rename(run.folder, doomed)
            files.remove(doomed)
    if all(record.outcome for _, record in runs):
        for path in home.snapshots.glob("*"):
            if path.stat().st_mtime < cutoff:
                files.remove(path)
