"""What hpcbuild tells the pip that chooses wheels, and what it learns besides pip's own report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, List, Optional


@dataclass(frozen=True)
class Dating:
    """Which releases to prefer. Days are written like 2023-09-14, and None stands for today."""

    day: Optional[str] = None
    own_days: Dict[str, Optional[str]] = field(default_factory=dict)
    """For the packages that have another."""
    reconsidered: List[str] = field(default_factory=list)
    """The installed packages that are chosen as if they were not there."""


@dataclass(frozen=True)
class PipQuestion:
    dating: Dating
    requirements: List[str]


@dataclass
class Survey:
    days: Dict[str, Dict[str, str]] = field(default_factory=dict)
    """When each release came out, by name and version, for the packages that pip looked up."""
    missing: List[str] = field(default_factory=list)
    """After a failure: the packages of which no release that is asked for has a file for this env."""
    pinned_sources: Dict[str, str] = field(default_factory=dict)
    """After a failure: the version of each package that is pinned to a release with only a source."""
    outgrown: List[str] = field(default_factory=list)
    """After a failure: the packages whose release that is asked for has wheels only for older Pythons."""
    with_later_wheels: List[str] = field(default_factory=list)
    """Those of `outgrown` of which a later release has a wheel for this Python."""
