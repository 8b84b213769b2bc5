"""How many compilers this job can afford."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping

from ..base import slurm


def slots_and_threads(
    memory_per_compile: int, memory: int | None, env: Mapping[str, str], most: int | None
) -> tuple[int, int]:
    """Return how many files may compile at once, and how many of nvcc's threads may run in all.

    `most` is a limit that the staff or an earlier failure has set. It can only lower them.
    """
    slots = parallel_compiles(memory_per_compile, memory, env)
    # nvcc's threads idle through its serial phases, so they may share cores; they may never share memory.
    threads = parallel_compiles(memory_per_compile, memory, env, per_core=2)
    if most is None:
        return slots, threads
    return min(slots, most), min(threads, most)


def parallel_compiles(
    memory_per_compile: int, memory: int | None, env: Mapping[str, str], per_core: int = 1
) -> int:
    """Return the smaller of what cores and memory allow. `memory` is the site's figure, in MiB, for this job."""
    given = slurm.allocation(env)
    cores = len(os.sched_getaffinity(0))
    allocated = given.memory or given.memory_per_core * (given.cores or cores) or memory
    cores = min(cores, given.cores or cores)
    limit = min(filter(None, [allocated, _machine_memory()]))
    return max(1, min(cores * per_core, limit // memory_per_compile))


def _machine_memory() -> int:
    """The machine's memory, or a container's limit if that is lower."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
        except (OSError, ValueError):
            continue
    return total >> 20
