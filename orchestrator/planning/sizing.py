"""What a build can use of a node: by what its last build measured, or else by its recipe and its files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.model.graph import SourceBuild
from orchestrator.payload.records.measurements import conditions_of

# Another node may be slower, and an edit may make a file heavier.
_MEMORY_MARGIN, _TIME_MARGIN = 1.5, 3
_LEAST_MEMORY = 1024
# Seconds for fetching the source, linking, the check and the install.
_TIME_BESIDE_COMPILES = 15 * 60


@dataclass(frozen=True)
class Size:
    memory_per_compile: int
    time: int
    most_compiles: int | None
    """The most compilers that can run at once, if that is known."""


def size_of(builds: Sequence[SourceBuild]) -> Size:
    """Return the size of a job that compiles all of `builds`."""
    sizes = [_size_of_one(build) for build in builds]
    counts = [size.most_compiles for size in sizes if size.most_compiles]
    return Size(
        memory_per_compile=max((size.memory_per_compile for size in sizes), default=1),
        time=sum(size.time for size in sizes),
        most_compiles=sum(counts) if counts and len(counts) == len(sizes) else None,
    )


def _size_of_one(build: SourceBuild) -> Size:
    project, key = build.project, build.key
    recipe, measured = project.recipe, project.measured
    memory, time = recipe.memory_per_compile, recipe.time
    files = 0 if key.cmake else project.source_files * len(build.parts)
    if measured and measured.conditions == conditions_of(key):
        files = max(files, measured.compiles)
        peak = max(int(_MEMORY_MARGIN * each.memory) for each in measured.files.values())
        # A recipe's own figure stands, unless it is too low. Raising it is the cure for a job out of memory.
        is_given = memory != type(recipe).model_fields["memory_per_compile"].default
        memory = max(peak, memory if is_given else _LEAST_MEMORY)
        if time == type(recipe).model_fields["time"].default:
            mean = sum(each.seconds for each in measured.files.values()) / len(measured.files)
            # As if on one core, which holds for any queue.
            time = min(time, int(_TIME_MARGIN * mean * files) + _TIME_BESIDE_COMPILES)
    # A CUDA file's steps for the host and for each architecture run side by side.
    return Size(memory, time, files * (1 + len(key.archs)) or None)
