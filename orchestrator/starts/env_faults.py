"""Packages that are in the env by their metadata, but that Python would not find there."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error, mended, warning
from orchestrator.model.graph import Graph, IndexWheel
from orchestrator.payload.install import installed
from orchestrator.planning.requirements import applicable
from orchestrator.resolving.resolver import Resolved
from orchestrator.resolving.work import needed_by
from orchestrator.resolving.world import World
from orchestrator.text import counted


def hidden_by_other_copies(graph: Graph, env: EnvFacts) -> list[Finding]:
    """Name the copies in the user site or on PYTHONPATH that Python would take in place of the new packages."""
    ahead = env.path[: env.path.index(env.site_packages)] if env.site_packages in env.path else ()
    copies, findings = Env.of(env).distributions(ahead), []
    on_python_path = [
        os.path.realpath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each
    ]
    for node in graph.change:
        if node.name not in copies or copies[node.name].metadata.suffix != ".dist-info":
            continue
        version, metadata = copies[node.name]
        found = f"{node.name} {version} in {metadata.parent} would hide the env's {node.version}".strip()
        fix = "Your other envs may use that copy. Leave your user site out, here and in jobs: export PYTHONNOUSERSITE=1"
        if str(metadata.parent) in on_python_path:
            fix = "Unload the module that puts that folder on PYTHONPATH, or, here and in jobs: unset PYTHONPATH"
        findings.append(error("install-shadowed", found, "", fix))
    return findings


def with_lost_files(world: World, resolved: Resolved, suspects: Iterable[str] = ()) -> Resolved:
    """Return the graph with the same release again of each package in use that has lost files, as by a purge."""
    env, graph = world.facts.env, resolved.graph
    nodes, edges = {node.name: node for node in graph.nodes}, list(graph.edges)
    incoming, findings = {node.name for node in graph.change}, list(resolved.findings)
    in_use = _in_use(graph, env, suspects)
    for name, (version, metadata) in Env.of(env).distributions([env.site_packages]).items():
        lost = installed.lost_files(metadata) if name in in_use and name not in incoming else []
        if not lost:
            continue
        first = lost[0].relative_to(env.site_packages)
        found = f"{name} {version} has lost {counted(len(lost), 'file')}, such as {first}"
        node = _same_release(world, name, version, metadata)
        if node is None:
            findings.append(
                warning("files-purged", found, fix=_how_to_put_back(env, name, version, metadata))
            )
            continue
        findings.append(mended("files-purged", found, "", "It is installed again."))
        if name not in nodes:
            edges.append(needed_by(in_use[name], name, name))
        nodes[name] = node
    graph = Graph(nodes=tuple(nodes.values()), edges=tuple(edges), fixes=graph.fixes)
    return resolved._replace(graph=graph, findings=list(dict.fromkeys(findings)))


def _in_use(graph: Graph, env: EnvFacts, suspects: Iterable[str]) -> dict[str, str]:
    """Return the graph's packages and all that they need, each with the one that needs it."""
    present, incoming = Env.of(env).distributions(env.path), {node.name: node for node in graph.change}
    askers = dict.fromkeys([*(node.name for node in graph.nodes), *suspects], "")
    waiting = list(askers)
    while waiting:
        name, requires = waiting.pop(), []
        if name in incoming:
            requires = list(incoming[name].requires)
        elif name in present:
            requires = Env.of(env).requirements(present[name].metadata)
        for requirement in applicable(requires, env.version):
            needed = canonicalize_name(requirement.name)
            if needed not in askers:
                askers[needed] = name
                waiting.append(needed)
    return askers


def _same_release(world: World, name: str, version: str, metadata: Path) -> IndexWheel | None:
    env, index = world.facts.env, world.index_for(None)
    record = installed.install_record(env.layout, name)
    is_of_index = not installed.direct_url(metadata) and not (record and record.build)
    if name == "torch" or not is_of_index or installed.why_not_replaceable(env.layout, name):
        return None
    try:
        pin, requires = index.release(name, version)
        if world.may_download:
            index.fetch([pin])
    except HpcbuildError:
        return None
    return IndexWheel(
        name=name,
        version=pin.version,
        request=world.request.for_dependency(f"{name}=={version}"),
        requires=tuple(requires),
        url=pin.url,
        sha256=pin.sha256,
        wheel=str(index.place_of(pin)),
    )


def _how_to_put_back(env: EnvFacts, name: str, version: str, metadata: Path) -> str:
    words = [
        *installed.pip_words(env.layout),
        "install",
        "--force-reinstall",
        "--no-deps",
        f"{name}=={version}",
    ]
    record = installed.install_record(env.layout, name)
    if installed.installer(metadata) == "conda":
        words = ["conda", "install", "--force-reinstall", "--prefix", env.prefix, name]
    elif record and record.build:
        words = ["hpcbuild", "submit", str(record.request.get("what", name))]
    elif installed.direct_url(metadata):
        return "Install it again from where it came."
    return f"To put them back: {shlex.join(words)}"
