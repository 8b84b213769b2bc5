"""pixi.toml, and the same tables in a pyproject.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import Any

from packaging.utils import canonicalize_name

from orchestrator.model.findings import warning
from orchestrator.payload.records.index_rules import ProjectIndex
from orchestrator.projects import indexes
from orchestrator.projects.conda import add_spec
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.pyproject import TomlFile, as_table, with_source
from orchestrator.projects.requirements import parse_requirement

_CONDA_TABLES = ("build-dependencies", "host-dependencies", "dependencies")
_OF_TARGET = (*_CONDA_TABLES, "pypi-dependencies", "tasks")
_OF_FEATURE = (*_OF_TARGET, "target", "channels", "platforms", "pypi-options", "system-requirements")
_OF_MANIFEST = (*_OF_FEATURE, "workspace", "project", "feature", "environments", "$schema")
_OF_PYPI_PACKAGE = "version extras index git url path subdirectory rev tag branch editable".split()
_OF_PYPI_OPTIONS = "index-url extra-index-urls find-links index-strategy no-build-isolation".split()


class PixiManifest:
    def __init__(self, toml: TomlFile, tables: dict[str, Any], listing: Listing) -> None:
        self._toml = toml
        self._tables = tables
        self._listing = listing

    def features(self, extras: Collection[str]) -> list[str]:
        """Return the features of the default environment, or of the one among `extras`. The default one is ""."""
        toml = self._toml
        environments = toml.get(dict, "environments", below=self._tables)
        self._listing.extras.update(map(canonicalize_name, environments))
        name = next((each for each in environments if canonicalize_name(each) in extras), "default")
        environment = environments.get(name, [])
        if not isinstance(environment, dict):
            environment = {"features": environment}
        features = toml.items(str, "features", below=environment)
        if environment.get("no-default-feature"):
            return features
        return [*features, ""]

    def read(self, extras: Collection[str]) -> None:
        toml = self._toml
        toml.name_unread(self._listing, self._tables, _OF_MANIFEST)
        for name in self.features(extras):
            feature = self._tables
            if name:
                feature = toml.get(dict, "feature", name, below=self._tables)
                toml.name_unread(self._listing, feature, _OF_FEATURE)
            self._read_feature(feature)
        for heading in ("workspace", "project"):
            workspace = toml.get(dict, heading, below=self._tables)
            self._read_channels(workspace)
            self._read_pypi_options(toml.get(dict, "pypi-options", below=workspace))
        lock = toml.file.with_name("pixi.lock")
        if lock.is_file():
            found = f"{shown(lock)} is not read, so other releases than its own may be installed"
            self._listing.findings.append(warning("not-in-install-file", found))

    def _read_channels(self, table: dict[str, Any]) -> None:
        for channel in self._toml.get(list, "channels", below=table):
            self._listing.channels.append(
                str(channel.get("channel") if isinstance(channel, dict) else channel)
            )

    def _read_feature(self, feature: dict[str, Any]) -> None:
        toml = self._toml
        self._read_channels(feature)
        self._read_pypi_options(toml.get(dict, "pypi-options", below=feature))
        platform = "linux-" + os.uname().machine.removeprefix("x86_")
        targets = [feature]
        for name in toml.get(dict, "target", below=feature):
            if name in ("unix", "linux", platform):
                targets.append(toml.get(dict, "target", name, below=feature))
                toml.name_unread(self._listing, targets[-1], _OF_TARGET)
        # A later target's line replaces an earlier one's.
        conda, pypi, tasks = {}, {}, {}
        for target in targets:
            for heading in _CONDA_TABLES:
                conda.update(toml.get(dict, heading, below=target))
            pypi.update(toml.get(dict, "pypi-dependencies", below=target))
            tasks.update(toml.get(dict, "tasks", below=target))
        for name, value in conda.items():
            self._add_conda_package(name, as_table(value))
        for name, value in pypi.items():
            self._listing.add(self._pypi_package(name, as_table(value)))
        for name, task in tasks.items():
            command = task.get("cmd", "") if isinstance(task, dict) else task
            text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
            if re.search(r"\bpip3? install\b", text):
                self._listing.commands.append((toml.place(name, is_key=True), text))

    def _add_conda_package(self, name: str, details: dict[str, Any]) -> None:
        toml, keys = self._toml, ("channel", "version", "build")
        toml.name_unread(self._listing, details, keys)
        channel, version, build = (toml.get(str, key, below=details) for key in keys)
        spec = f"{name} {version or '*'} {build}".strip()
        add_spec(self._listing, f"{channel}::{spec}" if channel else spec, toml.place(name, is_key=True))

    def _pypi_package(self, name: str, details: dict[str, Any]) -> Listed:
        toml = self._toml
        toml.name_unread(self._listing, details, _OF_PYPI_PACKAGE)
        version = toml.get(str, "version", below=details)
        specifier = "" if version == "*" else version
        extras = ",".join(toml.items(str, "extras", below=details))
        listed = parse_requirement(f"{name}[{extras}]{specifier}", toml.place(name, is_key=True), [])
        if details.keys() & {"git", "url", "path"}:
            return with_source(toml, listed, details)
        if url := toml.get(str, "index", below=details):
            indexes.pin_to_index(listed, ProjectIndex(toml.address(url)), self._listing)
        return listed

    def _read_pypi_options(self, table: dict[str, Any]) -> None:
        toml, options = self._toml, self._listing.pip_options
        toml.name_unread(self._listing, table, _OF_PYPI_OPTIONS)
        default = toml.get(str, "index-url", below=table)
        if default and not indexes.is_pypi(default):
            options.append(f"--index-url={toml.address(default)}")
        ahead = [ProjectIndex(toml.address(url)) for url in toml.items(str, "extra-index-urls", below=table)]
        options += indexes.ahead_of_default(ahead, toml.get(str, "index-strategy", below=table))
        for link in toml.items(dict, "find-links", below=table):
            place = toml.get(str, "url", below=link) or toml.get(str, "path", below=link)
            options.append(f"--find-links={toml.address(place)}")
