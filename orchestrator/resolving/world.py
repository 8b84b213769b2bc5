"""All that resolving knows of the outside, and its only ways of reaching it. Tests pass in their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.model.facts import Facts
from orchestrator.model.findings import Finding
from orchestrator.model.graph import Prebuilt
from orchestrator.model.project import Project
from orchestrator.payload.records.fixes import Fix
from orchestrator.resolving.backend import Backends
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.resolving.toolchains import Toolchains
from orchestrator.store.entries import Store
from orchestrator.toolchains.wheel_index import WheelIndex


@dataclass(frozen=True)
class World:
    request: Request
    site: Site
    facts: Facts
    may_download: bool
    """Without it, no tool or wheel is fetched and no copy is kept."""
    store: Store
    toolchains: Toolchains
    backends: Backends
    sourcing_for: Callable[[Request], Sourcing]
    index_for: Callable[[str | None], WheelIndex]
    """Takes a bundle's folder of wheels, which then stands in for every index."""
    find_prebuilt: Callable[[Sourcing, Project], tuple[Prebuilt | None, list[Finding]]]
    known_fixes: Callable[[], Sequence[Fix]]
    find_hazards: Callable[[list[str], bool], list[Finding]]
    """Takes the packages that are to be installed, and whether any of them uses torch."""
