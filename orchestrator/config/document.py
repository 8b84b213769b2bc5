"""YAML as text with places. Scalars stay text, since PyYAML reads 1:30:00 as 5400 and 12.10 as 12.1."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Union

import yaml

from orchestrator.config.misreadings import KeyAndValue, Misreading, find_misreading
from orchestrator.errors import InputError, InputWarning
from orchestrator.text import printable

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 10_000

_TOKENS_PER_VALUE = 6
_TABS = re.compile(r" *\t[ \t]*")
_TRAILING_TABS = re.compile(r" *\t[ \t]*(?=[#\n\0])")

KeyPath = tuple[Union[str, int], ...]


class Place(NamedTuple):
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Document:
    values: dict[str, Any]
    places: dict[KeyPath, Place]

    def place(self, path: KeyPath) -> Place:
        """Where the value, or else its nearest parent, is written."""
        found: KeyPath = ()
        for part in path:
            if (*found, part) in self.places:
                found = (*found, part)
            elif part != 0:  # A single value may stand for a list of one.
                break
        return self.places[found]

    def over(self, base: Document) -> Document:
        """Mappings merge key by key; anything else replaces what `base` has, and null removes it."""
        replaced = set(_replaced(base.values, self.values, ()))
        kept = {
            path: place
            for path, place in base.places.items()
            if not any(path[:length] in replaced for length in range(len(path)))
        }
        return Document(_merge(base.values, self.values), {**kept, **self.places})


def _replaced(base: Any, top: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(base, dict) and isinstance(top, dict):
        for key in top:
            yield from _replaced(base.get(key), top[key], (*path, key))
    else:
        yield path


def _merge(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return {**base, **{key: _merge(base.get(key), value) for key, value in top.items()}}


def read_document(file: Path, may_be_empty: bool = False) -> Document:
    text = _read_text(file)
    try:
        root = _parse(text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        fix = "Remove it. If the file is UTF-16 without a byte order mark, save it as UTF-8."
        raise InputError(f"{file}:{line}: a control character is not allowed", fix=fix) from None
    converter = _Converter(file, text)
    values = converter.convert(root, ()) if root else None
    if values is None and may_be_empty:
        return Document({}, {(): Place(file, 1)})
    if values is None:
        raise InputError(f"{file}:1: the file is empty", fix="Write its settings as `key: value` lines.")
    if not isinstance(values, dict):
        raise InputError(f"{file}:1: expected `key: value` lines", fix="Put a space after each colon.")
    return Document(values, converter.places)


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> yaml.Node | None:
    """Remembered, since `sync` looks through every recipe for each package."""
    return _Loader(text).get_single_node()


def read_at_most(file: Path, limit: int, fix: str = "Check that this is the right file.") -> bytes:
    """Return a user's file, or refuse it with `fix` if it has more than `limit` bytes."""
    try:
        with open(file, "rb") as stream:
            raw = stream.read(limit + 1)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}", fix="Check the path.") from None
    if len(raw) > limit:
        raise InputError(f"{file}: larger than the limit of {limit >> 20} MiB", fix=fix)
    return raw


class _Decoder(yaml.reader.Reader):
    """PyYAML's own decoding. Control characters are left to the parser, whose error has their line."""

    def check_printable(self, data: str) -> None:
        pass


def _read_text(file: Path) -> str:
    raw = read_at_most(file, MAX_BYTES)
    try:
        text = _Decoder(raw).buffer.removesuffix("\0")
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        raise InputError(f"{file}:{line}: not UTF-8 or UTF-16 text", fix="Save the file as UTF-8.") from None
    text = re.sub("\r\n?", "\n", text)
    if pasted := re.search("^(?: *\u00a0|[^#\n\"']*[:-]\u00a0)", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.start()) + 1
        raise InputError(f"{file}:{line}: a no-break space is not YAML's space", fix="Type a plain space.")
    return text


