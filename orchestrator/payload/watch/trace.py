"""All that some processes asked the system for, with the answers as they were at that moment."""

from __future__ import annotations

import json
import os
import re
import stat
from dataclasses import dataclass, field
from typing import Mapping

from ..base.watcher_calls import status_of
from ..records.file_states import (
    ABSENT,
    CHANGED_MEANWHILE,
    CPU_FILE,
    Disk,
    FileStates,
    identity,
    kind_of,
    link_target,
    listing_of,
    note_state,
)

# The state of the machine, and who builds at what time: no two builds agree in these.
_NOT_INPUTS = tuple(
    """
    /proc/ /sys/ /dev/ /etc/passwd/ /etc/group/ /etc/localtime/ /var/lib/sss/ /run/nscd/ /var/run/nscd/
    /run/systemd/
    """.split()
)
_BYTE_CODE = re.compile(r"(?:/__pycache__)?/([^/.]+)\.cpython-\d+(\.opt-\d)?\.pyc(\.\d+)?$")
_ODD_STEP = re.compile(r"/\.{0,2}(?:/|\Z)|\A\Z")
_MOST_LINKS = 40


def is_input(path: str) -> bool:
    # Byte code counts as the source that it was made from.
    if "/__pycache__" in path or (".pyc" in path and _BYTE_CODE.search(path)):
        return False
    return not f"{path}/".startswith(_NOT_INPUTS) or path == CPU_FILE or path.startswith("/dev/shm/")


@dataclass
class Trace:
    """Until `with_checksums`, a file that was read has its identity in the place of its checksum."""

    asked: FileStates = field(default_factory=FileStates)
    asked_by_python: FileStates = field(default_factory=FileStates)
    asked_while_importing: FileStates = field(default_factory=FileStates)
    """By Python as it started, or as it imported torch or a build tool."""
    written: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    """Those that the programs may have read. A name can hold `*`."""
    escapes: set[str] = field(default_factory=set)
    """Why there may be inputs that were not seen."""

    def __post_init__(self) -> None:
        self._folders_written: dict[str, bool] = {}
        self._written_then = 0

    def _states(self) -> tuple[FileStates, ...]:
        return self.asked, self.asked_by_python, self.asked_while_importing

    def _sets(self) -> tuple[set[str], ...]:
        return self.written, self.variables, self.escapes

    def merge(self, other: Trace) -> None:
        for mine, theirs in zip(self._states(), other._states()):
            mine.merge(theirs)
        for names, more in zip(self._sets(), other._sets()):
            names.update(more)

    def has_written(self, path: str) -> bool:
        """Return whether these processes made `path`, or a folder above it."""
        if len(self.written) != self._written_then:  # It only ever grows.
            self._folders_written, self._written_then = {}, len(self.written)
        if not path or path in self.written:
            return bool(path)
        folder = path.rpartition("/")[0]
        if folder not in self._folders_written:
            self._folders_written[folder] = self.has_written(folder)
        return self._folders_written[folder]

    def write(self, path: str) -> None:
        tables = [states.tables() for states in self._states()]
        with open(path, "w") as stream:
            stream.write(json.dumps([tables, [sorted(names) for names in self._sets()]]))

    @classmethod
    def read(cls, path: str) -> Trace:
        with open(path) as stream:
            tables, (written, variables, escapes) = json.load(stream)
        asked, by_python, while_importing = (FileStates(*each) for each in tables)
        return cls(asked, by_python, while_importing, set(written), set(variables), set(escapes))


def with_checksums(states: FileStates, disk: Disk) -> FileStates:
    """Return `states` with the checksum of each file that is still as it was read."""
    checksums = {}
    for path, then in states.files.items():
        status = disk.status(path)
        is_untouched = status is not None and (identity(status) == then or path == CPU_FILE)
        checksums[path] = disk.checksum(path) if is_untouched else CHANGED_MEANWHILE
    kinds = {}
    for path, kind in states.kinds.items():
        if path not in checksums or kind in (ABSENT, CHANGED_MEANWHILE):
            kinds[path] = kind
    return FileStates(checksums, kinds, dict(states.listings), dict(states.links))


class Recorder:
    """Notes questions about paths in `states`. It remembers links, so one serves only while they stay."""

    def __init__(self, trace: Trace, states: FileStates, work: str, aliases: Mapping[str, str]) -> None:
        """`aliases` lead from other spellings of the env's and the user's folders to the real ones."""
        self._trace = trace
        self._states = states
        self._work = f"{work}/"
        self._aliases = aliases
        self._folders: dict[str, str] = {}
        self._unsettled = (self._work, *aliases)

    def read(self, path: str, known_identity: str | None = None) -> None:
        path = self._settled(path)
        if ".pyc" in path:
            path = _BYTE_CODE.sub(r"/\1.py", path)
        if not self._counts(path):
            return
        if known_identity:
            note_state(self._states.files, path, known_identity)
            return
        status = status_of(path)
        if status is None or stat.S_ISDIR(status.st_mode):
            note_state(self._states.kinds, path, kind_of(status))
        elif stat.S_ISREG(status.st_mode):
            note_state(self._states.files, path, identity(status))
        elif not path.startswith(self._work):
            self._trace.escapes.add(f"it read from {path}, which is no ordinary file")

    def test(self, path: str, known_kind: str | None = None) -> None:
        path = self._settled(path)
        if self._counts(path):
            note_state(self._states.kinds, path, known_kind or kind_of(status_of(path)))

    def list(self, folder: str) -> None:
        if self._counts(folder):
            note_state(self._states.listings, folder, listing_of(folder))

    def read_link(self, path: str) -> str | None:
        """Note where the link leads, and return that. What is no link is only tested."""
        place = self._settled(path, follow=False)
        target = link_target(place)
        if target is None:
            self.test(place)
        elif self._counts(place):
            note_state(self._states.links, place, target)
        return target

    def write(self, path: str, replaces: bool, follow: bool = True) -> None:
        """Note a path that is about to be made. If what it holds now stays, that is an input."""
        path = self._settled(path, follow)
        if not is_input(path):
            return
        if replaces or status_of(path) is None:
            self._trace.written.add(path)
        else:
            self.read(path)

    def _counts(self, path: str) -> bool:
        return is_input(path) and not self._trace.has_written(path)

    def _settled(self, path: str, follow: bool = True, depth: int = 0) -> str:
        """Return an absolute `path` without `..`, and past the links of the work folder, which do not last.

        Other links stay in the path, so that a later comparison follows them to where they lead then.
        """
        if not path.startswith(self._unsettled) and not _ODD_STEP.search(path):
            return path
        folder, _, name = path.rpartition("/")
        if folder and folder not in self._folders:
            self._folders[folder] = self._settled(folder, True, depth).rstrip("/")
        folder = self._folders.get(folder, "")
        if name in ("", "."):
            return folder or "/"
        if name == "..":
            return self._parent(folder, depth)
        path = f"{folder}/{name}"
        target = link_target(path) if follow and path.startswith(self._work) else None
        if target is None or depth > _MOST_LINKS:
            return self._aliases.get(path, path)
        if self._counts(path):
            note_state(self._states.links, path, target)
        return self._settled(os.path.join(f"{folder}/", target), True, depth + 1)

    def _parent(self, folder: str, depth: int) -> str:
        target = link_target(folder or "/")
        if target is None or depth > _MOST_LINKS:
            return os.path.dirname(folder) or "/"
        if self._counts(folder):
            note_state(self._states.links, folder, target)
        return self._settled(os.path.join(os.path.dirname(folder), target, ".."), True, depth + 1)
