"""TOML install files, and the tables of pyproject.toml that all tools read alike."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.model.findings import warning
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.requirements import parse_requirement, read_text
from orchestrator.sources.target import absolute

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

    def places_of_tables(self, name: str, count: int) -> list[str]:
        """Return where each [[name]] is written, or nothing unless there are `count` of them."""
        places = []
        for number, line in enumerate(self._text.split("\n"), 1):
            if re.match(rf"\s*\[\[\s*{name}\s*\]\]", line):
                places.append(f"{self._label}:{number}")
        return places if len(places) == count else []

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

    def address(self, text: str) -> str:
        """Return the URL of an index, which may be written as a path."""
        if "://" in text:
            return text
        return Path(absolute(text, self.file.parent)).as_uri()

    def name_unread(self, listing: Listing, keys: Iterable[str], known: Collection[str]) -> None:
        """Say which of a table's keys hpcbuild does not read."""
        for key in keys:
            if key not in known:
                found = f"{self.place(key, is_key=True)}: '{key}' is not read, and has no effect"
                listing.findings.append(warning("not-in-install-file", found))

    @property
    def is_package(self) -> bool:
        """Whether the file's folder is meant to be installed, and not only its dependencies."""
        if self.get(dict, "tool", "poetry").get("package-mode") is False:
            return False
        return bool(self.get(dict, "tool", "uv").get("package", "build-system" in self.values))


def _advice(line: str) -> str:
    if "\r" in line.rstrip("\r"):
        return "The file has old Mac line ends. Save it with Unix or Windows ones."
    if line.startswith("```"):
        return "Remove the ``` lines."
    if not line.isascii():
        return "Type it in plain ASCII, without curly quotes or special spaces."
    return "Correct the TOML there."


class ProjectTables:
    """[project] and [dependency-groups]."""

    def __init__(self, toml: TomlFile) -> None:
        self._toml = toml
        self.name = canonicalize_name(toml.get(str, "project", "name"))
        self.extras = self._by_name("project", "optional-dependencies")
        self.groups = self._by_name("dependency-groups")
        self.chosen: set[str] = set()
        """The extras and groups whose requirements were asked for so far."""
        self._expansions: set[tuple[str, str]] = set()

    def _by_name(self, *keys: str) -> dict[str, list[Any]]:
        lists: dict[str, list[Any]] = {}
        for name in self._toml.get(dict, *keys):
            lists[canonicalize_name(name)] = self._toml.get(list, *keys, name)
        return lists

    def describe(self, listing: Listing) -> None:
        """Note the project's Python, and which extras and groups it offers."""
        toml = self._toml
        listing.extras.update(self.extras, self.groups)
        if python := toml.get(str, "project", "requires-python"):
            place = toml.place("requires-python", is_key=True)
            listing.python = replace(toml.requirement(f"python{python}"), place=place)

    def requirements(self, optional: Iterable[str]) -> list[Listed]:
        """Return the dependencies, with those of these extras and groups."""
        required = self._expanded(self._toml.items(str, "project", "dependencies"), "")
        for name in optional:
            required += self._of_optional(canonicalize_name(name), "")
        return required

    def by_backend(self) -> list[Listed]:
        """Return the project itself if only its build backend knows its dependencies."""
        toml = self._toml
        if "dependencies" not in toml.items(str, "project", "dynamic"):
            return []
        return [Listed(toml.place("dynamic", is_key=True), self.name, source=str(toml.file.parent))]

    def _of_optional(self, name: str, marker: str) -> list[Listed]:
        """`marker` says where it is asked for."""
        if (name, marker) in self._expansions:
            return []
        self._expansions.add((name, marker))
        self.chosen.add(name)
        return self._expanded([*self.extras.get(name, ()), *self.groups.get(name, ())], marker)

    def _expanded(self, items: Iterable[Any], marker: str) -> list[Listed]:
        required = []
        for item in items:
            if isinstance(item, dict):
                group = self._toml.get(str, "include-group", below=item)
                required += self._of_optional(canonicalize_name(group), marker)
                continue
            listed = with_marker(self._toml.requirement(str(item)), marker)
            if listed.name != self.name:
                required.append(listed)
                continue
            for extra in listed.extras:  # An extra may be made of the project's other extras.
                required += self._of_optional(canonicalize_name(extra), listed.marker)
        return required


def as_table(dependency: Any) -> dict[str, Any]:
    """To Poetry and pixi, a plain value is a dependency's version."""
    if isinstance(dependency, dict):
        return dependency
    return {"version": str(dependency)}


def with_marker(listed: Listed, marker: str) -> Listed:
    """Return the requirement for where `marker` holds too."""
    if listed.marker and marker:
        if listed.marker == marker or f"({listed.marker})" in marker:
            return replace(listed, marker=marker)
        return replace(listed, marker=f"({listed.marker}) and ({marker})")
    return replace(listed, marker=listed.marker or marker)


def with_source(toml: TomlFile, listed: Listed, table: dict[str, Any], place: str = "") -> Listed:
    """Return `listed` with the git, url or path of a table, which uv, Poetry and pixi write alike."""
    git, url, path, subdirectory, *refs = (
        toml.get(str, key, below=table)
        for key in ("git", "url", "path", "subdirectory", "rev", "tag", "branch")
    )
    address = url or (path if path.startswith(("/", "~")) else f"./{path}")
    if git:
        git = re.sub(r"^([\w.-]+@[\w.-]+):(?!//)", r"ssh://\1/", git)  # As in git@host:lab/repo.git.
        address = "@".join(filter(None, [f"git+{git.removeprefix('git+')}", next(filter(None, refs), "")]))
    elif not (url or path):
        raise toml.mistake(listed.name, f"the source of {listed.name} has no git, url, path or index")
    place = place or toml.place(git or url or path)
    if subdirectory:
        address += f"#subdirectory={subdirectory}"
    source = parse_requirement(address, place, [toml.file.parent])
    is_editable = bool(path) and toml.get(bool, "editable", below=table)
    return replace(listed, place=place, source=source.source, specifier="", editable=is_editable)
