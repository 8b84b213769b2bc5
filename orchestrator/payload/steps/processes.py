"""The processes of this job and their memory, from /proc."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

_MIB = 1 << 20


class Process(NamedTuple):
    parent: int
    memory: float
    """The MiB that the kernel cannot take back. Mapped files are left out, since all compilers share them."""


class Processes:
    """This user's processes in this session, and their descendants."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._strangers: set[int] = set()

    def read(self) -> dict[int, Process]:
        living = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
        self._strangers &= living
        processes = {}
        for pid in sorted(living - self._strangers):
            try:
                if pid not in self._parents and not self._adopt(pid):
                    continue
                resident, shared = map(int, Path(f"/proc/{pid}/statm").read_bytes().split()[1:3])
            except (OSError, ValueError):  # It has just ended.
                continue
            processes[pid] = Process(
                self._parents[pid], (resident - shared) * os.sysconf("SC_PAGE_SIZE") / _MIB
            )
        self._parents = {pid: process.parent for pid, process in processes.items()}
        return processes

    def _adopt(self, pid: int) -> bool:
        _, parent, _, session = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:4]
        is_related = int(session) == os.getsid(0) or int(parent) in self._parents
        if is_related and os.stat(f"/proc/{pid}").st_uid == os.getuid():
            self._parents[pid] = int(parent)
        else:
            self._strangers.add(pid)
        return pid in self._parents


def descendants(processes: dict[int, Process]) -> dict[int, list[int]]:
    """Return the descendants of each process that has any, parents before their children."""
    children: dict[int, list[int]] = {}
    for pid, process in processes.items():
        children.setdefault(process.parent, []).append(pid)
    families = {}
    for pid in children.keys() & processes.keys():
        family = list(children[pid])
        for member in family:
            family += [child for child in children.get(member, ()) if child != pid]
        families[pid] = family
    return families


def available_memory() -> float:
    """Return the MiB that this machine can still give."""
    for line in Path("/proc/meminfo").read_text().splitlines():
        if line.startswith("MemAvailable:"):
            return int(line.split()[1]) / 1024
    return float("inf")
