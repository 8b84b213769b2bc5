"""Reading the bundles of hpcbuild 0.1, which had one form for a package and another for a project."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.bundles.contents import ANY_ADDRESS, address_of
from orchestrator.sources.target import Location

OF_PACKAGE, OF_PROJECT = "hpcbuild-bundle.json", "hpcbuild-project.json"


def as_graph(first_member: str, values: Mapping[str, Any]) -> Mapping[str, Any]:
    if first_member == OF_PACKAGE:
        return {"nodes": [{"file": "source.tar", "address": ANY_ADDRESS, "source": dict(values)}]}
    if first_member != OF_PROJECT:
        return values
    # Each file is a wheel, or itself the bundle of a package.
    nodes = []
    for key, file in values["sources"].items():
        nodes.append({"file": file, "address": address_of(Location("git", *json.loads(key)))})
    return {"nodes": nodes}
