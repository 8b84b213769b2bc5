"""The GPU code in a binary. It is read directly, since many toolkits come without cuobjdump."""

from __future__ import annotations

import hashlib
import mmap
import struct
from pathlib import Path
from typing import Iterator

from . import elf

# Magic number, version 1 and header size 16; then the size of the entries.
_CONTAINER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_HEADER_SIZE = 16
_ENTRY = struct.Struct("<HxxIQ12xI")
_MACHINE_CODE = 2
# `nvcc --concat` compresses several entries as one, and lists their own headers after its header.
_CONCATENATED = 0x100
_ENTRY_SIZE = 64
_START_OF_MACHINE_CODE = struct.pack("<HH", _MACHINE_CODE, 0x101)


def containers(binary: Path) -> Iterator[bytes]:
    """Yield each fat binary that the driver could load: one for each CUDA file of a library."""
    if binary.stat().st_size == 0:
        return
    with open(binary, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        first, last = elf.section(data, b".nv_fatbin") if elf.is_binary(binary) else (0, len(data))
        start = data.find(_CONTAINER, first, last)
        while 0 <= start <= len(data) - _HEADER_SIZE:
            end = start + _HEADER_SIZE + struct.unpack_from("<Q", data, start + 8)[0]
            yield data[start:end]
            start = data.find(_CONTAINER, min(end, last), last)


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
