"""Running Slurm's commands."""

from __future__ import annotations

import os
import pwd
from pathlib import Path

from orchestrator import process
from orchestrator.errors import UnreachableError
from orchestrator.schedulers.environment import submission_environment


def run(*command: str | Path, timeout: float = 60, stdin: str = "", cwd: Path = Path("/")) -> process.Result:
    return process.run(command, env=submission_environment(), timeout=timeout, stdin=stdin, cwd=cwd)


def rows(*command: str) -> list[list[str]]:
    """Return the fields of each line that has a `|`, which a banner lacks. A failed command has no rows."""
    answer = run(*command)
    return [line.split("|") for line in answer.stdout.splitlines() if "|" in line and answer.ok]


def on(cluster: str) -> list[str]:
    """Return the options that send a command to `cluster`. An empty name is this machine's cluster."""
    return ["-M", cluster] if cluster else []


def of(cluster: str) -> list[str]:
    """Return the same for sacctmgr, which takes the cluster as a condition."""
    return [f"cluster={cluster}"] if cluster else []


def my_uid() -> str:
    return str(os.getuid())


def my_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name  # $USER may be inherited from somebody else.


def unreachable(
    answer: process.Result, fix: str = "Nothing is lost. Try again later with `hpcbuild status`."
) -> UnreachableError:
    message = f"Slurm does not answer: {answer.complaint(1)}"
    return UnreachableError(message, fix=fix, cause="slurm-unreachable")
