"""Slots and locks among a job's processes. Each is a socket name, which the kernel frees however they end."""

from __future__ import annotations

import contextlib
import math
import socket
import time
from typing import Iterator, NamedTuple

HIGHEST_RANK = 10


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
        if _is_any_taken(f"{self.name}-waiting", range(HIGHEST_RANK + 1)):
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


def _count_taken(name: str, count: int) -> int:
    return sum(_is_any_taken(name, range(number, number + 1)) for number in range(count))


def _is_any_taken(name: str, numbers: range) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asking:
        return any(asking.connect_ex(f"\0{name}-{number}") == 0 for number in numbers)


@contextlib.contextmanager
def one_of(name: str, count: int, rank: int = HIGHEST_RANK) -> Iterator[contextlib.ExitStack]:
    """Wait for one of `count` slots, and hold it. Those who wait with a higher rank go first."""
    waiters, higher = f"{name}-waiting", range(rank + 1, HIGHEST_RANK + 1)
    with contextlib.ExitStack() as held:
        with contextlib.ExitStack() as waiting:
            while _is_any_taken(waiters, higher) or not take(held, name, range(count)):
                take(waiting, waiters, range(rank, rank + 1))
                time.sleep(0.05)
        yield held
