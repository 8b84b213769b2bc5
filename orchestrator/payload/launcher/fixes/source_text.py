"""Changing the text of a C++ file, and showing the change as a patch."""

from __future__ import annotations

import difflib
import re
from typing import Match

from ...records.fixes import Substitution

_BYTE_ORDER_MARK = "\ufeff"
_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_COMMENT_OR_LITERAL = re.compile(
    _COMMENT + r"""|\bR"(\w*)\([\s\S]*?\)\1"|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
)
_DIRECTIVE_OR_BLANK = re.compile(
    rf"\s+|{_COMMENT}|#[ \t]*(?P<directive>\w+)(?:\\\r?\n|{_COMMENT}|[^\n])*(?:\n|\Z)"
)
_INCLUDE_GUARD = re.compile(r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b[^\n]*\n(?!\s*#\s*endif)")


def replaced(text: str, edit: Substitution) -> str:
    """Return `text` with the edit made, apart from matches that start within a comment or a string."""
    not_code = [match.span() for match in _COMMENT_OR_LITERAL.finditer(text)]
    template = edit.replace.replace("\\n", "\n").replace("\n", _line_end(text))

    def replacement(match: Match[str]) -> str:
        if any(start < match.start() < end for start, end in not_code):
            return match[0]
        return match.expand(template)

    return re.sub(edit.find, replacement, text, flags=re.MULTILINE)


def with_include(text: str, header: str, first: bool, may_be_c: bool) -> str:
    """Return `text` with `header` included, after its opening includes or else `first` of all."""
    start = len(_BYTE_ORDER_MARK) if text.startswith(_BYTE_ORDER_MARK) else 0
    lines = [f"#include <{header}>"]
    if may_be_c:
        lines = ["#ifdef __cplusplus", *lines, "#endif"]
    addition = "".join(line + _line_end(text) for line in lines)
    place = start if first else _after_opening_directives(text, start)
    if addition in text[: place + len(addition)]:
        return text
    return text[:place] + addition + text[place:]


def _after_opening_directives(text: str, start: int) -> int:
    """Return the end of the last unconditional directive before any code. A #define may configure a header."""
    place, depth = start, 0
    token = _DIRECTIVE_OR_BLANK.match(text, start)
    while token:
        directive = token["directive"] or ""
        if directive.startswith("if") and not _is_include_guard(text, token):
            depth += 1
        elif directive == "endif":
            depth -= 1
        if depth < 0:
            break
        if directive and depth == 0 and token[0].endswith("\n"):
            place = token.end()
        token = _DIRECTIVE_OR_BLANK.match(text, token.end())
    return place


def _is_include_guard(text: str, token: Match[str]) -> bool:
    before = re.sub(_COMMENT, "", text[: token.start()])
    if before.strip(f"{_BYTE_ORDER_MARK} \t\r\n"):
        return False
    return _INCLUDE_GUARD.match(text, token.start()) is not None


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def patch(name: str, before: str, after: str) -> str:
    """Return the change in the form that `git apply` takes."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = []
    for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"):
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
