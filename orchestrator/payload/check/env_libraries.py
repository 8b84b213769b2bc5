"""Letting staged binaries find the env's libraries, which they look for relative to themselves."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from ..base import elf, wheels
from ..records.places import is_below, with_parents
from ..records.spec import Layout


def lend(tree: Path, layout: Layout, leaving: Sequence[str]) -> None:
    """Link into `tree`, which mirrors the env, all that its binaries look for there."""
    staged = layout.staged_site_packages(tree)
    for name in ("torch", "nvidia"):
        if not (staged / name).exists() and Path(layout.site_packages, name).exists():
            (staged / name).symlink_to(Path(layout.site_packages, name))
    link_into(tree, Path(layout.prefix), leaving)


def link_into(tree: Path, prefix: Path, leaving: Sequence[str]) -> None:
    """`tree` mirrors the env at `prefix`. What the install will take out of the env is not linked."""
    wanted = set()
    for binary in wheels.files_below(tree):
        if not binary.is_symlink() and elf.is_binary(binary):
            for path in elf.search_paths(binary.read_bytes()):
                for folder in path.folders:
                    wanted.add(os.path.normpath(folder.replace("$ORIGIN", str(binary.parent))))
    going = with_parents(leaving)
    for folder in sorted(wanted):
        if is_below(folder, [str(tree)]):
            _link_folder(Path(folder).relative_to(tree), tree, prefix, going)


def _link_folder(folder: Path, tree: Path, prefix: Path, going: set[str]) -> None:
    if not (prefix / folder).is_dir():
        return
    staged, real = tree, prefix
    for name in folder.parts:
        staged, real = staged / name, real / name
        if not os.path.lexists(staged) and str(real) not in going:
            staged.symlink_to(real)
        if staged.is_symlink() or staged.is_file():
            return
        staged.mkdir(exist_ok=True)
    for library in real.glob("*.so*"):
        if not os.path.lexists(staged / library.name) and str(library) not in going:
            (staged / library.name).symlink_to(library)
