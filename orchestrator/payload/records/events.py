"""The two files that a build's processes append to: its progress, and what it was seen to do."""

from __future__ import annotations

import contextlib
import json
import os
from collections import defaultdict
from typing import Any, Iterable


def report(line: str) -> None:
    """Add a line to the file from which `hpcbuild status` draws progress."""
    with contextlib.suppress(KeyError, OSError):
        _append(os.environ["HPCBUILD_PROGRESS"], os.fsencode(line + "\n"))


def note(log: str, kind: str, *values: object) -> None:
    """Add an event to `log`. A failure is not hidden, since a lost event could mean a wrong build."""
    _append(log, json.dumps([kind, *values]).encode() + b"\n")


def _append(path: str, line: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    with open(descriptor, "wb", buffering=len(line) + 1) as stream:  # One write, so that lines stay whole.
        stream.write(line)


def read(logs: Iterable[str | os.PathLike[str]]) -> dict[str, list[Any]]:
    """Return the values of each kind of event, in order. A kind that never came has none."""
    seen: dict[str, list[Any]] = defaultdict(list)
    for log in logs:
        with open(log, "rb") as stream:
            for line in stream:
                if not line.endswith(b"\n"):  # Another process is still writing it.
                    break
                kind, *values = json.loads(line)
                seen[kind] += values
    return seen
