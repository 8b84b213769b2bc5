"""Running a command on this machine, with one result type."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

NOT_FOUND = 127
TIMED_OUT = 124


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    def complaint(self, lines: int = 4) -> str:
        """The end of what the command said, for an error message."""
        said = [line.strip() for line in (self.stderr.strip() or self.stdout).splitlines() if line.strip()]
        return "\n".join(said[-lines:]) or f"exit status {self.status}"


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
    stdin: str = "",
    timeout: float | None = None,
) -> Result:
    """Run to the end. A missing program and a timeout are results too, as in a shell.

    Bytes that are not UTF-8, and line endings, survive a round trip through `stdout` and `stdin`.
    """
    try:
        child = subprocess.Popen(
            [os.fspath(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            cwd=cwd,
            start_new_session=True,  # No prompts on the terminal, and a group to kill.
        )
    except OSError as error:
        return Result(NOT_FOUND, "", f"{command[0]}: {error.strerror}")
    with child:
        try:
            output = child.communicate(stdin.encode("utf-8", "surrogateescape"), timeout)
        except BaseException as error:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                return Result(TIMED_OUT, "", f"{command[0]}: no answer after {timeout:g} s")
            raise
    stdout, stderr = (stream.decode("utf-8", "surrogateescape") for stream in output)
    return Result(child.returncode, stdout, stderr)
