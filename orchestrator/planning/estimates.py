"""How much work a build is: by its last build's record, or else by its recipe and its files."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.model.graph import SourceBuild
from orchestrator.payload.records.measurements import Measurements, conditions_of

# Rough CPU seconds of a file that was never measured, for one architecture.
_SECONDS_WITH_TORCH, _SECONDS_WITHOUT_TORCH = 30, 16
# The share of that time which each further architecture repeats.
_SHARE_OF_DEVICE_CODE = 0.6
_FILES_IF_UNKNOWN = 8
# An edit may make a file heavier.
_MEMORY_MARGIN = 1.5
_LEAST_MEMORY = 1024


@dataclass(frozen=True)
class Estimate:
    """The work of compiling with an empty compiler cache."""

    compiles: int
    core_seconds: float
    longest: float
    """The seconds of the slowest compile, which more cores do not shorten."""
    memory_per_compile: int
    """In MiB."""

    def compiles_at_once(self, cores: int, memory: int) -> int:
        return max(1, min(cores, memory // self.memory_per_compile))

    def seconds_with(self, cores: int, memory: int) -> float:
        """Return how long the compiles take on these cores and MiB."""
        at_once = self.compiles_at_once(cores, memory)
        mean = self.core_seconds / max(self.compiles, 1)
        return max(math.ceil(self.compiles / at_once) * mean, self.longest)


def estimate_all(builds: Sequence[SourceBuild]) -> Estimate:
    """Return the work of a stage that compiles all of `builds`."""
    estimates = [estimate(build) for build in builds]
    return Estimate(
        compiles=sum(each.compiles for each in estimates),
        core_seconds=sum(each.core_seconds for each in estimates),
        longest=max((each.longest for each in estimates), default=0),
        memory_per_compile=max((each.memory_per_compile for each in estimates), default=1),
    )


def estimate(build: SourceBuild) -> Estimate:
    """Return the work of all the build's parts."""
    record = record_of(build)
    return _from_record(build, record) if record else _from_files(build)


def record_of(build: SourceBuild) -> Measurements | None:
    """Return what the package's last build cost, if that had the same settings."""
    measured = build.project.measured
    return measured if measured and measured.conditions == conditions_of(build.key) else None


def counted_compiles(build: SourceBuild) -> int:
    """Return how many compiles the build's backend or its record tells of, or 0 if neither does."""
    record = record_of(build)
    by_backend = 0 if build.key.cmake else build.project.source_files * len(build.parts)
    return max(by_backend, record.compiles if record else 0)


def _mean_seconds(record: Measurements) -> float:
    return sum(each.seconds for each in record.files.values()) / len(record.files)


def _from_record(build: SourceBuild, record: Measurements) -> Estimate:
    recipe, compiles = build.project.recipe, counted_compiles(build)
    seconds = [each.seconds for each in record.files.values()]
    # The compiles that run at any moment are mostly the long ones.
    weighted = sum(each.memory * each.seconds for each in record.files.values())
    typical = int(_MEMORY_MARGIN * weighted / (sum(seconds) or 1))
    # A recipe's own figure stands, unless it is too low. Raising it is the cure for a job out of memory.
    is_given = recipe.memory_per_compile != type(recipe).model_fields["memory_per_compile"].default
    memory = max(typical, recipe.memory_per_compile if is_given else _LEAST_MEMORY)
    return Estimate(compiles, compiles * _mean_seconds(record), max(seconds), memory)


def _from_files(build: SourceBuild) -> Estimate:
    project, recipe = build.project, build.project.recipe
    files = project.source_files or project.source.cuda_files or _FILES_IF_UNKNOWN
    seconds_of_parts = []
    for archs in build.parts.values():
        further = max(len(archs) - 1, 0)
        if recipe.cpu_time:
            seconds_of_parts.append(recipe.cpu_time / files * (1 + further))
        elif project.measured:  # With other settings, but better than a guess.
            seconds_of_parts.append(_mean_seconds(project.measured))
        else:
            seconds = _SECONDS_WITH_TORCH if project.uses_torch else _SECONDS_WITHOUT_TORCH
            seconds_of_parts.append(seconds * (1 + _SHARE_OF_DEVICE_CODE * further))
    compiles, core_seconds = files * len(seconds_of_parts), files * sum(seconds_of_parts)
    return Estimate(compiles, core_seconds, max(seconds_of_parts), recipe.memory_per_compile)
