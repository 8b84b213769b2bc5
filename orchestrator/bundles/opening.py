"""Unpacking a bundle, which may be damaged or made to do harm."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.bundles import migration
from orchestrator.bundles.contents import (
    ANY_ADDRESS,
    GRAPH_FILE,
    SavedGraph,
    SavedNode,
    SavedSource,
    address_of,
)
from orchestrator.errors import InputError
from orchestrator.model.source import BundledSource
from orchestrator.payload.base import files, ownership, typed_json
from orchestrator.payload.base.wheels import stays_inside
from orchestrator.payload.records.index_rules import is_override, is_rule
from orchestrator.sources import archives, snapshot
from orchestrator.sources.target import Location
from orchestrator.text import has_control_characters

_MEMBER = re.compile(r"(?:wheels/)?(\w[\w.+!-]*)", re.ASCII)


@dataclass(frozen=True)
class Bundle:
    archive: Path
    folder: Path
    """Its wheels and releases, for pip's --find-links."""
    sources: dict[str, BundledSource]
    files: dict[str, Path]
    """Both are by address."""

    def pip_options(self, others: Sequence[str]) -> tuple[str, ...]:
        """Return the options with which it takes the place of every index."""
        local = []
        for option in others:
            # The project's index rules chose what the bundle holds.
            if option == "--pre" or is_override(option) or ("=file:" in option and not is_rule(option)):
                local.append(option)
        return tuple(dict.fromkeys([*local, "--no-index", f"--find-links={self.folder.as_uri()}"]))

    def source_at(self, location: Location | None) -> BundledSource | None:
        """Return the source that stands for `location`, or else that of the bundle's one package."""
        if location and address_of(location) in self.sources:
            return self.sources[address_of(location)]
        return self.sources.get(ANY_ADDRESS)

    def stand_in_for(self, location: Location) -> str | None:
        """Return what to give as `--source` so that nothing is fetched from `location`."""
        address = address_of(location)
        if address in self.sources:
            return str(self.archive)
        if address in self.files:
            return str(self.files[address])
        return None


def open_bundle(archive: Path, store: Path, label: str) -> Bundle | None:
    """Unpack the bundle into the folder of snapshots `store`. Returns None if `archive` is something else."""
    with archives.readable(label):
        tar = archives.open_tar(archive)
        if tar is None:
            return None
        with tar:
            first = tar.next()
    if first is None or first.name not in (GRAPH_FILE, migration.OF_PACKAGE, migration.OF_PROJECT):
        return None
    folder = store / f"{files.sha256(archive)}.wheels"
    folder.mkdir(parents=True, exist_ok=True)
    bundle = Bundle(archive, folder, {}, {})
    with tempfile.TemporaryDirectory(dir=store, prefix=".") as name:
        scratch = Path(name)
        _unpack(archive, scratch, label)
        for node in _read_nodes(scratch / first.name, label):
            if node.source:
                tree = snapshot.of_archive(scratch / node.file, store, is_snapshot=True, label=label)
                bundle.sources[node.address] = _as_source(node.source, tree, folder)
                (scratch / node.file).unlink()
            else:
                bundle.files[node.address] = folder / node.file
        (scratch / first.name).unlink()
        # One by one, since another submit may be using them. One that is there already keeps its time.
        new = [path for path in scratch.iterdir() if not (folder / path.name).exists()]
        for path in new:
            files.rename(path, folder / path.name)
        ownership.claim(folder, [folder / path.name for path in new])
    snapshot.touch(str(folder))
    return bundle


def open_project_bundle(archive: Path, store: Path) -> Bundle:
    bundle = open_bundle(archive, store, str(archive)) if archive.is_file() else None
    if bundle is None or ANY_ADDRESS in bundle.sources:
        raise InputError(
            f"--source: {archive} is not the bundle of a project or an install file",
            fix="Make one with `hpcbuild bundle --project FOLDER` or `hpcbuild bundle -r FILE`.",
        )
    return bundle


def _unpack(archive: Path, folder: Path, label: str) -> None:
    with archives.listing(archive, label) as members:
        for member in members:
            name = _MEMBER.fullmatch(member.name)
            stream = member.open() if member.open else None
            if name is None or stream is None:
                raise InputError(
                    f"{label}: {member.name!r} does not belong in a bundle", fix="Make it again."
                )
            with open(folder / name[1], "wb") as file:
                shutil.copyfileobj(stream, file)


def _read_nodes(file: Path, label: str) -> list[SavedNode]:
    """Return the nodes that stand for an address."""
    unsound = InputError(f"{label} is not a sound bundle", fix="Make it again.")
    try:
        graph = typed_json.load(SavedGraph, migration.as_graph(file.name, files.read_json(file) or {}))
    except files.DamagedFileError as error:
        raise InputError(str(error).replace(str(error.path), label), fix="Make it again.") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise unsound from None
    nodes = [node for node in graph.nodes if node.address]
    unused = {path.name for path in file.parent.iterdir()} - {file.name}
    for node in nodes:
        if node.file not in unused or (node.source and not _is_sound(node.source)):
            raise unsound
        if node.source:
            unused.remove(node.file)
    return nodes


def _is_sound(source: SavedSource) -> bool:
    if not stays_inside(source.subdirectory):
        return False
    if has_control_characters(source.origin + source.revision + source.subdirectory):
        return False
    try:
        return source.direct_url is None or isinstance(json.loads(source.direct_url)["url"], str)
    except (ValueError, TypeError, KeyError, RecursionError):
        return False


def _as_source(source: SavedSource, tree: Path, wheels: Path) -> BundledSource:
    revision = re.sub(r"[^\w.+-]", "-", source.revision, flags=re.ASCII)[:40]
    return BundledSource(source.origin, revision, source.subdirectory, source.direct_url, tree, wheels)
