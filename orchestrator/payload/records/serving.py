"""The rule for whether a stored build serves. `store/serving.py` applies it, and so does a job that has queued."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from . import comparison
from .entry import Entry
from .fixes import Fix
from .inputs import Key, Surroundings
from .pins import Pin

DAMAGED = "it is damaged"


@dataclass(frozen=True)
class Demand:
    """All that a build would be made from if it started now."""

    key: Key
    now: Surroundings
    fixes: Sequence[Fix] = ()
    tools: Sequence[Pin] = ()
    """The build tools that would be fetched for it."""


def objections(entry: Entry, demand: Demand) -> list[str]:
    """Return why the entry does not serve, or nothing if it does. The cheapest comparisons come first."""
    if not entry.key.covers(demand.key):
        return entry.key.differences(demand.key)
    changes = changed_inputs(entry, demand)
    if changes:
        return changes
    if not entry.is_whole():
        return [DAMAGED]
    return []


def changed_inputs(entry: Entry, demand: Demand) -> list[str]:
    """Return what is different beyond the key."""
    changes = []
    for fix in demand.fixes:
        if entry.record.fixes.get(fix.name, fix.digest) != fix.digest:
            changes.append(f"the fix {fix.name} changed")
    # A tool that was not fetched then came from the env, and is among the inputs that the build read.
    fetched = {tool.name: tool.sha256 for tool in entry.record.tools}
    for tool in demand.tools:
        if fetched.get(tool.name, tool.sha256) != tool.sha256:
            changes.append(f"the build tool {tool.name} changed")
    if changes:
        return changes
    observed = entry.observed()
    if observed is None:
        return ["its inputs were not recorded"]
    return comparison.differences(observed, demand.now)
