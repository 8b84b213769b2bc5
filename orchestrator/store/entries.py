"""Finding, listing and pruning the entries of a store."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.site import Site, expand_path
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.payload.base import files, ownership
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.records.entry import MODULE_FILE, Entry, entries_in, inventory_of


def size_of(entry: Entry) -> int:
    return sum(entry.record.sizes.values())


def last_used(entry: Entry) -> float:
    return (entry.folder / "entry.json").stat().st_mtime


@dataclass(frozen=True)
class Store:
    folder: Path

    @classmethod
    def of(cls, home: Home, site: Site) -> Store:
        shared = expand_path(site.storage.shared_store)
        if site.storage.shared_store and not (shared and shared.is_dir() and os.access(shared, os.W_OK)):
            raise InputError(
                f"the shared store {site.storage.shared_store} is not a folder that you can write to",
                fix="Create it for the group: install -d -m 2770 -g GROUP FOLDER",
                cause="store-unsafe",
            )
        if shared:
            _refuse_if_open_to_all(shared.resolve())
        return cls(shared or home.store)

    def entries(self) -> list[Entry]:
        found = [entry for folder in self.folder.glob("[!.]*") for entry in entries_in(folder)]
        return sorted(found, key=lambda entry: entry.folder)

    def of_source(self, name: str, identity: str) -> list[Entry]:
        """Return the entries that were built from one source, the newest first."""
        return [
            entry for entry in entries_in(self.folder / name) if entry.record.parts.get("source") == identity
        ]

    def prune(self, limit_bytes: int, needed: Iterable[str], dry_run: bool = False) -> list[Entry]:
        """Remove the least recently used of the user's own entries, apart from those `needed`."""
        entries, kept, removed = sorted(self.entries(), key=last_used), set(needed), []
        total = sum(map(size_of, entries))
        for entry in entries:
            if total <= limit_bytes or str(entry.folder) in kept or entry.folder.stat().st_uid != os.getuid():
                continue
            if _remove(entry, dry_run):
                total -= size_of(entry)
                removed.append(entry)
        return removed


def touch(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry / "entry.json")


def _remove(entry: Entry, dry_run: bool) -> bool:
    if dry_run:
        return not ownership.foreign(entry.folder, inventory_of(entry.folder))
    with Lock(entry.folder.with_name(f".{entry.folder.name}.lock")):
        has_own_module_file = _has_own_module_file(entry)
        is_gone = ownership.discard(entry.folder, inventory_of(entry.folder))
    if is_gone and has_own_module_file:
        files.remove(entry.module_file)
    return is_gone


def _has_own_module_file(entry: Entry) -> bool:
    """The entry keeps a copy. Earlier releases kept none, and wrote the file as they stored the wheel."""
    copy = entry.folder / MODULE_FILE
    if not entry.module_file.is_file():
        return False
    if copy.exists():
        return copy.read_bytes() == entry.module_file.read_bytes()
    return entry.module_file.stat().st_mtime < entry.record.built + 60


def _refuse_if_open_to_all(store: Path) -> None:
    inside = [store, *store.glob("*/"), *store.glob("*/*/")]
    # Whoever can write to a parent can swap the store, unless the parent is sticky like /tmp.
    exposed = [path for path in inside if path.stat().st_mode & 0o002]
    exposed += [path for path in store.parents if path.stat().st_mode & 0o1002 == 0o002]
    if exposed:
        raise InputError(
            f"anybody can write to {exposed[0]}, and so put code into your env through the shared store",
            fix=f"chmod o-w {exposed[0]}",
            cause="store-unsafe",
        )
