"""Seeing to it that a file which tests __CUDA_ARCH__ loses no code when it gets other architectures than it named."""

from __future__ import annotations

import difflib
import os
import re
import subprocess

from ..records.settings import Settings
from . import flags, includes
from .architectures import CommandArchitectures, GpuTarget, with_one_architecture
from .command import CompilerCommand
from .preprocessing import preprocess

# A kernel whose PTX has nothing but declarations before it returns.
_EMPTY_KERNEL = re.compile(r"\.entry (\w+)[^{]*\{(?:\s*(?:\.|//).*\n)*\s*ret;\s*\}")


class EmptiedKernelError(Exception):
    """No architecture that this nvcc knows gives a kernel its code."""


def keeping_code(
    settings: Settings, asked: CommandArchitectures, command: CompilerCommand, targets: list[GpuTarget]
) -> list[GpuTarget]:
    """Return the targets for which the file has the code that its author saw. `command` has compiled it."""
    strangers = [target for target in targets if target.number not in asked.virtual and not target.suffix]
    if not asked.virtual or not strangers or "__CUDA_ARCH__" not in includes.own_text(settings, command):
        return targets
    kept = []
    for target in targets:
        kept.append(_keeping_code(settings, asked, command, target) if target in strangers else target)
    return list(dict.fromkeys(kept))


def _keeping_code(
    settings: Settings, asked: CommandArchitectures, command: CompilerCommand, target: GpuTarget
) -> GpuTarget:
    older = [number for number in asked.virtual if number < target.number]
    nearest = max(older) if older else min(asked.virtual)
    ours = with_one_architecture(command, target)
    # Through the macro, since nvcc may no longer know that architecture.
    theirs = ours.adding("-U__CUDA_ARCH__", f"-D__CUDA_ARCH__={nearest}0")
    their_lines, our_lines = _own_lines(settings, theirs), _own_lines(settings, ours)
    if their_lines == our_lines:
        return target

    is_known = bool(asked.supported([GpuTarget(nearest)]))
    as_named = target._replace(virtual=nearest) if older else GpuTarget(nearest)
    # Within one generation, the author's own machine code is what would have run on this GPU.
    is_same_generation = nearest // 10 == target.number // 10
    if older and is_known and (is_same_generation or _loses_statements(their_lines, our_lines)):
        return as_named
    emptied = _empty_kernels(ours)
    if emptied:
        emptied -= _empty_kernels(theirs)
    if not emptied:
        return target
    if is_known:
        return as_named
    raise EmptiedKernelError(
        f"{command.source}: error: the kernel {min(emptied)} would be empty on sm_{target.number}. "
        f"It has code for sm_{nearest}, which this nvcc does not know. Change its test of __CUDA_ARCH__ with --patch."
    )


def _own_lines(settings: Settings, command: CompilerCommand) -> list[str]:
    """Return the package's part of the preprocessed file."""
    lines: list[str] = []
    for passage in preprocess(command, str(command.source)).own_passages(settings):
        lines += filter(None, map(str.strip, passage.text.split("\n")))
    return lines


def _loses_statements(before: list[str], after: list[str]) -> bool:
    """Return whether code is gone with none in its place. A whole function is not missed unless it is called."""
    for change, start, end, _, _ in difflib.SequenceMatcher(None, before, after).get_opcodes():
        lost = "".join(before[start:end])
        if change == "delete" and ";" in lost and "((device))" not in lost:
            return True
    return False


def _empty_kernels(command: CompilerCommand) -> set[str]:
    asking = flags.on_source_alone(command, str(command.source)).adding("-ptx", "-o", "/dev/stdout")
    return set(_EMPTY_KERNEL.findall(os.fsdecode(subprocess.run(asking.argv, capture_output=True).stdout)))
