"""From the indexes that an install file names to the options that say which package comes from where."""

from __future__ import annotations

import urllib.parse
from collections.abc import Sequence

from packaging.version import Version

from orchestrator.config.site import Network
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import warning
from orchestrator.payload.records.index_rules import ANY_PACKAGE, IndexRules, ProjectIndex
from orchestrator.projects import markers
from orchestrator.projects.listing import Listed, Listing
from orchestrator.sources.index import Index


def is_pypi(url: str) -> bool:
    """Return whether this is the public index, which is reached as pip is set to reach it."""
    return urllib.parse.urlsplit(url).hostname in ("pypi.org", "pypi.python.org")


def pin_to_index(listed: Listed, index: ProjectIndex, listing: Listing) -> None:
    """Have the package come from this index alone, unless the line is for other machines."""
    pythons = markers.pythons_of(listed.marker, listed.place)
    if not pythons or is_pypi(index.url):
        return
    if pythons != markers.EVERY_PYTHON:
        found = f"{listed.place}: {listed.name} comes from this index whatever the env's Python"
        listing.findings.append(warning("not-in-install-file", found))
    for option in index.options_for(listed.name):
        if option not in listing.pip_options:
            listing.pip_options.append(option)


def ahead_of_default(indexes: Sequence[ProjectIndex], strategy: str) -> list[str]:
    """Return the options for indexes that uv and pixi ask first. By default, the first with a package supplies it."""
    options = []
    for index in indexes:
        if is_pypi(index.url):
            continue
        for_pip, rule = index.options_for(ANY_PACKAGE)
        options.append(for_pip)
        if not strategy.startswith("unsafe-"):
            options.append(rule)
    return options


def rule_out_namesakes(listing: Listing, env: EnvFacts, network: Network) -> None:
    """Have a pinned package replaced if the env has a release of that name which its index lacks."""
    pinned = IndexRules(listing.pip_options).pinned.keys() & env.packages.keys()
    for listed in listing.requirements:
        if listed.name not in pinned or listed.source or listed.name == "torch":
            continue
        pinned.remove(listed.name)
        version = env.packages[listed.name]
        if not Index(network, listing.pip_options).files(listed.name, Version(version)):
            listing.add(Listed(listed.place, listed.name, f"!={version}"), is_constraint=True)
