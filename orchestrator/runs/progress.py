"""How far a run has got, from the lines that its jobs append."""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass, field

from orchestrator.model.run import RunRecord
from orchestrator.runs.folder import Run


@dataclass
class Progress:
    step: str = ""
    planned: int = 0
    compiled: int = 0
    cache_hits: int = 0
    compiles_at_once: int = 0
    allowed_by_memory: int = 0
    """The most of those that a job's memory has allowed."""
    began: int = 0
    """When the first job was ready to compile."""
    ways: dict[str, list[str]] = field(default_factory=dict)
    """From each way of compiling, such as `lean+overlapped`, to the files that took it."""

    @property
    def total(self) -> int:
        return max(self.planned, self.compiled)

    def seconds_left(self, expected: int, now: float) -> int | None:
        """Return how long the compiles will still take, or None if that cannot be told.

        At first it goes by the `expected` seconds of all files, and the more are done, the more by their pace.
        """
        if self.step != "build" or not self.began or self.compiled >= self.planned > 0:
            return None
        spent = max(now - self.began, 0)
        if not self.planned:
            return round(expected - spent) if expected > spent else None
        to_compile = self.planned - self.cache_hits
        done = (self.compiled - self.cache_hits) / to_compile
        by_plan = expected * to_compile / self.planned - spent
        if not done:
            return round(by_plan) if by_plan > 0 else None
        by_pace = spent * (1 - done) / done
        return round(done * by_pace + (1 - done) * by_plan if by_plan > 0 else by_pace)


def read_progress(run: Run, record: RunRecord) -> Progress:
    progress = Progress()
    for line in run.progress_lines(record.stages):
        if len(line.split()) < 2:
            continue
        event, value, *rest = line.split(maxsplit=2)
        number = int(value) if value.isdecimal() else 0
        if event == "step":
            progress.step = value
        elif event == "planned":
            progress.planned += number
        elif event == "compiles":
            progress.compiles_at_once = number
        elif event == "allowed":
            progress.allowed_by_memory = max(progress.allowed_by_memory, number)
        elif event == "began":
            progress.began = min(progress.began or number, number)
        elif event == "compiled":
            progress.compiled += 1
            if value == "hit":
                progress.cache_hits += 1
        elif event == "way":
            with contextlib.suppress(ValueError):  # The job is still writing the line.
                name = json.loads("".join(rest))
                progress.ways.setdefault(value, []).append(name)
    return progress
