"""Choosing which files of a local folder are its source."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.payload.records.spec import LIST_FILTERED_FILES
from orchestrator.sources import archives, file_kinds
from orchestrator.sources.file_kinds import FileKind
from orchestrator.sources.git import run_git

_MOST_ORDERED = 1000


class SelectedFile(NamedTuple):
    """A file, a link or an empty folder."""

    name: str
    path: Path
    """Where its content is."""
    status: os.stat_result
    link: str | None = None


@dataclass
class SelectedFiles:
    root: Path
    entries: list[SelectedFile] = field(default_factory=list)
    linked: dict[str, str] = field(default_factory=dict)
    """Data and secrets, from the name in the tree to the real path."""
    leftovers: dict[str, str] = field(default_factory=dict)
    """Logs, and what earlier builds may have made, in the same way."""
    exceeds_git: bool = False
    """Whether it holds something that a clone would lack, even if no tracked file has changed."""

    def edit_order(self) -> dict[str, int]:
        """Return a rank for each of the newest files. It is higher for one that was written later."""
        times = {}
        for entry in self.entries:
            if stat.S_ISREG(entry.status.st_mode):
                times[entry.name] = entry.status.st_mtime_ns
        newest = sorted(set(sorted(times.values())[-_MOST_ORDERED:]))[1:]
        ranks = {time: rank for rank, time in enumerate(newest, 1)}
        return {name: ranks[time] for name, time in times.items() if time in ranks}


def select(
    root: Path, exclude: Iterable[Path] = (), keep: Iterable[str] = (), follow_links: bool = True
) -> SelectedFiles:
    """Sort what is below `root` into source, data and the rest.

    The folders in `exclude` are left out, and the names in `keep` are source whatever they look like.
    """
    return _Walk(root.resolve(), exclude, keep, follow_links).run()


@dataclass(frozen=True)
class _Folder:
    name: str
    real: Path
    outer: _Folder | None = None
    in_package: bool = False
    in_checkout: bool = False
    behind_link: bool = False
    holds_outputs: bool = False


class _Walk:
    def __init__(self, root: Path, exclude: Iterable[Path], keep: Iterable[str], follow_links: bool) -> None:
        self._root = root
        self._exclude = {path.resolve() for path in exclude}
        self._keep = _with_parents(keep)
        self._follow_links = follow_links
        self._selection = SelectedFiles(root)
        self._tracked: set[str] = set()
        self._filtered: set[str] = set()
        self._links: list[tuple[_Folder, SelectedFile]] = []

    def run(self) -> SelectedFiles:
        self._enter(_Folder("", self._root))
        # Links come last, since one can stay a link only if its target was selected.
        present = _with_parents(entry.name for entry in self._selection.entries) | {"."}
        while self._links:
            folder, link = self._links.pop()
            self._add_link(folder, link, present)
        self._selection.entries.sort(key=lambda entry: entry.name)
        return self._selection

    def _enter(self, folder: _Folder) -> None:
        names = sorted(os.listdir(folder.real))
        if ".git" in names and self._read_index(folder):
            folder = replace(folder, in_checkout=True)
        if folder.name and "__init__.py" in names and file_kinds.is_package(folder.real):
            folder = replace(folder, in_package=True)
        if not folder.in_package and folder.name and file_kinds.is_for_outputs(folder.real):
            folder = replace(folder, holds_outputs=True)
        is_kept_empty = folder.name in self._tracked or not (folder.in_checkout or folder.holds_outputs)
        if folder.name and not names and is_kept_empty:
            self._add(SelectedFile(folder.name, folder.real, folder.real.stat()))
        for base in names:
            name, path = posixpath.join(folder.name, base), folder.real / base
            try:
                status = path.lstat()
            except FileNotFoundError:
                continue
            if stat.S_ISLNK(status.st_mode):
                self._links.append((folder, SelectedFile(name, path, status, os.readlink(path))))
            else:
                self._visit(folder, SelectedFile(name, path, status), is_link=False)

    def _read_index(self, folder: _Folder) -> bool:
        """Note what the checkout at `folder` tracks. Return False if git cannot read it."""
        listing = run_git("-C", folder.real, "ls-files", "-z", "-v")
        if folder.name and folder.name not in self._tracked:
            self._selection.exceeds_git = True  # A repository inside, which is no submodule.
        names = []
        for line in filter(None, listing.stdout.split("\0")):
            mark, name = line[0], line[2:]
            names.append(posixpath.join(folder.name, name))
            # `git status` does not look at files marked assume-unchanged or skip-worktree.
            if mark != "H" and os.path.lexists(folder.real / name):
                self._selection.exceeds_git = True
        self._tracked |= _with_parents(names)
        if any(posixpath.basename(name) == ".gitattributes" for name in names):
            # What git has of these is not what the folder has: for Git LFS, it is a pointer.
            filtered = run_git("--no-literal-pathspecs", "-C", folder.real, *LIST_FILTERED_FILES).stdout
            self._filtered.update(posixpath.join(folder.name, name) for name in filtered.split("\0") if name)
        return listing.ok

    def _visit(self, folder: _Folder, entry: SelectedFile, is_link: bool) -> None:
        """Select, link or skip a file or folder. With `is_link`, `entry` describes the link's target."""
        is_folder = stat.S_ISDIR(entry.status.st_mode)
        if entry.path in self._exclude or not (is_folder or stat.S_ISREG(entry.status.st_mode)):
            return
        base = posixpath.basename(entry.name)
        if entry.name in self._keep or (self._is_in_clone(entry.name) and not is_link):
            kind = FileKind.SOURCE
        elif is_folder:
            kind = file_kinds.of_folder(folder.real / base, folder.in_package, folder.holds_outputs)
        else:
            kind = file_kinds.of_file(
                base, entry.path, entry.status.st_size, folder.in_package, folder.holds_outputs
            )
        if kind is FileKind.WITHHELD and entry.name in self._tracked:
            kind = FileKind.DATA  # A link that git tracks must still lead somewhere.

        if kind is FileKind.DATA:
            self._selection.linked[entry.name] = str(entry.path)
        elif kind is FileKind.LEFTOVER and not is_folder:
            self._selection.leftovers[entry.name] = str(entry.path)
        elif kind is not FileKind.WITHHELD:
            if is_link and entry.name in self._tracked:
                self._selection.exceeds_git = True
            if is_folder:
                behind_link = is_link or folder.behind_link
                inner = replace(folder, name=entry.name, real=entry.path, outer=folder)
                self._enter(replace(inner, behind_link=behind_link))
            else:
                self._add(entry)

    def _is_in_clone(self, name: str) -> bool:
        return name in self._tracked and name not in self._filtered

    def _add_link(self, folder: _Folder, link: SelectedFile, present: set[str]) -> None:
        if not self._follow_links:
            self._add(link)
            return
        try:
            status = link.path.stat()
        except OSError:  # It dangles, or leads to itself.
            if link.name in self._tracked:
                self._add(link)
            return
        real = link.path.resolve()
        target = self._name_in_tree(folder, real, present)
        if target is not None:
            self._add(self._pointing_at(folder, link, target))
        elif real in self._root.parents or real in folder.real.parents:
            self._selection.linked[link.name] = str(real)  # A copy would hold itself.
        else:
            self._visit(folder, SelectedFile(link.name, real, status), is_link=True)

    def _name_in_tree(self, folder: _Folder, real: Path, present: set[str]) -> str | None:
        """Return the name under which the selection holds `real`, if it does."""
        if real.is_relative_to(self._root) and str(real.relative_to(self._root)) in present:
            return str(real.relative_to(self._root))
        around: _Folder | None = folder
        while around:
            if around.real == real:
                return around.name
            around = around.outer
        return None

    def _pointing_at(self, folder: _Folder, link: SelectedFile, target: str) -> SelectedFile:
        """Return `link` with a text that leads to `target` wherever the tree is unpacked."""
        written = posixpath.normpath(posixpath.join(folder.name, link.link or ""))
        leaves_tree = written.startswith("/") or written.partition("/")[0] == ".."
        if not leaves_tree and not folder.behind_link:
            return link
        self._selection.exceeds_git = True
        return link._replace(link=posixpath.relpath(f"/{target}", f"/{folder.name}"))

    def _add(self, entry: SelectedFile) -> None:
        self._selection.entries.append(entry)
        if not self._is_in_clone(entry.name):
            self._selection.exceeds_git = True
        if len(self._selection.entries) > archives.MAX_FILES:
            raise InputError(
                f"{self._root} holds over {archives.MAX_FILES} source files, among them {entry.name!r}",
                fix="Keep data out of Python packages, and remove links to large folders of code.",
            )


def _with_parents(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        step = str(PurePosixPath(name))
        while step and step not in found:
            found.add(step)
            step = posixpath.dirname(step)
    return found
