"""The envs that hpcbuild has worked on. What is installed is recorded in each env itself."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Callable

from orchestrator.home import Home
from orchestrator.payload.base import files, typed_json, wheels
from orchestrator.payload.base.lock import LockBusyError
from orchestrator.payload.install import backups, installed, transaction
from orchestrator.payload.records.spec import INSTALL_RECORD, InstallRecord, Layout


def remember(home: Home, layout: Layout) -> None:
    path = home.state / "envs" / f"{files.digest(layout.prefix)[:16]}.json"
    if typed_json.read_if_sound(path, Layout) != layout:
        typed_json.write(path, layout)


def known(home: Home) -> list[Layout]:
    found = (
        typed_json.read_if_sound(path, Layout) for path in sorted((home.state / "envs").glob("[!.]*.json"))
    )
    return [layout for layout in found if layout]


def installs(layout: Layout) -> list[InstallRecord]:
    """Return the env's install records, under any Python version: conda leaves packages behind when it changes that."""
    sites = [Path(layout.site_packages), *Path(layout.prefix).glob("lib/python*/site-packages")]
    paths = [
        path for site in set(map(Path.resolve, sites)) for path in site.glob(f"*.dist-info/{INSTALL_RECORD}")
    ]
    found = (typed_json.read_if_sound(path, InstallRecord) for path in sorted(paths, key=_modified))
    newest = {record.package: record for record in found if record and record.package}
    return [newest[package] for package in sorted(newest)]


def present_and_restorable(home: Home) -> list[InstallRecord]:
    """Return the records of what is installed now, and of what a rollback would bring back."""
    found = []
    for layout in known(home):
        found += installs(layout)
        for backup in backups.readable(Path(layout.prefix)):
            found += [each.previous for each in backup.record.packages if each.previous]
    return found


def library_search_paths(home: Home) -> list[str]:
    """Return where the binaries of the envs and of their backups look for libraries.

    The binaries themselves are asked: their store entries may be gone, and pip may have installed an export.
    """
    paths: set[Path] = set()
    for layout in known(home):
        paths.update(installed.files_of_all(layout))
        for folder in backups.folders(Path(layout.prefix)):
            paths.update(wheels.files_below(folder))
    found = []
    for path in paths:
        if ".so" in path.suffixes or os.access(path, os.X_OK):
            found += _search_paths_of(path)
    return found


def _search_paths_of(binary: Path) -> list[str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    found = []
    with (
        contextlib.suppress(ELFError, FileNotFoundError, IsADirectoryError, PermissionError),
        open(binary, "rb") as stream,
    ):
        for segment in ELFFile(stream).iter_segments():
            if isinstance(segment, DynamicSegment):
                for tag in segment.iter_tags():
                    found += [
                        getattr(tag, kind) for kind in ("rpath", "runpath", "needed") if hasattr(tag, kind)
                    ]
    return found


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:  # An install is moving it.
        return 0


def recover_all(home: Home, say: Callable[[str], None]) -> None:
    """Undo any install or rollback that was cut short."""
    for layout in known(home):
        if transaction.is_unsettled(Path(layout.prefix)):
            recover(Path(layout.prefix), say)


def recover(prefix: Path, say: Callable[[str], None], patience: float = 0) -> None:
    try:
        undone = transaction.recover(prefix, patience, on_wait=say)
        if undone:
            message = f"a change to {prefix} had been cut short; the env is back as it was"
            if undone.reinstalled:
                message += f", apart from {', '.join(undone.reinstalled)}, which you have installed since"
            if undone.kept:
                message += f". Old files whose place was taken are in {undone.kept}"
            say(message)
    except LockBusyError:
        pass  # Its owner is alive, and at work.
    except (OSError, files.DamagedFileError) as error:
        say(f"a change to {prefix} is unfinished and cannot be undone yet: {error}")
