"""Everything printed passes through here, so that it stays text and carries no credentials."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from orchestrator.errors import InputError
from orchestrator.secrecy import public_text
from orchestrator.text import printable

_LABEL_WIDTH = 9


class Output:
    """Text for people goes to stdout, unless stdout is reserved for one JSON document."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json

    @property
    def stream(self) -> TextIO:
        return sys.stderr if self.as_json else sys.stdout

    def line(self, text: str = "") -> None:
        print(printable(public_text(text)), file=self.stream, flush=True)

    def field(self, label: str, text: str) -> None:
        self.line(f"{label:<{_LABEL_WIDTH - 1}} " + text.replace("\n", "\n" + " " * _LABEL_WIDTH))

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        cells = [[printable(public_text(cell), keep="") for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells)]
        for row in cells:
            self.line("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())

    def document(self, value: Any) -> None:
        if self.as_json:
            print(json.dumps(_scrubbed(value), indent=2), flush=True)


def warn(text: str) -> None:
    print(printable(public_text(f"hpcbuild: {text}")), file=sys.stderr, flush=True)


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_scrubbed(item) for item in value]
    return public_text(value) if isinstance(value, str) else value


def refuse_to_replace(file: str | Path) -> None:
    if os.path.lexists(file):
        raise InputError(f"{file} exists already", fix="Name another file, or remove that one.")


def tell_relay(**facts: object) -> bool:
    """Pass facts to the hpcbuild that runs this one over SSH. False if there is none."""
    mark = os.environ.get("HPCBUILD_RELAY_MARK")
    if mark:
        print(mark, json.dumps(facts), file=sys.stderr, flush=True)
    return bool(mark)


def command(*words: str, host: str | None = None) -> str:
    """A hpcbuild command for the user to paste where they typed this one, which may be their laptop."""
    host = host or os.environ.get("HPCBUILD_RELAY_HOST")
    return shlex.join(["hpcbuild", *(["--host", host] if host else []), *words])


def help_page(cause: str) -> str:
    return f"docs/troubleshooting.md#{cause}"
