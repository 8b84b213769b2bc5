"""The folder that each schedule has in hpcbuild's state: its record, script, log and results."""

from __future__ import annotations

import contextlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal, Optional, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from orchestrator.home import Home
from orchestrator.payload.base import files

_Moment = Annotated[float, Field(ge=0, lt=1e11)]
_Stored = TypeVar("_Stored")


@dataclass(frozen=True)
class Schedule:
    name: str
    method: Literal["crontab", "scrontab"]
    holder: str
    """The login node that has the crontab, or the cluster that has the scrontab."""
    when: str
    timezone: Optional[str]
    manifest: Optional[str]
    added: _Moment


@dataclass(frozen=True)
class Firing:
    """One run of the script, which writes these itself."""

    started: _Moment
    pid: int
    ended: Optional[_Moment] = None
    status: Optional[int] = None


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def of(cls, home: Home, name: str) -> Folder:
        return cls(home.state / "schedules" / name)

    @classmethod
    def all(cls, home: Home) -> list[Folder]:
        return [cls(record.parent) for record in sorted(home.state.glob("schedules/*/schedule.json"))]

    @property
    def record(self) -> Path:
        return self.path / "schedule.json"

    @property
    def script(self) -> Path:
        return self.path / "run.sh"

    @property
    def log(self) -> Path:
        return self.path / "sync.log"

    @property
    def login_log(self) -> Path:
        return self.path / "login.log"

    def save(self, schedule: Schedule) -> None:
        files.write_json(self.record, asdict(schedule))

    def schedule(self) -> Schedule | None:
        """Raises DamagedFileError."""
        return _load(self.record, Schedule)

    def schedule_if_sound(self) -> Schedule | None:
        with contextlib.suppress(files.DamagedFileError):
            return self.schedule()
        return None

    def firing(self, which: Literal["started", "ended", "failed"]) -> Firing | None:
        """The latest run that did so."""
        with contextlib.suppress(files.DamagedFileError):
            return _load(self.path / f"{which}.json", Firing)
        return None

    def clear(self) -> None:
        """Remove all that hpcbuild wrote but the log."""
        for name in ("started", "ended", "failed"):
            files.remove(self.path / f"{name}.json")
        for path in (self.script, self.login_log, self.record):
            files.remove(path)
        with contextlib.suppress(OSError):
            self.path.rmdir()


def _load(path: Path, kind: type[_Stored]) -> _Stored | None:
    record = files.read_json(path)
    try:
        return None if record is None else TypeAdapter(kind).validate_python(record)
    except ValidationError as error:
        problem = error.errors()[0]
        raise files.DamagedFileError(path, f"is damaged ({problem['loc'][0]}: {problem['msg']})") from None
