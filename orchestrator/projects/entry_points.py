"""The scripts by which a project is started."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.payload.records.starts import EntryPoint
from orchestrator.projects import finding, imports
from orchestrator.projects.listing import is_package
from orchestrator.text import did_you_mean

_NOT_STARTED = re.compile(r"setup([_-].*)?|.*[_-]setup|conftest|noxfile|versioneer|hubconf|__init__")
_MAIN_GUARD = re.compile(rb"(?m)^if\W+__name__\s*==")


def find(project: Path, named: Sequence[str] = ()) -> list[EntryPoint]:
    """Return the scripts that `--entry` names, or else the top-level scripts and the project's own package."""
    if named:
        return list(dict.fromkeys(_named(project, name) for name in named))
    return _top_level(project)


def reached(project: Path, named: Sequence[str] = ()) -> imports.Reached:
    """Return what the project's entry points import."""
    return imports.follow(project, [project / entry.script for entry in find(project, named)])


def _named(project: Path, name: str) -> EntryPoint:
    for path in (project / name, Path(name)):
        if os.path.isfile(path) and Path(os.path.abspath(path)).is_relative_to(project):
            return EntryPoint(os.path.relpath(path, project), "--entry")
    if entry := _module(project, name.rstrip("/").replace("/", "."), "--entry"):
        return entry
    scripts = [file.name for file in project.glob("*.py")]
    advice = "Give a script's path from the project's folder, or a module's name."
    raise InputError(f"--entry: the project has no {name}", fix=did_you_mean(name, scripts, advice))


def _module(project: Path, module: str, place: str, folder: str = ".") -> EntryPoint | None:
    """Return what `python -m module` runs, or else the package of that name."""
    if not all(part.replace("-", "_").isidentifier() for part in module.split(".")):
        return None
    for root in (folder, "src"):
        stem = os.path.normpath(os.path.join(root, *module.split(".")))
        for script in (f"{stem}/__main__.py", f"{stem}.py", f"{stem}/__init__.py"):
            if os.path.isfile(project / script):
                return EntryPoint(script, place, module, folder)
    return None


def _top_level(project: Path) -> list[EntryPoint]:
    files = []
    for file in sorted(project.glob("[!.]*.py")):
        if file.is_file() and not _NOT_STARTED.fullmatch(file.stem):
            files.append(file)
    imported = set()
    for file in files:
        imported.update(imports.first_names(file) - {file.stem})
    entries = []
    for file in files:
        if file.stem not in imported or _MAIN_GUARD.search(imports.read_source(file)):
            entries.append(EntryPoint(file.name))
    if is_package(project) or not entries:
        for file in sorted([*project.glob("*/__init__.py"), *project.glob("src/*/__init__.py")]):
            name = file.parent.name
            if name.isidentifier() and finding.is_for_use(name) and name not in ("src", "scripts", "tools"):
                entries.append(EntryPoint(os.path.relpath(file, project), module=name))
    return entries
