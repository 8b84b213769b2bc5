"""The steps that nvcc would run, and running them with the host's and each GPU's side by side.

nvcc does not document its steps, so a plan is used only if every one of them is known.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, NamedTuple

from ..slots import IdleSlots

_VARIABLE = re.compile(r"(\w+)=(.*)")
# Older releases run the host's front end after the GPU's steps, and newer ones before.
_KNOWN_ORDER = re.compile(
    r"((preprocess|cudafe\+\+|cicc|ptxas) )+fatbinary (preprocess cudafe\+\+ )?compile "
)
_MAKES_ID = " --gen_module_id_file "
# ptxas takes about a second for this many bytes of PTX. Less is not worth another core.
LARGE_PTX = 1 << 20


class Step(NamedTuple):
    kind: str
    line: str
    """The command, for a shell."""
    files: list[str]
    """The temporary files that it names."""

    @property
    def module_id_file(self) -> str | None:
        return next((file for file in self.files if file.endswith(".module_id")), None)


class NvccSteps(NamedTuple):
    variables: dict[str, str]
    chains: list[list[Step]]
    """One for the host and one for each architecture. Each starts with a run of the preprocessor."""
    last: list[Step]

    @property
    def preprocessed(self) -> list[str]:
        return [chain[0].files[-1] for chain in self.chains]


def plan(command: list[str], folder: str) -> NvccSteps | None:
    """Ask nvcc for its steps, with their files in `folder`. Return None if any of them is not known."""
    # With --threads, nvcc's steps send their messages to files of its own.
    variables = {**os.environ, "TMPDIR": folder}
    asked = subprocess.run([*command, "--dryrun", "--threads=1"], env=variables, capture_output=True)
    return None if asked.returncode else read_plan(os.fsdecode(asked.stderr), folder)


def read_plan(listing: str, folder: str) -> NvccSteps | None:
    variables, steps = {"TMPDIR": folder}, []
    for line in (line[3:] for line in listing.splitlines() if line.startswith("#$ ")):
        variable = _VARIABLE.fullmatch(line)
        if variable:
            variables[variable[1]] = variable[2]
        elif not line.startswith("rm "):
            files = re.findall(rf"{re.escape(folder)}/[^\"\n]+(?=\")", line)
            steps.append(Step(_kind(line), line, files))
    if not _KNOWN_ORDER.fullmatch("".join(f"{step.kind} " for step in steps)):
        return None

    chains = [[step] for step in steps if step.kind == "preprocess"]
    last = [step for step in steps if step.kind in ("fatbinary", "compile")]
    for step in (step for step in steps if step.kind != "preprocess" and step not in last):
        fed_by = [chain for chain in chains if any(file in step.files for file in _made_by(chain))]
        if len(fed_by) != 1:
            return None
        fed_by[0].append(step)
    if not all(len(chain) > 1 and chain[0].files and chain[1].module_id_file for chain in chains):
        return None
    return NvccSteps(variables, chains, last)


def _kind(line: str) -> str:
    try:
        words = shlex.split(line)
    except ValueError:
        return "unknown"
    program = os.path.basename(words[0]) if words else ""
    if program in ("cudafe++", "cicc", "ptxas", "fatbinary"):
        return program
    if re.search(r"(gcc|g\+\+|c\+\+)(-[\d.]+)?$", program):
        if "-E" in words:
            return "preprocess"
        if "-c" in words:
            return "compile"
    return "unknown"


def _made_by(chain: list[Step]) -> list[str]:
    return [file for step in chain for file in step.files if file != step.module_id_file]


def module_id(command: list[str]) -> str:
    """Return a name that no other compile has. It keeps apart the private symbols of different files."""
    return "_" + hashlib.sha256(os.fsencode("\0".join([os.getcwd(), *command]))).hexdigest()[:24]


class Replay:
    """One run of a plan."""

    def __init__(
        self,
        plan: NvccSteps,
        module_id: str,
        after_preprocessing: Callable[[str], list[str]] | None,
        idle: IdleSlots | None = None,
    ) -> None:
        """`after_preprocessing` gives a command to run on each preprocessed file.

        A long run of ptxas gets a thread for each slot in its share of `idle`.
        """
        self.plan = plan
        self.module_id = module_id
        self._after_preprocessing = after_preprocessing
        self._idle = idle
        self._has_failed = False
        self._messages: dict[str, bytes] = {}

    def run(self, workers: int) -> bool:
        """Run all the steps, at most `workers` at once, and return whether they succeeded."""
        # In nvcc, the other front ends wait for the first to make up the module's id. They cannot each make
        # their own: in a file that has only templates, it holds the process's number.
        for chain in self.plan.chains:
            Path(str(chain[1].module_id_file)).write_text(self.module_id)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(self._run_chain, self.plan.chains))
        self._run_steps(self.plan.last)
        return not self._has_failed

    @property
    def messages(self) -> bytes:
        """What the steps printed, in the plan's order."""
        steps = [step for chain in [*self.plan.chains, self.plan.last] for step in chain]
        return b"".join(self._messages.get(step.line, b"") for step in steps)

    def _run_chain(self, chain: list[Step]) -> None:
        steps = list(chain)
        if self._after_preprocessing:
            command = self._after_preprocessing(chain[0].files[-1])
            steps.insert(1, Step("between", " ".join(map(shlex.quote, command)), []))
        self._run_steps(steps)

    def _run_steps(self, steps: list[Step]) -> None:
        variables = {**os.environ, **self.plan.variables}
        with contextlib.ExitStack() as claim:
            # Or else the first file to reach ptxas takes every core, and the next holds up the build.
            if self._idle and any(step.kind == "ptxas" for step in steps):
                self._idle.claim(claim)
            for step in steps:
                if self._has_failed:
                    return
                line = step.line.replace(_MAKES_ID, " ")
                with contextlib.ExitStack() as held:
                    if self._idle and _gains_from_threads(step, variables):
                        line += f" --split-compile {1 + self._idle.take_share(held)}"
                        claim.close()
                    self._run_step(step, line, variables)

    def _run_step(self, step: Step, line: str, variables: dict[str, str]) -> None:
        done = subprocess.run(["/bin/sh", "-c", line], env=variables, stderr=subprocess.PIPE)
        self._messages[step.line] = done.stderr
        if done.returncode:
            self._has_failed = True


def _gains_from_threads(step: Step, variables: dict[str, str]) -> bool:
    """Return whether `step` is a long run of a ptxas that can assemble several kernels at once.

    Its machine code does not depend on the number of threads. That is not so for nvcc's option of the same name,
    which also splits cicc's work.
    """
    if step.kind != "ptxas" or "split-compile" in step.line:
        return False
    if sum(os.path.getsize(file) for file in step.files if file.endswith(".ptx")) < LARGE_PTX:
        return False
    asked = subprocess.run([shlex.split(step.line)[0], "--help"], env=variables, capture_output=True)
    return b"--split-compile" in asked.stdout  # From CUDA 12.8 on.
