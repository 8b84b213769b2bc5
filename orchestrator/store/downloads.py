"""Pruning what can be fetched or made again: snapshots, mirrors, wheels and tools."""

from __future__ import annotations

import contextlib
import os
import re
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from orchestrator.home import Home
from orchestrator.payload.base import ownership
from orchestrator.payload.base.lock import Lock


class CachedDownload(NamedTuple):
    path: Path
    size: int
    last_used: float

    @property
    def lock(self) -> Lock:
        """The one that whoever fills it holds."""
        if self.path.suffix == ".git":
            return Lock(self.path.with_suffix(".lock"))
        return Lock(self.path.with_name(f".{self.path.name}.lock"))

    def inventory(self) -> ownership.Inventory:
        """A snapshot is its own proof: it has hpcbuild's times, and its name is its checksum."""
        if self.path.suffix != ".tar":
            return ownership.read(self.path)
        inventory = ownership.take(self.path, [self.path])
        return {name: each for name, each in inventory.items() if each.sha256 == self.path.stem}

    def is_named_in(self, texts: Iterable[str]) -> bool:
        return any(f"/{self.path.parent.name}/{self.path.name}" in text for text in texts)


def snapshots(home: Home) -> list[CachedDownload]:
    return _measured(filter(_is_like_a_snapshot, home.snapshots.glob("*.tar")))


def downloads(home: Home) -> list[CachedDownload]:
    """Return what hpcbuild has made. `storage.large` may hold the user's own files too."""
    places = (
        (home.snapshots, "*.wheels"),
        (home.mirrors, "*.git"),
        (home.tools, "[!.]*"),
        (home.tools, "overlays/[!.]*"),
        (home.tools, "wheels/*/[!.]*"),
    )
    folders = []
    for top, pattern in places:
        for record in top.glob(f"{pattern}/{ownership.INVENTORY_FILE}"):
            folders.append(record.parent)
    return [*snapshots(home), *_measured(folders)]


def _is_like_a_snapshot(path: Path) -> bool:
    if not (re.fullmatch("[0-9a-f]{64}", path.stem) and path.is_file()):
        return False
    try:
        with tarfile.open(path, "r:") as tar:
            first = tar.next()
    except (OSError, tarfile.TarError):
        return False
    return first is not None and first.mtime == ownership.ARCHIVE_TIME


def _measured(paths: Iterable[Path]) -> list[CachedDownload]:
    found = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # Another command is pruning too.
            size = sum(os.lstat(file).st_size for file in ownership.contents(path))
            found.append(CachedDownload(path, size, path.stat().st_mtime))
    return found


def prune(
    present: list[CachedDownload], limit_bytes: int, in_use: list[str], dry_run: bool = False
) -> list[CachedDownload]:
    """Remove the least recently used until the rest fit, apart from any that a text of `in_use` names."""
    total, removed = sum(each.size for each in present), []
    for each in sorted(present, key=lambda each: each.last_used):
        if total > limit_bytes and not each.is_named_in(in_use) and _remove(each, dry_run):
            total -= each.size
            removed.append(each)
    return removed


def _remove(download: CachedDownload, dry_run: bool) -> bool:
    if dry_run:
        return not ownership.foreign(download.path, download.inventory())
    with download.lock:
        return ownership.discard(download.path, download.inventory())
