"""What the rest of hpcbuild knows of a scheduler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

ENDED = frozenset(
    [
        "COMPLETED",
        "FAILED",
        "CANCELLED",
        "TIMEOUT",
        "OUT_OF_MEMORY",
        "NODE_FAIL",
        "BOOT_FAIL",
        "DEADLINE",
        "PREEMPTED",
    ]
)


class Job(NamedTuple):
    """Ids are reused, so a job is known by its id together with its unique name."""

    name: str
    id: str = ""
    """Empty until the scheduler has confirmed it."""
    cluster: str = ""
    user: str = ""


class JobState(NamedTuple):
    state: str
    """In Slurm's words."""
    reason: str = ""
    expected_start: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def is_waiting(self) -> bool:
        return self.state in (
            "PENDING",
            "REQUEUED",
            "REQUEUE_HOLD",
            "REQUEUE_FED",
            "RESV_DEL_HOLD",
            "SPECIAL_EXIT",
        )


def active(jobs: Sequence[Job], states: Mapping[str, JobState]) -> list[Job]:
    return [job for job in jobs if job.name in states and not states[job.name].has_ended]


class Scheduler(Protocol):
    def submit(self, name: str, script: Path, after_ok: Sequence[Job], after_any: Sequence[Job]) -> Job:
        """Queue `script`, once, whatever happens to the connection."""

    def find(self, name: str) -> Job | None:
        """The job whose submission was begun but never confirmed."""

    def query(self, jobs: Sequence[Job], look_back: Sequence[Job] = ()) -> dict[str, JobState]:
        """States by job name; a forgotten job is absent. History is searched only for `look_back`."""

    def cancel(self, jobs: Sequence[Job]) -> None:
        """Stop those that are still active, and no job that merely has the same id."""
