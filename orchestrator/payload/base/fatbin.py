"""The GPU code in a binary. It is read directly, since many toolkits come without cuobjdump."""

from __future__ import annotations

import hashlib
import mmap
import struct
from pathlib import Path
from typing import Iterator

# Magic number, version 1 and header size 16; then the size of the entries.
_CONTAINER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_HEADER_SIZE = 16
_ENTRY = struct.Struct("<HxxIQ12xI")
_MACHINE_CODE = 2
# `nvcc --concat` compresses several entries as one, and lists their own headers after its header.
_CONCATENATED = 0x100
_ENTRY_SIZE = 64
_START_OF_MACHINE_CODE = struct.pack("<HH", _MACHINE_CODE, 0x101)
_ELF_64 = b"\x7fELF\x02\x01"
_SECTION = struct.Struct("<I20xQQ")


def containers(binary: Path) -> Iterator[bytes]:
    """Yield each fat binary that the driver could load: one for each CUDA file of a library."""
    if binary.stat().st_size == 0:
        return
    with open(binary, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        first, last = _section(data, b".nv_fatbin") if data[:6] == _ELF_64 else (0, len(data))
        start = data.find(_CONTAINER, first, last)
        while 0 <= start <= len(data) - _HEADER_SIZE:
            end = start + _HEADER_SIZE + struct.unpack_from("<Q", data, start + 8)[0]
            yield data[start:end]
            start = data.find(_CONTAINER, min(end, last), last)


def _section(data: mmap.mmap, name: bytes) -> tuple[int, int]:
    """Return where an ELF section starts and ends, or an empty range if there is none."""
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


def architectures_in(container: bytes) -> set[int]:
    """Return the architectures that one fat binary has machine code for."""
    found = set()
    position = _HEADER_SIZE
    while position + _ENTRY.size <= len(container):
        kind, header, size, arch = _ENTRY.unpack_from(container, position)
        if header < _ENTRY.size:
            break
        if kind == _MACHINE_CODE:
            found.add(arch)
        elif kind == _CONCATENATED:
            found |= _architectures_listed(container[position + _ENTRY_SIZE : position + header])
        position += header + size
    return found


def _architectures_listed(headers: bytes) -> set[int]:
    """These headers do not state their length. Each is followed by text, and starts at a multiple of 8."""
    found = set()
    position = 8  # After their count and total size.
    while position + _ENTRY_SIZE <= len(headers):
        if headers.startswith(_START_OF_MACHINE_CODE, position):
            found.add(_ENTRY.unpack_from(headers, position)[3])
            position += _ENTRY_SIZE
        else:
            position += 8
    return found


def architectures(binary: Path) -> set[int]:
    return {arch for container in containers(binary) for arch in architectures_in(container)}


def checksum(binary: Path) -> str | None:
    """Return a checksum of the GPU code alone, which survives stripping and renaming. None without any."""
    checksums = [hashlib.sha256(container).digest() for container in containers(binary)]
    return hashlib.sha256(b"".join(checksums)).hexdigest() if checksums else None
