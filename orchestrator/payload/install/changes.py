"""Installing several wheels into an env as one change, and taking the last change back."""

from __future__ import annotations

import contextlib
import filecmp
import json
import os
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

from ..base import files, typed_json, wheels
from ..base.environment import canonical
from ..base.failure import StepError
from ..records.spec import INSTALL_RECORD, InstallRecord, Layout
from . import backups, installed
from .backups import Backup, BackupRecord, Replacement
from .staging import stage
from .transaction import FOLDER, Transaction, changing

OnWait = Callable[[str], None]


@dataclass(frozen=True)
class IncomingWheel:
    wheel: Path
    record: InstallRecord | None = None
    requested: bool = False
    replaces: bool = False
    """Whether it may take the place of a copy that the env has."""
    direct_url: str | None = None


@dataclass(frozen=True)
class Arrival:
    name: str
    version: str
    replaced: list[str]
    unchanged: bool


@dataclass(frozen=True)
class RolledBack:
    removed: list[Replacement]
    dependencies: list[str]


def is_due(layout: Layout, name: str, replaces: bool) -> bool:
    """Return False for a dependency that the env has gained since the run was planned."""
    return replaces or not installed.copies(layout, name)


def install(layout: Layout, incoming: list[IncomingWheel], on_wait: OnWait = print) -> list[Arrival]:
    """Install all of `incoming` or none, and return what became of each."""
    described = [_with_identity(each) for each in incoming]
    with changing(Path(layout.prefix), on_wait) as change:
        arrivals, arriving = [], []
        for each, name, version in described:
            _refuse_if_superseded(layout, each, name)
            copies = installed.copies(layout, name)
            is_unchanged = not is_due(layout, name, each.replaces) or _is_installed(layout, each, name)
            arrivals.append(Arrival(name, version, [copy.stem for copy in copies], is_unchanged))
            if not is_unchanged:
                arriving.append((each, arrivals[-1]))
            elif each.record and each.replaces:
                _renew_record(change, layout, each.record, copies[0])
        if arriving:
            _plan_swap(change, layout, arriving)
        change.commit()
        _retire_expired_backups(change, Path(layout.prefix), on_wait)
    return arrivals


def _retire_expired_backups(change: Transaction, prefix: Path, say: OnWait) -> None:
    expired = []
    for backup in backups.expired(prefix):
        with contextlib.suppress(OSError):  # The change is made. A backup whose edits cannot be kept stays.
            _keep_edits(change, backup.folder / "files", say)
            expired.append(backup.folder)
    change.retire(expired)


def _keep_edits(change: Transaction, tree: Path, say: OnWait) -> None:
    saved = change.keep_edits(tree)
    if saved:
        say(f"replaced files that may hold your edits are kept: {os.path.commonpath(saved)}")


def _with_identity(incoming: IncomingWheel) -> tuple[IncomingWheel, str, str]:
    fields = wheels.metadata(incoming.wheel)
    name, version = fields["Name"], fields["Version"]
    if incoming.record:
        record = replace(incoming.record, package=name, version=version, sha256=files.sha256(incoming.wheel))
        incoming = replace(incoming, record=record)
    return incoming, name, version


def _refuse_if_superseded(layout: Layout, incoming: IncomingWheel, name: str) -> None:
    ours, present = incoming.record, installed.install_record(layout, name)
    if not (ours and present and incoming.replaces):
        return
    if present.requested_at > ours.requested_at and present.sha256 != ours.sha256:
        raise StepError("superseded", f"run {present.run}, which was submitted later, has installed {name}")


def _is_installed(layout: Layout, incoming: IncomingWheel, name: str) -> bool:
    present = installed.install_record(layout, name)
    if not (present and incoming.record and present.sha256 == incoming.record.sha256):
        return False
    (copy,) = installed.copies(layout, name)
    lacks_mark = incoming.requested and not (copy / "REQUESTED").exists()
    return (
        installed.is_whole(layout, name)
        and installed.direct_url(copy) == incoming.direct_url
        and not lacks_mark
    )


