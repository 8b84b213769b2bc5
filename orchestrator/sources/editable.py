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
from orchestrator.sources import snapshot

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
            rest = {name: each for name, each in contents.checksums().items() if not name.endswith(_COMPILED)}
            outline = files.digest([folder, recipe.model_dump(mode="json"), contents.names(), rest])
    return Editable(folder=folder, root=source.origin, outline=outline)
