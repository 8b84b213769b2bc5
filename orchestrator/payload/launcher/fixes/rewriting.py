"""Replacing code and headers that a library has dropped, where they are the library's and not the package's own."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from ...records.fixes import Substitution
from .sources import Sources
from .tokens import Change, SourceFile, Token, scan, text_at

_ANY_NAME = "_"
_BEFORE_A_PART_OF_A_NAME = (".", "->", "#", "##")
_BEFORE_A_STATEMENT = ("", ";", "{", "}")


def with_code_replaced(sources: Sources, path: str, old: str, new: str) -> str:
    """Return the file's text with `new` for each use of the tokens `old`."""
    file, pattern = sources[path], [token.text for token in scan(old)]
    places = []
    for tokens in file.runs:
        for index in range(len(tokens) - len(pattern) + 1):
            if _starts_at(pattern, tokens, index):
                places.append(tokens[index : index + len(pattern)])
    for name in _unqualified_names(pattern) if places else []:
        own = sources.definitions_seen_by(name, path)
        if own.is_macro or own.namespaces:
            return file.text
        if own.classes:
            places = [place for place in places if not place[0].scope.class_name]
    return file.changed([Change(place[0].start, place[-1].end, new) for place in places])


def _starts_at(pattern: Sequence[str], tokens: Sequence[Token], index: int) -> bool:
    for offset, word in enumerate(pattern):
        token = tokens[index + offset]
        if token.text != word and not (word == _ANY_NAME and token.kind == "name"):
            return False
    before = text_at(tokens, index - 1)
    if pattern[-1] == ";":
        # A `static` or an `if` that was left behind would apply to the next statement.
        return before in _BEFORE_A_STATEMENT
    if before == "::":
        return index < 2 or tokens[index - 2].kind != "name" or tokens[index - 2].text in ("return", "public")
    return before not in _BEFORE_A_PART_OF_A_NAME and text_at(tokens, index + len(pattern)) != "##"


def _unqualified_names(pattern: Sequence[str]) -> list[str]:
    names = []
    for before, word, after in zip(["", *pattern], pattern, [*pattern[1:], ""]):
        if word.isidentifier() and word != _ANY_NAME and before not in ("::", ".", "->") and after != "::":
            names.append(word)
    return names


def with_headers_replaced(sources: Sources, path: str, headers: Mapping[str, Sequence[str]]) -> str:
    """Return the file's text with other headers for those of `headers` that the package does not ship."""
    file, changes = sources[path], []
    for directive in file.directives:
        if directive.header in headers and not sources.named(directive.header):
            lines = file.line_end.join(f"#include <{header}>" for header in headers[directive.header])
            changes.append(Change(directive.start, directive.tokens[-1].end, lines))
    return file.changed(changes)


def with_pattern_replaced(file: SourceFile, edit: Substitution) -> str:
    """Return the file's text with the edit made, apart from matches that start within a comment or a string."""
    not_code = [token for token in scan(file.text) if token.kind in ("comment", "literal")]
    pattern = re.compile(edit.find, re.MULTILINE)
    template = edit.replace.replace("\\n", "\n").replace("\n", file.line_end)
    changes, position = [], 0
    while position <= len(file.text):
        match = pattern.search(file.text, position)
        if match is None:
            break
        around = [token for token in not_code if token.start < match.start() < token.end]
        if around:
            position = around[0].end  # The match may have run on over one that counts.
        else:
            changes.append(Change(match.start(), match.end(), match.expand(template)))
            position = max(match.end(), match.start() + 1)
    return file.changed(changes)
