"""Slots and locks among a job's processes. Each is a socket name, which the kernel frees however they end."""

from __future__ import annotations

import contextlib
import math
import socket
import time
from typing import Iterator, NamedTuple

HIGHEST_RANK = 10
_RANK_OF_RESERVE = HIGHEST_RANK + 1
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


def take(held: contextlib.ExitStack, name: str, numbers: range) -> bool:
    """Take a free slot if there is one, until `held` is closed."""
    holder = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    for number in numbers:
        with contextlib.suppress(OSError):
            holder.bind(f"\0{name}-{number}")
            held.enter_context(holder)
            return True
    holder.close()
    return False


class IdleSlots(NamedTuple):
    """The free ones of `total` slots, shared equally among all who have a claim on them."""

    name: str
    total: int

    def available(self) -> int:
        """Return how many slots are free, or 0 if somebody waits for one."""
        if is_any_taken(f"{self.name}-waiting", range(_RANK_OF_RESERVE + 1)):
            return 0
        return self.total - _count_taken(self.name, self.total)

    def claim(self, held: contextlib.ExitStack) -> None:
        """Have a share left for later, until `held` is closed."""
        take(held, f"{self.name}-claim", range(self.total))

    def take_share(self, held: contextlib.ExitStack) -> int:
        """Take one claim's share unless somebody waits for a slot, and return how many slots that is."""
        idle = self.available()
        claims = max(1, _count_taken(f"{self.name}-claim", self.total))
        return sum(take(held, self.name, range(self.total)) for _ in range(math.ceil(idle / claims)))


class Reserve:
    """Slots that are kept from all others. It goes before all who wait, and always leaves the first slot."""

    def __init__(self, name: str, total: int) -> None:
        self._name = name
        self._total = total
        self._held: dict[int, contextlib.ExitStack] = {}
        self._waiting = contextlib.ExitStack()

    def leave(self, count: int) -> None:
        """Hold all but `count` slots, as far as they are free. Until it has them all, nobody else gets one."""
        wanted = max(self._total - count, 0)
        if len(self._held) < wanted:
            take(self._waiting, f"{self._name}-waiting", range(_RANK_OF_RESERVE, _RANK_OF_RESERVE + 1))
        # The last ones first, since a file can only start in one of the first.
        for number in range(self._total - 1, 0, -1):
            if number not in self._held and sum(other > number for other in self._held) < wanted:
                slot = contextlib.ExitStack()
                if take(slot, self._name, range(number, number + 1)):
                    self._held[number] = slot
        while len(self._held) > wanted:
            self._held.pop(min(self._held)).close()
        if len(self._held) == wanted:
            self._waiting.close()

    def close(self) -> None:
        self.leave(self._total)


def _count_taken(name: str, count: int) -> int:
    return sum(is_any_taken(name, range(number, number + 1)) for number in range(count))


def is_any_taken(name: str, numbers: range) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asking:
        return any(asking.connect_ex(f"\0{name}-{number}") == 0 for number in numbers)


@contextlib.contextmanager
def one_of(name: str, count: int, rank: int = HIGHEST_RANK) -> Iterator[None]:
    """Wait for one of `count` slots, and hold it. Those who wait with a higher rank go first."""
    waiters, higher = f"{name}-waiting", range(rank + 1, _RANK_OF_RESERVE + 1)
    start = time.monotonic()
    with contextlib.ExitStack() as held:
        with contextlib.ExitStack() as waiting:
            while is_any_taken(waiters, higher) or not take(held, name, range(count)):
                take(waiting, waiters, range(rank, rank + 1))
                # Each question stops for the watcher, and a big build has dozens who wait for minutes.
                time.sleep(min(_SHORTEST_PAUSE + (time.monotonic() - start) / 200, _LONGEST_PAUSE))
        yield
