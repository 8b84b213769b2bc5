"""Where a marker holds, for readers that do not know the env's Python yet."""

from __future__ import annotations

import functools
from collections.abc import Collection

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName

from orchestrator.errors import InputError
from orchestrator.planning.compatibility import release
from orchestrator.planning.requirements import applicable

EVERY_PYTHON = frozenset(f"3.{minor}" for minor in range(7, 18))


def pythons_of(marker: str, place: str) -> frozenset[str]:
    """Return the series of Python under which the marker holds on this Linux."""
    try:
        return _pythons_of(marker)
    except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
        raise InputError(f"{place}: '{marker[:100]}' is not a marker", fix="Correct it.") from None


@functools.cache
def _pythons_of(marker: str) -> frozenset[str]:
    if not marker:
        return EVERY_PYTHON
    requirement = f"name; {Marker(marker)}"
    return frozenset(series for series in EVERY_PYTHON if applicable([requirement], f"{series}.99"))


def marker_for(pythons: Collection[str]) -> str:
    if EVERY_PYTHON.issubset(pythons):
        return ""
    return " or ".join(f'python_version == "{series}"' for series in sorted(pythons, key=release))
