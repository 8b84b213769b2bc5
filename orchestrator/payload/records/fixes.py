"""A cure for a known compile error, as `job.json` holds it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Dict, List, Optional

from ..base import files, typed_json

FILE = "fixes.json"
PATCH_FILE = "fixes.patch"


@dataclass(frozen=True)
class Substitution:
    find: str
    replace: str


@dataclass(frozen=True)
class Fix:
    """The fields mean what the keys of a fixes file do."""

    name: str
    says: str
    error: Optional[str] = None
    undeclared: Optional[str] = None
    include: Optional[str] = None
    declarations: str = ""
    code: Dict[str, str] = field(default_factory=dict)
    headers: Dict[str, List[str]] = field(default_factory=dict)
    own_names: List[str] = field(default_factory=list)
    scalar_types: bool = False
    edits: List[Substitution] = field(default_factory=list)
    nvcc_flags: List[str] = field(default_factory=list)
    remove_flags: List[str] = field(default_factory=list)
    restores: Dict[str, str] = field(default_factory=dict)
    condition: str = ""
    members: Dict[str, str] = field(default_factory=dict)
    cython: Dict[str, str] = field(default_factory=dict)
    nvcc_standard: Optional[int] = None

    @property
    def digest(self) -> str:
        """A checksum of what the fix does to a build."""
        return files.digest(typed_json.dump(replace(self, says="", error=None, undeclared=None)))[:16]


@dataclass(frozen=True)
class Fixes:
    """`fixes.json`, in a build's work folder."""

    fixes: List[Fix]


def known_fixes(work: str) -> list[Fix]:
    known = typed_json.read(Path(work, FILE), Fixes)
    return known.fixes if known else []
