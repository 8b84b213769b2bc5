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
    ways: dict[str, list[str]] = field(default_factory=dict)
    """From each way of compiling, such as `lean+overlapped`, to the files that took it."""

    @property
    def total(self) -> int:
        return max(self.planned, self.compiled)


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
        elif event == "compiled":
            progress.compiled += 1
            if value == "hit":
                progress.cache_hits += 1
        elif event == "way":
            with contextlib.suppress(ValueError):  # The job is still writing the line.
                name = json.loads("".join(rest))
                progress.ways.setdefault(value, []).append(name)
    return progress
