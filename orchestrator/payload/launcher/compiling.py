"""One run of a compiler on one file: through the compiler cache, and by the shortcuts or as written."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from typing import NamedTuple

from ..records.settings import Settings
from . import architectures, memory, slots
from .cache import Attempt, CachedCompile
from .command import CompilerCommand
from .shortcuts import ways
from .shortcuts.ways import Shortcuts


class Compilation(NamedTuple):
    """A file that holds its slots, and is ready to be compiled."""

    settings: Settings
    source: str
    shortcuts: Shortcuts | None
    threads: int

    def run(self, command: CompilerCommand, afresh: bool, as_written: bool) -> Attempt:
        """Compile it. `afresh` distrusts the compiler cache."""
        settings, shortcuts = self.settings, None if as_written else self.shortcuts
        argv, variables = command.argv, dict(os.environ)
        if shortcuts:
            argv = [*shortcuts.command_line(settings.work), *argv]
        elif self.threads > 1 and architectures.parallel_passes(command) > 1:
            # In a variable, which an nvcc that is too old for the option ignores.
            given = variables.get("NVCC_APPEND_FLAGS", "")
            variables["NVCC_APPEND_FLAGS"] = f"{given} --threads {self.threads}"
        cached = CachedCompile(settings, command, "" if settings.plain else ways.EDITION)
        attempt = None if afresh else cached.restore()
        if attempt is None:
            with memory.stoppable(settings.slot_name, self.threads) as was_stopped:
                attempt = cached.compile(argv, variables)
                if attempt.status and was_stopped():
                    raise memory.StoppedError
        return attempt._replace(shortcuts=shortcuts)


def take_threads(
    held: contextlib.ExitStack, settings: Settings, command: CompilerCommand, may_overlap: bool
) -> int:
    """Take a slot for each of nvcc's steps that could run beside the first, and return how many may run."""
    planned = len(architectures.planned(settings))
    wanted = max(planned, 1) + 1 if may_overlap else architectures.parallel_passes(command, planned)
    threads = 1
    while threads < wanted and slots.take(held, settings.slot_name, range(settings.slots, settings.threads)):
        threads += 1
    if threads < wanted:
        time.sleep(0.2)  # Files that start together each get a slot before any takes a second.
        last_first = range(settings.slots - 1, -1, -1)
        threads += sum(slots.take(held, settings.slot_name, last_first) for _ in range(wanted - threads))
    return threads


def cost_so_far() -> tuple[float, int]:
    """Return the CPU seconds of all that this process has run, and the MiB of the largest."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round(usage.ru_utime + usage.ru_stime, 1), usage.ru_maxrss // 1024
