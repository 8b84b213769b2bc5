"""An env's record of its container image, and the stamp by which a job knows that image."""

from __future__ import annotations

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from ..base import typed_json

# A SIF file starts with its id, its dates and the table of its parts.
_SIF_START = 1 << 16


@dataclass(frozen=True)
class ImageRecord:
    path: str


def record_file(prefix: str | Path) -> Path:
    return Path(prefix, ".hpcbuild", "image.json")


def write_record(prefix: str | Path, image: str) -> None:
    if typed_json.read_if_sound(record_file(prefix), ImageRecord) != ImageRecord(image):
        typed_json.write(record_file(prefix), ImageRecord(image))


def stamp(image: str) -> str:
    """Return a digest of a SIF file's start, size and time, or of the names, sizes and times in a folder."""
    hasher = hashlib.sha256()
    if not os.path.isdir(image):
        with open(image, "rb") as stream:
            hasher.update(stream.read(_SIF_START) + _state(os.fstat(stream.fileno())).encode())
        return hasher.hexdigest()
    folders = [image]
    while folders:
        try:
            for entry in sorted(os.scandir(folders.pop()), key=lambda each: each.name):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    state = os.readlink(entry.path) if entry.is_symlink() else _state(entry.stat())
                    hasher.update(os.fsencode(f"{entry.path[len(image) :]}\0{state}\0"))
        except PermissionError:  # What the user cannot read, no build of theirs reads.
            continue
    return hasher.hexdigest()


def _state(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_mode & stat.S_IXUSR}"
