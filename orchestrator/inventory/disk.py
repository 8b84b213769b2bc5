"""How much of a quota hpcbuild takes up: bytes on disk and the number of files, by kind."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.home import Home
from orchestrator.payload.install import transaction
from orchestrator.store import envs
from orchestrator.store.entries import Store

_BLOCK_BYTES = 512


@dataclass
class DiskUsage:
    kind: str
    folders: list[str]
    bytes: int = 0
    files: int = 0
    """Folders and links count too, as they do for a quota."""


def usage_by_kind(home: Home, store: Store) -> list[DiskUsage]:
    """A file that lies in two of the folders, or has two names, counts for the first."""
    folders_by_kind = {
        "builds": [store.folder],
        "snapshots": [home.snapshots],
        "mirrors": [home.mirrors],
        "wheels": [home.tools / "wheels"],
        "tools": [home.tools],
        "compiler-cache": [home.compiler_cache],
        "extensions": [home.large / "extensions"],
        "runs": [home.runs],
        "backups": [Path(layout.prefix, transaction.FOLDER) for layout in envs.known(home)],
        "cache": [home.cache],
    }
    usages, counted = [], set()
    for kind, folders in folders_by_kind.items():
        usage = DiskUsage(kind, [str(folder) for folder in folders])
        for folder in folders:
            for status in _statuses_below(folder):
                if (status.st_dev, status.st_ino) not in counted:
                    counted.add((status.st_dev, status.st_ino))
                    usage.files += 1
                    usage.bytes += status.st_blocks * _BLOCK_BYTES
        usages.append(usage)
    return usages


def _statuses_below(top: Path) -> Iterator[os.stat_result]:
    for folder, folders, files in os.walk(top):
        for name in [*folders, *files]:
            with contextlib.suppress(OSError):  # A running job has removed it.
                yield os.lstat(os.path.join(folder, name))
