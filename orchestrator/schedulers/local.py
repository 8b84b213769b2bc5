"""Jobs as detached processes on this machine. Each has a numbered folder that records its life."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.model.run import JobId, JobState
from orchestrator.payload.base import files, slurm
from orchestrator.payload.base.lock import pid_space, start_time
from orchestrator.schedulers.base import ScriptSyntax, Trial, active
from orchestrator.schedulers.environment import slurm_environment

if TYPE_CHECKING:
    from orchestrator.config.site import Site
    from orchestrator.model.facts import Cluster
    from orchestrator.model.plan import Plan, Stage

_ENDINGS = {
    "COMPLETED": JobState("completed", "COMPLETED"),
    "FAILED": JobState("failed", "FAILED"),
    "CANCELLED": JobState("cancelled", "CANCELLED"),
    "KILLED": JobState("failed", "KILLED", cause="node-failure"),
}
_KILL_WAIT_SECONDS = 30
_HEARTBEAT_SECONDS = 5
# Allows for clocks that differ, when the job runs on another machine that shares this folder.
_SILENCE_SECONDS = 600
# Finds this copy of hpcbuild even where it runs from a checkout, without being installed.
_RUNNER = f"import sys; sys.path.append({str(Path(__file__).parents[2])!a}); import {__name__} as m; m.main()"


class Local:
    syntax = ScriptSyntax(directive="", submit_command="bash", task_variable="", restart_variable="")

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def describe(self, site: Site) -> Cluster:
        from orchestrator.model.facts import Cluster
        from orchestrator.schedulers.resources import probe_local_gpus

        return Cluster(local_gpus=tuple(probe_local_gpus()))

    def accounts(self, stage: Stage) -> list[str]:
        return []

    def options(self, plan: Plan, stage: Stage, log: Path) -> list[str]:
        return []

    def trial(self, site: Site, stage: Stage) -> Trial:
        return Trial(wait=0)

    def submit(
        self,
        job: JobId,
        script: Path,
        after_ok: Sequence[JobId],
        after_any: Sequence[JobId],
        seconds: int | None,
        tasks: int | None = None,
    ) -> JobId:
        assert not after_ok, "a local run is one job"
        folder = self._new_folder()
        waits = [word for other in after_any for word in (other.name, other.id)]
        with open(script.with_suffix(".log"), "ab") as log:
            runner = subprocess.Popen(
                [sys.executable, "-c", _RUNNER, str(folder), str(script), *waits],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={**slurm_environment(), **slurm.allocation_variables()},
                start_new_session=True,
            )
        process = {"pid": runner.pid, "started": start_time(runner.pid), "pid_space": pid_space()}
        files.write_json(
            folder / "job.json",
            {"name": job.name, "host": os.uname().nodename, "waits": bool(waits), **process},
        )
        runner.returncode = 0  # It outlives this process, which must not be warned about it.
        return JobId(job.name, folder.name)

    def _new_folder(self) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        while True:
            numbers = (int(name) for name in os.listdir(self._folder) if name.isdecimal())
            folder = self._folder / str(max(numbers, default=0) + 1)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder

    def find(self, job: JobId) -> JobId | None:
        for record in self._folder.glob("*/job.json"):
            if (files.read_json_if_sound(record) or {}).get("name") == job.name:
                return JobId(job.name, record.parent.name)
        return None

    def query(self, jobs: Sequence[JobId], look_back: Sequence[JobId] = ()) -> dict[str, JobState]:
        states = {job.name: self._state(job) for job in jobs}
        return {name: state for name, state in states.items() if state}

    def _state(self, job: JobId) -> JobState | None:
        folder = self._folder / job.id
        record = files.read_json_if_sound(folder / "job.json")
        if not record or record.get("name") != job.name or not {"host", "pid_space", "pid"} <= set(record):
            return None
        if record["pid_space"] == pid_space():
            alive = start_time(record["pid"]) == record.get("started")
        else:
            is_elsewhere = record["host"] != os.uname().nodename
            alive = is_elsewhere and time.time() - folder.stat().st_mtime < _SILENCE_SECONDS
        if ending := files.read_json_if_sound(folder / "ended.json"):
            return _ENDINGS.get(str(ending.get("state")), _ENDINGS["FAILED"])
        if not alive:
            return _ENDINGS["CANCELLED" if (folder / "cancel").exists() else "KILLED"]
        if record.get("waits") and not (folder / "started").exists():
            return JobState("waiting", "PENDING", "Dependency")
        return JobState("running", "RUNNING")

    def cancel(self, jobs: Sequence[JobId]) -> None:
        """By a mark that the job's runner looks for, which works from any machine."""
        for job in active(jobs, self.query(jobs)):
            (self._folder / job.id / "cancel").touch()

    def forget(self, jobs: Sequence[JobId]) -> None:
        for job in jobs:
            if job.id and self._state(job):
                files.remove(self._folder / job.id)


def _run_job(folder: Path, script: Path, waits: list[JobId]) -> None:
    mark = folder / "cancel"
    signal.signal(signal.SIGTERM, lambda *_: mark.touch())
    threading.Thread(target=_beat, args=[folder], daemon=True).start()
    while not mark.exists() and active(waits, Local(folder.parent).query(waits)):
        time.sleep(0.2)
    (folder / "started").touch()
    status = 1 if mark.exists() else _run_until_marked(script, mark)
    state = "COMPLETED" if status == 0 else "CANCELLED" if mark.exists() else "FAILED"
    files.write_json(folder / "ended.json", {"state": state})


def _run_until_marked(script: Path, mark: Path) -> int:
    child = subprocess.Popen(interpreter_of(script), cwd=script.parent)
    while not mark.exists():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.wait(0.2)
    os.killpg(0, signal.SIGTERM)
    try:
        return child.wait(_KILL_WAIT_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(0, signal.SIGKILL)  # This process too; the mark tells how the job ended.
        raise


def _beat(folder: Path) -> None:
    while True:
        time.sleep(_HEARTBEAT_SECONDS)
        with contextlib.suppress(OSError):
            os.utime(folder)


def interpreter_of(script: Path) -> list[str]:
    """The command that runs `script` even from a file system mounted noexec."""
    with open(script, errors="replace") as stream:
        return [*stream.readline()[2:].split(), str(script)]


def main() -> None:
    _run_job(
        Path(sys.argv[1]), Path(sys.argv[2]), [JobId(*pair) for pair in zip(sys.argv[3::2], sys.argv[4::2])]
    )
