"""What `sync` has tried for one package in one env, so that it neither repeats a failure nor nags."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.home import Home
from orchestrator.payload.base import files

MOST_TRIES = 3
# Faults of the moment, which say nothing about the build.
PASSING = frozenset(
    "node-failure preempted job-lost no-network slurm-unreachable lock-busy disk-full env-changed".split()
)


@dataclass
class Memory:
    run: str | None = None
    """A rebuild whose end has not been reported yet."""
    attempt: str | None = None
    """The build key last tried, or a digest of what stopped the preflight."""
    cause: str | None = None
    failures: int = 0

    @property
    def has_given_up(self) -> bool:
        return self.failures >= (MOST_TRIES if self.cause in PASSING else 1)

    def begin(self, attempt: str) -> None:
        if attempt != self.attempt:
            self.attempt, self.cause, self.failures = attempt, None, 0

    def note_failure(self, cause: str | None) -> bool:
        """True for the failure that makes it give up, which is the one to tell the user of."""
        had_given_up = self.has_given_up
        self.run, self.cause, self.failures = None, cause, self.failures + 1
        return self.has_given_up and not had_given_up


def _file(home: Home, tracked_id: str) -> Path:
    return home.state / "sync" / f"{tracked_id}.json"


def recall(home: Home, tracked_id: str) -> Memory:
    try:
        return Memory(**(files.read_json_if_sound(_file(home, tracked_id)) or {}))
    except TypeError:
        return Memory()


def keep(home: Home, tracked_id: str, memory: Memory) -> None:
    if memory == Memory():
        files.remove(_file(home, tracked_id))
    else:
        files.write_json(_file(home, tracked_id), asdict(memory))
