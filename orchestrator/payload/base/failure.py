"""Telling of a failure in one line."""

import re

_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception)\b", re.MULTILINE)
_LONGEST_SUMMARY = 300


def summary_of(output: str) -> str:
    """Return the exception with which a program's output ends, or else its last line."""
    _, has_traceback, ending = output.rpartition("Traceback (most recent call last):")
    exception = _EXCEPTION.search(ending) if has_traceback else None
    summary = ending[exception.start() :] if exception else output.strip().rpartition("\n")[2]
    return " ".join(summary.split())[:_LONGEST_SUMMARY]


class StepError(Exception):
    """A failure whose cause is known. `explain` reads the line that it prints."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(f"hpcbuild: error [{cause}]: {message}")
        self.cause = cause
        self.message = message
