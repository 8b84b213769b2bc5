"""Giving torch's dispatch macros a tensor's scalar type, where old code passes its `.type()`."""

from __future__ import annotations

from typing import Collection, Iterator, Sequence

from .sources import Sources
from .tokens import Change, Token, arguments, text_at

_TORCH_MACRO = "AT_DISPATCH_"
_OLD_TYPE = "DeprecatedTypeProperties"


def with_scalar_types(sources: Sources, path: str, failed_lines: Collection[int]) -> str:
    """Return the file's text with that change. `failed_lines` are those of it that the compiler has named."""
    file, wrappers = sources[path], _wrappers(sources)
    has_own_type = bool(sources.definitions("type", sources.read_by_compile).classes)
    changes = []
    for tokens in file.runs:
        for index, argument in _dispatched(tokens, wrappers):
            # Only the compiler can tell a tensor from an object of the package that has a type() too.
            lines = range(file.line_of(tokens[index]), file.line_of(argument[-1]) + 1)
            if has_own_type and set(lines).isdisjoint(failed_lines):
                continue
            if _ends_with_type_call(argument):
                changes.append(Change(argument[-3].start, argument[-3].end, "scalar_type"))
            elif len(argument) == 1 and _holds_old_type(tokens, index, argument[0].text):
                changes.append(Change(argument[0].end, argument[0].end, ".scalarType()"))
    return file.changed(changes)


def _dispatched(tokens: Sequence[Token], wrappers: dict[str, set[int]]) -> Iterator[tuple[int, list[Token]]]:
    """Yield each argument that reaches one of torch's dispatch macros as a type, with the index of its call."""
    for index, token in enumerate(tokens):
        if token.text in wrappers:
            positions = wrappers[token.text]
        elif token.text.startswith(_TORCH_MACRO):
            positions = {_position_of_the_type(token.text)}
        else:
            continue
        for position, argument in enumerate(arguments(tokens, index)):
            while (
                len(argument) > 2
                and argument[0].text == "("
                and arguments([token, *argument], 0) == [argument[1:-1]]
            ):
                argument = argument[1:-1]
            if argument and position in positions:
                yield index, argument


def _position_of_the_type(macro: str) -> int:
    """The type follows the extra types of a name like AT_DISPATCH_ALL_TYPES_AND2."""
    ending = macro.rpartition("_")[2]
    if ending.rstrip("0123456789") != "AND":
        return 0
    return int(ending[len("AND") :] or 1)


def _wrappers(sources: Sources) -> dict[str, set[int]]:
    """Return the positions of the parameters that each macro of the package hands to a dispatch macro as its type."""
    macros = [macro for path in sources.read_by_compile for macro in sources[path].macros]
    wrappers: dict[str, set[int]] = {macro.name: set() for macro in macros}
    has_grown = True
    while has_grown:
        has_grown = False
        for macro in macros:
            parameters = ["__VA_ARGS__" if name == "..." else name for name in macro.parameters]
            for _, argument in _dispatched(macro.body, wrappers):
                if len(argument) == 1 and argument[0].text in parameters:
                    position = parameters.index(argument[0].text)
                    has_grown = has_grown or position not in wrappers[macro.name]
                    wrappers[macro.name].add(position)
    return wrappers


def _ends_with_type_call(expression: Sequence[Token]) -> bool:
    return [token.text for token in expression[-4:]] in ([".", "type", "(", ")"], ["->", "type", "(", ")"])


def _holds_old_type(tokens: Sequence[Token], use: int, name: str) -> bool:
    """Return whether the variable `name`, as it is declared for the token at `use`, holds a tensor's `.type()`."""
    depth = 0
    for index in range(use - 1, 0, -1):
        word = tokens[index].text
        depth = max(0, depth + (word == "}") - (word == "{"))
        if depth or word != name:
            continue
        kind = index - 1
        while text_at(tokens, kind) in ("&", "const"):
            kind -= 1
        if text_at(tokens, kind) == "auto":
            end = next((each for each in range(index, use) if tokens[each].text == ";"), index)
            return _ends_with_type_call(tokens[index:end])
        if text_at(tokens, kind).isidentifier():
            return text_at(tokens, kind) == _OLD_TYPE
    return False
