"""Writing a graph, and the files that its nodes name, as a bundle."""

from __future__ import annotations

import os
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from orchestrator.bundles.contents import GRAPH_FILE, SavedSource
from orchestrator.errors import HpcbuildError
from orchestrator.model.graph import Graph, IndexWheel, Node, SourceBuild
from orchestrator.model.source import Source
from orchestrator.payload.base import files
from orchestrator.secrecy import public_document
from orchestrator.sources import git, selection, snapshot
from orchestrator.sources.ignored import with_named_extras, without_ignored_files


def write_bundle(target: Path, graph: Graph, addresses: Mapping[str, str], downloads: Sequence[Path]) -> None:
    """`addresses` are those of the packages that no index has, by name. `downloads` are the wheels and releases."""
    with tempfile.TemporaryDirectory() as name, files.replacing(target) as draft:
        scratch = Path(name)
        members, nodes = {GRAPH_FILE: scratch / GRAPH_FILE}, []
        for number, node in enumerate(graph.nodes):
            described = _described(node)
            if node.name in addresses:
                described["address"] = addresses[node.name]
            if node.name in addresses and isinstance(node, SourceBuild):
                source = node.project.source
                saved = SavedSource(source.origin, source.revision, source.subdirectory, source.direct_url)
                described.update(file=f"source-{number}.tar", source=asdict(saved))
                tree = with_named_extras(
                    _tree_of(source, scratch / str(number)), source.extras, scratch / str(number)
                )
                members[described["file"]] = tree
                with snapshot.reading(tree) as packed:
                    if packed.has_private_files():
                        draft.touch(mode=0o600)
            nodes.append(described)
        edges = public_document([edge.model_dump() for edge in graph.edges])
        files.write_json(members[GRAPH_FILE], {"nodes": nodes, "edges": edges})
        members.update({path.name: path for path in downloads})
        with tarfile.open(draft, "w:gz", compresslevel=1, dereference=True) as tar:
            for member, path in members.items():
                tar.add(path, member)


def _described(node: Node) -> dict[str, Any]:
    """Return what holds of a node on any machine."""
    described = node.model_dump(mode="json", include={"kind", "name", "version", "url", "sha256", "tools"})
    if isinstance(node, IndexWheel):
        described["file"] = Path(node.wheel).name
    if isinstance(node, SourceBuild):
        described.update(node.project.source.model_dump(include={"identity", "url", "sha256"}))
    return dict(public_document(described))


def _tree_of(source: Source, scratch: Path) -> Path:
    """Return a snapshot of the source with its submodules."""
    scratch.mkdir()
    if source.snapshot and os.path.isdir(source.origin):
        return without_ignored_files(Path(source.snapshot), Path(source.origin), scratch)
    if source.snapshot:
        return Path(source.snapshot)
    settings = []
    for setting in git.clone_options(source.submodules):
        settings += ["-c", setting]
    branch, mirror = git.pinned_branch(source.identity), Path(source.mirror or "").as_uri()
    clone = git.run_git(*settings, "clone", "-q", "--recursive", "--branch", branch, mirror, scratch / "tree")
    if not clone.ok:
        raise HpcbuildError(f"cannot clone {source.origin} from its mirror: {clone.complaint()}")
    return snapshot.of_selection(selection.select(scratch / "tree", follow_links=False), scratch)
