"""A scratch home, envs that share one torch, and a stopwatch."""

import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
_PR_SET_CHILD_SUBREAPER = 36
_TIMED_OUT = 124


def timed(*command, env=None, cwd=None, status=0):
    """Seconds, and what it printed on stdout."""
    seconds, done = _run(command, [status], env=env, cwd=cwd)
    return seconds, done.stdout


def timed_within(limit, *command, env=None):
    """Seconds, and whether it finished before it was stopped at `limit`. A limit of 0 is none."""
    seconds, done = _run(["timeout", limit, *command], [0, _TIMED_OUT], env=env)
    return seconds, done.returncode == 0


def _run(command, statuses, **options):
    begun = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    seconds = time.perf_counter() - begun
    if done.returncode not in statuses:
        sys.exit(f"{command} ended with {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return seconds, done


def adopt_jobs():
    """Make hpcbuild's detached jobs children of this process, so that their CPU time counts."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def cpu_seconds():
    """Wait for all the processes that this one has started, and return their CPU time."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def commit(tree):
    """Everything in `tree`, which becomes a repository if it is none."""
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=b@example.invalid"]
    for words in (["init"], ["add", "-A"], ["commit", "-m", "Change"]):
        timed(*git, *words, cwd=tree)


def median(measure, times):
    return sorted(measure() for _ in range(times))[times // 2]


def row(case, *figures):
    print(f"{case:<58}" + "  ".join(figures), flush=True)


class Bench:
    def __init__(self, folder, torch_python=sys.executable):
        self.folder, self.torch_python = Path(folder), Path(torch_python)
        self.variables = {**os.environ, "HPCBUILD_SITE": "local", "XDG_CONFIG_HOME": str(self.folder / "xdg")}
        self.variables["HPCBUILD_NO_PREBUILT"] = "1"
        # ninja and cmake, if the torch env has them.
        self.variables["PATH"] += os.pathsep + str(self.torch_python.parent)
        self.start_afresh("home")

    def start_afresh(self, name):
        """An empty store, compiler cache and probe cache."""
        self.variables["HPCBUILD_HOME"] = str(self.folder / name)

    def warm_up(self):
        """So that nobody pays for first reading torch, or for byte code that an install would have."""
        self.variables.pop("PYTHONDONTWRITEBYTECODE", None)
        self.variables["PYTHONPYCACHEPREFIX"] = str(self.folder / "byte-code")
        modules = (
            "torch.utils.cpp_extension, torch._dynamo, setuptools.build_meta, pip._internal.commands.wheel"
        )
        timed(self.torch_python, "-c", f"import {modules}", env=self.variables)
        self.hpcbuild("site", "list")
        timed(sys.executable, "-m", "compileall", "-q", PROJECT / "orchestrator", env=self.variables)

    def new_env(self, name, torch_python=None):
        python, prefix = torch_python or self.torch_python, self.folder / name
        _, shared = timed(python, "-c", "import site; print(*site.getsitepackages(), sep='\\n')")
        timed(python, "-m", "venv", "--without-pip", prefix)
        (next(prefix.glob("lib/python3*/site-packages")) / "shared.pth").write_text(shared)
        return prefix

    def hpcbuild(self, *words, checkout=PROJECT):
        return timed(sys.executable, "-m", "orchestrator", *words, env=self.variables, cwd=checkout)

    def submit(self, *words, checkout=PROJECT):
        seconds, document = self.hpcbuild("submit", *words, "--json", checkout=checkout)
        return seconds, json.loads(document)
