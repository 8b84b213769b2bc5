"""The proof as a part of a run's check."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ...base import startup_hook, typed_json
from ...base.failure import StepError
from ...records.job import Job
from ...records.starts import Proof, Question, Starts
from ..startup import StagedEnv


def proof_of(job: Job) -> Proof | None:
    return typed_json.read(job.folder / "proof.json", Proof)


def take_over_tree(job: Job, tree: Path) -> bool:
    """Move the wheels that the proof has unpacked on this machine to `tree`. False if there are none."""
    proof = proof_of(job)
    unpacked = proof.tree if proof else ""
    if (
        not unpacked
        or not os.path.isdir(unpacked)
        or os.lstat(os.path.dirname(unpacked)).st_uid != os.getuid()
    ):
        return False
    shutil.move(unpacked, tree)
    return True


def prove(job: Job, env: StagedEnv, folder: Path, variables: list[dict[str, str]]) -> dict[str, str]:
    """Raise unless the project starts with one of these sets of variables. Returns the first that serves."""
    proof = proof_of(job)
    if proof is None:
        return variables[0]
    starts, serving = proof.known, variables[0]
    is_visible = os.path.isdir(proof.project)
    if not is_visible and (starts is None or any(start.untried for start in starts.entries)):
        message = (
            f"{os.uname().nodename} has no folder {proof.project}. Move the project, or add --no-start-check"
        )
        raise StepError("input-missing", message)
    if is_visible and not proof.is_settled:
        question = Question(
            proof.project,
            proof.entries,
            job.spec.layout.prefix,
            env.site_packages,
            str(folder / "env"),
            env.leaving,
            env.on_gpu,
        )
        typed_json.write(folder / "question.json", question)
        for serving in variables:
            starts = _ask(folder, serving)
            if not any(".so" in failure.error for start in starts.entries for failure in start.failures):
                break
    assert starts
    typed_json.write(job.folder / "starts.json", starts)
    if starts.blocking:
        print(starts.blocking[0].failures[0].output, end="", file=sys.stderr)
        raise StepError("project-does-not-start", starts.refusal)
    return serving


def _ask(folder: Path, variables: dict[str, str]) -> Starts:
    command = [sys.executable, str(folder / "hook" / startup_hook.PACKAGE), "starts", str(folder)]
    status = subprocess.call(command, env=variables, cwd=folder / "empty", stdin=subprocess.DEVNULL)
    starts = typed_json.read(folder / "starts.json", Starts) if status == 0 else None
    if starts is None:
        raise StepError("check-failed", f"the proof that the project starts ended with exit status {status}")
    return starts
