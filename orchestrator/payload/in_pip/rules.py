"""Holding pip to a project's rules. By itself it takes the best release of all indexes, and knows no overrides."""

from __future__ import annotations

import importlib
import os
import re
import urllib.parse
from typing import Any, NamedTuple

from ..base.environment import canonical
from ..records.index_rules import IndexRules, ProjectIndex


class _Scope(NamedTuple):
    """Stands in for pip's list of places to search, while it looks for one package."""

    find_links: list[str]
    pages: list[str]

    def get_index_urls_locations(self, project_name: str) -> list[str]:
        return self.pages


def keep_to_indexes(rules: IndexRules, placeholders: str) -> None:
    """Let pip look for a package only where the rules allow, and in hpcbuild's folder of placeholders."""
    collector = importlib.import_module("pip._internal.index.collector").LinkCollector
    everywhere = collector.collect_sources

    def collect_sources(self: Any, project_name: str, candidates_from_page: Any) -> Any:
        name = canonical(project_name)
        index = rules.pinned.get(name)
        if index is None:
            index = next((each for each in rules.first if _may_have(self.session, each, name)), None)
        if index is None:
            return everywhere(self, project_name, candidates_from_page)
        usual, own = self.search_scope, [placeholders] if placeholders else []
        if index.is_flat:
            self.search_scope = _Scope([*own, index.url], [])
        else:
            self.search_scope = _Scope(own, [index.page_of(name)])
        try:
            return everywhere(self, project_name, candidates_from_page)
        finally:
            self.search_scope = usual

    collector.collect_sources = collect_sources


def _may_have(session: Any, index: ProjectIndex, name: str) -> bool:
    """Return False only if the index says that it lacks the package. One that is down may have it."""
    page = urllib.parse.urlsplit(index.page_of(name))
    if page.scheme == "file":
        path = urllib.parse.unquote(page.path)
        if not index.is_flat:
            return os.path.isdir(path) or not os.path.isdir(os.path.dirname(path.rstrip("/")))
        if os.path.isdir(path):
            return _names_a_file_of(name, "\n".join(os.listdir(path)))
    try:
        response = session.get(page.geturl())
    except OSError:
        return True
    if response.ok:
        return _names_a_file_of(name, response.text)
    # PyTorch's index answers 403 for what it lacks.
    return response.status_code != 404 and (response.status_code, page.hostname) != (
        403,
        "download.pytorch.org",
    )


def _names_a_file_of(name: str, text: str) -> bool:
    pattern = "[-_.]+".join(name.split("-"))
    return bool(re.search(rf"(?<![\w.-]){pattern}-v?\d", text, re.IGNORECASE))


def apply_overrides(rules: IndexRules) -> None:
    """Give each requirement for an overridden package the override's versions, whoever states it."""
    requirement = importlib.import_module("pip._vendor.packaging.requirements").Requirement
    versions = {}
    for override in map(requirement, rules.overrides):
        versions[canonical(override.name)] = override.specifier
    as_written = requirement.__init__

    def overridden(self: Any, requirement_string: str) -> None:
        as_written(self, requirement_string)
        if not self.url and canonical(self.name) in versions:
            self.specifier = versions[canonical(self.name)]

    requirement.__init__ = overridden
