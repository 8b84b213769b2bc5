"""The checkout behind `-e`."""

from __future__ import annotations

import os
from pathlib import Path

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.model.project import Editable
from orchestrator.model.source import Source
from orchestrator.payload.base import files
from orchestrator.sources import git, snapshot

_COMPILED = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl")


def editable_of(request: Request, recipe: Recipe, source: Source) -> Editable | None:
    if not request.editable:
        return None
    if request.ref or request.source or request.patches:
        message = "-e installs your checkout as it is, so it takes no --ref, --source or --patch"
        raise InputError(message, fix="Make that change in the checkout, or leave out -e.")
    if not os.path.isdir(source.origin):
        raise InputError(f"-e needs a folder, not {source.origin}", fix="Clone it, and give that folder.")
    folder, outline = os.path.normpath(f"{source.origin}/{source.subdirectory}"), ""
    if source.snapshot:
        with snapshot.reading(Path(source.snapshot)) as contents:
            names = contents.names()
            rest = {name: each for name, each in contents.checksums().items() if not name.endswith(_COMPILED)}
            settings = recipe.model_dump(mode="json", exclude={"cpu_time"})
            outline = files.digest([folder, settings, names, rest])
    else:
        names = git.tracked_files(Path(source.origin))
    without_modules = _digest_without_modules(Path(source.origin), names)
    return Editable(folder=folder, root=source.origin, outline=outline, without_modules=without_modules)


def _digest_without_modules(root: Path, names: list[str]) -> str:
    """Sizes and times stand for the contents, since a commit and a snapshot have no checksums in common."""
    stamps = []
    for name in sorted(names):
        path = root / name
        if path.is_file() and (path.suffix != ".py" or path.name == "setup.py"):
            status = path.stat()
            stamps.append([name, status.st_size, status.st_mtime_ns])
    return files.digest(stamps)
