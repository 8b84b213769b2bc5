"""How many compilers this job can afford."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping, NamedTuple

from ..base import slurm

# How many times the plan's number of compiles may run, if they turn out to need less memory.
_MOST_GROWTH = 4


class Capacity(NamedTuple):
    slots: int
    """The most files that may compile at once."""
    threads: int
    """The most of nvcc's threads in all."""
    at_first: int
    """How many of those the memory allows, until compiles have shown what they use."""
    memory: int
    """The job's limit, in MiB."""


def capacity_of_job(
    memory_per_compile: int, memory: int | None, env: Mapping[str, str], most: int | None
) -> Capacity:
    """`memory` is the site's figure, in MiB, for this job. `most` is a limit of the staff or of a retry."""
    given = slurm.allocation(env)
    cores = len(os.sched_getaffinity(0))
    allocated = given.memory or given.memory_per_core * (given.cores or cores) or memory
    cores = min(cores, given.cores or cores)
    limit = min(filter(None, [allocated, _machine_memory()]))
    planned = max(1, limit // memory_per_compile)
    # nvcc's threads idle through its serial phases, so they may share cores; they may never share memory.
    threads = min(2 * cores, _MOST_GROWTH * planned, most or 2 * cores)
    return Capacity(min(cores, threads), threads, min(planned, threads), limit)


def _machine_memory() -> int:
    """The machine's memory, or a container's limit if that is lower."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
        except (OSError, ValueError):
            continue
    return total >> 20
