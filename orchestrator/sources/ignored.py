"""Keeping what git ignores out of a bundle, since that is where people keep their tokens."""

from __future__ import annotations

import fnmatch
import posixpath
import re
import tarfile
import warnings
from pathlib import Path

from orchestrator.errors import HpcbuildError, InputWarning
from orchestrator.payload.base import files
from orchestrator.sources import snapshot
from orchestrator.sources.file_kinds import is_code
from orchestrator.sources.git import run_git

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
        named = _named_by_the_build(contents, [name for name in names if name not in ignored])
    copy, left_out = scratch / "without-ignored.tar", []
    packages = {posixpath.dirname(name) for name in names if name.endswith("/__init__.py")}
    with tarfile.open(tree) as whole, tarfile.open(copy, "w", format=tarfile.GNU_FORMAT) as kept:
        for entry in whole:
            if entry.name in ignored and not _is_used(entry, named, packages):
                left_out.append(entry.name)
            else:
                kept.addfile(entry, whole.extractfile(entry) if entry.isfile() else None)
    if left_out:
        shown = ", ".join(left_out[:_MOST_SHOWN])
        if len(left_out) > _MOST_SHOWN:
            shown += f" and {len(left_out) - _MOST_SHOWN} more"
        message = f"git ignores {shown}, which the bundle leaves out. `git add -f FILE` brings one in."
        warnings.warn(message, InputWarning, stacklevel=1)
    return copy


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


def _named_by_the_build(contents: snapshot.Contents, names: list[str]) -> set[str]:
    """Return the file names and patterns in build files and in #include lines."""
    lines = []
    for name in names:
        base = posixpath.basename(name)
        if _BUILD_FILE.fullmatch(base):
            for line in (contents.read(name) or "").splitlines():
                if not re.search(r"exclude|prune|ignore|^\s*#", line):
                    lines.append(line)
        elif is_code(base):
            lines += _INCLUDE.findall(contents.read(name) or "")
    return set(re.findall(r"[\w.*+-]+", " ".join(lines)))


def _is_used(entry: tarfile.TarInfo, named: set[str], packages: set[str]) -> bool:
    base = posixpath.basename(entry.name)
    if not entry.isfile() or base in named:
        return True
    if files.is_private(entry.mode) and (base.endswith(".py") or not is_code(base)):
        return False
    in_package = any(entry.name.startswith(f"{package}/") for package in packages)
    if base.endswith(".py"):
        return in_package or base.removesuffix(".py") in named
    # Builds find their C and CUDA files, and a package's data, by patterns.
    patterns = [word for word in named if word.startswith("*.")]
    return is_code(base) or (in_package and any(fnmatch.fnmatchcase(base, each) for each in patterns))