def _syntax_error(file: Path, text: str, error: yaml.MarkedYAMLError) -> InputError:
    mark = error.problem_mark or error.context_mark
    line = mark.line if mark else 0
    if mark and text[mark.index : mark.index + 1] == "\t":
        return InputError(f"{file}:{line + 1}: YAML does not allow a tab here", fix="Use spaces.")
    if mark and text.startswith("```", mark.index):
        return InputError(f"{file}:{line + 1}: a Markdown fence is not YAML", fix="Remove the ``` lines.")
    problem = ", ".join(filter(None, [error.context, error.problem]))
    return InputError(
        f"{file}:{line + 1}: {problem}",
        fix="Check the indentation, and quote a value that holds ': ' or starts with one of * & ! % @ [ {.",
    )


class _Loader(yaml.BaseLoader):
    """Applies the limits while scanning: a megabyte of values takes PyYAML a minute, and deep nesting longer."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self._skip_separating_tabs():
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: int, start_mark: yaml.Mark) -> Any:
        if _TRAILING_TABS.match(self.buffer, self.pointer):
            self._skip_separating_tabs()
        return super().scan_plain_spaces(indent, start_mark)

    def _skip_separating_tabs(self) -> bool:
        """YAML forbids tabs only as indentation, but PyYAML refuses them everywhere."""
        blanks = _TRAILING_TABS.match(self.buffer, self.pointer)
        if not blanks and not self.allow_simple_key:
            blanks = _TABS.match(self.buffer, self.pointer)
        if blanks:
            self.forward(len(blanks[0]))
        return bool(blanks)

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise self._error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self.tokens_taken > _TOKENS_PER_VALUE * MAX_VALUES:
            raise self._error(f"past the limit of {MAX_VALUES} values")
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):
            raise self._error("this escape or number is out of range") from None

    def _error(self, problem: str) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())


class _Converter:
    def __init__(self, file: Path, text: str) -> None:
        self._file = file
        self._text = text
        self._count = 0
        self._characters = 0
        self.places: dict[KeyPath, Place] = {}

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)

    def convert(self, node: yaml.Node, path: KeyPath) -> Any:
        self._count += 1
        self._characters += len(node.value)
        if self._count > MAX_VALUES or len(path) > MAX_DEPTH or self._characters > MAX_BYTES:
            raise InputError(
                f"{self._place(node)}: past the limit of {MAX_VALUES} values, {MAX_DEPTH} levels or 1 MiB",
                fix="Use fewer aliases, and none that holds itself.",
            )
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise InputError(f"{self._place(node)}: YAML reads a leading ! as a tag", fix="Quote the value.")
        self.places.setdefault(path, self._place(node))
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        assert isinstance(node, yaml.ScalarNode)
        if node.style is None and re.fullmatch("[\u201c\u2018].*[\u201d\u2019]", node.value):
            raise InputError(f"{self._place(node)}: curly quotes are not YAML's", fix='Type plain "quotes".')
        return None if node.style is None and node.value.lower() in ("", "~", "null") else node.value

    def _report(self, misread: Misreading) -> None:
        message = f"{self._place(misread.node)}: {printable(misread.problem, keep='')}"
        if misread.is_certain:
            raise InputError(message, fix=misread.fix)
        warnings.warn(InputWarning(f"{message}. {misread.fix}"), stacklevel=1)

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{self._place(key)}: a key must be plain text", fix="Quote the value.")
            if key.value in mapping:
                first = self.places[(*path, key.value)].line
                raise InputError(
                    f"{self._place(key)}: duplicate key '{key.value}', first set on line {first}",
                    fix="Keep one of the two.",
                )
            if misread := find_misreading(
                KeyAndValue(path[-1] if path else None, node, key, value, self._text)
            ):
                self._report(misread)
            self.places[(*path, key.value)] = self._place(key)
            mapping[key.value] = self.convert(value, (*path, key.value))
        merged = mapping.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise InputError(f"{self.places[(*path, '<<')]}: '<<' takes a mapping", fix="Use *anchor.")
            mapping = {**base, **mapping}
        return mapping
