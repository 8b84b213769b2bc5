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
from orchestrator.payload.base import files
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.records.entry import Entry, entries_in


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
            if (
                total > limit_bytes
                and str(entry.folder) not in kept
                and entry.folder.stat().st_uid == os.getuid()
            ):
                total -= size_of(entry)
                removed.append(entry)
                if not dry_run:
                    _remove(entry)
        return removed


def touch(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry / "entry.json")


def _remove(entry: Entry) -> None:
    doomed = files.aside(entry.folder)
    with Lock(entry.folder.with_name(f".{entry.folder.name}.lock")), contextlib.suppress(FileNotFoundError):
        files.rename(entry.folder, doomed)
    files.remove(doomed)
    files.remove(entry.module_file)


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
