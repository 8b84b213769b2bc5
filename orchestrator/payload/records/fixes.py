"""A cure for a known compile error, as `job.json` holds it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import List, Optional

from ..base import files, typed_json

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
    edits: List[Substitution] = field(default_factory=list)
    nvcc_flags: List[str] = field(default_factory=list)
    remove_flags: List[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """A checksum of what the fix does to a build."""
        edits = [typed_json.dump(edit) for edit in self.edits]
        return files.digest([self.include, edits, self.nvcc_flags, self.remove_flags])[:16]


@dataclass(frozen=True)
class Fixes:
    """`fixes.json`, in a build's work folder."""

    fixes: List[Fix]
