"""Deleting only what hpcbuild made, and only while it is as hpcbuild left it.

A name or a place proves nothing, since the user's own files may lie in the same folders. The proof is an
inventory: the files as they were when hpcbuild wrote them. A folder keeps its own inside, so that the proof goes
when the folder goes. One file that the inventory does not vouch for keeps the whole folder. Files that are
missing, empty folders and Python's byte code do not count.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, Iterable, Iterator

from . import files, typed_json

INVENTORY_FILE = ".hpcbuild-files.json"
# Every member of a tar that hpcbuild makes has this time.
ARCHIVE_TIME = 1_600_000_000


@dataclass(frozen=True)
class Fingerprint:
    size: int = 0
    modified: int = 0
    sha256: str = ""
    """With it, a file that was only touched or copied is still known."""
    link: str = ""

    @classmethod
    def of(cls, path: Path, checksum: bool = True) -> Fingerprint:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return cls(link=os.readlink(path))
        sha256 = files.sha256(path) if checksum and stat.S_ISREG(status.st_mode) else ""
        return cls(status.st_size, status.st_mtime_ns, sha256)

    def matches(self, path: Path) -> bool:
        try:
            now = Fingerprint.of(path, checksum=False)
            if (now.size, now.link) != (self.size, self.link):
                return False
            return now.modified == self.modified or (bool(self.sha256) and files.sha256(path) == self.sha256)
        except OSError:
            return False


Inventory = Dict[str, Fingerprint]
"""By each file's path below the top. If the top is itself a file, that is `.`."""


def contents(top: Path) -> Iterator[Path]:
    """Yield the files and links that would be lost with `top`, and any folder that cannot be read."""
    if top.is_symlink() or top.is_file():
        yield top
        return
    try:
        children = sorted(top.iterdir())
    except FileNotFoundError:
        return
    except OSError:
        if top.name != "__pycache__":  # A colleague's may be closed.
            yield top
        return
    for child in children:
        is_byte_code = top.name == "__pycache__" and child.suffix == ".pyc"
        if not is_byte_code and child.name != INVENTORY_FILE:
            yield from contents(child)


def take(top: Path, paths: Iterable[Path], checksums: bool = True) -> Inventory:
    """Return the inventory of `paths` as they are now. The caller knows them to be hpcbuild's."""
    inventory = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            inventory[str(path.relative_to(top))] = Fingerprint.of(path, checksums)
    return inventory


def take_older(top: Path, paths: Iterable[Path], record: Path) -> Inventory:
    """Return the inventory of those `paths` that have not changed since `record`, which names them, was written."""
    written = record.stat().st_mtime_ns
    older = [path for path in paths if os.path.lexists(path) and path.lstat().st_mtime_ns <= written]
    return take(top, older, checksums=False)


def load(values: object) -> Inventory:
    """Return the inventory that `dump` gave these values for. A damaged one vouches for nothing."""
    try:
        return typed_json.load(Inventory, values)
    except ValueError:
        return {}


def dump(inventory: Inventory) -> dict[str, object]:
    return {name: vars(fingerprint) for name, fingerprint in inventory.items()}


def read(folder: Path) -> Inventory:
    """Return the inventory that the folder keeps. It is empty if there is none."""
    record = folder / INVENTORY_FILE
    listed = (files.read_json_if_sound(record) or {}).get("files")
    if isinstance(listed, list):  # Earlier releases listed a tool's files by name alone.
        return take_older(folder, [folder / name for name in listed], record)
    return load(listed)


def write(folder: Path, inventory: Inventory) -> None:
    files.write_json(folder / INVENTORY_FILE, {"files": dump(inventory)})


def claim(folder: Path, paths: Iterable[Path], checksums: bool = True) -> None:
    """Add `paths`, which hpcbuild has just written, to the folder's inventory."""
    write(folder, {**read(folder), **take(folder, paths, checksums)})


@contextlib.contextmanager
def claiming_changes(folder: Path) -> Iterator[None]:
    """Claim what a program that hpcbuild runs meanwhile writes in the folder. The user's files stay theirs."""
    before = read(folder)
    others = set(foreign(folder, before))
    try:
        yield
    finally:
        inventory = {}
        for path in set(contents(folder)) - others:
            name = str(path.relative_to(folder))
            if name in before and before[name].matches(path):
                inventory[name] = before[name]
            else:
                inventory.update(take(folder, [path]))
        if inventory != before and folder.is_dir():
            write(folder, inventory)


def foreign(top: Path, inventory: Inventory) -> list[Path]:
    """Return the files at and below `top` that the inventory does not vouch for."""
    found = []
    for path in contents(top):
        fingerprint = inventory.get(str(path.relative_to(top)))
        if fingerprint is None or not fingerprint.matches(path):
            found.append(path)
    return found


def discard(top: Path, inventory: Inventory) -> bool:
    """Delete `top` if the inventory vouches for all of it, and return whether it is gone."""
    if foreign(top, inventory):
        return False
    doomed = files.aside(top)
    with contextlib.suppress(FileNotFoundError):
        files.rename(top, doomed)  # So that nobody finds half of it.
    files.remove(doomed)
    return True


def make_way(top: Path, inventory: Inventory) -> None:
    """Free the name of something damaged that hpcbuild must make again. What cannot be deleted is renamed."""
    if not discard(top, inventory):
        files.rename(top, top.with_name(f"{top.name}.kept-{unique_date()}"))


def unique_date() -> str:
    return f"{time.strftime('%Y%m%d')}-{os.urandom(3).hex()}"
