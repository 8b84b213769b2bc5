"""The steps that job scripts call: `python payload STEP RUN-FOLDER [ARGUMENT...]`.

A job starts this file for every step, so each step imports only what it needs.
"""

from __future__ import annotations

import errno
import json
import os
import signal
import sys
from pathlib import Path
from typing import Callable

from ..base import files, typed_json
from ..base.failure import StepError
from ..base.lock import LockBusyError
from ..records.job import Job
from ..records.spec import BuildSpec, PackageSpec

_CAUSES = {
    errno.ENOSPC: "disk-full",
    errno.EDQUOT: "disk-full",
    errno.EACCES: "env-not-writable",
    errno.EPERM: "env-not-writable",
    errno.EROFS: "env-not-writable",
    errno.EXDEV: "install-conflict",  # A link takes part of the env to another file system.
}


def _current(job: Job) -> tuple[PackageSpec, BuildSpec]:
    package = job.selected()[0]
    assert package.build
    return package, package.build


def _verify(job: Job, *what: str) -> None:
    job.verify(compilers="compilers" in what)


def _stored(job: Job) -> None:
    """Answer by exit status, since a .pth file of the env may print."""
    # A build that needs another is looked for only once that one is there.
    are_all_stored = all(job.find_entry(package) for package in job.selected())
    sys.exit(0 if are_all_stored else 1)


def _is_wanted(job: Job) -> None:
    from . import helping

    sys.exit(0 if helping.is_wanted(job, _current(job)[0]) else 1)


def _prepare(job: Job, work: str) -> None:
    from . import workspace

    may_compile = "HPCBUILD_ASKING" not in os.environ
    slots = workspace.prepare(job, _current(job)[0], Path(work), may_compile)
    Path(work, "jobs").write_text(f"{slots}\n")
    # The script exports them from here, so that it can be shown to anybody.
    Path(work, "secrets").mkdir(mode=0o700)
    for name, value in _current(job)[1].secret_variables.items():
        Path(work, "secrets", name).write_bytes(value.encode())


def _edit(job: Job, source: str) -> None:
    from . import checkout

    checkout.finish(_current(job)[1].checkout, Path(source))


def _wheel(job: Job, work: str, folder: str) -> None:
    from ..launcher import architectures
    from . import backend

    os.environ[architectures.PART_VARIABLE] = os.path.basename(folder)
    backend.build_or_exit(_current(job)[1], Path(work), Path(folder))


def _ask(job: Job, work: str) -> None:
    from . import backend

    answer = backend.Backend(_current(job)[1], Path(work)).ask(job.folder / "answer")
    typed_json.write(job.folder / "answer.json", answer)


def _observe(job: Job) -> None:
    """Sum up what the build on the login node read."""
    from ..records import events
    from . import observing, relocating, workspace

    package, build = _current(job)
    seen = events.read(workspace.event_logs(job, package))
    observed = observing.observed_inputs(seen, job.surroundings(build), build.overlay, ["source"])
    observed.only_for_env = relocating.env_named_in_wheel(
        next(job.folder.glob("answer/*.whl")), job.spec.layout
    )
    typed_json.write(job.folder / "answer/inputs.json", observed)


def _count_cmake(job: Job, build: str) -> None:
    from ..records import events

    commands = Path(build, "compile_commands.json")
    if commands.exists():
        events.report(f"planned {len(json.loads(commands.read_bytes()))}")


def _keep_cmake(job: Job, tree: str, prefix: str) -> None:
    from ..records.settings import Settings
    from ..watch import summary
    from . import collect

    collect.keep_cmake_outputs(_current(job)[1], Path(tree), Path(prefix))
    summary.note_part(Settings.read(os.path.dirname(os.environ["CUDA_HOME"])))


def _collect(job: Job, outputs: str, *parts: str) -> None:
    from . import collect

    for package in job.selected():
        if not job.entry(package):
            collect.collect(job, package, Path(outputs), list(parts))


def _check(job: Job) -> None:
    from ..check import checking
    from ..install import transaction

    job.verify(compilers=False)
    layout = job.spec.layout
    transaction.despite_changes(Path(layout.prefix), Path(layout.site_packages), lambda: checking.check(job))


def _install(job: Job) -> None:
    from . import installing

    installing.install(job)


_STEPS: dict[str, Callable[..., None]] = {
    "verify": _verify,
    "stored": _stored,
    "is-wanted": _is_wanted,
    "prepare": _prepare,
    "edit": _edit,
    "wheel": _wheel,
    "ask": _ask,
    "observe": _observe,
    "count-cmake": _count_cmake,
    "keep-cmake": _keep_cmake,
    "collect": _collect,
    "check": _check,
    "install": _install,
}


def main(arguments: list[str]) -> int:
    step, folder, *rest = arguments
    # Unwind on scancel or the time limit, so that an install in progress is undone at once.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        _STEPS[step](Job.read(Path(folder)), *rest)
        return 0
    except StepError as error:
        failure = error
    except LockBusyError as error:
        failure = StepError("lock-busy", str(error))
    except files.DamagedFileError as error:
        failure = StepError("input-missing", str(error))
    except OSError as error:
        if error.errno not in _CAUSES:
            raise
        failure = StepError(_CAUSES[error.errno], str(error))
    print(failure, file=sys.stderr)
    return 1
