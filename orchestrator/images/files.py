"""What an image's own files tell: whether it is whole, which CPU it is for, and which image it is."""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Callable

from orchestrator.cache import Cache
from orchestrator.errors import InputError
from orchestrator.payload.base import files

# After a line for the shell: the magic, the CPU, and where the data starts and how long it is.
_SIF_HEADER = struct.Struct("<32x10s3x2sx16x48xqq")
_SIF_MAGIC = b"SIF_MAGIC\0"
_SIF_CPUS = {b"01": "i686", b"02": "x86_64", b"03": "arm", b"04": "aarch64", b"06": "ppc64le", b"11": "s390x"}
_ELF_CPUS = {3: "i686", 62: "x86_64", 40: "arm", 183: "aarch64", 21: "ppc64le", 22: "s390x"}
_MOST_LINKS = 40
_WORTH_A_NOTICE = 1 << 30


def check(image: Path) -> None:
    """Raise an InputError unless this is a whole SIF file or image folder for this node's CPU."""
    try:
        cpu = _cpu_of_folder(image) if image.is_dir() else _cpu_of_sif(image)
    except OSError as error:
        raise InputError(
            f"the image {image} cannot be read: {error.strerror}",
            fix="Ask its owner for the right to read it.",
        ) from None
    if cpu and cpu != os.uname().machine:
        raise InputError(
            f"the image {image} is for {cpu}, and this node is {os.uname().machine}",
            fix=f"Take the image for {os.uname().machine}, or run hpcbuild on a node that is {cpu}.",
            cause="cpu-mismatch",
        )


def _cpu_of_sif(image: Path) -> str | None:
    header = b""
    if image.is_file():
        with open(image, "rb") as stream:
            header = stream.read(_SIF_HEADER.size)
    magic, cpu, data_start, data_size = _SIF_HEADER.unpack(header.ljust(_SIF_HEADER.size, b"\0"))
    if magic != _SIF_MAGIC:
        raise InputError(
            f"{image} is neither a SIF file nor an image folder",
            fix="`apptainer build NEW.sif SOURCE` makes a SIF file from other kinds of image.",
        )
    size, whole = image.stat().st_size, max(data_start + data_size, _SIF_HEADER.size)
    if size < whole:
        raise InputError(
            f"the image {image} is cut short: it has {size:,} of {whole:,} bytes",
            fix="Copy or pull it again, and see that the quota has room for it.",
        )
    return _SIF_CPUS.get(cpu)


def _cpu_of_folder(image: Path) -> str | None:
    shell = _within(image, "bin/sh")
    if not shell.is_file():
        raise InputError(
            f"the folder {image} is no image: it has no bin/sh",
            fix="Give a SIF file, or a folder that `apptainer build --sandbox` has made.",
        )
    with open(shell, "rb") as stream:
        header = stream.read(20)
    if not header.startswith(b"\x7fELF"):
        return None
    return _ELF_CPUS.get(int.from_bytes(header[18:], "big" if header[5:6] == b"\2" else "little"))


def _within(root: Path, path: str) -> Path:
    """Return the file that `path` names when `root` is the root, to which absolute links then lead."""
    place, names, links = Path("/"), path.split("/"), 0
    while names and links < _MOST_LINKS:
        step = Path(os.path.normpath(place / names.pop(0)))
        file = root / step.relative_to("/")
        if step != Path("/") and file.is_symlink():
            names[:0] = (place / os.readlink(file)).parts[1:]
            place, links = Path("/"), links + 1
        else:
            place = step
    return root / place.relative_to("/")


def identity(image: Path, stamp: str, cache: Cache, say: Callable[[str], None]) -> str:
    """Return a SIF file's checksum, which is read once, or a folder's stamp."""
    if image.is_dir():
        return f"folder:{stamp}"
    status = image.stat()
    # Unlike the time of modification, that of the last change cannot be set back.
    key = [os.path.realpath(image), status.st_ino, status.st_ctime_ns, stamp]
    checksum = cache.get("images", key, max_age=float("inf"))
    if checksum is None:
        if status.st_size > _WORTH_A_NOTICE:
            say(f"reading {image} once, for its checksum")
        checksum = files.sha256(image)
        cache.put("images", key, checksum)
    return f"sha256:{checksum}"
