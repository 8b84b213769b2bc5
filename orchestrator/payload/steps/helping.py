"""Whether a helper job has anything to do for a package."""

from __future__ import annotations

import time

from ..base import claims, files
from ..records.job import Job
from ..records.spec import PackageSpec

# A helper's cores are charged while it waits for the packages that a build needs.
_PATIENCE_SECONDS = 300
_PAUSE_SECONDS = 2


def is_wanted(job: Job, package: PackageSpec) -> bool:
    """Return whether the package is still to be built, once the run has stored those that its build needs.

    This only reads. Whether another run's wheel serves is for the build's own job to say, on its own node.
    """
    assert package.build
    needed = [job.spec.packages[number] for number in package.build.needs]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        files.refresh(job.folder)
        if not (job.folder / claims.FOLDER).is_dir() or job.entry(package):
            return False
        if all(each.wheel or job.entry(each) for each in needed):
            return True
        time.sleep(_PAUSE_SECONDS)
    return False
