"""What a build can use of a node, and how much time to ask for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.model.graph import SourceBuild
from orchestrator.planning.estimates import counted_compiles, estimate, record_of

# Another node may be slower, and an edit may make a file heavier.
_TIME_MARGIN = 3
# Seconds for fetching the source, linking, the check and the install.
_TIME_BESIDE_COMPILES = 15 * 60


@dataclass(frozen=True)
class Size:
    time: int
    most_compiles: int | None
    """The most compilers that can run at once, if that is known."""
    largest_compile: int = 0
    """The most MiB that one compile was seen to use."""


def size_of(builds: Sequence[SourceBuild]) -> Size:
    """Return the size of a job that compiles all of `builds`."""
    sizes = [_size_of_one(build) for build in builds]
    counts = [size.most_compiles for size in sizes if size.most_compiles]
    return Size(
        time=sum(size.time for size in sizes),
        most_compiles=sum(counts) if counts and len(counts) == len(sizes) else None,
        largest_compile=max((size.largest_compile for size in sizes), default=0),
    )


def _size_of_one(build: SourceBuild) -> Size:
    recipe, record = build.project.recipe, record_of(build)
    time = recipe.time
    if record and time == type(recipe).model_fields["time"].default:
        # As if on one core, which holds for any queue.
        time = min(time, int(_TIME_MARGIN * estimate(build).core_seconds) + _TIME_BESIDE_COMPILES)
    # A CUDA file's steps for the host and for each architecture run side by side.
    most_compiles = counted_compiles(build) * (1 + len(build.key.archs))
    largest = max(each.memory for each in record.files.values()) if record else 0
    return Size(time, most_compiles or None, largest)
