"""Extras: the files of a local folder that its build is given, though they are no part of the key.

They are data, logs and the leftovers of other builds. Each counts once a build has used it, and by its name in the
source, so that a copy of the project is held against its own extras.
"""

from __future__ import annotations

import fnmatch
import os
from dataclasses import dataclass, field
from typing import Dict, Iterable, List, Mapping

from .file_states import Disk, FileStates, kind_of, listing_of
from .places import with_parents

ANY_FOLDER = "**"
"""The pattern of a listing that was only searched for folders."""


@dataclass
class UsedExtras:
    states: FileStates = field(default_factory=FileStates)
    """Of those that the build read or tested."""
    lacked: List[str] = field(default_factory=list)
    """The names that it looked for in the source in vain."""
    listed: Dict[str, List[str]] = field(default_factory=dict)
    """The extras that fit each pattern, such as `src/*.h`, for which it listed a folder."""

    def merge(self, other: UsedExtras) -> None:
        self.states.merge(other.states)
        self.lacked = sorted({*self.lacked, *other.lacked})
        self.listed.update(other.listed)

    def changed(self, extras: Mapping[str, str], disk: Disk) -> list[str]:
        """Return the names for which the build would get another answer. `extras` lead to their real paths."""
        present = with_parents(extras)
        changed = set()
        for name in self.lacked if extras else ():
            real = _real_path(name, extras)
            if name in present or (real and not disk.lacks(real)):
                changed.add(name)
        for pattern, names in matching(self.listed, extras).items():
            changed.update(set(names) ^ set(self.listed[pattern]))
        for name, checksum in self.states.files.items():
            if disk.checksum(_real_path(name, extras)) != checksum:
                changed.add(name)
        for name, kind in self.states.kinds.items():
            if kind_of(disk.status(_real_path(name, extras))) != kind:
                changed.add(name)
        for name, listing in self.states.listings.items():
            if listing_of(_real_path(name, extras)) != listing:
                changed.add(name)
        return sorted(changed)


def matching(patterns: Iterable[str], extras: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the names that `extras` add to each listing. Only the last part of a pattern has wildcards."""
    by_folder: dict[str, list[str]] = {}
    for name in sorted(with_parents(extras)):
        by_folder.setdefault(os.path.dirname(name), []).append(name)
    found = {}
    for pattern in patterns:
        folder, wanted = os.path.split(pattern)
        names = by_folder.get(folder, [])
        if wanted == ANY_FOLDER:
            found[pattern] = [name for name in names if name not in extras or os.path.isdir(extras[name])]
        else:
            found[pattern] = [name for name in names if fnmatch.fnmatchcase(os.path.basename(name), wanted)]
    return found


def names_of(paths: Iterable[str], extras: Mapping[str, str]) -> dict[str, str]:
    """Return the real `paths` that are extras or lie in one, by their names in the source."""
    by_place: dict[str, list[str]] = {}
    for name, real in extras.items():
        by_place.setdefault(real, []).append(name)
    found = {}
    for path in paths if extras else ():
        for real in by_place.keys() & with_parents([path]):
            for name in by_place[real]:
                found[name + path[len(real) :]] = path
    return found


def _real_path(name: str, extras: Mapping[str, str]) -> str:
    """Return an empty path, which does not exist, if `name` lies in no extra."""
    for top in extras.keys() & with_parents([name]):
        return extras[top] + name[len(top) :]
    return ""
