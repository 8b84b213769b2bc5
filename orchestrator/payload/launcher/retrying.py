"""Running a failed compile or link again: with a fix, a missing folder, a newer standard or no shortcut."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Callable

from ..base import files
from ..base.watcher_calls import real_path
from ..records.fixes import Fix
from ..records.settings import Settings
from . import flags, standards
from .cache import Attempt
from .command import CompilerCommand
from .fixes import fixing
from .shortcuts import ways

# A compiler stops at the first missing header, so one file can take several rounds.
_MOST_ROUNDS_OF_FIXES = 12


# Takes the command, whether to distrust the compiler cache, and whether to take no shortcuts.
Runner = Callable[[CompilerCommand, bool, bool], Attempt]


def with_fixes(settings: Settings, command: CompilerCommand, run: Runner) -> Attempt:
    """Run the command until it succeeds or no fix is left to try. Only a failure as written is final."""
    sources = command.sources
    is_own = all(fixing.is_of_the_package(settings, source) for source in sources)
    tried: list[Fix] = []
    afresh = as_written = False
    given = command
    for _ in range(_MOST_ROUNDS_OF_FIXES):
        if standards.may_raise(settings, command) and standards.is_refused_by_torch(settings, command):
            command = standards.raised(command, settings.torch_standard)
        edits_before = len(fixing.edited_files(settings))
        # In every round, since a missing header hides the declarations that follow it.
        guarded = standards.guarded(settings, command, given)
        attempt = run(guarded, afresh, as_written)
        if attempt.status == 0:
            # If a header was fixed meanwhile, this object must get the new text like the others.
            edited = fixing.edited_files(settings)[edits_before:]
            afresh = bool(edited) and any(real_path(path) in edited for path in attempt.headers or ())
            if not afresh:
                break
            continue
        completed = flags.with_missing_header(command, attempt.errors, _spare_includes(settings, is_own))
        if completed != command:
            command = completed
            continue
        if attempt.status < 0 or not is_own:
            break
        failure = fixing.Failure(settings, command, attempt.errors)
        failure.edit_files()
        has_changed = not set(failure.files).isdisjoint(fixing.edited_files(settings)[edits_before:])
        for fix in failure.flag_fixes():
            changed = None if fix in tried else _with_flags_of(fix, settings, command)
            tried.append(fix)
            if changed:
                command, has_changed = changed, True
                subject = os.path.basename(sources[0]) if sources else "the build"
                fixing.note_use(settings, fix, subject, fix.says)
        if has_changed:
            continue
        newer = failure.standard_fix() if command.is_nvcc and command.source else None
        if newer and newer.nvcc_standard and standards.is_older(command, newer.nvcc_standard):
            command = standards.raised(command, newer.nvcc_standard)
            fixing.note_use(settings, newer, os.path.basename(sources[0]), newer.says)
            continue
        if attempt.shortcuts:
            ways.tell_of_fallback(settings, sources[0], attempt.errors)
            as_written = True
        elif standards.may_raise(settings, command):
            command = standards.raised(command, settings.torch_standard)
        else:
            break
    return run(guarded, afresh, True) if attempt.status and attempt.shortcuts else attempt


def _spare_includes(settings: Settings, is_own: bool) -> dict[str, str]:
    """Return the folders that a file gets if it lacks a header of theirs, each with its option."""
    cuda = f"{settings.work}/cuda"
    folders = {f"{cuda}/python-include": "-I"}
    if is_own:  # To a build's test, a missing header is the answer.
        # From CUDA 13 on, Thrust and CUB lie in a folder that only nvcc searches by itself.
        folders.update({f"{cuda}/include": "-I", f"{cuda}/include/cccl": "-idirafter"})
    return folders


def _with_flags_of(fix: Fix, settings: Settings, command: CompilerCommand) -> CompilerCommand | None:
    """Return the command to try next, or None if the fix changes nothing. A link's objects are made again."""
    changed = command.without_words(*fix.remove_flags)
    if command.sources:
        if command.is_nvcc:
            changed = changed.adding(*fix.nvcc_flags)
        return changed if changed != command else None
    commands = _remembered_commands(settings, command)
    if not commands:
        return None
    of_nvcc = [(folder, argv) for folder, argv in commands if argv[0] == settings.nvcc]
    if fix.nvcc_flags and of_nvcc:
        return changed if _compile_again(settings, of_nvcc, fix.nvcc_flags) else None
    return changed if changed != command else None


def _command_file(settings: Settings, output: str) -> Path:
    return Path(settings.work, "tmp", f"command-{files.digest(os.path.realpath(output))[:32]}.json")


def remember_command(settings: Settings, command: CompilerCommand) -> None:
    """Keep the command that makes one of the package's objects, for a fix that only its link calls for."""
    if command.output:
        _command_file(settings, command.output).write_text(json.dumps([os.getcwd(), command.argv]))


def _remembered_commands(settings: Settings, link: CompilerCommand) -> list[tuple[str, list[str]]]:
    """Return the folder and the command that made each of the package's objects that `link` takes."""
    places = [_command_file(settings, path) for path in link.linker_inputs]
    return [json.loads(place.read_text()) for place in places if place.exists()]


def _compile_again(settings: Settings, commands: list[tuple[str, list[str]]], more: list[str]) -> bool:
    """Run the commands with `more` flags, and return whether all succeeded."""
    launcher = os.path.join(settings.work, "bin/launch")
    uncounted = {name: value for name, value in os.environ.items() if name != "HPCBUILD_PROGRESS"}
    running: list[subprocess.Popen[bytes]] = []
    for folder, command in commands:
        if len(running) >= settings.slots:
            running[-settings.slots].wait()
        running.append(
            subprocess.Popen(
                [launcher, *command, *more], cwd=folder, env=uncounted, stderr=subprocess.DEVNULL
            )
        )
    statuses = [process.wait() for process in running]
    return not any(statuses)
