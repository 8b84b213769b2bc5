"""What one part of a build did with its copy of the source."""

from __future__ import annotations

import os
from typing import Iterable, Mapping

from ..base.failure import StepError
from ..records import extras
from ..records.extras import UsedExtras
from ..records.file_states import ABSENT, Disk, FileStates, kind_of
from ..records.places import is_below
from ..records.settings import Settings
from .trace import Trace


def within(folder: str, paths: Iterable[str]) -> list[str]:
    """Return the paths that are in `folder`, from there."""
    return [path[len(folder) + 1 :] for path in paths if is_below(path, [folder])]


def names_read(trace: Trace, copy: str, planned: Mapping[str, str]) -> list[str]:
    """Return the files of the source that the build read. `planned` are its extras."""
    paths = {*trace.asked_by_python.files, *trace.asked.files}
    if f"{copy}/.git/index" in trace.asked.files:  # git reads every file, only to see whether it has changed.
        paths = set(trace.asked_by_python.files)
    return sorted({*within(copy, paths), *extras.names_of(paths, _links(planned, copy))})


def used_extras(
    settings: Settings, copy: str, asked: FileStates, outside: FileStates, patterns: list[str], disk: Disk
) -> UsedExtras:
    """`asked` is all that the build asked for, and `outside` those of its inputs that lie outside the job."""
    original = f"{settings.work}/source"
    given = {name: real for name, real in settings.extras.items() if os.path.lexists(f"{original}/{name}")}
    used = UsedExtras()
    used.lacked = within(copy, [path for path, kind in asked.kinds.items() if kind == ABSENT])
    used.listed = extras.matching(within(copy, patterns), given)
    _refuse_missing(used, {name: real for name, real in settings.extras.items() if name not in given})

    linked = _links(given, original)
    for table, answers in zip(used.states.tables(), (outside.files, outside.kinds, outside.listings)):
        for name, path in extras.names_of(answers, linked).items():
            table[name] = answers[path]
    # The build may have written over its own copy by now.
    for name in set(given) - set(linked):
        if f"{copy}/{name}" in asked.files:
            used.states.files[name] = disk.checksum(f"{original}/{name}")
        elif f"{copy}/{name}" in asked.kinds:
            used.states.kinds[name] = kind_of(disk.status(f"{original}/{name}"))
    return used


def _links(given: Mapping[str, str], tree: str) -> dict[str, str]:
    return {name: real for name, real in given.items() if os.path.islink(f"{tree}/{name}")}


def _refuse_missing(used: UsedExtras, missing: Mapping[str, str]) -> None:
    """Fail if the build has gone on without an extra that this node could not give it."""
    wanted = [name for name in missing if any(is_below(lacked, [name]) for lacked in used.lacked)]
    for pattern, names in extras.matching(used.listed, missing).items():
        # Many programs list the top of the source, where the logs are, whatever they look for.
        if pattern != "*" and os.path.basename(pattern) != extras.ANY_FOLDER:
            wanted += [name for name in names if name in missing]
    if wanted:
        message = f"the build looks for {missing[wanted[0]]}, which {os.uname().nodename} cannot read"
        raise StepError("input-missing", message)
