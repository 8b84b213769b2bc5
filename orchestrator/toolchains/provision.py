"""A folder that is filled once, by one process, and again if part of it disappears."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

from orchestrator.home import Home
from orchestrator.payload.base import files, ownership
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.base.ownership import INVENTORY_FILE


def tool_folder(home: Home, name: str) -> Path:
    """Return the place for a tool. If the user has a folder of that name, it is NAME-2, and so on."""
    folder, number = home.tools / name, 1
    while _is_the_users(folder):
        number += 1
        folder = home.tools / f"{name}-{number}"
    return folder


def _is_the_users(folder: Path) -> bool:
    # The lock first: it is there from before the folder is filled until after the inventory is written.
    if _lock_of(folder).exists() or is_provided(folder):
        return False
    # A purge leaves links and empty folders.
    return folder.is_symlink() or any(not path.is_symlink() for path in ownership.contents(folder))


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


def is_provided(folder: Path, thoroughly: bool = False) -> bool:
    if not thoroughly:
        return (folder / INVENTORY_FILE).exists()
    listing = files.read_json_if_sound(folder / INVENTORY_FILE)
    return listing is not None and all(os.path.lexists(folder / name) for name in listing["files"])


def provide(folder: Path, fill: Callable[[], None]) -> None:
    """Have `fill` fill the folder unless it is whole. It is filled in place, since conda prefixes cannot be moved."""
    with Lock(_lock_of(folder)):
        if is_provided(folder, thoroughly=True):
            os.utime(folder)  # Pruning takes the least recently used.
            return
        ownership.make_way(folder, ownership.read(folder))
        try:
            fill()
        except BaseException:
            files.remove(folder)  # It was not there before `fill`.
            raise
        ownership.claim(folder, ownership.contents(folder))
