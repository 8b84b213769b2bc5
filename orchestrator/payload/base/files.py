"""Files on a shared file system: versioned JSON, written aside and renamed."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping

FORMAT = 1


class DamagedFileError(Exception):
    """A record that cannot be read, or that a later release wrote."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} {reason}")
        self.path = path


def aside(target: Path) -> Path:
    """An unused hidden name beside `target`, hence on the same file system."""
    return target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")


def is_private(mode: int) -> bool:
    """Tell whether neither the group nor others may read a file of this mode."""
    return not mode & 0o044


def make_private(path: Path) -> None:
    """Take all rights from the group and from others."""
    path.chmod(path.stat().st_mode & 0o7700)


def refresh(folder: Path) -> None:
    """Make this node see what other nodes have done in `folder`.

    NFS remembers for up to a minute what a name stood for, or that it was missing. Opening the folder ends that.
    """
    try:
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    except FileNotFoundError:
        if folder.parent != folder:
            refresh(folder.parent)
    except OSError:
        pass


def refresh_ways_to(paths: Iterable[Path], top: Path) -> None:
    """Refresh each folder from `top` down to the paths. Any of them may have been swapped for another."""
    folders = {folder for parent in {path.parent for path in paths} for folder in (parent, *parent.parents)}
    for folder in sorted(folders - set(top.parents)):
        refresh(folder)


def _read_even_if_new(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        refresh(path.parent)
        return path.read_bytes()


def rename(source: Path, target: Path) -> None:
    try:
        os.replace(source, target)
    except FileNotFoundError:
        # NFS can report failure for a rename that it has carried out.
        if os.path.lexists(source) or not os.path.lexists(target):
            raise


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            path.unlink()


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to fill; it becomes `target` on success and disappears on failure."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = aside(target)
    try:
        yield draft
        rename(draft, target)
    finally:
        remove(draft)


def write_text(path: Path, text: str, mode: int | None = None) -> None:
    with replacing(path) as draft, open(draft, "wb") as stream:
        if mode is not None:
            draft.chmod(mode)
        stream.write(text.encode("utf-8", "surrogateescape"))
        stream.flush()
        os.fsync(stream.fileno())  # A full quota may show only here.


def write_json(path: Path, record: Mapping[str, Any], mode: int | None = None) -> None:
    write_text(path, json.dumps({"format": FORMAT, **record}, indent=1) + "\n", mode)


def read_json(path: Path) -> dict[str, Any] | None:
    """The record without its version mark, or None if there is no such file."""
    try:
        record = json.loads(_read_even_if_new(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedFileError(path, f"is damaged ({error})") from None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise DamagedFileError(path, "is damaged (it has no format version)")
    if record.pop("format") > FORMAT:
        raise DamagedFileError(path, "was written by a later hpcbuild; upgrade to read it")
    return record


def read_json_if_sound(path: Path) -> dict[str, Any] | None:
    """For records that can be made again: a damaged one counts as missing."""
    try:
        return read_json(path)
    except DamagedFileError:
        return None


def sha256(path: Path) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb") as stream:
        for block in iter(lambda: stream.read(1 << 20), b""):
            hasher.update(block)
    return hasher.hexdigest()


def digest(value: object) -> str:
    """A stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
