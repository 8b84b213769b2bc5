"""Keeping what a build's compiles cost, and reading it at the next build."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ..base import typed_json
from ..records.events import Cost
from ..records.measurements import Compile, Measurements, conditions_of, measurements_file
from ..records.spec import BuildSpec, Spec


def _file(spec: Spec, build: BuildSpec) -> Path:
    return measurements_file(spec.ccache_dir, build.provenance.origin, build.provenance.recipe)


def earlier_seconds(spec: Spec, build: BuildSpec) -> dict[str, float]:
    earlier = typed_json.read_if_sound(_file(spec, build), Measurements)
    return {name: each.seconds for name, each in earlier.files.items()} if earlier else {}


def keep(spec: Spec, build: BuildSpec, costs: list[Cost]) -> None:
    """Save what the compiles cost. A file that came from the compiler cache keeps its earlier figures."""
    conditions = conditions_of(build.provenance.build_key)
    earlier = typed_json.read_if_sound(_file(spec, build), Measurements)
    known = earlier.files if earlier and earlier.conditions == conditions else {}
    measured: dict[str, Compile] = {}
    for cost in costs:
        if not cost.is_cached:  # Several extensions or parts can compile one file.
            before = measured.get(cost.source, Compile(0, 0))
            measured[cost.source] = Compile(
                max(before.seconds, cost.seconds), max(before.memory, cost.memory)
            )
    files = {cost.source: measured.get(cost.source) or known.get(cost.source) for cost in costs}
    complete = {name: each for name, each in files.items() if each}
    # With a file missing, the next job would be too small.
    if complete and len(complete) == len(files):
        with contextlib.suppress(OSError):  # They only save time.
            typed_json.write(_file(spec, build), Measurements(conditions, len(costs), complete))
