"""A folder that is filled once, by one process, and again if part of it disappears."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

from orchestrator.payload.base import files, wheels
from orchestrator.payload.base.lock import Lock
from orchestrator.store.downloads import TOOL_LISTING


def is_provided(folder: Path, thoroughly: bool = False) -> bool:
    if not thoroughly:
        return (folder / TOOL_LISTING).exists()
    listing = files.read_json_if_sound(folder / TOOL_LISTING)
    return listing is not None and all(os.path.lexists(folder / name) for name in listing["files"])


def provide(folder: Path, fill: Callable[[], None]) -> None:
    """Have `fill` fill the folder unless it is whole. It is filled in place, since conda prefixes cannot be moved."""
    with Lock(folder.with_name(f".{folder.name}.lock")):
        if is_provided(folder, thoroughly=True):
            os.utime(folder)  # Pruning takes the least recently used.
            return
        files.remove(folder)
        try:
            fill()
        except BaseException:
            files.remove(folder)
            raise
        names = [
            str(path.relative_to(folder)) for path in wheels.files_below(folder) if path.suffix != ".pyc"
        ]
        files.write_json(folder / TOOL_LISTING, {"files": names})
