"""Containers that last as long as the command. Starting one takes far longer than a question to it."""

from __future__ import annotations

import atexit
import contextlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any, Callable

from orchestrator.errors import HpcbuildError
from orchestrator.payload import resident

_SECONDS_TO_END = 60


class NoAnswerError(HpcbuildError):
    """The time for an answer is up."""


class _Resident:
    def __init__(self, start: Sequence[str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            [*start, "-I", "-S", "-X", "utf8", resident.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd="/",
            start_new_session=True,  # A group to kill.
        )
        assert self._child.stdin and self._child.stdout
        self._questions, self._answers = self._child.stdin, self._child.stdout
        atexit.register(self._end)
        if resident.READY not in self._answers:  # An image may print a banner first.
            raise self._failure()

    def ask(self, question: object, timeout: float | None) -> Any:
        try:
            resident.send(self._questions, question)
            if not select.select([self._answers], [], [], timeout)[0]:
                raise NoAnswerError(f"no answer after {timeout:g} s")
            return resident.receive(self._answers)
        except (EOFError, BrokenPipeError):
            raise self._failure() from None
        except BaseException:
            self._kill()
            raise

    def _failure(self) -> HpcbuildError:
        self._kill()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip().splitlines()[-2:]
        return HpcbuildError("\n".join(said) or "the container has ended")

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    def _end(self) -> None:
        """Let it end by itself, so that Apptainer cleans up."""
        with contextlib.suppress(OSError):
            self._questions.close()
        try:
            self._child.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            self._kill()
        self._answers.close()
        self._errors.close()


_idle: dict[object, list[_Resident]] = {}


def call(
    start: Sequence[str],
    identity: str,
    function: Callable[..., Any],
    arguments: Sequence[object],
    timeout: float | None = None,
) -> Any:
    """Call the function in the Python that the words `start` run, in the image that has `identity`."""
    idle = _idle.setdefault((*start, identity), [])
    try:
        container = idle.pop()
    except IndexError:  # Another thread may be using the only one.
        container = _Resident(start)
    result, error = container.ask((function, arguments), timeout)
    idle.append(container)
    if error:
        raise error
    return result
