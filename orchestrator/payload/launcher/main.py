"""Stands between build systems and compilers: limits and caches compiles, and mends flags."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ..base import fatbin
from ..records import events
from ..records.events import Binary, BuildChange, CommandResult, Cost, Events
from ..records.places import is_below
from ..records.settings import ABORT, Settings
from ..watch import fast_calls
from . import (
    arch_branches,
    architectures,
    compiling,
    flags,
    includes,
    linking,
    memory,
    order,
    retrying,
    sharing,
    slots,
)
from .architectures import GpuTarget
from .cache import Attempt
from .command import CompilerCommand
from .compiling import Compilation
from .fixes import fixing
from .shortcuts import ways


def main(arguments: list[str]) -> int:
    _, work, *argv = arguments
    settings = Settings.read(work)
    command = CompilerCommand.of_build(settings, argv)
    if command.is_nvcc and command.without("-V").arguments:
        command = flags.with_host_compiler(command, settings.cxx)
    os.environ["LANGUAGE"] = "en"  # Fixes are found by the words of an error.
    if command.is_question:
        os.execv(command.program, command.argv)
    events.note(settings.log, Events(ran_compiler=True, compiled_for_this_cpu=command.is_native))
    sources = [os.path.abspath(source) for source in command.sources]
    if not settings.may_compile and any(is_below(source, [work]) for source in sources):
        print("hpcbuild: this file is left for the job to compile", file=sys.stderr)
        return 1
    with fast_calls.preloaded(settings):
        if command.not_understood:
            status = _run_as_written(settings, command)
        elif command.source:
            status = _compile(settings, command, command.source)
        elif sharing.has_skipped_an_input(settings, command):
            status = sharing.skip(command)
        else:
            status = _link(settings, command)
    if status < 0:
        print(f"{command.program}: Killed by signal {-status}", file=sys.stderr)
        return 128 - status
    return status


def _run_as_written(settings: Settings, command: CompilerCommand) -> int:
    """Run a command that is not understood: with no change, no fix, no shortcut and no cache."""
    with slots.one_of(settings.slot_name, settings.slots):
        done = subprocess.run(command.argv, stderr=subprocess.PIPE)
    _conclude(settings, Attempt(command, done.returncode, done.stderr))
    if done.returncode:
        return done.returncode
    _note_output(settings, command)
    for source in command.sources:
        if fixing.is_of_the_package(settings, source):
            print(f"hpcbuild: {source} is compiled as written: {command.not_understood} is not understood")
            events.report(f"compiled uncached {os.path.basename(source)}")
            events.report(f"way {ways.AS_WRITTEN} {json.dumps(fixing.name_in_source(settings, source))}")
    return 0


def _link(settings: Settings, command: CompilerCommand) -> int:
    """Run a command that links, or that compiles to something other than one object."""
    command = linking.for_compiler(command)
    if command.sources:
        command = _with_whole_toolkit(settings, command)
    search_path = []
    if command.output and command.is_link:
        path = linking.search_path(settings, linking.library_folders(settings, command), command.output)
        events.note(settings.log, Events(library_folders=path))
        search_path = linking.search_path_arguments(path, command.is_nvcc)

    def run(command: CompilerCommand, afresh: bool, as_written: bool) -> Attempt:
        done = subprocess.run([*command.argv, *search_path], stderr=subprocess.PIPE)
        return Attempt(command, done.returncode, linking.naming_the_launcher(settings, done.stderr))

    attempt = _for_planned_gpus(settings, command, run)
    _conclude(settings, attempt)
    if attempt.status == 0:
        _note_output(settings, attempt.command)
    return attempt.status


def _note_output(settings: Settings, command: CompilerCommand) -> None:
    output = command.output
    if output and os.path.isfile(output):
        binary = Binary(os.path.basename(output), fatbin.checksum(Path(output)))
        events.note(settings.log, Events(binaries=[binary]))


def _compile(settings: Settings, command: CompilerCommand, source: str) -> int:
    is_own = fixing.is_of_the_package(settings, source)
    if is_own:
        retrying.remember_command(settings, command)
    shared = sharing.SharedCompile(settings, command, is_own)
    command, uses_torch = _mended(settings, command)
    command = flags.naming_dependency_list(command)
    may_shorten = is_own and ways.allows_shortcuts(settings, command, source)
    turn = memory.Turn(settings, order.rank(settings, source))
    with shared.turn(turn.taken) as held:
        if held is None:
            return sharing.skip(command)
        may_use_threads = command.is_nvcc and not shared.cost_elsewhere
        threads = compiling.take_threads(turn.slots, settings, command, may_shorten) if may_use_threads else 1
        while True:
            if os.path.exists(os.path.join(settings.work, ABORT)):
                print(f"hpcbuild: {source} is skipped, since another part of the build has stopped")
                return 1
            shortcuts = ways.choose(command, uses_torch, threads) if may_shorten else None
            compilation = Compilation(settings, source, shortcuts, threads)
            try:
                attempt = _for_planned_gpus(settings, command, compilation.run)
                break
            except memory.StoppedError:
                print(f"hpcbuild: {source} starts again later, since the job's memory was nearly full")
                turn.wait_anew()
                threads = 1
        shared.conclude(attempt.cache, compiling.cost_so_far())
    _conclude(settings, attempt)
    if attempt.status == 0:
        events.report(f"compiled {attempt.cache} {os.path.basename(source)}")
        if is_own:
            _note_way(compilation, attempt, shared.cost_elsewhere)
    return attempt.status


def _note_way(compilation: Compilation, attempt: Attempt, cost_elsewhere: tuple[float, int] | None) -> None:
    """Record which way one of the package's files took, and what it cost."""
    settings, source = compilation.settings, compilation.source
    name = str(fixing.name_in_source(settings, source))
    if attempt.cache == "hit":
        way = ways.CACHED
    elif attempt.shortcuts:
        way = attempt.shortcuts.way
    elif compilation.shortcuts:
        way = ways.FELL_BACK
        ways.remember_fallback(settings, source)
    else:
        way = ways.AS_WRITTEN
    events.report(f"way {way} {json.dumps(name)}")
    cost = Cost(name, attempt.cache == "hit", *compiling.cost_so_far())
    if cost.is_cached and cost_elsewhere:
        cost = Cost(name, False, *cost_elsewhere)
    events.note(settings.log, Events(costs=[cost]))


