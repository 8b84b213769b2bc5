"""Putting a package's files in order for a day: the release of that day, and then the others by their distance."""

from __future__ import annotations

import datetime
from typing import Any, NamedTuple, Optional, Sequence

# Some projects stopped publishing wheels. One that much older than the release of the day does not stand in for it.
_STALE_DAYS = 365


class File(NamedTuple):
    version: Any
    day: Optional[datetime.date]
    """When its release came out. A lab's own wheel has none, and counts as one of the day."""
    is_wheel: bool


def distances(files: Sequence[File], day: datetime.date) -> list[tuple[bool, int]]:
    """Return a key for each file, by which the best sorts first."""
    released = {file.version: file.day or day for file in files}
    versions = sorted(released)
    current = max((version for version in versions if released[version] <= day), default=versions[0])
    position, distance = versions.index(current), {current: 0}
    for outwards in (versions[:position][::-1], versions[position + 1 :]):
        farthest = 0
        for version in outwards:
            # A fix to an old series can come out at any time. It is no nearer than the releases in between.
            farthest = max(farthest, abs(released[version] - day).days) + 1
            distance[version] = farthest

    with_wheels = {file.version for file in files if file.is_wheel}
    keys = []
    for file in files:
        is_stale = False
        if current not in with_wheels and file.version < current:
            is_stale = abs(released[current] - released[file.version]).days > _STALE_DAYS
        keys.append((is_stale or not file.is_wheel, distance[file.version]))
    return keys
