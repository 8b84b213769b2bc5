"""pyproject.toml with uv's tables, and pixi.toml."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.model.findings import mended
from orchestrator.projects.conda import add_spec
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.requirements import parse_requirement, read_text
from orchestrator.sources.metadata import distribution_in
from orchestrator.text import did_you_mean

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T")
_KINDS = {dict: "a table", list: "a list", str: "text in quotes", bool: "true or false"}


class TomlFile:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._label = shown(file)
        self._text = read_text(file)
        try:
            self.values = tomllib.loads(self._text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            reason, _, position = str(error).partition(" (at ")
            line = re.match(r"line (\d+)", position)
            lines = self._text.split("\n")
            number = int(line[1]) if line else self._text.rstrip().count("\n") + 1
            raise InputError(f"{self._label}:{number}: {reason}", fix=_advice(lines[number - 1])) from None

    def place(self, word: str, is_key: bool = False) -> str:
        """Return where a key or a value is first written. The TOML parser keeps no lines."""
        quoted = re.escape(re.split("[\"']", word)[0])
        pattern = rf"(?m)^[^#\n]*?(?<![\w-]){quoted}[\"']?\s*[=\].]" if is_key else rf"[\"']{quoted}\\?[\"']"
        found = re.search(pattern, self._text)
        return f"{self._label}:{self._text.count(chr(10), 0, found.start()) + 1 if found else 1}"

    def get(self, kind: type[T], *keys: str, below: Any = None) -> T:
        """Return the value at `keys`, or an empty one."""
        value: Any = self.values if below is None else below
        for depth, key in enumerate(keys, 1):
            if key not in value:
                return kind()
            value, expected = value[key], kind if depth == len(keys) else dict
            if not isinstance(value, expected):
                raise self.mistake(key, f"'{key}' must be {_KINDS[expected]}")
        return value  # type: ignore[no-any-return]

    def items(self, kind: type[T], *keys: str, below: Any = None) -> list[T]:
        found = self.get(list, *keys, below=below)
        if not all(isinstance(item, kind) for item in found):
            raise self.mistake(keys[-1], f"each item of '{keys[-1]}' must be {_KINDS[kind]}")
        return found

    def mistake(self, key: str, problem: str, fix: str = "Correct it.") -> InputError:
        return InputError(f"{self.place(key, is_key=True)}: {problem}", fix=fix)

    def requirement(self, text: str) -> Listed:
        return parse_requirement(text, self.place(text), [self.file.parent])

    @property
    def is_package(self) -> bool:
        """Whether the file's folder is meant to be installed, and not only its dependencies."""
        return bool(self.get(dict, "tool", "uv").get("package", "build-system" in self.values))


def _advice(line: str) -> str:
    if "\r" in line.rstrip("\r"):
        return "The file has old Mac line ends. Save it with Unix or Windows ones."
    if line.startswith("```"):
        return "Remove the ``` lines."
    if not line.isascii():
        return "Type it in plain ASCII, without curly quotes or special spaces."
    return "Correct the TOML there."


def read_toml(file: Path, listing: Listing, extras: Collection[str]) -> None:
    toml = TomlFile(file)
    listing.files.append(file)
    if file.name == "pixi.toml":
        _read_pixi(toml, toml.values, listing)
        return
    if not toml.values.keys() & {"project", "dependency-groups"}:
        fix = f"To install the package in its folder: hpcbuild submit {shown(file.parent)}/"
        raise InputError(f"{shown(file)}:1: there is no [project] table to read requirements from", fix=fix)
    _Project(toml, listing).read(extras)
    _read_pixi(toml, toml.get(dict, "tool", "pixi"), listing)


