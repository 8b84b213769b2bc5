"""A run's files. Reading them changes nothing and needs no heavy import, since `status` reads thousands."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.run import RunRecord, StageRecord
from orchestrator.payload.base import files, typed_json
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.records.spec import Installed
from orchestrator.payload.records.starts import Starts
from orchestrator.runs import migration


def run_ids(home: Home) -> list[str]:
    try:
        return sorted(name for name in os.listdir(home.runs) if not name.startswith("."))
    except FileNotFoundError:
        return []


def read_all(home: Home) -> tuple[list[tuple[Run, RunRecord]], list[files.DamagedFileError]]:
    """Return the runs, oldest first, and apart from them the records that cannot be read."""
    sound, damaged = [], []
    for run in (Run(home.runs / name) for name in run_ids(home)):
        try:
            sound.append((run, run.read()))
        except files.DamagedFileError as error:
            damaged.append(error)
    return sorted(sound, key=lambda pair: pair[1].created), damaged


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def find(cls, home: Home, prefix: str | None) -> Run:
        """Return the run whose id starts with `prefix`, or the newest if there is no prefix."""
        runs = [cls(home.runs / name) for name in run_ids(home) if name.startswith(prefix or "")]
        if not runs:
            what = f"no run starts with '{prefix}'" if prefix else "there are no runs yet"
            raise InputError(what, fix="`hpcbuild status` lists runs, and `hpcbuild submit` starts one.")
        if prefix and len(runs) > 1:
            names = ", ".join(run.id for run in runs[:6])
            raise InputError(f"several runs start with '{prefix}': {names}", fix="Give more of the id.")
        return max(runs, key=Run._created)

    def _created(self) -> float:
        try:
            return self.read().created
        except files.DamagedFileError:
            return 0

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def first_try(self) -> Path:
        """Where a retry puts the files of the try before it."""
        return self.folder / "first-try"

    def lock(self, patience: float = 600) -> Lock:
        return Lock(self.folder / ".lock", patience, outwait_silence=True)

    def read(self) -> RunRecord:
        path = self.folder / "run.json"
        values = files.read_json(path)
        if values is None:
            raise files.DamagedFileError(path, "is missing")
        try:
            return typed_json.load(RunRecord, migration.run_record(values))
        except ValueError:
            raise files.DamagedFileError(path, "is damaged (a field is missing or wrong)") from None

    def write(self, record: RunRecord) -> None:
        typed_json.write(self.folder / "run.json", record)

    def script(self, stage: str) -> Path:
        return self.folder / f"{stage}.sbatch"

    def logs(self, stages: list[StageRecord]) -> list[Path]:
        paths = (self.folder / f"{task}.log" for stage in stages for task in stage.task_names)
        return [path for path in paths if path.exists()]

    def progress_lines(self, stages: list[StageRecord]) -> list[str]:
        """Return the lines that the stages' jobs have reported so far."""
        lines = []
        for stage in stages:
            for task in stage.task_names:
                with contextlib.suppress(OSError):
                    lines += (self.folder / f"{task}.progress").read_text(errors="replace").splitlines()
        return lines

    def exit_status(self, stage: StageRecord) -> int | None:
        """Return what the script itself recorded; None until all its tasks have, or one has failed."""
        results = [
            typed_json.read_if_sound(self.folder / f"{task}.result", _Result) for task in stage.task_names
        ]
        failures = [result.status for result in results if result and result.status]
        if failures:
            return failures[0]
        return None if None in results else 0

    def starts(self) -> Starts | None:
        return typed_json.read_if_sound(self.folder / "starts.json", Starts)

    def installed(self) -> Installed | None:
        values = files.read_json_if_sound(self.folder / "installed.json")
        try:
            return typed_json.load(Installed, migration.installed(values, self.folder)) if values else None
        except ValueError:
            return None


@dataclass(frozen=True)
class _Result:
    status: int
