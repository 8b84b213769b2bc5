"""Sharing a build's compiles between its own job and its helpers, each of which runs the whole build script.

Each file is compiled by whoever claims it. A helper puts an empty file in the place of the others' objects, so all
that it makes is thrown away, but for its entries in the compiler cache. The build's own job waits for a claimed
file, and then treats it like any other: it takes the cache's object only if that compile read the same.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from ..base import files
from ..base.claims import Claim
from ..records.settings import Settings
from . import slots
from .command import CompilerCommand

_GIVEN_UP = "helps-no-more"
_COST = re.compile(r"cost-(\d+\.?\d*)-(\d+)")
_PAUSE_SECONDS = 0.2

TakeSlot = Callable[[], ContextManager[contextlib.ExitStack]]


class SharedCompile:
    """One compile of a build, which may have no helpers at all."""

    def __init__(self, settings: Settings, command: CompilerCommand, is_own: bool) -> None:
        """Only the package's own files are shared. A build's tests must give every node a true answer."""
        self._settings = settings
        self._is_shared = is_own and bool(settings.claims and command.output)
        self._claim = _claim_for(settings, command) if self._is_shared else None
        self.cost_elsewhere: tuple[float, int] | None = None
        """The CPU seconds and MiB that a helper has spent on it."""

    @contextlib.contextmanager
    def turn(self, take_slot: TakeSlot) -> Iterator[contextlib.ExitStack | None]:
        """Wait until the file is to be compiled or fetched here, and hold its slot. None if a helper is to skip it."""
        settings, claim = self._settings, self._claim
        if claim and not claim.is_taken() and not self._has_given_up():
            with self._in_line(), take_slot() as held:
                if not self._has_given_up() and claim.take(held):
                    yield held
                    return
        if self._is_shared and settings.is_helper:
            yield None
            return
        cost = _COST.fullmatch(claim.wait(settings.patience) or "") if claim else None
        if cost:
            self.cost_elsewhere = (float(cost[1]), int(cost[2]))
        with self._in_line(), take_slot() as held:
            yield held

    @contextlib.contextmanager
    def _in_line(self) -> Iterator[None]:
        """Let only a few wait for a slot. The job starts a launcher for each core of every node."""
        settings = self._settings
        with contextlib.ExitStack() as place:
            line = range(2 * settings.slots)
            while self._is_shared and not slots.take(place, f"{settings.slot_name}-line", line):
                time.sleep(_PAUSE_SECONDS)
            yield

    def conclude(self, cache: str, cost: tuple[float, int]) -> None:
        """Tell how a helper's compile went, while it still has its turn. `cache` is as in an `Attempt`."""
        if not (self._claim and self._settings.is_helper):
            return
        if cache == "miss":
            self._claim.outcome = f"cost-{cost[0]:.1f}-{cost[1]}"
        elif cache != "hit":
            # The next file is likely to fare the same, and the build would wait for it in vain.
            print("hpcbuild: this helper stops, since an object did not get into the compiler cache")
            Path(self._settings.work, _GIVEN_UP).touch()

    def _has_given_up(self) -> bool:
        return self._settings.is_helper and os.path.exists(os.path.join(self._settings.work, _GIVEN_UP))


def _claim_for(settings: Settings, command: CompilerCommand) -> Claim | None:
    """Return the claim that every node has for this compile, or None if no other node's object could serve."""
    words = [os.getcwd(), *command.argv]
    for word in words:
        if f"{settings.work}/tmp/" in word or (word.startswith("-D") and settings.work in word):
            return None
    portable = [word.replace(settings.work, "$WORK") for word in words]
    return Claim(Path(f"{settings.claims}{files.digest(portable)[:32]}"))


def has_skipped_an_input(settings: Settings, link: CompilerCommand) -> bool:
    """Return whether this is a helper, and lacks an object of the link."""
    if not (settings.is_helper and link.output):
        return False
    return any(os.path.isfile(path) and not os.path.getsize(path) for path in link.linker_inputs)


def skip(command: CompilerCommand) -> int:
    """Leave an empty output, so that a helper's build goes on to its next file."""
    Path(str(command.output)).write_bytes(b"")
    return 0
