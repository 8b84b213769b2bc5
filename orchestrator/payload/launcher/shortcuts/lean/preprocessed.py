"""The text that a preprocessor writes: which file each stretch came from, and cutting parts out of it."""

from __future__ import annotations

import os
import re
from typing import Match

_MARKER = re.compile(r'\n# \d+ "([^"\\\n]*(?:\\.[^"\\\n]*)*)"')
_NOT_CODE = re.compile(
    r"""\n\#[^\n]*
    |"(?<=R")([^\s()\\"]*)\([\s\S]*?\)\1"
    |"[^"\\\n]*(?:\\.[^"\\\n]*)*"
    |'(?:\\.\w*|[^'\\\n])'""",
    re.VERBOSE,
)
_PRAGMA = re.compile(r"\n#pragma ([^\n]*)")
# All directives but the pragmas that belong to the next function or loop, and go with it.
_LASTING = re.compile(
    r"\n#(?!pragma (?:(?:GCC )?(?:unroll|ivdep)|omp|nv_exec_check_disable|hd_warning_disable))[^\n]*"
)


def read(path: str) -> str:
    """Return a file's text, with one character for each byte."""
    with open(path, encoding="latin-1", newline="") as stream:
        return stream.read()


def write(path: str, text: str) -> None:
    with open(path, "w", encoding="latin-1", newline="") as stream:
        stream.write(text)


def _path(written: str) -> str:
    return os.fsdecode(re.sub(r"\\(.)", r"\1", written).encode("latin-1"))


def files_in(text: str) -> list[str]:
    """Return the source file and every header that the preprocessor entered."""
    paths = map(_path, dict.fromkeys(_MARKER.findall(f"\n{text}")))
    return [path for path in paths if not path.startswith("<") and not path.endswith("//")]


def stretches(text: str) -> tuple[list[int], list[str]]:
    """Return where each stretch that came from one file starts, and that file."""
    starts, names = [0], [""]
    for marker in _MARKER.finditer(text):
        if marker[1] != names[-1]:
            starts.append(marker.start())
            names.append(marker[1])
    paths = {name: _path(name) for name in set(names)}
    return starts, [paths[name] for name in names]


def code_only(text: str) -> str:
    """Return `text` with blanks in place of its literals and directives."""

    def blanks(match: Match[str]) -> str:
        return " " * len(match[0])

    return _NOT_CODE.sub(blanks, text)


def pragmas(text: str) -> str:
    """Return what the pragmas say. OpenMP's can call functions."""
    return " ".join(_PRAGMA.findall(text))


def without(text: str, spans: list[tuple[int, int]]) -> str:
    """Return `text` without the code in `spans`. All that remains keeps its file and line."""
    pieces, position = [], 0
    for start, end in joined(spans):
        pieces.append(text[position:start])
        for directive in _LASTING.finditer(text, start, end):
            pieces += ["\n" * text.count("\n", start, directive.start()), directive[0]]
            start = directive.end()
        pieces.append("\n" * text.count("\n", start, end) or " ")
        position = end
    return "".join([*pieces, text[position:]])


def joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return `spans` with each run of touching ones as one."""
    runs: list[tuple[int, int]] = []
    for start, end in spans:
        if runs and runs[-1][1] == start:
            runs[-1] = runs[-1][0], end
        else:
            runs.append((start, end))
    return runs