class _Project:
    def __init__(self, toml: TomlFile, listing: Listing) -> None:
        self._toml = toml
        self._listing = listing
        self._uv = toml.get(dict, "tool", "uv")
        self._name = canonicalize_name(toml.get(str, "project", "name"))
        self._chosen: set[str] = set()

    def read(self, extras: Collection[str]) -> None:
        toml, listing = self._toml, self._listing
        if python := toml.get(str, "project", "requires-python"):
            listing.python = toml.requirement(f"python{python}")
            listing.python = replace(listing.python, place=toml.place("requires-python", is_key=True))
        if "dependencies" in toml.items(str, "project", "dynamic"):
            listing.add(Listed(toml.place("dynamic", is_key=True), self._name, source=str(toml.file.parent)))
        offered = {
            **toml.get(dict, "dependency-groups"),
            **toml.get(dict, "project", "optional-dependencies"),
        }
        listing.extras |= set(offered)
        required = list(self._expanded(toml.items(str, "project", "dependencies")))
        for extra in [*(name for name in extras if name in offered), *self._extras_that_compile(extras)]:
            required += self._of_extra(extra)
        overrides = [toml.requirement(text) for text in self._uv_items("override-dependencies")]
        overridden = {each.name for each in overrides} & {each.name for each in required}
        kept = [each for each in required if each.name not in overridden]
        for listed in [*kept, *(each for each in overrides if each.name in overridden)]:
            for each in self._from_its_sources(self._with_settings(listed)):
                listing.add(each)
        for text in self._uv_items("constraint-dependencies"):
            listing.add(toml.requirement(text), is_constraint=True)
        self._read_indexes()

    def _uv_items(self, key: str) -> list[str]:
        return self._toml.items(str, key, below=self._uv)

    def _expanded(self, texts: list[str]) -> Iterator[Listed]:
        for listed in map(self._toml.requirement, texts):
            if listed.name != self._name:
                yield listed
            else:  # An extra may be made of the project's other extras.
                for extra in listed.extras:
                    yield from self._of_extra(extra)

    def _of_extra(self, extra: str) -> Iterator[Listed]:
        if extra in self._chosen:
            return
        self._chosen.add(extra)
        toml = self._toml
        yield from self._expanded(toml.items(str, "project", "optional-dependencies", extra))
        for item in toml.get(list, "dependency-groups", extra):
            if isinstance(item, dict):
                yield from self._of_extra(toml.get(str, "include-group", below=item))
            else:
                yield from self._expanded([str(item)])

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
            if not {toml.get(str, key, below=source) for key in ("extra", "group")} <= {"", *self._chosen}:
                continue
            if index := toml.get(str, "index", below=source):
                self._use_index(listed.name, index)
                continue
            if source.get("workspace"):
                source = {"editable": True, **source, "path": str(self._member(listed.name))}
            marker = toml.get(str, "marker", below=source)
            both = " and ".join(f"({each})" for each in (listed.marker, marker) if each)
            found.append(replace(_with_source(toml, listed, source), marker=both))
            elsewhere.append(marker)
        # Where no source's marker holds, it comes from the index. Where one does, that source wins.
        return [*found, listed] if all(elsewhere) else found

    def _member(self, name: str) -> Path:
        toml = self._toml
        for pattern in toml.items(str, "workspace", "members", below=self._uv):
            folders = toml.file.parent.glob(pattern) if pattern.strip(".") and pattern[0] != "/" else []
            for folder in sorted(folders):
                if distribution_in(folder) == name:
                    return folder
        raise toml.mistake(
            name, f"no member of the workspace is {name}", "List its folder in [tool.uv.workspace]."
        )

    def _indexes(self) -> list[dict[str, Any]]:
        return self._toml.items(dict, "index", below=self._uv)

    def _use_index(self, package: str, name: str) -> None:
        """pip has no index for one package alone, so it gets that package's page of the index."""
        toml = self._toml
        urls = {
            toml.get(str, "name", below=each): toml.get(str, "url", below=each) for each in self._indexes()
        }
        if name not in urls:
            raise toml.mistake(package, f"there is no index '{name}'", did_you_mean(name, urls))
        self._listing.pip_options.append(f"--find-links={urls[name].rstrip('/')}/{package}/")

    def _read_indexes(self) -> None:
        toml = self._toml
        options = [("index-url", toml.get(str, "index-url", below=self._uv))]
        options += [(key, url) for key in ("extra-index-url", "find-links") for url in self._uv_items(key)]
        for index in self._indexes():
            kind = "index-url" if index.get("default") else "extra-index-url"
            if not index.get("explicit"):
                kind = "find-links" if index.get("format") == "flat" else kind
                options.append((kind, toml.get(str, "url", below=index)))
        for key, url in options:
            if url:
                address = url if "://" in url else (toml.file.parent / url).as_uri()
                self._listing.pip_options.append(f"--{key}={address}")


def _with_source(toml: TomlFile, listed: Listed, table: dict[str, Any]) -> Listed:
    """Return `listed` with the git, url or path of a table, which uv and pixi write alike."""
    git, url, path, subdirectory, *refs = (
        toml.get(str, key, below=table)
        for key in ("git", "url", "path", "subdirectory", "rev", "tag", "branch")
    )
    address = url or (path if path.startswith(("/", "~")) else f"./{path}")
    if git:
        address = "@".join(filter(None, [f"git+{git.removeprefix('git+')}", next(filter(None, refs), "")]))
    elif not (url or path):
        raise toml.mistake(listed.name, f"the source of {listed.name} has no git, url, path or index")
    place = toml.place(git or url or path)
    if subdirectory:
        address += f"#subdirectory={subdirectory}"
    source = parse_requirement(address, place, [toml.file.parent])
    is_editable = bool(path) and toml.get(bool, "editable", below=table)
    return replace(listed, place=place, source=source.source, specifier="", editable=is_editable)


def _read_pixi(toml: TomlFile, tables: dict[str, Any], listing: Listing) -> None:
    """Read pixi's default environment, for Linux."""
    for heading in ("workspace", "project"):
        for channel in toml.get(list, heading, "channels", below=tables):
            listing.channels.append(str(channel.get("channel") if isinstance(channel, dict) else channel))
    for table in (tables, toml.get(dict, "target", "linux-64", below=tables)):
        for name, value in toml.get(dict, "dependencies", below=table).items():
            details = value if isinstance(value, dict) else {"version": str(value)}
            channel, version, build = (
                toml.get(str, key, below=details) for key in ("channel", "version", "build")
            )
            spec = f"{name} {version or '*'} {build}".strip()
            add_spec(listing, f"{channel}::{spec}" if channel else spec, toml.place(name, is_key=True))
        for name, value in toml.get(dict, "pypi-dependencies", below=table).items():
            details = value if isinstance(value, dict) else {"version": str(value)}
            version = toml.get(str, "version", below=details)
            specifier = "" if version == "*" else version
            extras = ",".join(toml.items(str, "extras", below=details))
            listed = parse_requirement(f"{name}[{extras}]{specifier}", toml.place(name, is_key=True), [])
            if details.keys() & {"git", "url", "path"}:
                listed = _with_source(toml, listed, details)
            listing.add(listed)
        for name, task in toml.get(dict, "tasks", below=table).items():
            command = task.get("cmd", "") if isinstance(task, dict) else task
            text = " ".join(map(str, command)) if isinstance(command, list) else str(command)
            if re.search(r"\bpip3? install\b", text):
                listing.commands.append((toml.place(name, is_key=True), text))
