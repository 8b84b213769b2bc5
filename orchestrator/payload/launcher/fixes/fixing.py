"""Curing known compile errors in the job's copy of a source.

Compiles run at once and share headers. So files are replaced whole and under a lock, and each is listed in a
journal, from which a compile learns that a file changed under it.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path
from typing import ContextManager, Match

from ...base import files
from ...base.watcher_calls import real_path
from ...records import events
from ...records.events import BuildChange, Events, Patch, UsedFix
from ...records.fixes import Fix, known_fixes
from ...records.settings import Settings
from .. import includes, slots
from ..command import CompilerCommand
from .compiler_errors import CompilerError, errors_in

_JOURNAL = "fixed-files"
_PART = re.compile(r"wheel|cmake|sm_\d+")
_CMAKE_TEST = re.compile(r"/(CMakeTmp|CMakeScratch)\b")


def name_in_source(settings: Settings, path: str) -> str | None:
    """Return a file's name within its copy of the source. A link that leads out of the copy has none."""
    part, _, name = os.path.relpath(real_path(path), settings.work).partition("/")
    return name if _PART.fullmatch(part) and os.path.isfile(path) else None


def part_of(settings: Settings, path: str) -> str | None:
    """Return the copy of the source that holds `path`."""
    part = os.path.relpath(path, settings.work).partition("/")[0]
    return os.path.join(settings.work, part) if _PART.fullmatch(part) else None


def is_of_the_package(settings: Settings, source: str) -> bool:
    """Return whether `source` is the package's own, unlike a test whose failure is an answer to the build."""
    name = name_in_source(settings, source)
    if name is None or _CMAKE_TEST.search(os.getcwd()):
        return False
    if os.path.isfile(os.path.join(settings.work, "source", name)):
        return True
    return os.path.abspath(source) in events.read([settings.log]).extension_sources


def report(settings: Settings, subject: str, text: str) -> None:
    """Say what was fixed, in the log and for the store entry."""
    events.note(settings.log, Events(changes=[BuildChange(subject, text)]))
    print(f"hpcbuild: fixed: {subject} {text}", file=sys.stderr)


def edited_files(settings: Settings) -> list[str]:
    """Return the real path of each file that has been edited so far, once for each edit."""
    journal = os.path.join(settings.work, _JOURNAL)
    with locked(settings):
        return events.read([journal]).edited_files if os.path.exists(journal) else []


def locked(settings: Settings) -> ContextManager[object]:
    return slots.one_of(f"{settings.slot_name}-fixing", 1)


class Failure:
    """A failed command, and the fixes that its errors call for."""

    def __init__(self, settings: Settings, command: CompilerCommand, output: bytes) -> None:
        self._settings = settings
        errors = errors_in(output)
        self._macros = [definition.partition("=")[0] for definition in command.listed("-D")]
        self._sources = [os.path.realpath(source) for source in command.sources]
        folders = [os.path.abspath(folder) for folder in command.include_dirs]
        own_folders = [folder for folder in folders if part_of(settings, folder)]
        read = [error.file for error in errors if error.file]
        for source in self._sources:
            read += [path for path, _ in includes.included_files(source, own_folders)]
        self.files = sorted({os.path.realpath(path) for path in read if name_in_source(settings, path)})
        """The package's files that the command read."""
        self._by_fix: dict[str, tuple[Fix, list[tuple[CompilerError, Match[str]]]]] = {}
        known = known_fixes(settings.work)
        for error in errors:
            name = error.undeclared
            for fix in known:
                match = re.search(fix.error, error.message) if fix.error else None
                if match is None and fix.undeclared and name:
                    match = re.fullmatch(fix.undeclared, name)
                if match:
                    self._by_fix.setdefault(fix.name, (fix, []))[1].append((error, match))

    def flag_fixes(self) -> list[Fix]:
        return [fix for fix, _ in self._by_fix.values() if fix.nvcc_flags or fix.remove_flags]

    def standard_fix(self) -> Fix | None:
        return next((fix for fix, _ in self._by_fix.values() if fix.nvcc_standard), None)

    def edit_files(self) -> None:
        """Make every edit that the errors call for, unless another compile has made it already."""
        from . import editing  # Only a failed compile pays for these imports.
        from .sources import Sources

        if not self._sources:
            return
        settings, source = self._settings, self._sources[0]
        part = os.path.join(settings.work, os.path.relpath(source, settings.work).partition("/")[0])
        sources = Sources(part, source, self.files, self._macros)
        with locked(settings):
            for fix, errors in self._by_fix.values():
                said = []
                for path, text, reason in editing.edits(sources, fix, errors):
                    write_fixed(settings, path, text)
                    if reason:
                        said.append((os.path.basename(path), reason.expand(fix.says)))
                for subject, phrase in dict.fromkeys(said):
                    note_use(settings, fix, subject, phrase)


def write_fixed(settings: Settings, path: str, text: str) -> None:
    """Replace the file, and note its patch against its first text. The caller holds the lock."""
    from . import editing
    from .sources import read

    original = Path(settings.work, "originals", os.path.relpath(path, settings.work))
    if not original.exists():
        original.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, original)
    files.write_text(Path(path), text, mode=os.stat(path).st_mode)
    events.note(os.path.join(settings.work, _JOURNAL), Events(edited_files=[path]))
    name = str(name_in_source(settings, path))
    events.note(settings.log, Events(patches=[Patch(name, editing.patch(name, read(str(original)), text))]))


def note_use(settings: Settings, fix: Fix, subject: str, text: str) -> None:
    events.note(settings.log, Events(used_fixes=[UsedFix(fix.name, fix.digest)]))
    report(settings, subject, text)


def summary(changes: list[BuildChange]) -> list[str]:
    """Return one phrase for each thing that was fixed."""
    subjects: dict[str, set[str]] = {}
    for change in changes:
        subjects.setdefault(change.text, set()).add(change.subject)
    phrases = []
    for text, names in subjects.items():
        more = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
        phrases.append(f"{min(names)}{more} {text}")
    return sorted(phrases)
