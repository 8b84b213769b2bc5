"""Saying on stderr what a slow command is doing. The steps are what the package's modules log."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from orchestrator.cli.output import warn

_SECONDS_BETWEEN_LINES = 2
_SECONDS_BETWEEN_REPEATS = 15


class _Progress(logging.Handler):
    def __init__(self, step: str) -> None:
        super().__init__()
        self._step = step
        self.is_over = threading.Event()

    def emit(self, record: logging.LogRecord) -> None:
        self._step = record.getMessage()

    def report(self) -> None:
        """Name the present step now and then, so that a quick command says nothing and a slow one little."""
        start = time.monotonic()
        said, said_at = "", start
        while not self.is_over.wait(_SECONDS_BETWEEN_LINES):
            step, now = self._step, time.monotonic()
            if step != said or now - said_at >= _SECONDS_BETWEEN_REPEATS:
                warn(f"[{now - start:.0f} s] {step}")
                said, said_at = step, now


@contextlib.contextmanager
def showing_progress(first_step: str) -> Iterator[None]:
    progress, logger = _Progress(first_step), logging.getLogger("orchestrator")
    logger.setLevel(logging.INFO)
    logger.propagate = False  # A library may have given the root logger a handler.
    logger.addHandler(progress)
    reporter = threading.Thread(target=progress.report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        progress.is_over.set()
        reporter.join()
        logger.removeHandler(progress)