def _for_planned_gpus(settings: Settings, command: CompilerCommand, run: retrying.Runner) -> Attempt:
    """Run the command for the plan's architectures, or for those of them that its file is written for."""
    wanted = architectures.planned(settings)
    if not command.is_nvcc or not wanted:
        return retrying.with_fixes(settings, command, run)
    asked = architectures.CommandArchitectures(architectures.taking_from_variables(command))
    targets = asked.targets(wanted)
    attempt = retrying.with_fixes(settings, asked.command_for(targets), run)
    newer = asked.without_older(targets) if attempt.status > 0 else []
    if newer:
        targets = newer
        attempt = retrying.with_fixes(settings, asked.command_for(targets), run)

    source = command.source
    if attempt.status or not source or not fixing.is_of_the_package(settings, source):
        return attempt
    try:
        safe = arch_branches.keeping_code(settings, asked, attempt.command, targets)
    except arch_branches.EmptiedKernelError as error:
        return attempt._replace(status=1, errors=os.fsencode(f"{error}\n"))
    if safe != targets:
        attempt = retrying.with_fixes(settings, asked.command_for(safe), run)
    if attempt.status == 0:
        _report_architectures(settings, os.path.basename(source), asked.named, wanted, safe)
    return attempt


def _report_architectures(
    settings: Settings, name: str, named: list[GpuTarget], wanted: list[GpuTarget], targets: list[GpuTarget]
) -> None:
    numbers = {target.number for target in targets}
    unwanted = [target for target in named if target.number not in numbers]
    for target in targets:
        if target.virtual:
            text = f"tests __CUDA_ARCH__, so sm_{target.name} gets its code for sm_{target.virtual}"
            fixing.report(settings, name, text)
    if numbers != {target.number for target in wanted}:
        text = f"is written for {architectures.listed(targets)}, and is compiled for no other GPU"
        fixing.report(settings, name, text)
    elif unwanted:
        text = f"asks for {architectures.listed(unwanted)}, and gets {architectures.listed(targets)}"
        events.note(settings.log, Events(changes=[BuildChange("the build", text)]))


def _mended(settings: Settings, command: CompilerCommand) -> tuple[CompilerCommand, bool]:
    """Return the command to use, and whether the file includes torch."""
    uses_torch = bool(includes.torch_headers(settings, command))
    if not uses_torch:
        command = flags.without_torch_defines(command)
    command = flags.through_links(flags.for_machine(command, os.uname().machine), settings.links)
    return _with_whole_toolkit(settings, command), uses_torch


def _with_whole_toolkit(settings: Settings, command: CompilerCommand) -> CompilerCommand:
    """nvcc searches its toolkit by itself, but not the parts that were gathered from elsewhere."""
    return command.adding(f"-I{settings.work}/cuda/include") if command.is_nvcc else command


def _is_own_cuda_file(settings: Settings, path: str) -> bool:
    """Return whether `path` is a .cu file of the source, of which each part of a build has a copy."""
    within_part = os.path.relpath(path, settings.work).partition("/")[2]
    return path.endswith(".cu") and os.path.isfile(os.path.join(settings.work, "source", within_part))


def _conclude(settings: Settings, attempt: Attempt) -> None:
    """Show what a command's last attempt printed, and note how it ended: a setup.py may go on after an error."""
    sys.stderr.flush()
    sys.stderr.buffer.write(attempt.errors)
    sys.stderr.flush()
    sources = [os.path.abspath(source) for source in attempt.command.sources]
    output = os.path.abspath(attempt.command.output or "".join(sources[:1]))
    error = None
    if attempt.status:
        failed = [source for source in sources if _is_own_cuda_file(settings, source)]
        events.note(settings.log, Events(failed_cuda_sources=failed))
        lines = attempt.errors.decode(errors="replace").splitlines() or [f"exit status {attempt.status}"]
        error = next((line for line in lines if re.search("error|undefined|cannot find", line)), lines[-1])
    events.note(settings.log, Events(results=[CommandResult(output, sources, error)]))
