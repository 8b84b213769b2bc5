"""Raising a file's C++ standard to torch's, if the file does not compile without that."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from ..base import files
from ..records.places import is_below
from ..records.settings import Settings
from . import architectures, includes, newer_names, questions
from .command import CompilerCommand
from .fixes.compiler_errors import errors_in
from .preprocessing import preprocess
from .questions import Answer

_YEARS = {"98": -2, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}
# nvcc's default, and what torch gave a package that names no standard until it needed C++20 itself.
_USUAL_STANDARD = 17
_PREPROCESSOR_OPTIONS = ("-D", "-U", "-I", "-isystem", "-iquote", "-idirafter")


def may_raise(settings: Settings, command: CompilerCommand) -> bool:
    """Return whether the command compiles a file that includes torch, to an older standard than torch's."""
    if not command.value("-std") or command.language not in ("c++", "cu"):
        return False
    return is_older(command, settings.torch_standard) and bool(includes.torch_headers(settings, command))


def is_older(command: CompilerCommand, standard: int) -> bool:
    year = _standard_of(command).partition("++")[2]
    number = int(year) if year.isdigit() and year not in _YEARS else _YEARS.get(year)
    return number is not None and number < standard


def _standard_of(command: CompilerCommand) -> str:
    return command.value("-std") or f"c++{_USUAL_STANDARD}"


def is_refused_by_torch(settings: Settings, command: CompilerCommand) -> bool:
    """Return whether the file's torch headers fail under the command's standard."""
    return bool(questions.ask(settings, command, _refusal, includes.torch_headers(settings, command)))


def _refusal(settings: Settings, command: CompilerCommand, headers: list[str]) -> Answer:
    """It stops at the first error, so it takes a small part of the time that a failing compile would.

    A no that is wrong costs only time, since a compile that fails gets the newer standard too.
    """
    stopping = ["-Xcompiler", "-Wfatal-errors"] if command.is_nvcc else ["-Wfatal-errors"]
    seen = preprocess(architectures.with_one_architecture(command).adding(*stopping), str(command.source))
    errors = errors_in(seen.errors)
    if errors:
        return Answer(_is_in_torch(settings, errors[0].file) and "C++" in errors[0].message)

    read = seen.files()
    text = ""
    for name in headers:
        # The host's compiler cannot parse the .cuh files.
        if name.endswith(".h") and any(path.endswith(f"/{name}") for path in read):
            text += f"#include <{name}>\n"
    probe = [settings.cxx, f"-std={command.value('-std')}", "-fsyntax-only", "-Wfatal-errors", "-w"]
    for option in _PREPROCESSOR_OPTIONS:
        probe += [option + value for value in command.listed(option)]
    done = subprocess.run([*probe, "-x", "c++", "-"], input=os.fsencode(text), capture_output=True)
    errors = errors_in(done.stderr)
    if not errors or not _is_in_torch(settings, errors[0].file):
        return Answer(False)
    # A header may fail for another reason, such as an include that the file puts before it.
    return Answer("No such file" not in errors[0].message and "incomplete type" not in errors[0].message)


def _is_in_torch(settings: Settings, path: str | None) -> bool:
    if not path or not settings.torch_folder:
        return False
    return is_below(os.path.realpath(path), [os.path.realpath(settings.torch_folder)])


def raised(command: CompilerCommand, standard: int) -> CompilerCommand:
    """Return the command with that standard, in its own dialect."""
    if not command.value("-std"):
        command = command.adding(f"-std={_standard_of(command)}")
    dialect = _standard_of(command).partition("++")[0]
    return command.with_value("-std", f"{dialect}++{standard}")


def note_left_to_torch(settings: Settings, source: str) -> None:
    """Note that the package names no standard for `source`. Its command cannot show who chose the one it has."""
    _mark(settings, source).touch()


def guarded(settings: Settings, command: CompilerCommand, given: CompilerCommand) -> CompilerCommand:
    """Return the command with a guard against newer names, if its standard is not the author's.

    `given` is the command as the build wrote it.
    """
    authors = f"c++{_USUAL_STANDARD}" if _is_left_to_torch(settings, given) else _standard_of(given)
    if _standard_of(command) == authors:
        return command
    return newer_names.guarded(settings, command, authors)


def _is_left_to_torch(settings: Settings, command: CompilerCommand) -> bool:
    if not command.source or settings.torch_standard <= _USUAL_STANDARD:
        return False
    return (
        command.value("-std") == f"c++{settings.torch_standard}" and _mark(settings, command.source).exists()
    )


def _mark(settings: Settings, source: str) -> Path:
    return Path(settings.work, "tmp", f"no-standard-{files.digest(os.path.realpath(source))[:32]}")
