"""Pruning what can be fetched or made again: snapshots, mirrors, wheels and tools."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from orchestrator.home import Home
from orchestrator.payload.base import files
from orchestrator.payload.base.lock import Lock

TOOL_LISTING = ".hpcbuild-files.json"


class CachedDownload(NamedTuple):
    path: Path
    size: int
    last_used: float
    lock: Path | None


def downloads(home: Home) -> list[CachedDownload]:
    """Return only what hpcbuild made, since `storage.large` may hold the user's own files too."""
    found = []
    for path in home.snapshots.glob("*"):
        if re.fullmatch(r"[0-9a-f]{64}\.(tar|wheels)", path.name):
            found.append(_download(path, None))
    for path in home.mirrors.glob("*.git"):
        if re.search(r"-[0-9a-f]{10}\.git$", path.name):
            found.append(_download(path, path.with_suffix(".lock")))
    for listing in [*home.tools.glob(f"*/{TOOL_LISTING}"), *home.tools.glob(f"overlays/*/{TOOL_LISTING}")]:
        found.append(_download(listing.parent, listing.parent.with_name(f".{listing.parent.name}.lock")))
    for folder in {wheel.parent for wheel in home.tools.glob("wheels/*/*/*.whl")}:
        found.append(_download(folder, None))
    return found


def _download(path: Path, lock: Path | None) -> CachedDownload:
    size = path.lstat().st_size
    for folder, _, names in os.walk(path):
        size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
    return CachedDownload(path, size, path.stat().st_mtime, lock)


def prune(home: Home, limit_bytes: int, in_use: Iterable[str], dry_run: bool) -> list[CachedDownload]:
    """Remove the least recently used until the rest fit, apart from any that a text of `in_use` names."""
    present, texts, removed = sorted(downloads(home), key=lambda each: each.last_used), list(in_use), []
    total = sum(each.size for each in present)
    for each in present:
        name = f"/{each.path.parent.name}/{each.path.name}"
        if total > limit_bytes and not any(name in text for text in texts):
            total -= each.size
            removed.append(each)
            if not dry_run:
                _remove(each)
    return removed


def _remove(download: CachedDownload) -> None:
    doomed = files.aside(download.path)
    with Lock(download.lock or download.path.with_name(f".{download.path.name}.lock")):
        files.rename(download.path, doomed)
    files.remove(doomed)
