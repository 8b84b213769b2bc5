"""What one part of a build read, as the node that ran it summed it up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, Iterable, List

from .extras import UsedExtras
from .file_states import FileStates


@dataclass
class Summary:
    part: str = ""
    states: FileStates = field(default_factory=FileStates)
    looked_up: Dict[str, List[str]] = field(default_factory=dict)
    """The names that were looked for through each search path."""
    variables: List[str] = field(default_factory=list)
    package_files: List[str] = field(default_factory=list)
    """The files of installed packages that it used other than by importing them."""
    takes_path_for_prefixes: bool = False
    """Whether it listed the parents of the folders on PATH, as cmake does. Then PATH counts by its text."""
    extras: UsedExtras = field(default_factory=UsedExtras)
    modules_read: List[str] = field(default_factory=list)
    reads_git: bool = False
    escapes: List[str] = field(default_factory=list)

    @classmethod
    def of_all(cls, summaries: Iterable[Summary]) -> Summary:
        whole = cls()
        for each in summaries:
            whole.states.merge(each.states)
            for variable, names in each.looked_up.items():
                whole.looked_up.setdefault(variable, []).extend(names)
            whole.variables += each.variables
            whole.package_files += each.package_files
            whole.takes_path_for_prefixes |= each.takes_path_for_prefixes
            whole.extras.merge(each.extras)
            whole.modules_read += each.modules_read
            whole.reads_git |= each.reads_git
            whole.escapes += each.escapes
        return whole
