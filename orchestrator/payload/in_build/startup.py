"""What every Python of a build does first."""

from __future__ import annotations

import atexit
import os
import site
import sys

from ..launcher import architectures
from ..records.settings import Settings
from . import fixed_paths, planned_gpus, protection, python_inputs


def start(work: str) -> None:
    settings = Settings.read(work)
    with open("/proc/self/cmdline", "rb") as stream:
        command = os.fsdecode(stream.read()).rstrip("\0").split("\0")
    if settings.payload in command[1:2]:
        return
    protection.skip_if_pip_changes_the_env(command)
    protection.refuse_writes(settings.protected)
    if len(command) == 4 and command[1].endswith("_in_process.py"):
        atexit.register(_leave_once_answered, os.getpid(), os.path.join(command[3], "output.json"))
        _repeat_temporary_names(seed=os.path.relpath(os.getcwd(), work))
    staged = os.path.join(work, "staged", "lib")
    if os.path.isdir(staged):
        sys.path.insert(0, staged)
        site.addsitedir(staged)
    targets = architectures.planned(settings)
    is_answered = is_cython_fixed = False

    def after_import(name: str) -> None:
        nonlocal is_answered, is_cython_fixed
        if name == "Cython" and not is_cython_fixed:
            from ..launcher.fixes import cython_names

            is_cython_fixed = True
            cython_names.fix_source(settings)
        cuda = getattr(sys.modules[name], "cuda", None) if name == "torch" and not is_answered else None
        if cuda and targets:
            is_answered = True
            planned_gpus.answer_from_plan(cuda, settings)
        if name == "torch" and settings.nvcc:
            fixed_paths.restore_cuda_home(settings)
            planned_gpus.accept_any_arch_list(targets)

    python_inputs.PythonInputs(settings, after_import).start()
    if settings.nvcc:
        fixed_paths.redirect_nvcc(settings)


def _repeat_temporary_names(seed: str) -> None:
    """Give this process the same temporary names in every build. Its children still get random ones.

    Backends compile in such folders, and a folder's name is part of each object's key in the compiler cache.
    """
    import tempfile

    tempfile._get_candidate_names().rng.seed(seed)  # type: ignore[attr-defined]


def _leave_once_answered(process: int, answer: str) -> None:
    """End the process of a backend's hook that has succeeded, since torch takes half a second to unload.

    It is registered first, so the build's own exit handlers have run.
    """
    if os.getpid() == process and os.path.exists(answer):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
