"""Changing an env by renames alone, so that a change cut short at any point can be undone.

The journal lists the renames and the arriving files before the first is made, and deleting it is the commit.
The files show which renames have been made, so undoing needs no note of progress and no free space.
Renaming also leaves a library intact for the processes that have it loaded.
"""

from __future__ import annotations

import contextlib
import filecmp
import os
from pathlib import Path
from typing import Callable, Iterator

from ..base import files, ownership
from ..base.failure import StepError
from ..base.lock import Lock
from . import installed, retired, rights
from .undoing import Undo, Undone

FOLDER = ".hpcbuild"
_JOURNAL = Path(FOLDER, "journal.json")
_REPEATS = 3
_CHANGE_SECONDS = 600


class Transaction:
    def __init__(self, prefix: Path, lock: Lock) -> None:
        self._prefix = prefix
        self._lock = lock
        self._journal = prefix / _JOURNAL
        self._moves: list[tuple[Path, Path]] = []
        self._leaving: set[Path] = set()
        self.scratch = prefix / FOLDER / "staging"

    def move(self, source: Path, target: Path) -> None:
        self._moves.append((source, target))

    def replace(self, source: Path, target: Path) -> None:
        """Plan to put `source` in place of one of hpcbuild's own records or folders."""
        if os.path.lexists(target):
            self.move(target, files.aside(self.scratch / target.name))
        self.move(source, target)

    def take_out(self, paths: list[Path], tree: Path) -> None:
        """Plan to move `paths` from the env to the same places below `tree`."""
        for path in paths:
            target = tree / path.relative_to(self._prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            self.move(path, target)
            self._leaving.add(path)

    def will_be_free(self, path: Path) -> bool:
        return not os.path.lexists(path) or not self._leaving.isdisjoint([path, *path.parents])

    def bring_in(self, tree: Path, folder: Path | None = None) -> None:
        """Plan to move what `tree` holds into the env, metadata last. Nothing is ever overwritten."""
        children = sorted(tree.iterdir(), key=lambda child: (child.suffix == ".dist-info", child.name))
        files.refresh(folder or self._prefix)
        for child in children:
            target = (folder or self._prefix) / child.name
            if rights.is_closed_cache(child) or rights.is_closed_cache(target):
                continue
            if self.will_be_free(target):
                self.move(child, target)
            elif child.is_dir() and target.is_dir():
                self.bring_in(child, target)
            elif child.is_file() and target.is_file() and filecmp.cmp(child, target, shallow=False):
                continue  # Packages may share a file.
            elif child.suffix != ".pyc" and not installed.is_stray(target):
                raise StepError("install-conflict", f"{target} exists, and belongs to something else")

    def commit(self) -> None:
        self._lock.confirm()
        rights.open_caches(path for move in self._moves for path in move)
        names = [[str(path.relative_to(self._prefix)) for path in move] for move in self._moves]
        files.write_json(self._journal, {"moves": names, "arriving": ownership.dump(self._arriving())})
        for source, target in self._moves:
            self._lock.confirm()
            files.rename(source, target)
        self._journal.unlink()

    def _arriving(self) -> ownership.Inventory:
        inventory = {}
        for source, target in self._moves:
            if self._journal.parent not in target.parents:
                for path in ownership.contents(source):
                    place = (target / path.relative_to(source)).relative_to(self._prefix)
                    inventory[str(place)] = ownership.Fingerprint.of(path, checksum=False)
        return inventory

    def keep_edits(self, tree: Path) -> list[Path]:
        """Save from `tree`, which is to be deleted, the files that are not as they were installed. Return where."""
        folder, saved = self._prefix / FOLDER / installed.KEPT / ownership.unique_date(), []
        for path in ownership.foreign(tree, installed.as_installed(tree)):
            target = folder / path.relative_to(tree)
            target.parent.mkdir(parents=True, exist_ok=True)
            files.rename(path, target)
            saved.append(target)
        return saved

    def retire(self, folders: list[Path]) -> None:
        """After the commit, give up folders of old files, apart from libraries that jobs may still use."""
        shelter = self._prefix / FOLDER / "retired"
        for folder in folders:
            doomed = files.aside(self.scratch / folder.name)
            with contextlib.suppress(OSError):  # The change is made, whatever becomes of these.
                files.rename(folder, doomed)
            retired.rescue_libraries(doomed, shelter)
        retired.delete_the_oldest(shelter)

    def settle(self) -> Undone | None:
        """Undo an uncommitted change, if there is one, and clear the scratch folder."""
        self._lock.confirm()
        journal, undone = files.read_json(self._journal), None
        if journal is not None:
            undone = Undo(self._journal, journal).run()
            self._journal.unlink()
        for draft in self._journal.parent.glob(".*.tmp"):
            if not draft.name.startswith(".lock."):
                files.remove(draft)
        files.remove(self.scratch)
        if self.scratch.exists():  # NFS keeps a file that is open, so leave it for next time.
            files.rename(self.scratch, files.aside(self.scratch))
        return undone


@contextlib.contextmanager
def changing(prefix: Path, on_wait: Callable[[str], None] | None = None) -> Iterator[Transaction]:
    with rights.like_the_env(prefix, prefix / FOLDER), Lock(
        prefix / FOLDER / "lock", on_wait=on_wait
    ) as lock:
        transaction = Transaction(prefix, lock)
        transaction.settle()
        try:
            transaction.scratch.mkdir()
            yield transaction
        finally:
            transaction.settle()


def is_half_changed(prefix: Path) -> bool:
    files.refresh(prefix / FOLDER)
    return os.path.exists(prefix / _JOURNAL)


def is_unsettled(prefix: Path) -> bool:
    return is_half_changed(prefix) or os.path.exists(prefix / FOLDER / "staging")


def despite_changes(prefix: Path, site_packages: Path, read: Callable[[], None]) -> None:
    """Call `read`, which uses the env without its lock, again if it fails while the env is being changed."""
    for _ in range(_REPEATS):
        before = site_packages.stat().st_mtime_ns
        was_changing = is_half_changed(prefix)
        try:
            return read()
        except (OSError, StepError):
            files.refresh(site_packages)
            if not (was_changing or is_half_changed(prefix) or site_packages.stat().st_mtime_ns != before):
                raise
        print("hpcbuild: the env was being changed meanwhile; trying again", flush=True)
        if is_half_changed(prefix):
            recover(prefix, _CHANGE_SECONDS)
    return read()


def recover(prefix: Path, patience: float, on_wait: Callable[[str], None] | None = None) -> Undone | None:
    """Undo a change to the env that was cut short, if there is one."""
    with Lock(prefix / FOLDER / "lock", patience, on_wait, outwait_silence=True) as lock:
        return Transaction(prefix, lock).settle()
