"""A quick look at all of a project's Python files, whether an entry point reaches them or not."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from orchestrator.projects import finding, import_names
from orchestrator.projects.imports import read_source

_IMPORT_LINE = re.compile(rb"(?m)^[ \t]*(?:from +(\w+)|import +([\w., ]+))")
# Below that many, it is a data set.
_MOST_LEVELS_WITHOUT_CODE = 3


class Survey:
    def __init__(self, project: Path) -> None:
        self.imported = import_names.Names()
        self.folders: dict[str, Path] = {}
        """For each top-level Python package, the folder that holds it, or its src/."""
        waiting = [(project, 0)]
        for folder, levels_without_code in waiting:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                files, inner = [], []
                for entry in entries:
                    if entry.name.endswith(".py"):
                        files.append(Path(entry.path))
                    elif entry.is_dir(follow_symlinks=False) and finding.is_for_use(entry.name):
                        inner.append(Path(entry.path))
                self._read(folder, files)
                levels = 0 if files else levels_without_code + 1
                if levels < _MOST_LEVELS_WITHOUT_CODE:
                    waiting += [(each, levels) for each in sorted(inner)]

    def _read(self, folder: Path, files: list[Path]) -> None:
        for file in files:
            for line in _IMPORT_LINE.finditer(read_source(file)):
                for name in (line[1] or line[2]).decode().split(","):
                    self.imported.add(name.strip().partition(" ")[0].partition(".")[0])
        holder = folder.parent
        if folder / "__init__.py" in files and not os.path.exists(holder / "__init__.py"):
            self.folders.setdefault(folder.name, holder.parent if holder.name == "src" else holder)
