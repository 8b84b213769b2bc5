"""One pass over a log of any size, keeping a bounded number of hits for each needle."""

from __future__ import annotations

import itertools
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import BinaryIO

from orchestrator.diagnosis.patterns import Needle, Wording, needle_regex
from orchestrator.diagnosis.reading import clean_pieces

_FIRST_HITS = 100
_OVERLAP = 4096
_CONTEXT = 400
_FOLD = bytes.maketrans(string.ascii_uppercase.encode() + b"\r", string.ascii_lowercase.encode() + b"\n")
_LETTERS = bytes(byte if chr(byte) in string.ascii_lowercase else ord(" ") for byte in range(256))


@dataclass(frozen=True)
class Hit:
    offset: int
    line: int
    before: bytes
    matched: bytes
    after: bytes
    captures: dict[str, bytes]


@dataclass
class Scan:
    """For each needle, its first hits and its last."""

    name: str
    hits: dict[Needle, list[Hit]] = field(default_factory=dict)
    last_line: tuple[int, bytes] | None = None


@dataclass(frozen=True)
class _Window:
    """Hits must start in start:end. The rest is context, shared with the neighbouring windows."""

    text: bytes
    folded: bytes
    start: int
    end: int
    offset: int
    line_at_end: int

    def line_at(self, position: int) -> int:
        count = self.text.count
        return self.line_at_end - count(b"\n", position, self.end) + count(b"\n", self.end, position)


def fold(text: bytes) -> bytes:
    """What patterns see: lower case, and a progress bar's carriage return as a line end."""
    return text.translate(_FOLD)


def scan(stream: BinaryIO, name: str, needles: Iterable[Needle]) -> Scan:
    wordings = [(wording, needle) for needle in needles for wording in needle.wordings]
    result = Scan(name)
    for window in _windows(clean_pieces(stream)):
        for needle in _worth_trying(window, wordings):
            _search(window, needle, result)
        if text := window.text.rstrip():
            result.last_line = window.line_at(len(text)), text[-_CONTEXT:].splitlines()[-1]
    return result


def _worth_trying(window: _Window, wordings: list[tuple[Wording, Needle]]) -> Iterable[Needle]:
    """Hundreds of regular expressions are too slow for a large log. Its few distinct words rule most out."""
    distinct = b" %s " % b" ".join(set(window.folded.split()))
    words = set(distinct.translate(_LETTERS).split())
    only_ascii = distinct.isascii()

    @cache
    def has(literal: bytes) -> bool:
        return (literal.isascii() or not only_ascii) and literal in distinct

    return {needle for w, needle in wordings if w.words <= words and all(map(has, w.literals))}


def _windows(pieces: Iterator[bytes]) -> Iterator[_Window]:
    text, start, offset, line = b"\n", 0, 0, 0
    for piece in itertools.chain(pieces, [None]):
        if piece is None:
            text += b"\n"
        if piece is None or len(text) > 16 * _OVERLAP:
            end = len(text) - (0 if piece is None else _OVERLAP)
            line += text.count(b"\n", start, end)
            yield _Window(text, fold(text), start, end, offset, line)
            text, start, offset = text[end - _CONTEXT :], _CONTEXT, offset + end - _CONTEXT
        text += piece or b""


def _search(window: _Window, needle: Needle, result: Scan) -> None:
    regex = needle_regex(needle.source)
    hits = result.hits.setdefault(needle, [])
    position = window.start
    while len(hits) < _FIRST_HITS:
        match = regex.search(window.folded, position)
        if match is None or match.start() >= window.end:
            return
        hits.append(_hit(window, match))
        position = match.end()
    if match := _last_match(regex, window, position):
        hits[_FIRST_HITS:] = [_hit(window, match)]


def _last_match(regex: re.Pattern[bytes], window: _Window, earliest: int) -> re.Match[bytes] | None:
    """Search backwards in steps, so that a million repeats of one error cost no more than a few."""
    for end in range(window.end, earliest, -_OVERLAP):
        matches = regex.finditer(window.folded, max(earliest, end - _OVERLAP), end + _OVERLAP // 4)
        if inside := [match for match in matches if match.start() < end]:
            return inside[-1]
    return None


def _hit(window: _Window, match: re.Match[bytes]) -> Hit:
    text, end = window.text, match.end()
    start = end - len(match[0].lstrip())
    return Hit(
        offset=window.offset + start,
        line=window.line_at(start),
        before=text[max(0, start - _CONTEXT) : start],
        matched=text[start:end],
        after=text[end : end + _CONTEXT],
        captures={name: text[slice(*match.span(name))] for name, value in match.groupdict().items() if value},
    )
