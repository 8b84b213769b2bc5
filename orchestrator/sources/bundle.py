"""One file with a source, its submodules and the wheels that building it needs."""

from __future__ import annotations

import io
import json
import os
import re
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import HpcbuildError, InputError
from orchestrator.model.source import Source
from orchestrator.payload.base import files, ownership
from orchestrator.payload.base.wheels import stays_inside
from orchestrator.sources import archives, git, selection, snapshot
from orchestrator.sources.ignored import without_ignored_files
from orchestrator.text import has_control_characters

_CONTENTS = "hpcbuild-bundle.json"
_EXPECTED = re.compile(rf"{_CONTENTS}|source\.tar|wheels/\w[\w.+!-]*\.whl")


class Bundle(NamedTuple):
    origin: str
    revision: str
    subdirectory: str
    snapshot: Path
    wheels: Path
    direct_url: str | None


def write_bundle(source: Source, wheels: list[Path], target: Path) -> None:
    recorded = source.model_dump(include={"origin", "revision", "subdirectory", "direct_url"})
    contents = {"format": files.FORMAT, **recorded}
    with tempfile.TemporaryDirectory() as scratch, files.replacing(target) as draft:
        tree = Path(source.snapshot) if source.snapshot else _flattened(source, Path(scratch))
        if source.snapshot and os.path.isdir(source.origin):
            tree = without_ignored_files(tree, Path(source.origin), Path(scratch))
        with snapshot.reading(tree) as packed:
            if packed.has_private_files():
                draft.touch(mode=0o600)
        with tarfile.open(draft, "w:gz", compresslevel=3, dereference=True) as tar:
            text = json.dumps(contents, indent=1).encode()
            entry = tarfile.TarInfo(_CONTENTS)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text))
            tar.add(tree, "source.tar")
            for wheel in wheels:
                tar.add(wheel, f"wheels/{wheel.name}")


def _flattened(source: Source, scratch: Path) -> Path:
    settings = [word for setting in git.clone_options(source.submodules) for word in ("-c", setting)]
    branch, mirror = git.pinned_branch(source.identity), Path(source.mirror or "").as_uri()
    clone = git.run_git(*settings, "clone", "-q", "--recursive", "--branch", branch, mirror, scratch / "tree")
    if not clone.ok:
        raise HpcbuildError(f"cannot clone {source.origin} from its mirror: {clone.complaint()}")
    return snapshot.of_selection(selection.select(scratch / "tree", follow_links=False), scratch)


def open_bundle(archive: Path, store: Path, label: str) -> Bundle | None:
    """None if `archive` is something else."""
    with archives.readable(label):
        tar = archives.open_tar(archive)
        if tar is None:
            return None
        with tar:
            first = tar.next()
    if first is None or first.name != _CONTENTS:
        return None
    wheels = store / f"{files.sha256(archive)}.wheels"
    wheels.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=store, prefix=".") as scratch:
        folder = Path(scratch)
        _unpack(archive, folder, label)
        origin, revision, subdirectory, direct_url = _contents(folder, label)
        tree = snapshot.of_archive(folder / "source.tar", store, is_snapshot=True, label=label)
        names = [wheel.name for wheel in folder.glob("*.whl")]
        for name in names:  # One by one, since another submit may be using them.
            files.rename(folder / name, wheels / name)
        ownership.claim(wheels, [wheels / name for name in names])
    revision = re.sub(r"[^\w.+-]", "-", revision, flags=re.ASCII)[:40]
    return Bundle(origin, revision, subdirectory, tree, wheels, direct_url)


def _unpack(archive: Path, folder: Path, label: str) -> None:
    with archives.listing(archive, label) as members:
        for member in members:
            stream = member.open() if member.open and _EXPECTED.fullmatch(member.name) else None
            if stream is None:
                raise InputError(
                    f"{label}: {member.name!r} does not belong in a bundle", fix="Make it again."
                )
            with open(folder / Path(member.name).name, "wb") as file:
                shutil.copyfileobj(stream, file)


def _contents(folder: Path, label: str) -> tuple[str, str, str, str | None]:
    """Return the origin, the revision, the subdirectory and the text of direct_url.json, if it is recorded."""
    try:
        contents = files.read_json(folder / _CONTENTS) or {}
    except files.DamagedFileError as error:
        raise InputError(str(error).replace(str(error.path), label), fix="Make it again.") from None
    values = [str(contents[key]) for key in Bundle._fields[:3] if key in contents]
    is_sound = len(values) == 3 and stays_inside(values[2]) and not has_control_characters("".join(values))
    direct_url = contents.get("direct_url")
    if direct_url is not None and not _is_direct_url(direct_url):
        is_sound = False
    if not (is_sound and (folder / "source.tar").exists()):
        raise InputError(f"{label} is not a sound bundle", fix="Make it again.")
    return values[0], values[1], values[2], direct_url


def _is_direct_url(text: str) -> bool:
    try:
        return isinstance(json.loads(text)["url"], str)
    except (ValueError, TypeError, KeyError, RecursionError):
        return False
