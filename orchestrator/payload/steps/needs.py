"""Laying out the run's other packages that a build sees."""

from __future__ import annotations

import os
from pathlib import Path

from ..base import files, wheels
from ..install.staging import stage
from ..records.job import Job
from ..records.spec import UNPACKED, BuildSpec, Layout


def stage_needs(job: Job, build: BuildSpec, work: Path) -> list[str]:
    """Fill `work`/staged. Return the folders whose files other builds share, and that this one may not change."""
    staged, unpacked = work / "staged", job.folder / UNPACKED
    # A project's wheels can be gigabytes, and each of its source packages is asked with all of them.
    is_shared = unpacked.is_dir() and _can_link(job, work)
    needs = [job.spec.packages[number] for number in build.needs]
    for need in needs:
        wheel = job.wheel(need)
        if any(need.served_by == other.name for other in needs):
            _unpack(job, wheels.without_files(wheel, work / f"metadata-{need.number}"), staged)
        elif is_shared:
            tree = unpacked / files.digest(str(wheel))[:16]
            if not tree.is_dir():
                with files.replacing(tree) as draft:
                    _unpack(job, wheel, draft)
            _link(tree, staged)
        else:
            _unpack(job, wheel, staged)
    return [str(staged)] if is_shared and needs else []


def _can_link(job: Job, work: Path) -> bool:
    """Only a try can tell: links cross no mount, even of one file system."""
    try:
        os.link(job.folder / "job.json", work / "linked")
    except OSError:
        return False
    return True


def _unpack(job: Job, wheel: Path, tree: Path) -> None:
    stage(wheel, Layout(str(tree), str(tree / "lib"), job.spec.layout.python), tree)


def _link(tree: Path, staged: Path) -> None:
    """Of two wheels' files with one name the first stays. The check refuses a real clash."""
    for folder, _, names in os.walk(tree):
        target = os.path.join(staged, os.path.relpath(folder, tree))
        os.makedirs(target, exist_ok=True)
        for name in set(names).difference(os.listdir(target)):
            os.link(os.path.join(folder, name), os.path.join(target, name))
