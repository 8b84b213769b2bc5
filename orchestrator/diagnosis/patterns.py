"""The pattern language of the rules: lower-case regular expressions, adapted to logs.

- A space matches any white space, so a phrase may wrap. `'` matches any quotation mark.
- `...` is a gap within a line. `^` and `$` are a line's ends, indentation aside.
- A first or last word must be a whole word, unless the pattern starts with `\\B`.
- In `LEFT << RIGHT`, the log is searched for RIGHT, and LEFT must end where that starts.

A pattern is tried only on text that has its words, so give each a word that is rare in logs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

_TOKEN = re.compile(r"\.\.\.|\(\?(?:P<\w+>|<?[:=!])|\\.|\[\^?(?:\\.|[^\]\\])+\]|\{[\d,]+\}|.")
_MEANINGS = {
    " ": r"\s{1,200}",
    "'": "(?:['\"`]|‘|’|“|”|„|«|»)",  # noqa: RUF001
    "...": r"[^\n]{0,400}?",
    "^": r"\n[ \t]{0,80}",
    "$": r"[ \t]{0,200}(?=\n)",
}
_UNCERTAIN = "\0"
_BOUNDARY = "\1"
_OUTLINES = {
    **dict.fromkeys([" ", "^", "$", r"\s", r"\n"], " "),
    **dict.fromkeys(["'", r"\b", r"\d"], _BOUNDARY),
}
_MOST_WORDINGS = 40


@dataclass(frozen=True)
class Wording:
    """The whole words, and the runs of characters between spaces, that one kind of match contains."""

    words: frozenset[bytes]
    literals: tuple[bytes, ...]


@dataclass(frozen=True, eq=False)
class Needle:
    """What a log is searched for. Patterns that differ only left of `<<` share one."""

    source: str
    wordings: tuple[Wording, ...]


@dataclass(frozen=True)
class Pattern:
    needle: Needle
    left: str


def parse(source: str) -> Pattern:
    left, _, right = source.rpartition(" << ")
    return Pattern(_needle(right), left)


@cache
def _needle(source: str) -> Needle:
    outlines = dict.fromkeys(_outlines(iter(_TOKEN.findall(source))))
    return Needle(source, tuple(map(_wording, outlines)))


def _wording(outline: str) -> Wording:
    text = outline.encode()
    words = frozenset(re.findall(rb"(?<![a-z\0])[a-z]+(?![a-z\0])", text))
    runs = re.findall(rb" ?[^\0\1 ]+ ?", text.replace(b" ", b"  "))
    literals = {run for run in runs if len(run) > 1 and run.strip() not in words}
    return Wording(words, tuple(sorted(literals, key=len, reverse=True)))


def _outlines(tokens: Iterator[str]) -> list[str]:
    """For each alternative up to the closing bracket, the characters that its matches are sure to have.

    White space becomes a space, any other sure word boundary _BOUNDARY, and the rest _UNCERTAIN.
    """
    branches: list[list[list[str]]] = [[]]
    for token in tokens:
        parts = branches[-1]
        if token == ")":
            break
        if token == "|":
            branches.append([])
        elif token[0] == "(":
            inside = _outlines(tokens)
            if token[-1] not in "=!":
                parts.append(inside)
        elif token in "?*+" or token[0] == "{":
            if not (token == "+" and parts[-1] in ([" "], [_BOUNDARY])):
                parts[-1] = [_UNCERTAIN]
        elif token in _OUTLINES:
            parts.append([_OUTLINES[token]])
        elif token[0] in ".[" or (token[0] == "\\" and token[1].isalnum()):
            parts.append([_UNCERTAIN])
        else:
            parts.append([token[-1]])
    return [outline for parts in branches for outline in _combinations(parts)]


def _combinations(parts: list[list[str]]) -> list[str]:
    outlines = [""]
    for choices in parts:
        if len(outlines) * len(choices) > _MOST_WORDINGS:
            choices = [_UNCERTAIN]
        outlines = [outline + choice for outline in outlines for choice in choices]
    return outlines


def _translated(source: str) -> str:
    tokens = _TOKEN.findall(source)
    return "".join(_MEANINGS.get(token, token) for token in tokens)


@cache
def needle_regex(source: str) -> re.Pattern[bytes]:
    regex = _translated(source)
    # `re` is fast only if a pattern starts with a literal, so the boundary is checked after the first word.
    if first := re.match(r"(\\B)?([a-z]+)(?![?*+{])", regex):
        regex = f"{first[2]}(?<{'=' if first[1] else '!'}[a-z]{first[2]}){regex[first.end() :]}"
    elif regex.startswith("(?:"):
        regex = rf"(?<![a-z]){regex}"
    if re.search(r"(?<!\\)[a-z)]\Z", regex):
        regex += "(?!(?<=[a-z])[a-z])"
    return re.compile(regex.encode())


@cache
def left_regex(source: str) -> re.Pattern[bytes]:
    return re.compile(rf"(?:{_translated(source)})\s*\Z".encode())
