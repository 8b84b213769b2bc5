"""Taking back the renames of a change that was cut short, without harm to what was done to the env since.

One end of each rename lies in hpcbuild's own folder, and shows whether the rename was made. A package that
another installer has put there since stays as it is, and so does any file that is not the one which arrived.
"""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from ..base import files, ownership
from . import installed


@dataclass(frozen=True)
class Undone:
    reinstalled: list[str]
    """The packages, as NAME-VERSION, that another installer has put there since."""
    kept: Path | None
    """Where the old files are that could not go back."""


class Undo:
    def __init__(self, journal_file: Path, journal: Mapping[str, Any]) -> None:
        self._own = journal_file.parent
        self._prefix = prefix = self._own.parent
        self._moves = [(prefix / source, prefix / target) for source, target in journal["moves"]]
        files.refresh_ways_to((path for move in self._moves for path in move), prefix)
        self._kept = self._own / installed.KEPT / ownership.unique_date()
        if "arriving" in journal:
            self._arriving = ownership.load(journal["arriving"])
        else:  # An earlier release wrote it.
            targets = [target for _, target in self._moves if not self._is_own(target)]
            present = [path for target in targets for path in ownership.contents(target)]
            self._arriving = ownership.take_older(prefix, present, journal_file)
        self._repaired_files: set[Path] = set()
        later = _installed_after(prefix, journal_file)
        self._repairs = [copy for copy in later if not self._has_arrived(copy / "METADATA")]
        for copy in self._repairs:
            self._repaired_files |= installed.listed(copy)
        self._replaced_files = self._files_of_repaired_packages()

    def run(self) -> Undone:
        for source, target in reversed(self._moves):
            if not self._is_own(source):
                self._put_back(source, target)
            elif os.path.lexists(target) and not os.path.lexists(source):
                self._take_back(source, target)
        return Undone([copy.stem for copy in self._repairs], self._kept if self._kept.exists() else None)

    def _is_own(self, path: Path) -> bool:
        return self._own in path.parents

    def _files_of_repaired_packages(self) -> set[Path]:
        """Return where the old copies of the reinstalled packages had their files."""
        names = {installed.name_of(copy) for copy in self._repairs}
        paths: set[Path] = set()
        for source, target in self._moves:
            if not self._is_own(source) and installed.name_of(source) in names:
                paths.add(source)
                # By now the backup may have been given its number.
                places = [target, *(end / target.relative_to(start) for start, end in self._above(target))]
                for place in places:
                    paths.update(installed.listed(place, source.parent))
        return paths

    def _above(self, path: Path) -> list[tuple[Path, Path]]:
        return [(source, target) for source, target in self._moves if source in path.parents]

    def _has_arrived(self, path: Path) -> bool:
        fingerprint = self._arriving.get(str(path.relative_to(self._prefix)))
        return fingerprint is not None and fingerprint.matches(path) and path not in self._repaired_files

    def _take_back(self, source: Path, target: Path) -> None:
        """Take what the change brought out of the env again."""
        # Gathered under another name, since `source` being there says that this has been done.
        gathered = source.with_name(f".{source.name}.undoing")
        present = [] if self._is_own(target) else list(ownership.contents(target))
        arrived = [path for path in present if self._has_arrived(path)]
        if arrived == present and not gathered.exists():
            files.rename(target, source)
            return
        for path in arrived:
            _move(path, gathered / path.relative_to(target))
        _remove_empty_folders(target)
        if gathered.exists():
            files.rename(gathered, source)

    def _put_back(self, place: Path, taken_out: Path) -> None:
        """Put what the change took out of the env into its place again, as far as that is still its place."""
        if not os.path.lexists(taken_out):
            # It never left. What the reinstalled packages' old copies still have there would be nobody's.
            if self._replaced_files:
                for path in (
                    self._replaced_files.intersection(ownership.contents(place)) - self._repaired_files
                ):
                    self._keep(path, path)
                _remove_empty_folders(place)
            return
        if not self._repairs and not os.path.lexists(place):
            _move(taken_out, place)
            return
        for path in list(ownership.contents(taken_out)):
            former = place / path.relative_to(taken_out)
            is_replaced = former in self._replaced_files or place in self._replaced_files
            if is_replaced or not _is_free(former) or former.parent in self._repairs:
                self._keep(path, former)
            else:
                _move(path, former)

    def _keep(self, path: Path, place: Path) -> None:
        _move(path, self._kept / place.relative_to(self._prefix))


def _installed_after(prefix: Path, journal_file: Path) -> list[Path]:
    """Return the metadata folders that another installer has written since the journal."""
    found = []
    for site in {path.resolve() for path in prefix.glob("lib/python*/site-packages")}:
        site = prefix / os.path.relpath(site, prefix.resolve())
        files.refresh(site)
        for copy in sorted(site.glob("*.dist-info")):
            is_later = copy.lstat().st_mtime_ns > journal_file.stat().st_mtime_ns
            if is_later and installed.installer(copy) not in ("hpcbuild", ""):
                found.append(copy)
    return found


def _is_free(path: Path) -> bool:
    nearest = next(parent for parent in path.parents if os.path.lexists(parent))
    return not os.path.lexists(path) and nearest.is_dir()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    files.rename(source, target)


def _remove_empty_folders(top: Path) -> None:
    if top.is_symlink():
        return
    for folder, _, _ in os.walk(top, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
