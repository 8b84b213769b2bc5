"""Giving a new name to something of the package's own, whose name a newer C++ has taken.

All files change together, since one that kept the old name would get the standard's meaning of it. The new name occurs
nowhere in the package. Where a use cannot be told from another thing of that name, nothing is changed.
"""

from __future__ import annotations

from typing import Iterable, Sequence

from .sources import Definitions, Sources
from .tokens import Change, SourceFile, Token, arguments, text_at

_KEYWORDS = ("concept", "requires")
_MEMBER_ACCESS = (".", "->")
_NOT_A_SCOPE = ("return", "using", "else")


class _UnsureError(Exception):
    """The new name could change the program."""


def renamed(sources: Sources, name: str) -> dict[str, str]:
    """Return the new text of each file that uses the package's own `name`."""
    paths = sources.mentioning(name)
    own = sources.definitions(name, paths)
    if own.is_macro or not (own.namespaces or name in _KEYWORDS):
        return {}
    new_name = f"own_{name}"
    while sources.mentioning(new_name):
        new_name += "_"
    spelling_macros = _spelling_macros([sources[path] for path in {*paths, *sources.read_by_compile}])
    texts = {}
    try:
        for path in paths:
            uses = _uses(sources[path], name, own, spelling_macros)
            if uses:
                texts[path] = sources[path].changed([Change(use.start, use.end, new_name) for use in uses])
    except _UnsureError:
        return {}
    return texts


def _uses(file: SourceFile, name: str, own: Definitions, spelling_macros: set[str]) -> list[Token]:
    if any(name in macro.parameters for macro in file.macros):
        raise _UnsureError
    uses = []
    for tokens in file.runs:
        for index, token in enumerate(tokens):
            if token.text in spelling_macros:
                for argument in arguments(tokens, index):
                    if [each.text for each in argument] == [name]:
                        raise _UnsureError
            if token.text == name and _is_own(tokens, index, own):
                uses.append(token)
    return uses


def _is_own(tokens: Sequence[Token], index: int, own: Definitions) -> bool:
    token, before = tokens[index], text_at(tokens, index - 1)
    if "##" in (before, text_at(tokens, index + 1)):
        raise _UnsureError
    if token.text in _KEYWORDS:
        return before in (*_MEMBER_ACCESS, "::") or not _may_be_keyword(tokens, index)
    if before in _MEMBER_ACCESS:
        return False
    if before == "::":
        scope = text_at(tokens, index - 2)
        is_global = not (scope.isidentifier() or scope == ">") or scope in _NOT_A_SCOPE
        return ("" if is_global else scope) in own.namespaces
    if token.scope.class_name in own.classes:
        return False
    if own.classes and token.scope.class_name:
        raise _UnsureError  # It may be inherited.
    return True


def _may_be_keyword(tokens: Sequence[Token], index: int) -> bool:
    """A name that is wrongly taken for the keyword makes the compile fail, and so does no harm."""
    after = text_at(tokens, index + 1)
    if tokens[index].text == "concept":
        return after.isidentifier() and text_at(tokens, index - 1) == ">"
    return after.isidentifier() or after in ("(", "{", "::", "!", "")


def _spelling_macros(files: Iterable[SourceFile]) -> set[str]:
    """Return the macros that make a string or another name of an argument, as for a Python attribute."""
    macros = [macro for file in files for macro in file.macros]
    spelling = {"#", "##"}
    while True:
        more = {macro.name for macro in macros if any(token.text in spelling for token in macro.body)}
        if more <= spelling:
            return spelling - {"#", "##"}
        spelling |= more
