"""Working out what one fix changes in a package's files."""

from __future__ import annotations

import difflib
import os
from typing import Iterator, Match, Sequence

from ...records.fixes import Fix
from . import dispatching, including, members, renaming, restoring, rewriting
from .compiler_errors import CompilerError
from .sources import Sources, read


def edits(
    sources: Sources, fix: Fix, errors: Sequence[tuple[CompilerError, Match[str]]]
) -> Iterator[tuple[str, str, Match[str] | None]]:
    """Yield each file to change, its new text, and the error's match. Write each before asking for the next.

    A file that only follows the change of another has no match.
    """
    first_match = errors[0][1]
    for name in fix.own_names:
        texts = renaming.renamed(sources, name)
        defining = [path for path in texts if sources.definitions(name, [path]).namespaces]
        for path, text in texts.items():
            yield path, text, first_match if path in (defining or texts) else None
    needing = []
    for path in sources.read_by_compile:
        for text in _rewritten(sources, path, fix, [error for error, _ in errors]):
            if text != read(path):
                needing.append((path, first_match))
                yield path, text, first_match
    if not (fix.code or fix.headers or fix.edits or fix.own_names or fix.scalar_types or fix.members):
        needing = [(os.path.realpath(error.file), match) for error, match in errors if error.file]
    additions = {}
    for path, match in needing:
        lines = f"#include <{match.expand(fix.include)}>\n" if fix.include else ""
        if fix.declarations:
            lines += fix.declarations.rstrip("\n") + "\n"
        additions[path, lines] = match
    for error, match in errors if fix.restores else []:
        if error.file:
            additions[os.path.realpath(error.file), restoring.lines_for(sources, fix, error)] = match
    for (needed_by, lines), match in additions.items():
        if lines:
            for path, text in including.with_lines_for(sources, needed_by, lines).items():
                yield path, text, match


def _rewritten(sources: Sources, path: str, fix: Fix, errors: Sequence[CompilerError]) -> Iterator[str]:
    for old, new in fix.code.items():
        yield rewriting.with_code_replaced(sources, path, old, new)
    if fix.headers:
        yield rewriting.with_headers_replaced(sources, path, fix.headers)
    for edit in fix.edits:
        yield rewriting.with_pattern_replaced(sources[path], edit)
    lines = [line for error in errors for file, line in error.places if os.path.realpath(file) == path]
    if fix.members:
        yield members.with_members_wrapped(sources, path, fix.members, lines)
    if fix.scalar_types:
        yield dispatching.with_scalar_types(sources, path, lines)


def patch(name: str, before: str, after: str) -> str:
    """Return the change in the form that `git apply` takes."""
    lines = []
    for line in difflib.unified_diff(_lines(before), _lines(after), f"a/{name}", f"b/{name}"):
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)


def _lines(text: str) -> list[str]:
    """git ends a line at a line feed alone, unlike `splitlines`."""
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])
