"""Sparing pip the wheels that it could not install. It takes seconds over an index's thousands, at every call."""

from __future__ import annotations

import copy
import functools
import importlib
import json
from typing import Any, Callable


def skip_foreign_wheels() -> None:
    """Let pip see, of a JSON page's wheels, only those for the Python and the machine that it runs on."""
    finding: Any = importlib.import_module("pip._internal.index.package_finder")
    parse_tag = importlib.import_module("pip._vendor.packaging.tags").parse_tag
    supported = set(importlib.import_module("pip._internal.utils.compatibility_tags").get_supported())
    parse = finding.parse_links

    @functools.lru_cache(maxsize=None)
    def is_supported(tags: str) -> bool:
        return not supported.isdisjoint(parse_tag(tags))

    def parse_links(page: Any) -> Any:
        if "json" in page.content_type:
            page = copy.copy(page)
            vars(page)["content"] = without_foreign_wheels(page.content, is_supported)
        return parse(page)

    finding.parse_links = parse_links


def without_foreign_wheels(content: bytes, is_supported: Callable[[str], bool]) -> bytes:
    page, kept = json.loads(content), []
    for file in page.get("files", []):
        stem, _, suffix = file.get("filename", "").rpartition(".")
        parts = stem.split("-")
        if suffix != "whl" or len(parts) < 5 or is_supported("-".join(parts[-3:])):
            kept.append(file)
    return json.dumps({**page, "files": kept}).encode()
