"""Copying an env's wheels out of the store, for pip and uv."""

from __future__ import annotations

import filecmp
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import HpcbuildError, InputError
from orchestrator.payload.base import files
from orchestrator.payload.base.environment import canonical
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.spec import Layout
from orchestrator.store import envs
from orchestrator.text import did_you_mean


def export_wheels(layout: Layout, packages: Sequence[str], folder: Path) -> list[Entry]:
    """Copy the wheels of `packages`, or else all. Nothing is copied unless each of them can be."""
    stored = {
        canonical(record.package): Path(record.entry) for record in envs.installs(layout) if record.entry
    }
    if not stored:
        raise InputError(
            f"{layout.prefix} has nothing that hpcbuild built", fix="Name another env with --env."
        )
    entries = []
    for name in dict.fromkeys(map(canonical, packages or sorted(stored))):
        if name not in stored:
            raise InputError(f"hpcbuild has built no '{name}' for this env", fix=did_you_mean(name, stored))
        entry = Entry.read(stored[name])
        if entry is None or not entry.is_whole():
            message = f"the store no longer has this env's wheel of {name}"
            raise HpcbuildError(message, fix="Submit it again.", cause="input-missing")
        # Builds for other GPUs or another torch have the same file name.
        copy = folder / entry.wheel.name
        if copy.exists() and not filecmp.cmp(copy, entry.wheel, shallow=False):
            raise InputError(
                f"{copy} is another build", fix="Remove it, or give each env a folder of its own."
            )
        entries.append(entry)
    for entry in entries:
        with files.replacing(folder / entry.wheel.name) as draft:
            shutil.copyfile(entry.wheel, draft)
    return entries
