"""One file with all that a project's install files fetch: releases, and a bundle of each repository."""

from __future__ import annotations

import io
import json
import re
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.payload.base import files, ownership
from orchestrator.secrecy import public_text
from orchestrator.sources import archives, snapshot
from orchestrator.sources.target import Location
from orchestrator.text import without_credentials

_CONTENTS = "hpcbuild-project.json"
_MEMBER = re.compile(r"\w[\w.+!-]*", re.ASCII)


class ProjectBundle(NamedTuple):
    folder: Path
    """Its files, for pip's --find-links."""
    sources: Mapping[str, str]
    """The name of each source's file, by `key_of`."""

    def source_for(self, location: Location) -> str | None:
        # Up to 0.1 a key held the whole address.
        whole = json.dumps([without_credentials(location.address), location.ref, location.subdirectory])
        name = self.sources.get(key_of(location)) or self.sources.get(whole)
        return str(self.folder / name) if name else None


def key_of(location: Location) -> str:
    address = without_credentials(location.address)
    if public_text(address) != address:
        address = files.digest(address)  # Two addresses can have one public form.
    return json.dumps([address, location.ref, location.subdirectory])


def write_project_bundle(bundle: ProjectBundle, target: Path) -> None:
    text = json.dumps({"format": files.FORMAT, "sources": bundle.sources}, indent=1).encode()
    entry = tarfile.TarInfo(_CONTENTS)
    entry.size = len(text)
    # Its members are compressed already.
    with files.replacing(target) as draft, tarfile.open(draft, "w") as tar:
        tar.addfile(entry, io.BytesIO(text))
        for path in sorted(bundle.folder.iterdir()):
            tar.add(path, path.name)


def open_project_bundle(archive: Path, store: Path) -> ProjectBundle:
    """Unpack the bundle into a folder of `store`."""
    refusal = InputError(
        f"--source: {archive} is not the bundle of a project or an install file",
        fix="Make one with `hpcbuild bundle --project FOLDER` or `hpcbuild bundle -r FILE`.",
    )
    if not archive.is_file():
        raise refusal
    folder = store / f"{files.sha256(archive)}.wheels"
    with archives.listing(archive, str(archive)) as members:
        if not members or members[0].name != _CONTENTS:
            raise refusal
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=store, prefix=".") as scratch:
            for member in members:
                stream = member.open() if member.open and _MEMBER.fullmatch(member.name) else None
                if stream is None:
                    raise refusal
                if not (folder / member.name).exists():
                    with open(Path(scratch, member.name), "wb") as file:
                        shutil.copyfileobj(stream, file)
                    files.rename(Path(scratch, member.name), folder / member.name)
                    ownership.claim(folder, [folder / member.name])
    snapshot.touch(str(folder))
    sources = (files.read_json_if_sound(folder / _CONTENTS) or {}).get("sources")
    if not isinstance(sources, dict) or not all(_MEMBER.fullmatch(str(name)) for name in sources.values()):
        raise refusal
    return ProjectBundle(folder, sources)
