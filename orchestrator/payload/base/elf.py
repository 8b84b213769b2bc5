"""Reading a 64-bit binary: its segments, its sections, and the folders in which it looks for libraries."""

from __future__ import annotations

import mmap
import os
import struct
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
_SEGMENT = struct.Struct("<I4xQQ8xQ")
_SECTION = struct.Struct("<I20xQQ")
_TAG = struct.Struct("<qQ")
_LOADED, _DYNAMIC = 1, 2
_STRINGS, _RPATH, _RUNPATH = 5, 15, 29


class Segment(NamedTuple):
    kind: int
    start: int
    address: int
    size: int


class SearchPath(NamedTuple):
    start: int
    """Where its text is in the file."""
    folders: list[str]


def is_binary(path: Path) -> bool:
    with open(path, "rb") as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


def _segments(content: bytes) -> list[Segment]:
    try:
        (table,) = struct.unpack_from("<Q", content, 0x20)
        entry_size, count = struct.unpack_from("<HH", content, 0x36)
        return [Segment(*_SEGMENT.unpack_from(content, table + n * entry_size)) for n in range(count)]
    except (struct.error, OverflowError):
        return []


def section(data: mmap.mmap, name: bytes) -> tuple[int, int]:
    """Return where a section starts and ends, or an empty range if there is none."""
    try:
        (table,) = struct.unpack_from("<Q", data, 0x28)
        entry_size, count, names_index = struct.unpack_from("<HHH", data, 0x3A)
        sections = [_SECTION.unpack_from(data, table + number * entry_size) for number in range(count)]
        names = sections[names_index][1]
    except (struct.error, IndexError):
        return 0, 0
    for name_offset, start, size in sections:
        if data[names + name_offset : names + name_offset + len(name) + 1] == name + b"\0":
            return start, start + size
    return 0, 0


def loaded_parts(content: bytes) -> list[bytes]:
    """Return what a running program has of the binary, which is not its debug information."""
    loaded = [segment for segment in _segments(content) if segment.kind == _LOADED]
    return [content[segment.start : segment.start + segment.size] for segment in loaded]


def search_paths(content: bytes) -> list[SearchPath]:
    """Return the binary's RPATH and RUNPATH, as far as it has them."""
    segments = _segments(content)
    tags: dict[int, int] = {}
    for segment in segments:
        if segment.kind == _DYNAMIC:
            table = content[segment.start : segment.start + segment.size]
            tags.update(_TAG.iter_unpack(table[: len(table) - len(table) % _TAG.size]))
    paths = []
    for segment in segments:
        offset = tags.get(_STRINGS, -1) - segment.address
        if segment.kind == _LOADED and 0 <= offset < segment.size:
            for tag in {_RPATH, _RUNPATH}.intersection(tags):
                start = segment.start + offset + tags[tag]
                text = os.fsdecode(content[start : content.find(b"\0", start)])
                paths.append(SearchPath(start, text.split(":")))
    return paths


def replace_search_path(binary: Path, old: SearchPath, folders: list[str]) -> bool:
    """Write `folders` over `old`. Return False, and change nothing, if they take more room."""
    # The linker lets a symbol's name share the end of another string, so what follows the last slash stays.
    room = os.fsencode(":".join(old.folders)).rfind(b"/") + 1
    text = os.fsencode(":".join(folders))
    if len(text) >= room:
        return False
    with open(binary, "r+b") as stream:
        stream.seek(old.start)
        stream.write(text.ljust(room, b"\0"))
    return True
