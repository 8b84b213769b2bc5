"""A folder for torch's first-use builds that no other live job has.

torch guards a build with a `lock` file that a killed job leaves behind, and then waits for it for ever. So a folder
is lent to one job at a time. The next job keeps the finished builds, and removes the locks.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from orchestrator.payload.base import files, slurm
from orchestrator.payload.base.lock import Lock, start_time

# Slurm is asked about each folder's job, so a large array must not add one for every task.
_MOST_FOLDERS = 4


def borrow_folder(parent: Path) -> Path:
    """Return a folder for this job, or for this terminal session outside a job."""
    job, session = slurm.this_job(), os.getsid(0) or os.getppid()
    me = {"job": job, "restart": os.environ.get("SLURM_RESTART_COUNT", "0")}
    if not job:
        me = {"session": str(session), "started": start_time(session) or ""}
    pool = "job" if job else os.uname().nodename
    folders = [parent / f"{pool}-{number}" for number in range(_MOST_FOLDERS)]
    holders = {folder: _holder(folder) for folder in folders}
    for folder, holder in holders.items():
        if holder == me:
            return folder
    for folder, holder in holders.items():
        if _has_ended(holder, job) and _take(folder, holder, me):
            return folder
    return Path(tempfile.mkdtemp(prefix="hpcbuild-extensions-"))


def _holder(folder: Path) -> dict[str, str]:
    return dict((files.read_json_if_sound(folder / "holder.json") or {}).get("holder", {}))


def _has_ended(holder: dict[str, str], my_job: str) -> bool:
    if "job" in holder:
        # The same job with another count of restarts has been requeued.
        return holder["job"] == my_job or slurm.has_processes(holder["job"], is_mine=True) is False
    return "session" not in holder or start_time(int(holder["session"])) != holder["started"]


def _take(folder: Path, ended: dict[str, str], me: dict[str, str]) -> bool:
    """Return whether the folder is ours now. Another job may have been quicker."""
    folder.mkdir(parents=True, exist_ok=True)
    with Lock(folder.with_name(f".{folder.name}.lock")):
        if _holder(folder) == ended:
            for stale in folder.glob("*/lock"):
                if stale.is_file() and not stale.stat().st_size:  # torch's are empty.
                    stale.unlink()
            files.write_json(folder / "holder.json", {"holder": me})
        return _holder(folder) == me
