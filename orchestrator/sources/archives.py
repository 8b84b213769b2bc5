"""Listing a zip or tar file that may be damaged or made to do harm. Nothing here writes to disk."""

from __future__ import annotations

import contextlib
import errno
import functools
import lzma
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Callable, NamedTuple

from orchestrator.errors import InputError
from orchestrator.payload.base import files

MAX_BYTES = 8 << 30
MAX_FILES = 200_000
_MAX_HEADER = 1 << 20
_HEADERS = (
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)
_UNREADABLE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class Member(NamedTuple):
    """A file if it can be opened, a symbolic link if it has a target, and otherwise a folder."""

    name: str
    size: int = 0
    executable: bool = False
    open: Callable[[], IO[bytes] | None] | None = None
    link: str | None = None
    private: bool = False
    """Whether only its owner may read it."""

    @property
    def is_folder(self) -> bool:
        return self.open is None and self.link is None


class _BoundedEntry(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        # tarfile's hook for subclasses. It would read a long name of any size into memory.
        if self.size < 0 or (self.type in _HEADERS and self.size > _MAX_HEADER):
            raise tarfile.TarError("a header has an impossible size")
        return super()._proc_member(tar)  # type: ignore[misc]


@contextlib.contextmanager
def readable(label: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # The disk's fault, not the archive's.
        raise InputError(
            f"{label} is not a sound zip or tar archive ({error})", fix="Fetch it again."
        ) from None


def open_tar(archive: Path) -> tarfile.TarFile | None:
    """None if it is no tar file."""
    try:
        return tarfile.open(archive, tarinfo=_BoundedEntry)
    except tarfile.ReadError:
        return None


def check_to_the_end(tar: tarfile.TarFile) -> None:
    """A compressed stream's checksum comes after the last entry, where tarfile stops reading."""
    assert tar.fileobj
    tar.fileobj.read(16 << 20)


def bounded(members: Iterable[Member], label: str) -> list[Member]:
    kept, total = [], 0
    for member in members:
        kept.append(member)
        total += member.size
        if total > MAX_BYTES or len(kept) > MAX_FILES:
            raise InputError(
                f"{label} holds over {MAX_BYTES >> 30} GiB or {MAX_FILES} files",
                fix="Keep data and build outputs out of the source.",
            )
    return kept


@contextlib.contextmanager
def listing(archive: Path, label: str) -> Iterator[list[Member]]:
    with readable(label):
        if tar := open_tar(archive):
            with tar:
                members = bounded(_tar_members(tar), label)
                check_to_the_end(tar)
                yield members
        else:
            with zipfile.ZipFile(archive) as zipped:
                yield bounded((_zip_member(zipped, entry) for entry in zipped.infolist()), label)


def _zip_member(zipped: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member:
    name, mode = (
        entry.filename.replace("\\", "/"),
        entry.external_attr >> 16,
    )  # PowerShell writes backslashes.
    if name.endswith("/"):
        return Member(name)
    if stat.S_ISLNK(mode) and 0 < entry.file_size < 4096:
        with zipped.open(entry) as stream:
            return Member(name, link=os.fsdecode(stream.read(entry.file_size)))
    return Member(name, entry.file_size, bool(mode & 0o100), lambda: zipped.open(entry))


def _tar_members(tar: tarfile.TarFile) -> Iterator[Member]:
    earlier: dict[str, Member] = {}
    for entry in tar:
        if entry.isfile() and entry.size >= 0:
            opener = functools.partial(tar.extractfile, entry)
            executable, private = bool(entry.mode & 0o100), files.is_private(entry.mode)
            member = earlier[entry.name] = Member(entry.name, entry.size, executable, opener, private=private)
        elif entry.islnk() and entry.linkname in earlier:
            member = earlier[entry.linkname]._replace(name=entry.name)
        elif entry.issym() or entry.isdir():
            member = Member(entry.name, link=entry.linkname if entry.issym() else None)
        else:
            raise tarfile.TarError(f"{entry.name!r} is a device, a pipe or a hard link to the outside")
        yield member


def recorded_commit(archive: Path) -> str | None:
    """`git archive`, and so GitHub's download button, notes the commit in a comment."""
    if tar := open_tar(archive):
        with tar:
            comment = tar.pax_headers.get("comment", "")
    else:
        with zipfile.ZipFile(archive) as zipped:
            comment = zipped.comment.decode(errors="replace")
    return comment if re.fullmatch("[0-9a-f]{40}", comment) else None
