"""What a bundle says of itself. It is a tar file that starts with its graph, and has only plain files after that."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Optional

from orchestrator.payload.base import files
from orchestrator.secrecy import public_text
from orchestrator.sources.target import Location
from orchestrator.text import without_credentials

GRAPH_FILE = "hpcbuild-graph.json"
# The address of the package of a bundle that was made for one. It is taken whatever the request calls it.
ANY_ADDRESS = "*"


@dataclass(frozen=True)
class SavedSource:
    origin: str
    revision: str
    subdirectory: str
    direct_url: Optional[str] = None


@dataclass(frozen=True)
class SavedNode:
    """The part of a node that opening needs. pip and the index reader find releases by their file names."""

    file: str = ""
    address: str = ""
    """Where it would have been fetched from, by `address_of`. Empty for a release."""
    source: Optional[SavedSource] = None
    """Set if the file is a snapshot."""


@dataclass(frozen=True)
class SavedGraph:
    nodes: list[SavedNode]


def address_of(location: Location) -> str:
    address = without_credentials(location.address)
    if public_text(address) != address:
        address = files.digest(address)  # Two addresses can have one public form.
    return json.dumps([address, location.ref, location.subdirectory])
