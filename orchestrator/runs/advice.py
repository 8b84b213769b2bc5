"""Advice after a failed run that rests on what its jobs reported, where the log alone cannot tell."""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict
from collections.abc import Sequence

from orchestrator.model.run import Evidence, StageRecord
from orchestrator.payload.base import files, typed_json
from orchestrator.payload.records.events import Download
from orchestrator.runs.folder import Run


def improved_fix(run: Run, stage: StageRecord, cause: str, fix: str) -> str:
    """Return `fix`, with the download that failed or the option that leaves out the part that failed."""
    reported = _reported(run, stage)
    if cause == "no-network" and (seen := _downloads(reported["download"])):
        from orchestrator.planning import downloads

        fix = f"In the build, {downloads.describe(seen)}.\n{downloads.advice(seen)}"
    if reported["failed"] == ["cmake"]:
        only_cmake = "Only the cmake step has failed. The Python package does not need it: add --no-cmake."
        fix = f"{only_cmake}\n{fix}".strip()
    if reported["step"][-1:] == ["check"] and (prebuilt := _named(run, "prebuilt")):
        fix = f"{fix}\nIf the prebuilt {prebuilt} is at fault, add --no-prebuilt.".strip()
    if "--patch" in fix and (editable := _named(run, "editable")):
        fix = f"{fix}\nFor {editable}, which is editable, change the checkout instead of passing --patch."
    return fix


def is_in_checkout(run: Run, evidence: Sequence[Evidence]) -> bool:
    """Return whether the error names a line in the checkout of an editable install."""
    if not _named(run, "editable"):
        return False
    # As it was written, since an earlier release may have made the run.
    packages = (files.read_json_if_sound(run.folder / "job.json") or {}).get("packages", [])
    builds = [package["build"] for package in packages if package.get("build")]
    roots = tuple(f"{build['editable_root']}/" for build in builds if build.get("editable_root"))
    return any(line.text.startswith(roots) for line in evidence)


def _named(run: Run, how: str) -> str:
    return ", ".join(package.name for package in run.read().packages if package.how == how)


def _reported(run: Run, stage: StageRecord) -> dict[str, list[str]]:
    """Return the distinct values of each event in the stage's progress files."""
    reported: dict[str, list[str]] = defaultdict(list)
    for line in run.progress_lines([stage]):
        event, _, value = line.partition(" ")
        if value not in reported[event]:
            reported[event].append(value)
    return reported


def _downloads(values: list[str]) -> list[Download]:
    downloads = []
    for value in values:
        with contextlib.suppress(ValueError):
            downloads.append(typed_json.load(Download, json.loads(value)))
    return downloads
