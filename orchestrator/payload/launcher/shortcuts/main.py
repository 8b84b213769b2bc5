"""`python PAYLOAD shortcuts WORK LEAN WORKERS COMPILER ARGUMENT...`: compile one file lean, overlapped or both.

It runs behind the compiler cache, which sees the command and the headers as they were written. If it fails,
for whatever reason, the launcher runs the compiler itself.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ...base import startup_hook
from ...records.settings import Settings
from .. import flags, slots
from ..command import CompilerCommand
from ..options import INPUT
from . import nvcc_steps
from .lean import preprocessed
from .lean.trimming import LEFT_OUT
from .ways import Shortcuts


def main(arguments: list[str]) -> int:
    _, work, lean, workers, *argv = arguments
    settings, shortcuts = Settings.read(work), Shortcuts(lean == "1", int(workers))
    command = CompilerCommand.of_build(settings, argv)
    output = command.output
    assert output
    with tempfile.TemporaryDirectory(dir=os.path.join(work, "tmp")) as folder:
        if command.is_nvcc:
            is_compiled = _with_nvcc(settings, shortcuts, command, folder)
        else:
            is_compiled = _with_gcc(settings, command, folder)
        if is_compiled and not (shortcuts.lean and _lacks_a_function(settings, output, folder)):
            return 0
    if os.path.isfile(output):
        os.unlink(output)
    return 1


def _trimming(settings: Settings, path: str) -> list[str]:
    return [*startup_hook.command_line(settings.work, "lean"), path]


def _with_gcc(settings: Settings, command: CompilerCommand, folder: str) -> bool:
    lean = os.path.join(folder, "lean.ii")
    preprocess = command.without("-c").adding("-E").with_value("-o", lean)
    if command.has("-MD", "-MMD") and not command.has("-MT", "-MQ"):
        preprocess = preprocess.adding("-MQ", str(command.output))
    # Deleting a class whose definition was left out would only be a warning, and skip its destructor.
    compile_lean = command.with_value(INPUT, lean).adding("-Werror=delete-incomplete")
    # The preprocessor writes UTF-8, whatever it read.
    compile_lean = compile_lean.adding("-finput-charset=UTF-8")
    steps = (preprocess.argv, _trimming(settings, lean), compile_lean.argv)
    return all(subprocess.call(step) == 0 for step in steps)


def _with_nvcc(settings: Settings, shortcuts: Shortcuts, command: CompilerCommand, folder: str) -> bool:
    guard = ["-Xcompiler=-Werror=delete-incomplete"] if shortcuts.lean else []
    compile_only = command.without(*flags.DEPENDENCY_OPTIONS).adding(*guard).argv
    plan = nvcc_steps.plan(compile_only, folder)
    if plan is None:
        print("not every step of this nvcc is known", file=sys.stderr)
        return False
    trimming = (lambda path: _trimming(settings, path)) if shortcuts.lean else None
    idle = slots.IdleSlots(settings.slot_name, settings.slots)
    replay = nvcc_steps.Replay(plan, nvcc_steps.module_id(command.argv), trimming, idle)
    is_compiled = replay.run(shortcuts.workers)
    sys.stderr.buffer.write(replay.messages)
    if is_compiled and command.has("-MF"):
        _write_dependency_list(command, plan.preprocessed)
    return is_compiled


def _write_dependency_list(command: CompilerCommand, preprocessed_files: list[str]) -> None:
    """Write the Makefile rule that nvcc would: it reads the headers' names from the preprocessed files too."""
    read = (path for file in preprocessed_files for path in preprocessed.files_in(preprocessed.read(file)))
    paths = [_for_make(path) for path in dict.fromkeys(read)]
    target = command.value("-MT") or _for_make(str(command.output))
    rule = " \\\n    ".join([f"{target} :", *paths])
    if command.has("-MP"):
        rule += "".join(f"\n\n{path}:" for path in paths[1:])
    Path(str(command.value("-MF"))).write_bytes(os.fsencode(rule.replace(": \\\n   ", ":", 1) + "\n"))


def _for_make(path: str) -> str:
    return re.sub(r"([ #])", r"\\\1", path).replace("$", "$$")


def _lacks_a_function(settings: Settings, output: str, folder: str) -> bool:
    """Return whether the object calls a function that was left out. A shared library would link all the same."""
    lists = Path(folder).glob(f"*{LEFT_OUT}")
    left_out = set.intersection(*(set(path.read_text("latin-1").splitlines()) for path in lists))
    nm = subprocess.run([settings.cxx, "-print-prog-name=nm"], capture_output=True).stdout.strip()
    listed = subprocess.run([nm, "--undefined-only", "--demangle", output], capture_output=True)
    if listed.returncode or b"plugin" in listed.stderr:
        print("nm cannot list the object's symbols", file=sys.stderr)
        return True
    # A name alone is a C function, of which torch can only have defined an overload.
    called = re.findall(r"(?m)^ +\w ([\w:~]+)[(\[]", listed.stdout.decode("latin-1"))
    lacking = left_out.intersection(called)
    for name in sorted(lacking):
        print(f"{name} is called, and was left out", file=sys.stderr)
    return bool(lacking)
