"""What of a folder may leave this machine. People keep their tokens among the files that git ignores."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
import tarfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from orchestrator.errors import HpcbuildError, InputWarning
from orchestrator.payload.base import files
from orchestrator.sources import snapshot
from orchestrator.sources.file_kinds import is_code, is_secret
from orchestrator.sources.git import run_git
from orchestrator.text import first_few

_BUILD_FILE = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|MANIFEST\.in|CMakeLists\.txt|Makefile|meson\.build|.*\.(cmake|mk)"
)
_INCLUDE = re.compile(r"(?m)^[ \t]*#[ \t]*(?:include|embed)\b.*|\.incbin.*")
_MOST_SHOWN = 8


def without_ignored_files(tree: Path, root: Path, scratch: Path) -> Path:
    """Return a copy of the snapshot of `root` without the files that git ignores and the build does not use.

    A bundle is made where the build cannot run, so the build's files have to show the use.
    """
    with snapshot.reading(tree) as contents:
        names = contents.names()
        ignored = _ignored(root, names, scratch)
        if not ignored:
            return tree
        named = _named_by_the_build(contents.read, [name for name in names if name not in ignored])
    copy, left_out = scratch / "without-ignored.tar", []
    packages = _packages_among(names)
    with tarfile.open(tree) as whole, tarfile.open(copy, "w", format=tarfile.GNU_FORMAT) as kept:
        for entry in whole:
            if entry.name in ignored and not _is_used(entry, named, packages):
                left_out.append(entry.name)
            else:
                kept.addfile(entry, whole.extractfile(entry) if entry.isfile() else None)
    if left_out:
        shown = first_few(left_out, _MOST_SHOWN)
        message = f"git ignores {shown}, which the bundle leaves out. `git add -f FILE` brings one in."
        warnings.warn(message, InputWarning, stacklevel=1)
    return copy


def with_named_extras(tree: Path, extras: Mapping[str, str], scratch: Path) -> Path:
    """Return a copy of a snapshot that also has those of the folder's `extras` which the build's files name."""
    with snapshot.reading(tree) as contents:
        added = named_extras(extras, contents.names(), contents.read)
    if not added:
        return tree
    copy = scratch / "with-extras.tar"
    with tarfile.open(tree) as whole, tarfile.open(copy, "w", format=tarfile.GNU_FORMAT) as kept:
        for entry in whole:
            if entry.name not in added:
                kept.addfile(entry, whole.extractfile(entry) if entry.isfile() else None)
        for name, real in added.items():
            entry, status = tarfile.TarInfo(name), os.stat(real)
            entry.size, entry.mode = status.st_size, status.st_mode
            with open(real, "rb") as stream:
                kept.addfile(entry, stream)
    return copy


def named_extras(
    extras: Mapping[str, str], names: list[str], read: Callable[[str], str | None]
) -> dict[str, str]:
    """Return the files among `extras` that the build's files name. `names` are all of its source."""
    if not extras:
        return {}
    named, packages = _named_by_the_build(read, names), _packages_among(names)
    found = {}
    for name, real in extras.items():
        base = posixpath.basename(name)
        if is_secret(base) or is_secret(os.path.basename(real)) or not os.path.isfile(real):
            continue
        if files.is_private(os.stat(real).st_mode):
            continue
        if base in named or _is_package_data(name, named, packages):
            found[name] = real
    return found


def _packages_among(names: list[str]) -> set[str]:
    return {posixpath.dirname(name) for name in names if name.endswith("/__init__.py")}


def _ignored(root: Path, names: list[str], scratch: Path) -> set[str]:
    """Return those of `names` that git ignores, in `root` or in a repository below it."""
    folders = {folder for name in names for folder in Path(name).parents}
    patterns: set[Path] = set()
    for folder in folders:
        repository: list[str | Path] = []
        if not (root / folder / ".git").exists():
            if folder != Path() or not (root / ".gitignore").exists():
                continue
            # A copy of a checkout has its .gitignore and no index.
            run_git("init", "-q", "--bare", "--template=", scratch / "empty.git")
            repository = ["--git-dir", scratch / "empty.git", "--work-tree", root]
        options = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        listing = run_git("-C", root / folder, *repository, "ls-files", *options)
        if not listing.ok:
            message = f"git cannot tell which files of {root / folder} it ignores: {listing.complaint(1)}"
            raise HpcbuildError(message, fix="Make the bundle from a fresh clone.")
        patterns.update(folder / name for name in listing.stdout.split("\0") if name)
    return {name for name in names if not patterns.isdisjoint([Path(name), *Path(name).parents])}


def _named_by_the_build(read: Callable[[str], str | None], names: list[str]) -> set[str]:
    """Return the file names and patterns in build files and in #include lines."""
    lines = []
    for name in names:
        base = posixpath.basename(name)
        if _BUILD_FILE.fullmatch(base):
            for line in (read(name) or "").splitlines():
                if not re.search(r"exclude|prune|ignore|^\s*#", line):
                    lines.append(line)
        elif is_code(base):
            lines += _INCLUDE.findall(read(name) or "")
    return set(re.findall(r"[\w.*+-]+", " ".join(lines)))


def _is_used(entry: tarfile.TarInfo, named: set[str], packages: set[str]) -> bool:
    base = posixpath.basename(entry.name)
    if not entry.isfile() or base in named:
        return True
    if files.is_private(entry.mode) and (base.endswith(".py") or not is_code(base)):
        return False
    if base.endswith(".py"):
        return _is_in_package(entry.name, packages) or base.removesuffix(".py") in named
    # Builds find their C and CUDA files by patterns.
    return is_code(base) or _is_package_data(entry.name, named, packages)


def _is_in_package(name: str, packages: set[str]) -> bool:
    return any(name.startswith(f"{package}/") for package in packages)


def _is_package_data(name: str, named: set[str], packages: set[str]) -> bool:
    patterns = [word for word in named if word.startswith("*.")]
    fits = any(fnmatch.fnmatchcase(posixpath.basename(name), pattern) for pattern in patterns)
    return fits and _is_in_package(name, packages)
