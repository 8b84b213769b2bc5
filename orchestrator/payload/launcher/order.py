"""Which files to start first. A build lasts at least as long as its slowest."""

from __future__ import annotations

import math
import os

from ..records.settings import Settings
from . import slots

# Rough CPU seconds of a file that was never measured: the compiler's own start, and the time for each KiB.
_CUDA_SECONDS, _OTHER_SECONDS, _SECONDS_PER_KIB = 16.0, 4.0, 0.1


def expected_seconds(settings: Settings, source: str) -> float:
    within_part = os.path.relpath(os.path.realpath(source), settings.work).partition("/")[2]
    if within_part in settings.seconds:
        return settings.seconds[within_part]
    size = os.path.getsize(source) if os.path.isfile(source) else 0
    return (_CUDA_SECONDS if source.endswith(".cu") else _OTHER_SECONDS) + _SECONDS_PER_KIB * size / 1024


def rank(settings: Settings, source: str) -> int:
    """Return the rank with which a file waits for its slot, among the files of all the run's packages."""
    return min(int(math.log2(1 + expected_seconds(settings, source))), slots.HIGHEST_RANK)
