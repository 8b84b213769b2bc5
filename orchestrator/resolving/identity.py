"""Warnings for where a name does not tell which package is meant, or another tool would undo the install."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error, warning
from orchestrator.model.graph import FromSource, Graph, Incoming, IndexWheel
from orchestrator.payload.install import installed
from orchestrator.payload.records.pins import file_name_in
from orchestrator.projects import names
from orchestrator.resolving.requirements import Root


def name_trap(name: str, root: Root, env: EnvFacts) -> list[Finding]:
    """Warn if a name that is about to be looked up on the index belongs to another project there."""
    what = names.trap(name)
    if what is None or name in env.packages:
        return []
    found = root.at_its_place(f"on the package index, {name} is {what}")
    fix = "If you mean the latter, give its git+URL or its folder in place of the name."
    return [warning("same-name-other-package", found, fix=fix)]


def replaced_fork(package: Incoming, env: EnvFacts) -> list[Finding]:
    """Warn if the env has a package of this name from another repository or folder."""
    copies = installed.copies(env.layout, package.name)
    old, new = _origin(installed.direct_url(copies[0]) if copies else None), _origin(package.direct_url)
    if not old or not new or old == new:
        return []
    found = f"the env's {package.name} is from {old}, and is replaced by the one from {new}"
    fix = "If another project needs that one, give this one an env of its own with `hpcbuild setup --create ENV`."
    return [warning("same-name-other-package", found, fix=fix)]


def unchecked_hashes(root: Root, node: Incoming) -> list[Finding]:
    """Hold a wheel against its line's --hash values, and say so where there is no wheel to hold against them."""
    if not root.hashes:
        return []
    if not isinstance(node, IndexWheel):
        found = f"{root.place}: {node.name} is built from source, and its --hash is not checked"
        return [warning("not-in-install-file", found)]
    if node.sha256 in root.hashes:
        return []
    algorithms = {each.partition(":")[0] for each in root.hashes if ":" in each}
    if algorithms and not os.path.exists(node.wheel):
        found = f"{root.place}: the --hash of {node.name} is checked once its wheel is downloaded"
        return [warning("not-in-install-file", found)]
    for algorithm in algorithms:
        if f"{algorithm}:{hashlib.new(algorithm, Path(node.wheel).read_bytes()).hexdigest()}" in root.hashes:
            return []
    found = f"{root.place}: {file_name_in(node.url)} matches none of the line's hashes"
    return [error("wheel-invalid", found, "", "If you trust the index, write the hashes again for Linux.")]


def _origin(direct_url: str | None) -> str | None:
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        record = json.loads(direct_url or "")
        url = re.sub(r"^file://|(\.git)?/*$", "", record["url"])
        return "/".join(filter(None, [url, record.get("subdirectory")]))
    return None


def other_managers(graph: Graph, env: EnvFacts, folders: Sequence[Path]) -> list[Finding]:
    """Say how to keep uv or pixi from replacing the builds. `folders` are the project's."""
    built = [node.name for node in graph.change if isinstance(node, FromSource)]
    if not built:
        return []
    prefix = Path(env.prefix)
    places = [*folders, *([prefix.parent] if prefix.name == ".venv" else [])]
    if ".pixi" in prefix.parts or any((folder / "pixi.toml").exists() for folder in places):
        found = f"`pixi install` and `pixi run` may remove or replace {', '.join(built)} in pixi's env"
        return [
            warning("env-managed", found, fix="Use `pixi run --as-is`. After `pixi install`, run this again.")
        ]
    if any(map(_is_uv_project, places)):
        kept = " ".join(f"--no-install-package {name}" for name in built)
        found = f"`uv sync` and `uv run` may remove or replace {', '.join(built)} in uv's env"
        return [warning("env-managed", found, fix=f"Use `uv run --no-sync`, and `uv sync --inexact {kept}`.")]
    return []


def _is_uv_project(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return (folder / "uv.lock").exists() or b"[tool.uv" in (folder / "pyproject.toml").read_bytes()
    return False
