"""What each change took out of an env, kept in the env so that it can be put back."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import List, Optional

from ..base import files, typed_json
from ..base.environment import canonical
from ..records.spec import InstallRecord, Layout
from .transaction import FOLDER

KEPT_FOR_EACH_PACKAGE = 3


@dataclass(frozen=True)
class Replacement:
    package: str
    version: str
    replaced: List[str]
    """The copies that it took the place of, as NAME-VERSION."""
    installed: Optional[InstallRecord]
    previous: Optional[InstallRecord]


@dataclass(frozen=True)
class BackupRecord:
    """`backup.json`."""

    packages: List[Replacement]
    added: List[str]
    """Dependencies that the env did not have."""
    layout: Layout
    files: int = 0
    """How hpcbuild 0.1 counted: with byte code."""
    time: float = 0
    files_besides_caches: Optional[int] = None
    lists_shared_files: bool = False
    """Earlier releases left a file out of a package's RECORD if another package had brought the same."""


@dataclass(frozen=True)
class Backup:
    folder: Path
    record: BackupRecord

    @property
    def layout(self) -> Layout:
        """The layout of the env that holds this backup, which may have been moved or copied since."""
        then, prefix = self.record.layout, self.folder.parents[2]
        python = prefix / "bin" / os.path.basename(then.python)
        return Layout(str(prefix), str(then.staged_site_packages(prefix)), str(python))

    @property
    def names(self) -> set[str]:
        return {canonical(each.package) for each in self.record.packages}


def folders(prefix: Path) -> list[Path]:
    files.refresh_ways_to([prefix / FOLDER / "backups"], prefix)
    return sorted((prefix / FOLDER / "backups").glob("[0-9]*"))


def read(folder: Path) -> Backup | None:
    values = files.read_json_if_sound(folder / "backup.json")
    if values is None:
        return None
    # hpcbuild 0.1 changed one package at a time, and wrote its fields at the top.
    values.setdefault("packages", [dict(values)])
    try:
        return Backup(folder, typed_json.load(BackupRecord, values))
    except ValueError:
        return None


def readable(prefix: Path, package: str | None = None) -> list[Backup]:
    """Return the env's backups, or those that hold `package`, oldest first."""
    found = filter(None, map(read, folders(prefix)))
    return [backup for backup in found if package is None or canonical(package) in backup.names]


def expired(prefix: Path) -> list[Backup]:
    """Return the backups that are not among the newest few of any of their packages."""
    backups, old = readable(prefix), []
    for index, backup in enumerate(backups):
        later = [sum(name in other.names for other in backups[index + 1 :]) for name in backup.names]
        if all(count >= KEPT_FOR_EACH_PACKAGE for count in later):
            old.append(backup)
    return old


def next_folder(prefix: Path) -> Path:
    folder = prefix / FOLDER / "backups"
    folder.mkdir(exist_ok=True)
    return folder / f"{max((int(n) for n in os.listdir(folder) if n.isdecimal()), default=0) + 1:08}"
