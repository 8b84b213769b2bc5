"""Dividing work among nodes. Whoever makes a claim's folder does that piece, and the others may wait for it.

A claim is only a hint against doing a thing twice. So every fault here ends a wait, and none is an error.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from pathlib import Path

from . import files

FOLDER = "claims"
"""In a run's folder, for as long as its build wants help."""
SILENCE_SECONDS = 30.0
_HEARTBEAT_SECONDS = 2.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Claim:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.outcome = "done"
        """What the holder tells those who wait. It must do as a file's name."""

    def is_taken(self) -> bool:
        return os.path.isdir(self._path)

    def take(self, held: contextlib.ExitStack) -> bool:
        """Hold the claim until `held` is closed. False if somebody was first, or if claims cannot be made."""
        try:
            self._path.mkdir()
        except OSError:
            files.refresh(self._path.parent)
            return False
        ended = threading.Event()
        threading.Thread(target=self._beat, args=[ended], daemon=True).start()
        held.callback(self._finish, ended)
        return True

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(self._path)

    def _finish(self, ended: threading.Event) -> None:
        ended.set()
        with contextlib.suppress(OSError):
            (self._path / self.outcome).mkdir()

    def wait(self, patience: float, silence: float = SILENCE_SECONDS) -> str | None:
        """Return the holder's outcome, or None if it has fallen silent or takes more than `patience` seconds."""
        begun = heard = time.monotonic()
        last_beat = None
        while True:
            try:
                outcomes = os.listdir(self._path)  # This also makes NFS ask for the time below.
                beat = self._path.stat().st_mtime_ns
            except OSError:
                return None
            if outcomes:
                return outcomes[0]
            now = time.monotonic()
            if beat != last_beat:  # Clocks differ between nodes, so only a change counts.
                last_beat, heard = beat, now
            if now - heard > silence or now - begun > patience:
                return None
            time.sleep(min(_SHORTEST_PAUSE + (now - begun) / 50, _LONGEST_PAUSE))
