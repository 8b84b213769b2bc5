"""Fitting to one env what `unlisted.py` has added, and what it could not."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.env import Env
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, warning
from orchestrator.model.graph import Graph
from orchestrator.projects import import_names, names
from orchestrator.projects.listing import Listed, Listing


def for_env(requirements: Sequence[Listed], env: EnvFacts) -> list[Listed]:
    """Return the requirements without those additions whose import the env has from another package."""
    kept = []
    for listed in requirements:
        if listed.asked_by != "file" and not listed.source:
            if env.torch and env.torch.cuda:
                listed = replace(listed, name=import_names.for_cuda(listed.name, env.torch.cuda))
            has_other = not env.packages.keys().isdisjoint(import_names.same_import(listed.name))
            if listed.name not in env.packages and (has_other or _has_module(env, listed.module)):
                continue
        elif listed.asked_by != "file" and _has_module(env, listed.module):
            continue
        kept.append(listed)
    return kept


def without_source(listing: Listing, env: EnvFacts) -> list[Finding]:
    """Warn of each package that the env lacks, and of which only the user can say where it comes from."""
    findings = []
    for listed in listing.without_source:
        if listed.name in env.packages or _has_module(env, listed.module):
            continue
        asks = "imports" if listed.asked_by == "import" else "asks for"
        found = f"{listed.place} {asks} {listed.what}, which comes from a repository that it does not name"
        url = import_names.repository_of(listed.name)
        fix = (
            f"For its makers' own, add: --with git+{url}"
            if url
            else "Add --with and its git+URL or its folder."
        )
        cause = "not-in-install-file"
        if other := names.trap(listed.name):
            found += f". It is left out: on the package index, {listed.name} is {other}"
            cause = "same-name-other-package"
        findings.append(warning(cause, found, fix=fix))
    return findings


def take_back(listing: Listing, graph: Graph, has_failed: bool) -> bool:
    """Leave to the planned packages what they bring themselves. Returns whether any addition was taken back.

    One may bring another package of the same import, or need another release than the addition was given.
    """
    planned = {node.name for node in graph.nodes}
    required = {
        edge.package for edge in graph.edges if edge.reason.asked_by == "package" and edge.needed_to == "run"
    }
    needless = []
    for listed in listing.requirements:
        if listed.asked_by != "import" or listed.name not in planned:
            continue
        others = set(import_names.same_import(listed.name)) - {listed.name}
        if others & planned or (has_failed and listed.name in required):
            needless.append(listed)
    listing.requirements = [each for each in listing.requirements if each not in needless]
    return bool(needless)


def _has_module(env: EnvFacts, module: str) -> bool:
    if not module or "." in module:  # Another package has the part before the dot.
        return False
    for folder in filter(None, (env.site_packages, *env.path)):
        stem = os.path.join(folder, module)
        if Env.of(env).exists(f"{stem}/__init__.py") or Env.of(env).exists(f"{stem}.py"):
            return True
    return False
