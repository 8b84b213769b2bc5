"""Files for the cluster, named by their content, so that each goes up once and never changes there."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import re
import stat
import tarfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Union

from orchestrator.errors import InputError
from orchestrator.payload.base import files
from orchestrator.text import without_credentials


@dataclass(frozen=True, eq=False)
class Upload:
    label: str
    members: Mapping[str, Path]
    """Local files, folders and symbolic links, by their relative name on the cluster."""

    @cached_property
    def key(self) -> str:
        with _reading():
            return files.digest({name: _identity(path) for name, path in self.members.items()})[:20]

    def pack(self, into: IO[bytes]) -> None:
        with _reading(), tarfile.open(fileobj=into, mode="w:gz", compresslevel=1) as archive:
            for name, path in sorted(self.members.items()):
                _add(archive, name, path)


@dataclass(frozen=True)
class Uploaded:
    """An argument that names a member of an upload."""

    upload: Upload
    name: str

    @classmethod
    def file(cls, path: Path) -> Uploaded:
        return cls(Upload(path.name, {path.name: path.resolve()}), path.name)

    @property
    def remote_name(self) -> str:
        return f"{self.upload.key}/{self.name}"


Word = Union[str, Uploaded]


def tree(folder: Path, skip: Callable[[Path], bool]) -> Iterator[Path]:
    """What is below `folder` and can be copied. Links are not followed."""
    with _reading():
        children = [path for path in folder.iterdir() if not skip(path)]
        for path in children:
            if path.is_symlink() or path.is_file():
                yield path
            elif path.is_dir():
                yield path
                yield from tree(path, skip)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot upload {error.filename or 'the inputs'}: {error.strerror or error}",
            fix="Make it readable, or move it out of the folder.",
        ) from None


def _censored(path: Path) -> bytes | None:
    """A checkout's git settings without their tokens, which are not to be stored on the cluster."""
    if path.name != "config" or ".git" not in path.parts:
        return None
    text = without_credentials(path.read_text("utf-8", "surrogateescape"))
    return re.sub(r"(?im)^\s*extraheader\s*=.*\n?", "", text).encode("utf-8", "surrogateescape")


def _identity(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    if stat.S_ISDIR(mode):
        return "folder"
    censored = _censored(path)
    content = files.sha256(path) if censored is None else hashlib.sha256(censored).hexdigest()
    return f"file {_mode_on_cluster(mode):o} {content}"


def _mode_on_cluster(mode: int) -> int:
    """Keep a private file private, so that a snapshot or a bundle made there does so too."""
    shared = 0o755 if mode & stat.S_IXUSR else 0o644
    return shared & 0o700 if stat.S_ISREG(mode) and files.is_private(mode) else shared


def _add(archive: tarfile.TarFile, name: str, path: Path) -> None:
    found, member = path.lstat(), tarfile.TarInfo(name)
    member.mode = _mode_on_cluster(found.st_mode)
    if stat.S_ISLNK(found.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
        archive.addfile(member)
    elif stat.S_ISDIR(found.st_mode):
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    else:
        censored = _censored(path)
        member.size = found.st_size if censored is None else len(censored)
        with open(path, "rb") if censored is None else io.BytesIO(censored) as content:
            archive.addfile(member, content)