def _renew_record(change: Transaction, layout: Layout, record: InstallRecord, copy: Path) -> None:
    present = installed.install_record(layout, record.package)
    if present and present.requested_at <= record.requested_at:
        draft = files.aside(change.scratch / INSTALL_RECORD)
        typed_json.write(draft, record)
        change.replace(draft, copy / INSTALL_RECORD)


def _plan_swap(change: Transaction, layout: Layout, arriving: list[tuple[IncomingWheel, Arrival]]) -> None:
    backup, tree = change.scratch / "backup", change.scratch / "new"
    (backup / "files").mkdir(parents=True)
    names = [arrival.name for _, arrival in arriving]
    leaving = installed.owned_paths(layout, *names)
    change.take_out(leaving, backup / "files")
    for path in installed.shared_files(layout, *names):  # Their other owners may be gone by the rollback.
        copy = backup / "files" / path.relative_to(layout.prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
    of_packages: set[Path] = set()

    def stays_anothers(file: Path, place: Path) -> bool:
        """A file that another package ships too is listed by both, so that it stays as long as either does."""
        if change.will_be_free(place) or not place.is_file():
            return False
        if installed.is_stray(place):
            return True
        if not of_packages:
            of_packages.update(installed.files_of_all(layout))
        return place not in of_packages and filecmp.cmp(file, place, shallow=False)

    replacements, added = [], []
    for each, arrival in arriving:
        stage(each.wheel, layout, tree, _metadata_files(each), stays_anothers)
        if each.requested or arrival.replaced:
            previous = installed.install_record(layout, arrival.name)
            replacements.append(
                Replacement(arrival.name, arrival.version, arrival.replaced, each.record, previous)
            )
        else:
            added.append(arrival.name)
    for path in wheels.files_below(tree):
        with open(path, "rb") as stream:
            os.fsync(stream.fileno())
    change.bring_in(tree)
    record = BackupRecord(
        replacements,
        sorted(added),
        layout,
        time=time.time(),
        files_besides_caches=_count_files(leaving),
        lists_shared_files=True,
    )
    typed_json.write(backup / "backup.json", record)
    change.move(backup, backups.next_folder(Path(layout.prefix)))


def _metadata_files(incoming: IncomingWheel) -> dict[str, bytes]:
    contents = {}
    if incoming.requested:
        contents["REQUESTED"] = b""
    if incoming.direct_url:
        contents["direct_url.json"] = incoming.direct_url.encode()
    if incoming.record:
        values = {"format": files.FORMAT, **typed_json.dump(incoming.record)}
        contents[INSTALL_RECORD] = json.dumps(values, indent=1).encode()
    return contents


def _count_files(paths: list[Path]) -> int:
    """Count the files at and below `paths`. Byte code is left out, since a colleague may not see it."""
    found = []
    for path in paths:
        found += wheels.files_below(path) if path.is_dir() and not path.is_symlink() else [path]
    return sum(file.parent.name != "__pycache__" for file in found)


def rolled_back_keys(prefix: Path) -> list[str]:
    """Return the keys of builds that the user took back, and that `sync` must not bring again."""
    return list((files.read_json_if_sound(prefix / FOLDER / "rolled-back.json") or {}).get("keys", []))


def rollback(
    prefix: Path,
    package: str | None,
    on_wait: OnWait = print,
    approve: Callable[[Backup, list[str]], None] = lambda backup, leaving: None,
) -> RolledBack | None:
    """Undo the last change, or the last one that installed `package`. Returns None if there is none.

    `approve` is given the backup and the names of the packages that would go, and may raise.
    """
    files.refresh(prefix)
    if not (prefix / FOLDER).is_dir():
        return None
    with changing(prefix, on_wait) as change:
        backup = _last_backup(prefix, package)
        if backup is None:
            return None
        layout, removed = backup.layout, backup.record.packages
        for each in removed:
            if not _is_as_installed(layout, each):
                message = f"something else has replaced {each.package} since hpcbuild installed it"
                raise StepError("install-conflict", message)
        unneeded = _unneeded_dependencies(backup)
        approve(backup, [*backup.names, *unneeded])
        discarded = change.scratch / "discarded"
        discarded.mkdir()
        staying = _perhaps_shared(backup, [*backup.names, *unneeded])
        change.take_out(installed.owned_paths(layout, *backup.names, *unneeded, staying=staying), discarded)
        change.bring_in(backup.folder / "files")
        change.move(backup.folder, change.scratch / "spent")
        # Kept until the next rollback: on NFS, deleting a library kills its users on other nodes.
        kept, formerly_kept = prefix / FOLDER / "discarded", change.scratch / "formerly-discarded"
        if kept.exists():
            _keep_edits(change, kept, on_wait)
            change.move(kept, formerly_kept)
        change.move(discarded, kept)
        keys = [*rolled_back_keys(prefix)[-99:], *(each.installed.key for each in removed if each.installed)]
        files.write_json(change.scratch / "rolled-back.json", {"keys": keys})
        change.replace(change.scratch / "rolled-back.json", prefix / FOLDER / "rolled-back.json")
        change.commit()
        change.retire([formerly_kept])
    return RolledBack(removed, unneeded)


def _perhaps_shared(backup: Backup, leaving: list[str]) -> set[Path]:
    """Return each `__init__.py` that a package which an earlier release installed later may have shipped too."""
    layout, folders = backup.layout, set()
    for later in backups.readable(Path(layout.prefix)):
        if later.folder > backup.folder and not later.record.lists_shared_files:
            for name in {*later.names, *map(canonical, later.record.added)} - set(leaving):
                for copy in installed.copies(layout, name):
                    folders |= {folder for path in installed.listed(copy) for folder in path.parents}
    inside = [folder / "__init__.py" for folder in folders if Path(layout.site_packages) in folder.parents]
    return {
        path for path in inside if not (backup.folder / "files" / path.relative_to(layout.prefix)).exists()
    }


def _is_as_installed(layout: Layout, replacement: Replacement) -> bool:
    copies = installed.copies(layout, replacement.package)
    if not copies:
        return True
    present = installed.install_record(layout, replacement.package)
    if replacement.installed:
        return present is not None and present.sha256 == replacement.installed.sha256
    return installed.installer(copies[0]) == "hpcbuild" and copies[0].stem.endswith(f"-{replacement.version}")


def _last_backup(prefix: Path, package: str | None) -> Backup | None:
    """Return the backup to restore. Raises sooner than skip a damaged one, or restore part of a package."""
    backup = next(reversed(backups.readable(prefix, package)), None)
    for folder in backups.folders(prefix):
        if (backup is None or folder > backup.folder) and not backups.read(folder):
            raise files.DamagedFileError(folder / "backup.json", "is damaged or missing")
    if backup and _has_lost_files(backup):
        raise files.DamagedFileError(backup.folder / "files", "has lost files, so it cannot be put back")
    return backup


def _has_lost_files(backup: Backup) -> bool:
    folder, record = backup.folder / "files", backup.record
    if record.files_besides_caches is None:
        return len(wheels.files_below(folder)) < record.files
    return record.files_besides_caches > (_count_files([folder]) if folder.exists() else 0)


def _unneeded_dependencies(backup: Backup) -> list[str]:
    """Return those that came with this change, were not asked for since, and that nothing which stays requires."""
    layout = backup.layout
    leaving = {
        canonical(name): copy
        for name in backup.record.added
        for copy in installed.copies(layout, name)
        if installed.installer(copy) == "hpcbuild" and not _was_requested(layout, name, copy)
    }
    staying = set(Path(layout.site_packages).glob("*.dist-info")) - set(leaving.values())
    staying -= {copy for name in backup.names for copy in installed.copies(layout, name)}
    staying |= set(layout.staged_site_packages(backup.folder / "files").glob("*.dist-info"))
    while leaving and staying:
        staying |= {leaving.pop(name) for name in installed.requirements(staying.pop()) if name in leaving}
    return sorted(leaving)


def _was_requested(layout: Layout, name: str, copy: Path) -> bool:
    record = installed.install_record(layout, name)
    # hpcbuild 0.1 wrote no REQUESTED, and a record only for what was asked for.
    return (copy / "REQUESTED").exists() or (record is not None and not record.request.get("dependency"))
