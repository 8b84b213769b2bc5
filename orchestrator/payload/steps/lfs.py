"""Refusing a build that would take a Git LFS pointer for the data that it stands for."""

from __future__ import annotations

import os
from pathlib import Path

from ..base import wheels
from ..base.failure import StepError
from ..records.settings import Settings
from ..watch import main as watch
from ..watch import source_use

_START = b"version https://git-lfs.github.com/spec/"
_LARGEST_POINTER = 1024


def refuse_pointers_used(settings: Settings) -> None:
    """Refuse those that the build has read, and those of a Python package that it has only looked at so far."""
    traces = watch.traces_folder(settings.work)
    trace, source = watch.read_traces(traces), Path(settings.work, traces.name)
    paths = [source / name for name in source_use.names_read(trace, str(source), settings.extras)]
    for name in source_use.within(str(source), trace.asked_by_python.kinds):
        folders = list(Path(name).parents)[:-1]
        if any(os.path.exists(source / folder / "__init__.py") for folder in folders):
            paths.append(source / name)
    for path in paths:
        if os.path.isfile(path) and path.stat().st_size < _LARGEST_POINTER:
            _refuse_pointer(str(path.relative_to(source)), path.read_bytes())


def refuse_pointers_in(wheel: Path) -> None:
    with wheels.opened(wheel) as archive:
        for member in archive.infolist():
            if member.file_size < _LARGEST_POINTER:
                _refuse_pointer(member.filename, archive.read(member))


def _refuse_pointer(name: str, content: bytes) -> None:
    if content.startswith(_START) and b"\noid " in content:
        raise StepError(
            "lfs-pointer",
            f"the build uses {name}, which is a Git LFS pointer and not its data. "
            "Clone the repository, run `git lfs pull` there, and submit that folder",
        )
