"""pyproject.toml as uv reads it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from orchestrator.model.findings import mended, warning
from orchestrator.payload.records.index_rules import ProjectIndex, override_option
from orchestrator.projects import indexes, markers, tool_locks
from orchestrator.projects.listing import Listed, Listing
from orchestrator.projects.pyproject import ProjectTables, TomlFile, with_marker, with_source
from orchestrator.sources.metadata import distribution_in
from orchestrator.text import did_you_mean

_READ = """
    sources workspace package default-groups dev-dependencies conflicts override-dependencies
    constraint-dependencies index index-url extra-index-url find-links no-index index-strategy prerelease
    allow-insecure-host no-binary no-binary-package no-build-isolation-package extra-build-variables
    config-settings-package
""".split()
# These are about uv itself or about other machines, or ask for what hpcbuild does anyway.
_WITHOUT_BEARING = """
    managed required-version environments required-environments cache-dir cache-keys link-mode compile-bytecode
    python-preference python-downloads preview build-backend publish-url no-build-isolation pip
""".split()
_OF_SOURCE = "git url path subdirectory rev tag branch editable index workspace marker extra group".split()
_OF_INDEX = "name url explicit default format publish-url".split()


class UvProject:
    def __init__(self, toml: TomlFile, listing: Listing) -> None:
        self._toml = toml
        self._listing = listing
        self._tables = ProjectTables(toml)
        self._uv = toml.get(dict, "tool", "uv")
        self._lock = toml.file.with_name("uv.lock")

    def read(self, extras: Collection[str]) -> None:
        toml, listing, tables = self._toml, self._listing, self._tables
        self._take_settings_file()
        toml.name_unread(listing, self._uv, [*_READ, *_WITHOUT_BEARING])
        if self._uv_items("dev-dependencies"):
            tables.groups.setdefault("dev", []).extend(self._uv_items("dev-dependencies"))
        tables.describe(listing)
        optional = [*extras, *self._extras_that_compile(extras), *self._default_groups()]
        overrides = [toml.requirement(text) for text in self._uv_items("override-dependencies")]
        required = tables.by_backend()
        for listed in _overridden(tables.requirements(optional), overrides):
            required += self._from_its_sources(listed)
        if self._lock.is_file():
            chosen = set(map(canonicalize_name, optional))
            locked = tool_locks.read_uv_lock(self._lock, tables.name, chosen, listing)
            required = tool_locks.with_locked(required, locked, listing)
        for listed in required:
            listing.add(self._with_settings(listed))
        self._override_indirect(overrides, required)
        for text in self._uv_items("constraint-dependencies"):
            listing.add(toml.requirement(text), is_constraint=True)
        self._read_indexes()
        self._read_local_packages(required)

    def _take_settings_file(self) -> None:
        """uv.toml takes the place of the settings in [tool.uv], but not of what describes the project."""
        file = self._toml.file.with_name("uv.toml")
        if not file.is_file():
            return
        settings = TomlFile(file)
        self._listing.files.append(file)
        settings.name_unread(self._listing, settings.values, [*_READ, *_WITHOUT_BEARING])
        self._uv = dict(self._uv)
        for key in settings.values.keys() & _READ:
            self._uv[key] = settings.values[key]
        self._uv["index"] = [*settings.items(dict, "index"), *self._toml.items(dict, "tool", "uv", "index")]

    def _uv_items(self, key: str) -> list[str]:
        return self._toml.items(str, key, below=self._uv)

    def _default_groups(self) -> list[str]:
        if self._uv.get("default-groups") == "all":
            return list(self._tables.groups)
        if "default-groups" in self._uv:
            return self._uv_items("default-groups")
        is_uvs = "uv" in self._toml.get(dict, "tool") or self._lock.is_file()
        if is_uvs and "dev" in self._tables.groups:
            return ["dev"]
        return []

    def _override_indirect(self, overrides: list[Listed], required: list[Listed]) -> None:
        """Have the overrides hold against what the packages themselves require."""
        for override in overrides:
            pythons = markers.pythons_of(override.marker, override.place)
            if override.source or pythons != markers.EVERY_PYTHON:
                found = f"{override.place}: this override is applied only to the project's own dependencies"
                self._listing.findings.append(warning("not-in-install-file", found))
            elif override.name != "torch":
                versions = {each.specifier for each in required if each.name == override.name}
                pins = [version for version in versions if version.startswith("==")]
                if len(pins) == 1:  # The lock's.
                    override = replace(override, specifier=pins[0])
                self._listing.pip_options.append(override_option(override.what))

    def _read_local_packages(self, required: list[Listed]) -> None:
        """Follow the sources of workspace members and other folders, of which their backends say nothing."""
        for listed in required:
            file = listed.path / "pyproject.toml" if listed.path else None
            if file is None or not file.is_file() or file in self._listing.files:
                continue
            self._listing.files.append(file)
            inner = UvProject(TomlFile(file), self._listing)
            declared = inner._tables.requirements(listed.extras)
            sourced = []
            for each in declared:
                owner = inner if inner._of_package("sources", each.name) else self
                if _is_of_workspace(inner._of_package("sources", each.name)):
                    sourced.append(self._from_source(each, {"workspace": True}))
                else:
                    sourced += [found for found in owner._from_its_sources(each) if found.source]
            known = {each.name for each in self._listing.requirements if each.source}
            sourced = [with_marker(each, listed.marker) for each in sourced if each.name not in known]
            sourced = [each for each in sourced if each.name != self._tables.name]
            for each in sourced:
                self._listing.add(each)
            self._read_local_packages(sourced)

    def _extras_that_compile(self, asked: Collection[str]) -> list[str]:
        """Return the extras that exist because uv must install torch before it builds their packages."""
        toml = self._toml
        compiled = set(map(canonicalize_name, self._uv_items("no-build-isolation-package")))
        alternatives = self._conflicting_extras()
        found = []
        for extra in toml.get(dict, "project", "optional-dependencies"):
            texts = toml.items(str, "project", "optional-dependencies", extra)
            names = compiled & {toml.requirement(text).name for text in texts}
            if names and not asked and extra not in alternatives:
                found.append(extra)
                said = (
                    f"{toml.place(extra, is_key=True)}: the extra '{extra}' holds {', '.join(sorted(names))}"
                )
                fix = "It is installed too; --extra chooses others."
                self._listing.findings.append(mended("not-in-install-file", said, "", fix))
        return found

    def _conflicting_extras(self) -> set[str]:
        """Return the extras of which uv allows only one of a set."""
        extras: set[str] = set()
        for choices in self._toml.items(list, "conflicts", below=self._uv):
            extras.update(str(each.get("extra")) for each in choices if isinstance(each, dict))
        return extras

    def _of_package(self, key: str, name: str) -> Any:
        table = self._toml.get(dict, key, below=self._uv)
        return next((value for each, value in table.items() if canonicalize_name(each) == name), {})

    def _with_settings(self, listed: Listed) -> Listed:
        tables = [
            self._of_package(key, listed.name) for key in ("extra-build-variables", "config-settings-package")
        ]
        if not all(isinstance(table, dict) for table in tables):
            raise self._toml.mistake(listed.name, f"the build settings of {listed.name} must be a table")
        variables, settings = tables
        return replace(
            listed,
            variables={name: str(value) for name, value in variables.items()},
            config_settings={
                key: tuple(map(str, value if isinstance(value, list) else [value]))
                for key, value in settings.items()
            },
        )

    def _from_its_sources(self, listed: Listed) -> list[Listed]:
        """Return the requirement with its source. Sources for different machines give one each."""
        toml, given = self._toml, self._of_package("sources", listed.name)
        found, elsewhere = [], []
        for source in given if isinstance(given, list) else [given] if given else []:
            if not isinstance(source, dict):
                raise toml.mistake(listed.name, f"the source of {listed.name} must be a table")
            toml.name_unread(self._listing, source, _OF_SOURCE)
            only_for = {canonicalize_name(toml.get(str, key, below=source)) for key in ("extra", "group")}
            if not only_for <= {"", *self._tables.chosen}:
                continue
            marker = toml.get(str, "marker", below=source)
            if index := toml.get(str, "index", below=source):
                line = with_marker(replace(listed, place=toml.place(listed.name, is_key=True)), marker)
                indexes.pin_to_index(line, self._index_named(index, listed.name), self._listing)
            else:
                found.append(with_marker(self._from_source(listed, source), marker))
                elsewhere.append(marker)
        # Where no source's marker holds, it comes from the index. Where one does, that source wins.
        return [*found, listed] if all(elsewhere) else found

    def _from_source(self, listed: Listed, source: dict[str, Any]) -> Listed:
        if source.get("workspace"):
            source = {"editable": True, **source, "path": str(self._member(listed.name))}
        return with_source(self._toml, listed, source)

    def _member(self, name: str) -> Path:
        toml = self._toml
        if name == self._tables.name:
            return toml.file.parent
        for pattern in toml.items(str, "workspace", "members", below=self._uv):
            folders = toml.file.parent.glob(pattern) if pattern.strip(".") and pattern[0] != "/" else []
            for folder in sorted(folders):
                if distribution_in(folder) == name:
                    return folder
        raise toml.mistake(
            name, f"no member of the workspace is {name}", "List its folder in [tool.uv.workspace]."
        )

    def _index_of(self, table: dict[str, Any]) -> ProjectIndex:
        url = self._toml.address(self._toml.get(str, "url", below=table))
        return ProjectIndex(url, is_flat=table.get("format") == "flat")

    def _index_named(self, name: str, package: str) -> ProjectIndex:
        tables = {str(each.get("name", "")): each for each in self._toml.items(dict, "index", below=self._uv)}
        if name not in tables:
            raise self._toml.mistake(package, f"there is no index '{name}'", did_you_mean(name, tables))
        return self._index_of(tables[name])

    def _read_indexes(self) -> None:
        toml, options = self._toml, self._listing.pip_options
        default, ahead = toml.get(str, "index-url", below=self._uv), []
        for table in toml.items(dict, "index", below=self._uv):
            toml.name_unread(self._listing, table, _OF_INDEX)
            index = self._index_of(table)
            if table.get("default") and (table.get("explicit") or index.is_flat):
                options.append("--no-index")
            if table.get("explicit"):
                continue
            if table.get("default") and not index.is_flat:
                default = index.url
            else:
                ahead.append(index)
        ahead += [ProjectIndex(toml.address(url)) for url in self._uv_items("extra-index-url")]
        if default:
            options.append(f"--index-url={toml.address(default)}")
        options += indexes.ahead_of_default(ahead, toml.get(str, "index-strategy", below=self._uv))
        options += [f"--find-links={toml.address(url)}" for url in self._uv_items("find-links")]
        options += [f"--trusted-host={host}" for host in self._uv_items("allow-insecure-host")]
        if toml.get(bool, "no-index", below=self._uv):
            options.append("--no-index")
        if self._uv.get("prerelease") == "allow":
            options.append("--pre")
        if toml.get(bool, "no-binary", below=self._uv):
            self._listing.from_source.add(":all:")
        self._listing.from_source.update(map(canonicalize_name, self._uv_items("no-binary-package")))


def _is_of_workspace(source: Any) -> bool:
    return isinstance(source, dict) and bool(source.get("workspace"))


def _overridden(required: list[Listed], overrides: list[Listed]) -> list[Listed]:
    """Return the requirements, each replaced by the overrides for its package."""
    result = []
    for listed in required:
        replacements = [each for each in overrides if each.name == listed.name]
        result += replacements or [listed]
    return result
