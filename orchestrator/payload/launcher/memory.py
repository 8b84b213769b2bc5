"""A compile's side of keeping within the job's memory. The job's governor may stop it, to be run again later."""

from __future__ import annotations

import contextlib
import os
import socket
from typing import Callable, Iterator

from ..records.settings import Settings
from . import slots


class StoppedError(Exception):
    """The governor has killed this compile's processes, since the job was near its memory limit."""


class Turn:
    """A compile's slots, which it can give up and wait for again."""

    def __init__(self, settings: Settings, rank: int) -> None:
        self._settings = settings
        self._rank = rank
        self.slots = contextlib.ExitStack()

    @contextlib.contextmanager
    def taken(self) -> Iterator[contextlib.ExitStack]:
        """Wait for a slot. Yields a stack for whatever else is held until the compile is over."""
        with self.slots, contextlib.ExitStack() as held:
            self.wait_anew()
            yield held

    def wait_anew(self) -> None:
        self.slots.close()
        self.slots.enter_context(slots.one_of(self._settings.slot_name, self._settings.slots, self._rank))


@contextlib.contextmanager
def stoppable(slot_name: str, threads: int) -> Iterator[Callable[[], bool]]:
    """Let the governor measure and kill this process's children. Yields a test of whether it has killed them."""
    name = _name(slot_name, os.getpid())
    with contextlib.ExitStack() as held, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mailbox:
        for number in range(1, threads):
            slots.take(held, name, range(number, number + 1))
        with contextlib.suppress(OSError):
            mailbox.bind(f"\0{name}-0")

        def was_stopped() -> bool:
            try:
                return bool(mailbox.recv(1, socket.MSG_DONTWAIT))
            except OSError:
                return False

        yield was_stopped


def threads_of(slot_name: str, pid: int) -> int:
    """Return how many slots the process has for a compile that can be stopped, or 0 if it runs none."""
    threads = 0
    while slots.is_any_taken(_name(slot_name, pid), range(threads, threads + 1)):
        threads += 1
    return threads


def announce_stop(slot_name: str, pid: int) -> bool:
    """Tell a launcher that its children are about to be killed. False if its compile has ended meanwhile."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        try:
            sender.sendto(b"1", socket.MSG_DONTWAIT, f"\0{_name(slot_name, pid)}-0")
        except OSError:
            return False
    return True


def _name(slot_name: str, pid: int) -> str:
    return f"{slot_name}-compile-{pid}"
