"""Read a log in pieces, without colours and line prefixes, and with its line numbers unchanged."""

from __future__ import annotations

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

PIECE_BYTES = 128 * 1024  # small enough for the work on it to stay in the processor's cache
_SAMPLE_BYTES = 4096

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]{0,40}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\([A-Z])")
# What is left of colour codes after `cat -v`, or after a paste that dropped the escape character.
_SPELT_ESCAPE = re.compile(rb"(?:\^\[|\\x1b|\\033|\xef\xbf\xbd)?\[(?:[0-9;]{0,12}m|K)(?![a-z]*\])")
_CLOCK = (
    rb"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
)
_PREFIX = re.compile(
    rb"\n(?:%s){1,3}"
    % b"|".join(
        [
            rb"\[?%s\]?(?: \||:)?(?: |(?=\n))" % _CLOCK,
            rb"#\d{1,3} \d+\.\d+ ?",  # docker build
            rb"\d{1,5}\.\d{1,3} (?![kMG]i?B)",  # docker's repeat of a failed step
            rb" {0,4}\d{1,5}: ",  # srun --label
            rb"\[(?:rank|default)\d+\]: ?",  # torchrun
            rb"\[\d+,\d+\]<std(?:out|err)>: ?",  # mpirun
            rb"> ",
            rb" {0,8}\xe2\x94\x82 ",  # the bar of pip's, uv's and rich's boxes
        ]
    )
)


def clean_pieces(stream: BinaryIO) -> Iterator[bytes]:
    """The log without colours and line prefixes. A carriage return is left only where it is no line end."""
    only_returns = None
    for piece in _whole_lines(_utf8_reads(stream)):
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n")
        if only_returns is None:
            only_returns = b"\r" in piece and b"\n" not in piece.rstrip()
        if only_returns:
            piece = piece.replace(b"\r", b"\n")
        piece = _without_prefixes(_without_colours(piece.replace(b"\0", b"")))
        yield _unwrapped(piece) if len(piece) < PIECE_BYTES // 2 else piece


def _utf8_reads(stream: BinaryIO) -> Iterator[bytes]:
    """Yield the log as UTF-8, with a replacement character for whatever cannot be decoded."""
    reads = iter(lambda: stream.read(PIECE_BYTES) or b"", b"")  # A stream that does not block may give None.
    first = next(reads, b"")
    encoding = json.detect_encoding(first[:3])  # Given three bytes, it goes by the byte order mark alone.
    for text in codecs.iterdecode(itertools.chain([first], reads), encoding, "replace"):
        yield text.encode()


def _whole_lines(reads: Iterator[bytes]) -> Iterator[bytes]:
    """Cut at line ends where there are any, so that characters and colour codes stay whole."""
    held = b""
    for data in reads:
        if len(held) >= PIECE_BYTES // 2:
            start = len(held) - _SAMPLE_BYTES
            cut = held.rfind(b"\n", start) + 1 or held.rfind(b" ", start) + 1 or len(held)
            yield held[:cut]
            held = held[cut:]
        held += data
    if held:
        yield held


def _without_colours(piece: bytes) -> bytes:
    if b"\x1b" in piece:
        return _ESCAPE.sub(b"", piece)
    if len(piece) < PIECE_BYTES // 2 and (b"[0m" in piece or b"[K" in piece):
        return _SPELT_ESCAPE.sub(b"", piece)
    return piece


def _without_prefixes(piece: bytes) -> bytes:
    # Only wrapped phrases and `^` need this, so a large piece gets it only if it starts out prefixed.
    if len(piece) >= PIECE_BYTES // 2 and not _PREFIX.search(piece, 0, _SAMPLE_BYTES):
        return piece
    return _PREFIX.sub(b"\n", b"\n" + piece)[1:]


def _unwrapped(piece: bytes) -> bytes:
    """Join lines that a terminal broke at its width, even in mid-word. Blank lines keep the numbering."""
    lines = piece.decode(errors="replace").split("\n")
    width = max(map(len, lines))
    full = [index for index, line in enumerate(lines[:-1]) if len(line) == width]
    nearly_full = sum(width - 6 <= len(line) < width - 1 for line in lines)
    in_mid_word = any(lines[i][-1:].isalnum() and lines[i + 1][:1].islower() for i in full)
    alike = len({lines[index][:4] for index in full}) == 1 and width not in (80, 100, 120)
    if not 40 <= width <= 250 or len(full) <= nearly_full or alike or not in_mid_word:
        return piece
    if len(full) == 1:
        # One full line may be chance, so the patterns get to see it both joined and as it is.
        (index,) = full
        lines[index] += f"{lines[index + 1]}\r{lines[index]}"
        return "\n".join(lines).encode()
    joined: list[str] = []
    parts: list[str] = []
    for line in lines:
        parts.append(line)
        if len(line) < width:
            joined += ["".join(parts), *[""] * (len(parts) - 1)]
            parts = []
    return "\n".join([*joined, "".join(parts)]).encode()
