"""Answers kept under what they depend on."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from orchestrator.payload.base import files


def stamp(path: str | Path) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]


@functools.cache
def _own_code() -> str:
    """Installs from two commits can have one version number and share a home, but not their answers."""
    package = Path(__file__).parent
    modules = sorted([*package.glob("*.py"), *package.glob("*/*.py"), *package.glob("payload/*/*.py")])
    return files.digest([files.sha256(module) for module in modules])


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _file(self, kind: str, key: object) -> Path:
        return self._folder / kind / f"{files.digest([_own_code(), key])[:32]}.json"

    def get(self, kind: str, key: object, max_age: float = 30 * 86400) -> Any:
        """None if there is no answer, it is too old, or a file that it watches has changed."""
        record = files.read_json_if_sound(self._file(kind, key))
        if not record or abs(time.time() - record["time"]) > max_age:
            return None
        unchanged = all(stamp(path) == then for path, then in record["watched"].items())
        return record["value"] if unchanged else None

    def put(self, kind: str, key: object, value: Any, watch: Iterable[str | Path] = ()) -> None:
        record = {"value": value, "time": time.time(), "watched": {str(path): stamp(path) for path in watch}}
        with contextlib.suppress(OSError):  # A full quota costs speed, not the answer.
            files.write_json(self._file(kind, key), record)

    def forget(self, kind: str) -> None:
        for path in self._folder.glob(f"{kind}/*.json"):
            if "watched" in (files.read_json_if_sound(path) or {}):  # One of these answers.
                files.remove(path)
