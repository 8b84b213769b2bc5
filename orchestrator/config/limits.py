"""`limits.yaml`: what a centre allows a build's jobs, whichever site file is used."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.config.document import Document, KeyPath, read_document
from orchestrator.config.site import Site, StaffLimits
from orchestrator.config.validation import validate
from orchestrator.errors import InputError
from orchestrator.units import parse_duration, parse_size, slurm_size, slurm_time

_CORE_OPTIONS = ("cpus-per-task", "cpus-per-gpu", "mincpus")
# Each of these multiplies the cores.
_TASK_OPTIONS = ("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu")


def read_limits(folders: Iterable[Path]) -> StaffLimits:
    """Return the strictest of the folders' limits, so that no file lifts another's."""
    files = [folder / name for folder in dict.fromkeys(folders) for name in ("limits.yaml", "limits.yml")]
    files = [file for file in files if os.path.isfile(file)]
    found = [validate(StaffLimits, read_document(file, may_be_empty=True)) for file in files]
    partitions = None
    for limits in found:
        if limits.partitions is not None:
            partitions = tuple(name for name in limits.partitions if partitions is None or name in partitions)
    return StaffLimits(
        cores=min((limits.cores for limits in found if limits.cores), default=None),
        memory=min((limits.memory for limits in found if limits.memory), default=None),
        nodes=min((limits.nodes for limits in found if limits.nodes), default=None),
        time=min((limits.time for limits in found if limits.time), default=None),
        poll_interval=max((limits.poll_interval for limits in found if limits.poll_interval), default=None),
        partitions=partitions,
        origin=", ".join(map(str, files)),
    )


def refuse_options_past_limits(site: Site, document: Document) -> None:
    """Raise if a raw sbatch option, which would beat hpcbuild's own, breaks the site's limits."""
    lists: dict[KeyPath, tuple[str, ...]] = {("options",): site.options, ("omit",): site.omit}
    for name, queue in site.queues.items():
        for key in ("options", "gpu_request", "omit"):
            lists["queues", name, key] = getattr(queue, key)
    for path, options in lists.items():
        for index, option in enumerate(options):
            if limit := _broken_limit(option, site.staff_limits):
                raise InputError(
                    f"{document.place((*path, index))}: {path[-1]}: '{option}' breaks this cluster's limit of {limit}",
                    fix=f"Remove it. The limit is set in {site.staff_limits.origin}.",
                )


def _broken_limit(option: str, limits: StaffLimits) -> str | None:
    """Return the limit that an option, or a name under `omit`, breaks."""
    name, _, value = option.removeprefix("--").partition("=")
    if limits.time and _takes_more_time(name, value, limits.time):
        return f"{slurm_time(limits.time)} for a job"
    if limits.cores and _takes_more_cores(name, value, limits.cores):
        return f"{limits.cores} cores for a job"
    if limits.memory and value and _takes_more_memory(name, value, limits.memory, limits.cores or 1):
        return f"{slurm_size(limits.memory)} for a job"
    allowed = limits.partitions
    if allowed is not None and name == "partition" and value and not set(value.split(",")) <= set(allowed):
        return f"builds to the partitions {', '.join(allowed)}"
    return None


def _takes_more_time(name: str, value: str, seconds: int) -> bool:
    try:
        return name == "time" and parse_duration(value) > seconds
    except ValueError:
        return True  # Left out, 0 or UNLIMITED.


def _takes_more_cores(name: str, value: str, cores: int) -> bool:
    if name in _CORE_OPTIONS:
        return value.isdecimal() and int(value) > cores
    return (name == "exclusive" and not value) or (name in _TASK_OPTIONS and value not in ("", "1"))


def _takes_more_memory(name: str, value: str, memory: int, cores: int) -> bool:
    if name not in ("mem", "mem-per-gpu", "mem-per-cpu"):
        return False
    try:
        size = parse_size(f"{value}M" if value.isdecimal() else value)
    except ValueError:
        return True  # --mem=0 is the whole node's.
    return size * (cores if name == "mem-per-cpu" else 1) > memory
