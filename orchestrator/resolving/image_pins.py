"""The versions to which an image's PIP_CONSTRAINT holds its envs. pip applies them only to what pip chooses."""

from __future__ import annotations

import os

from packaging.utils import canonicalize_name

from orchestrator.env import Env
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error
from orchestrator.model.graph import Graph
from orchestrator.planning.requirements import accepts, applicable

_FIX = "Ask for that version. To go on without the image's pins: export PIP_CONSTRAINT="


def broken_pins(graph: Graph, facts: EnvFacts) -> list[Finding]:
    if facts.image is None or os.environ.get("PIP_CONSTRAINT") == "":
        return []
    env, findings = Env.of(facts), []
    versions = {node.name: node.version for node in graph.change if node.version}
    for file in env.variables().get("PIP_CONSTRAINT", "").split():
        lines = [line.partition(" #")[0] for line in env.read(file).decode(errors="replace").splitlines()]
        for pin in applicable(lines, facts.version):
            version = versions.get(canonicalize_name(pin.name))
            if version and not accepts(pin, version):
                found = f"the image's {file} rules out {pin.name} {version}"
                findings.append(error("dependency-conflict", found, str(pin), _FIX))
    return findings
