"""Reading a member that a library's struct has lost through a function: `p->rate` becomes `function(*p).rate`.

Tokens do not tell an object's type, so the function must hand back an object of any other type as it is.
"""

from __future__ import annotations

from typing import Collection, Mapping, Sequence

from .sources import Sources
from .tokens import Change, Token, text_at

_OPENER_OF = {")": "(", "]": "["}
_BEFORE_AN_EXPRESSION = ("return", "else", "case", "do", "throw")


def with_members_wrapped(
    sources: Sources, path: str, functions: Mapping[str, str], failed_lines: Collection[int]
) -> str:
    """Return the file's text with that change. `failed_lines` are those of it that the compiler has named."""
    file, changes = sources[path], []
    for tokens in file.runs:
        for index, token in enumerate(tokens):
            if token.text not in functions or text_at(tokens, index - 1) not in (".", "->"):
                continue
            own = sources.definitions_seen_by(token.text, path)
            # Where the package has such a member too, only the compiler can tell them apart.
            is_unsure = own.classes and tokens is file.code and file.line_of(token) not in failed_lines
            if own.is_macro or is_unsure or text_at(tokens, index + 1) in ("(", "="):
                continue
            access, function = tokens[index - 1], functions[token.text]
            start = _start_of_object(tokens, index - 2)
            if start is None or tokens[start].text == function or tokens[index - 2].text == "this":
                continue
            opening = f"{function}(*" if access.text == "->" else f"{function}("
            changes.append(Change(tokens[start].start, tokens[start].start, opening))
            changes.append(Change(access.start, access.end, ")."))
    return file.changed(changes)


def _start_of_object(tokens: Sequence[Token], last: int) -> int | None:
    """Return where the expression that ends at `last` starts, as in `a::b(c)[0].d`. None if that is not sure."""
    index = last
    while index >= 0:
        if tokens[index].text in _OPENER_OF:
            index = _opener(tokens, index)
            before = text_at(tokens, index - 1)
            if text_at(tokens, index) == "(" and before in (")", ">"):
                return None  # A cast or a call; a comparison or a template.
            if not (before in _OPENER_OF or _is_name(before)):
                return index if text_at(tokens, index) == "(" else None
            index -= 1
        elif not _is_name(tokens[index].text) or text_at(tokens, index - 1) == "##":
            return None
        elif text_at(tokens, index - 1) == "::" and not _is_name(text_at(tokens, index - 2)):
            return None if text_at(tokens, index - 2) == ">" else index - 1
        elif text_at(tokens, index - 1) in (".", "->", "::"):
            index -= 2
        else:
            return index
    return None


def _is_name(word: str) -> bool:
    return word.isidentifier() and word not in _BEFORE_AN_EXPRESSION


def _opener(tokens: Sequence[Token], closing: int) -> int:
    """Return the index of the bracket that `closing` closes, or -1."""
    closer, depth = tokens[closing].text, 0
    for index in range(closing, -1, -1):
        depth += (tokens[index].text == closer) - (tokens[index].text == _OPENER_OF[closer])
        if depth == 0:
            return index
    return -1
