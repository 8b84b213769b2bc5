"""Folders and archives as one plain tar, named by its checksum, that is safe for a job to unpack."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import posixpath
import re
import stat
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TypeVar, cast

from orchestrator.errors import HpcbuildError, InputError
from orchestrator.payload.base import files
from orchestrator.payload.base.ownership import ARCHIVE_TIME
from orchestrator.payload.base.wheels import stays_inside
from orchestrator.sources import archives
from orchestrator.sources.archives import Member
from orchestrator.sources.selection import SelectedFile, SelectedFiles

T = TypeVar("T")
SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_MAX_TEXT = 16 << 20
_PAUSES = (0.2, 1)
_FROM_MACOS = re.compile(r"(^|/)(__MACOSX(/|$)|\.DS_Store$|\._[^/]*$)")


class _ChangedError(Exception):
    """A file is no longer as it was when it was selected."""


def retrying(read: Callable[[], T], folder: Path) -> T:
    """Call `read`, which selects from `folder` or copies it, again if a file changes meanwhile."""
    pauses = list(_PAUSES)
    while True:
        try:
            return read()
        except _ChangedError as error:
            changed = str(error)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            changed = str(error.filename or folder)
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ESTALE):
                raise InputError(
                    f"cannot copy {folder}: {changed}: {error.strerror}", fix="Check its permissions."
                ) from None
        if not pauses:
            raise HpcbuildError(
                f"{changed} keeps changing while the source is copied",
                fix="Wait for the program that writes it, or move it out of the folder.",
            )
        time.sleep(pauses.pop(0))


def touch(path: str | Path) -> None:
    """Mark a snapshot or a mirror as used now. Pruning goes by this time."""
    with contextlib.suppress(OSError):
        os.utime(path)


def of_selection(selection: SelectedFiles, store: Path) -> Path:
    """Return the snapshot of `selection`, and write it only if `store` lacks a sound one."""
    label = str(selection.root)
    members = archives.bounded(map(_member, selection.entries), label)
    checksum = _Checksum()
    _pack(members, cast("IO[bytes]", checksum))
    known = store / f"{checksum.hasher.hexdigest()}.tar"
    if os.access(known, os.R_OK) and files.sha256(known) == known.stem:
        touch(known)
        return known
    return _write(members, store)


class _Checksum:
    """A stream that keeps only the checksum of what is written to it."""

    def __init__(self) -> None:
        self.hasher = hashlib.sha256()

    def write(self, data: bytes) -> None:
        self.hasher.update(data)


def _member(entry: SelectedFile) -> Member:
    mode = entry.status.st_mode
    if not stat.S_ISREG(mode):
        return Member(entry.name, link=entry.link)
    opener = cast("Callable[[], IO[bytes]]", functools.partial(_unchanged, entry))
    return Member(
        entry.name, entry.status.st_size, bool(mode & 0o100), opener, private=files.is_private(mode)
    )


@contextlib.contextmanager
def _unchanged(entry: SelectedFile) -> Iterator[IO[bytes]]:
    """Open a file, and raise _ChangedError afterwards if it is not the one that was selected."""
    with open(entry.path, "rb") as stream:
        try:
            yield stream
        except OSError as error:
            if error.errno is None:  # tarfile found it shorter than its size.
                raise _ChangedError(entry.path) from None
            raise
        now, then = os.fstat(stream.fileno()), entry.status
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (then.st_ino, then.st_size, then.st_mtime_ns):
            raise _ChangedError(entry.path)


def of_archive(archive: Path, store: Path, is_snapshot: bool = False, label: str = "") -> Path:
    """Return the snapshot of an archive. `label` names a download, whose own path would say nothing.

    If the archive is itself a snapshot, it keeps its top folder and its private modes.
    """
    label = label or str(archive)
    with archives.listing(archive, label) as members:
        for member in members:
            if not stays_inside(member.name):
                raise InputError(
                    f"{label} would write outside its folder: {member.name!r}", fix="Do not use it."
                )
        members = [member._replace(name=posixpath.normpath(member.name)) for member in members]
        members = [member for member in members if member.name != "." and not _FROM_MACOS.search(member.name)]
        tops = {member.name.partition("/")[0] for member in members}
        is_wrapped = len(tops) == 1 and all("/" in member.name or member.is_folder for member in members)
        if not is_snapshot:
            members = [member._replace(private=False) for member in members]
        if is_wrapped and not is_snapshot:
            members = [member._replace(name=member.name.partition("/")[2]) for member in members]
        return _write(_safe([member for member in members if member.name], label), store)


def _safe(members: list[Member], label: str) -> list[Member]:
    """Refuse a name below a link or given twice, so that unpacking never writes through a link."""
    parents = {str(parent) for member in members for parent in Path(member.name).parents}
    members = [member for member in members if not (member.is_folder and member.name in parents)]
    taken = set(parents)
    for member in members:
        if member.name in taken:
            raise InputError(
                f"{label} would write twice or through a link: {member.name!r}", fix="Do not use it."
            )
        taken.add(member.name)
    return members


def _write(members: list[Member], store: Path) -> Path:
    store.mkdir(parents=True, exist_ok=True)
    draft = files.aside(store / "snapshot")
    try:
        draft.touch(mode=0o600)
        with open(draft, "wb") as stream:
            _pack(members, stream)
        target = store / f"{files.sha256(draft)}.tar"
        files.rename(draft, target)
    finally:
        files.remove(draft)
    return target


def _pack(members: list[Member], stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT) as tar:
        for member in members:
            _add(tar, member)


def _add(tar: tarfile.TarFile, member: Member) -> None:
    entry = tarfile.TarInfo(member.name)
    entry.mtime, entry.mode = ARCHIVE_TIME, 0o755 if member.executable or member.is_folder else 0o644
    if member.private:
        entry.mode &= 0o700
    if member.open:
        entry.size = member.size
        with member.open() or open(os.devnull, "rb") as stream:
            tar.addfile(entry, stream)
    else:
        entry.type, entry.linkname = (
            tarfile.DIRTYPE if member.is_folder else tarfile.SYMTYPE,
            member.link or "",
        )
        tar.addfile(entry)


class Contents:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self._entries = {entry.name: entry for entry in tar}

    def names(self) -> list[str]:
        return list(self._entries)

    def has_private_files(self) -> bool:
        return any(files.is_private(entry.mode) for entry in self._entries.values())

    def read(self, name: str) -> str | None:
        entry = self._entries.get(name)
        stream = self._tar.extractfile(entry) if entry and entry.isfile() else None
        return stream.read(_MAX_TEXT).decode("utf-8-sig", "replace") if stream else None

    def checksums(self) -> dict[str, str]:
        streams = ((name, self._tar.extractfile(e)) for name, e in self._entries.items() if e.isfile())
        return {name: hashlib.sha256(stream.read()).hexdigest() for name, stream in streams if stream}

    def missing_submodules(self) -> list[str]:
        if "PKG-INFO" in self._entries:
            return []  # A release on an index leaves out the submodules that it does not need.
        sections = re.split(r"(?m)^[ \t]*\[", self.read(".gitmodules") or "")
        wanted = (section for section in sections if not re.search(r"update *= *none", section))
        found = (re.search(r"(?m)^[ \t]*path *=(.*)", section) for section in wanted)
        declared = [match[1].strip().strip('"/') for match in found if match]
        empty = [path for path in declared if not any(name.startswith(f"{path}/") for name in self._entries)]
        # .gitmodules may still list one that was removed. That one has not even an empty folder.
        return [path for path in empty if path in self._entries or empty == declared]


@contextlib.contextmanager
def reading(snapshot: Path) -> Iterator[Contents]:
    with tarfile.open(snapshot) as tar:
        yield Contents(tar)
