"""Keeping a job's compiles within its memory, by what they are seen to use.

The job has a slot for each core. One process of the job, the governor, holds those for which there is no memory.
It starts from the plan's figure, and lets go of more as compiles finish with less. Near the limit it kills the
youngest compiles, whose launchers wait for a slot and start again. The oldest always goes on, so the build ends.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections import deque
from dataclasses import dataclass

from ..launcher import memory, slots
from ..records import events
from .allocation import Capacity
from .processes import Processes, available_memory, descendants

# Shares of the job's memory. No compile starts that would fill more than the first, and past the second some stop.
_FULL, _TOO_FULL = 0.8, 0.9
# A shorter compile, such as one of cmake's tests, tells nothing of the others.
_TELLING_SECONDS = 1.0
_REMEMBERED_PEAKS = 16
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2
# MiB a second. It looks again before compiles that all grew this fast would reach the limit.
_FASTEST_GROWTH = 4000


@dataclass
class Compile:
    started: float
    threads: int
    memory: float = 0
    peak: float = 0


class Budget:
    """Decides how many slots may be in use, and which compiles must stop. Memory is in MiB."""

    def __init__(self, at_first: int) -> None:
        self._ceiling = at_first
        self._peaks: deque[float] = deque(maxlen=_REMEMBERED_PEAKS)

    def note_end(self, ended: Compile, now: float) -> None:
        if now - ended.started >= _TELLING_SECONDS and ended.peak:
            self._peaks.append(ended.peak / ended.threads)
            # One at a time, since the files that finish first are the light ones.
            self._ceiling += 1

    def to_stop(self, running: dict[int, Compile], used: float, limit: float) -> list[int]:
        """Return the compiles to kill, and allow no more than the others until one has finished."""
        if used <= _TOO_FULL * limit:
            return []
        by_age, stopped = sorted(running, key=lambda pid: running[pid].started), []
        while len(by_age) > 1 and used > _FULL * limit:
            stopped.append(by_age.pop())
            used -= running[stopped[-1]].memory
        if stopped:
            self._ceiling = len(by_age)
        return stopped

    def allowed(self, running: dict[int, Compile], used: float, limit: float) -> int:
        in_use = sum(each.threads for each in running.values())
        spare = _FULL * limit - used
        if self._peaks:
            typical = sum(self._peaks) / len(self._peaks)
            spare -= sum(max(typical * each.threads - each.memory, 0) for each in running.values())
            fitting = in_use + int(spare // typical)
        else:
            fitting = self._ceiling if spare > 0 else in_use - 1
        return max(1, min(fitting, self._ceiling))


def start(slot_name: str, capacity: Capacity) -> None:
    """Start the job's governor, unless it has one. It holds its first slots before this returns."""
    with contextlib.ExitStack() as held:
        if capacity.threads == 1 or not slots.take(held, f"{slot_name}-governor", range(1)):
            return
        reserve = held.enter_context(contextlib.closing(slots.Reserve(slot_name, capacity.threads)))
        reserve.leave(capacity.at_first)
        if os.fork():
            return
        try:
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):  # Whoever reads the job's output waits for all its writers.
                os.dup2(nowhere, stream)
            _govern(slot_name, capacity, reserve)
        finally:
            os._exit(0)


def _govern(slot_name: str, capacity: Capacity, reserve: slots.Reserve) -> None:
    budget, job, most_allowed = Budget(capacity.at_first), Processes(), 0
    running: dict[int, Compile] = {}
    while os.path.isdir(os.environ["TMPDIR"]):
        processes, now = job.read(), time.monotonic()
        if len(processes) <= 1:  # The job was killed before it could remove its folder.
            return
        families = descendants(processes)
        earlier, running = running, {}
        for pid, family in families.items():
            threads = memory.threads_of(slot_name, pid)
            if threads:
                each = running[pid] = earlier.pop(pid) if pid in earlier else Compile(now, threads)
                each.memory = sum(processes[member].memory for member in family)
                each.peak = max(each.peak, each.memory)
        for ended in earlier.values():
            budget.note_end(ended, now)

        used = sum(process.memory for process in processes.values())
        limit = min(capacity.memory, used + available_memory())
        stopped = {pid: running.pop(pid) for pid in budget.to_stop(running, used, limit)}
        allowed = budget.allowed(running, used - sum(each.memory for each in stopped.values()), limit)
        reserve.leave(allowed)
        for pid in stopped:
            _stop(slot_name, pid, families[pid])
        if min(allowed, capacity.slots) > most_allowed:
            most_allowed = min(allowed, capacity.slots)
            events.report(f"allowed {most_allowed}")
        # Killed processes take a moment to give their memory back.
        time.sleep(_LONGEST_PAUSE if stopped else _pause(limit - used, max(allowed, len(running))))


def _pause(room: float, compiles: int) -> float:
    if compiles == 1:  # There is none to stop.
        return _LONGEST_PAUSE
    return min(max(room / (_FASTEST_GROWTH * compiles), _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _stop(slot_name: str, launcher: int, family: list[int]) -> None:
    if memory.announce_stop(slot_name, launcher):
        for pid in family:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
