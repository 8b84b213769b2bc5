"""Reading the errors that GCC, nvcc and the linker print."""

from __future__ import annotations

import re
from typing import NamedTuple

_COLOR = re.compile(r"\x1b\[[\d;]*[mK]")
_QUOTES = {ord(quote): "'" for quote in '\u2018\u2019"`'}
_IN_A_FILE = re.compile(r"(.+?)(?::\d+(?::\d+)?|\(\d+\)): (?:fatal |catastrophic )?error(?: #[\w-]+)?: (.*)")
_PLACE = re.compile(r"(.+?)[:(](\d+)(?::\d+|\))?: (?:error|note: in expansion)")
_OF_THE_LINKER = re.compile(r"(?:\S*[/-])?(?:ld(?:\.\w+)?|nvlink)\b[^:]*: (.*)")
_UNKNOWN_NAMESPACE = re.compile(r"name followed by '::'|'\w+' (has not been declared|does not name a type)")
_UNDECLARED = [
    r"identifier '(?P<name>\w+)' is undefined",
    r"namespace '(?P<scope>[\w:]+)' has no member(?: class)? '(?P<name>\w+)'",
    r"'(?P<name>\w+)' is not a member of '(?P<scope>[\w:]+)'",
    r"'(?P<name>\w+)' in namespace '(?P<scope>[\w:]+)' does not name a",
    r"'(?P<name>[\w:]+)' (?:was not declared|has not been declared|does not name a type)",
    r"there are no arguments to '(?P<name>\w+)' that depend on a template parameter",
]


class CompilerError(NamedTuple):
    file: str | None
    """None for the linker's."""
    message: str
    """With every kind of quotation mark written as '."""
    places: tuple[tuple[str, int], ...] = ()
    """Its file and line, and those of the macro calls that led there."""

    @property
    def undeclared(self) -> str | None:
        """The name that the compiler does not know, such as FLT_MAX or thrust::sort."""
        for pattern in _UNDECLARED:
            match = re.search(pattern, self.message)
            if match:
                scope = match.groupdict().get("scope")
                return f"{scope}::{match['name']}" if scope else match["name"]
        return None


def errors_in(output: bytes) -> list[CompilerError]:
    errors: list[CompilerError] = []
    lines = _COLOR.sub("", output.decode("utf-8", "surrogateescape")).splitlines()
    for line, quoted_code in zip(lines, [*lines[1:], ""]):
        in_a_file, of_the_linker = _IN_A_FILE.fullmatch(line), _OF_THE_LINKER.fullmatch(line)
        if in_a_file:
            errors.append(CompilerError(in_a_file[1], in_a_file[2].translate(_QUOTES)))
            if _UNKNOWN_NAMESPACE.match(errors[-1].message):
                # The message does not say what was wanted from the namespace, but the code below it does.
                for name in re.findall(r"\b(?<!:)(?!std::)\w+(?:::\w+)+", quoted_code):
                    errors.append(CompilerError(in_a_file[1], f"'{name}' has not been declared"))
        elif of_the_linker:
            errors.append(CompilerError(None, of_the_linker[1].translate(_QUOTES)))
        place = _PLACE.match(line)
        if place and errors:
            errors[-1] = errors[-1]._replace(places=(*errors[-1].places, (place[1], int(place[2]))))
    return list(dict.fromkeys(errors))
