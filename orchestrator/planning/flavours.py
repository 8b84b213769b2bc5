"""Packages that are one program built with different options, and so write the same files.

pip lets the last overwrite the others. Here one gives the files, and the others of its version only their metadata.
"""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error, mended
from orchestrator.model.graph import Graph, Incoming, IndexWheel
from orchestrator.payload.install.installed import pip_words

# Each has the flavours that can do most first. Those of one row serve for each other, windows aside.
_FAMILIES = (
    (
        ("opencv-contrib-python-headless", "opencv-contrib-python"),
        ("opencv-python-headless", "opencv-python"),
    ),
    (("onnxruntime-gpu",), ("onnxruntime",)),
    (("tensorflow",), ("tensorflow-cpu",)),
)


class Flavour(NamedTuple):
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Pair(NamedTuple):
    """Two flavours that an env would hold."""

    serving: Flavour
    other: Flavour


def pairs(nodes: Sequence[Incoming], env: EnvFacts, preferred: Collection[str] = ()) -> Iterator[Pair]:
    """Yield the pairs of each family that `nodes` change. Within a row, what the env has serves before what is new."""
    arriving = {node.name: node.version for node in nodes}
    versions = {**env.packages, **arriving}
    for family in _FAMILIES:
        names: list[str] = []
        for row in family:
            held = [name for name in row if name in versions]
            names += sorted(held, key=lambda name: (name not in preferred, name in arriving))
        if not arriving.keys().isdisjoint(names):
            serving, *others = (Flavour(name, versions[name]) for name in names)
            yield from (Pair(serving, other) for other in others)


def served_by(graph: Graph, env: EnvFacts) -> dict[str, str]:
    """Return the flavour that gives the files, for each package of which only the metadata is installed."""
    served = [pair for pair in _pairs_of(graph, env) if _can_do_without_files(pair, graph, env)]
    return {pair.other.name: pair.serving.name for pair in served}


def about_flavours(graph: Graph, env: EnvFacts) -> list[Finding]:
    findings = []
    for pair in _pairs_of(graph, env):
        found = f"{pair.serving} and {pair.other} write the same files"
        if _can_do_without_files(pair, graph, env):
            action = f"Those of {pair.serving.name} serve for both."
            findings.append(mended("install-conflict", found, "", action))
        elif any(each.name not in env.packages for each in pair):
            findings.append(error("install-conflict", found, "", _way_out(pair, env)))
    return findings


def _pairs_of(graph: Graph, env: EnvFacts) -> Iterator[Pair]:
    on_command_line = {edge.package for edge in graph.edges if edge.reason.asked_by == "command-line"}
    preferred = [node.name for node in graph.change if node.name in on_command_line or not _is_release(node)]
    return pairs(graph.change, env, preferred)


def _can_do_without_files(pair: Pair, graph: Graph, env: EnvFacts) -> bool:
    arriving = {node.name: node for node in graph.change}
    if pair.other.name not in arriving or pair.other.version != pair.serving.version:
        return False
    # If pip has installed both, the files in the env may be the other's, and would go with it.
    keeps_files = pair.other.name not in env.packages or pair.serving.name in arriving
    return keeps_files and _is_release(arriving[pair.other.name])


def _is_release(node: Incoming) -> bool:
    """A build of the user's, or a wheel from an address, may be able to do more than the index's."""
    return isinstance(node, IndexWheel) and node.direct_url is None


def _way_out(pair: Pair, env: EnvFacts) -> str:
    if present := [each.name for each in pair if each.name in env.packages]:
        command = shlex.join([*pip_words(env.layout), "uninstall", *present])
        return f"Remove the env's, and run hpcbuild again: {command}"
    return "Ask for the same release of both, or leave one out with --skip NAME."
