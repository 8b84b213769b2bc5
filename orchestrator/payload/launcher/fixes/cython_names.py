"""Replacing the names that a module has dropped, in a package's Cython files.

Some fail only when the extension is imported, so this is done without an error, once the build imports Cython.
"""

from __future__ import annotations

import importlib
import os
import re
import warnings
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from ...records.fixes import known_fixes
from ...records.settings import Settings
from . import fixing
from .sources import read
from .tokens import Change, Token, text_at, with_changes

_SUFFIXES = (".pyx", ".pxd", ".pxi")
_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r\f\ufeff]+|\\\r?\n|\#[^\n]*)
    |(?P<literal>[a-zA-Z]{0,2}(?P<quote>\"\"\"|'''|"|')(?:\\.|[^\\])*?(?P=quote))
    |(?P<name>\w+)
    |(?P<mark>[=!<>]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_IMPORTS = ("import", "cimport")
_AFTER_A_VALUE = ("if", "else", "for", "and", "or", "in", "is", "not")


class Successor(NamedTuple):
    module: str
    name: str


def fix_source(settings: Settings) -> None:
    """Fix the copy of the source in which this process runs."""
    paths = []
    for folder, _, names in os.walk(fixing.part_of(settings, os.getcwd()) or os.devnull):
        for name in sorted(names):
            if name.endswith(_SUFFIXES) and fixing.name_in_source(settings, os.path.join(folder, name)):
                paths.append(os.path.realpath(os.path.join(folder, name)))
    for fix in known_fixes(settings.work) if paths else []:
        if not fix.cython:
            continue
        before = {path: read(path) for path in paths}
        # Importing the module may start another Python, so the lock is taken only to write.
        after = with_names_replaced(before, fix.cython, _is_gone)
        with fixing.locked(settings):
            for path, text in after.items():
                if text != before[path] and read(path) == before[path]:
                    fixing.write_fixed(settings, path, text)
                    fixing.note_use(settings, fix, os.path.basename(path), fix.says)


def _is_gone(module_name: str, name: str) -> bool:
    """Return whether the build's module is there, and has `name` neither for Python nor as a C type."""
    try:
        module = importlib.import_module(module_name)
    except ImportError:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if hasattr(module, name):
            return False
    declarations = Path(module.__file__ or "").with_name("__init__.pxd")
    if not declarations.exists():
        return True
    for line in read(str(declarations)).splitlines():
        words = line.partition("#")[0].split()
        if words[:1] == ["ctypedef"] and words[-1] == name:
            return False
    return True


def with_names_replaced(
    texts: Mapping[str, str], names: Mapping[str, str], is_gone: Callable[[str, str], bool]
) -> dict[str, str]:
    """Return each file's new text. `names` leads from an old name to its successor, each after its module."""
    files = {path: _tokens(text) for path, text in texts.items()}
    changes: dict[str, list[Change]] = {path: [] for path in texts}
    for module in {old.partition(".")[0] for old in names}:
        # An included file, or one with a .pxd, may leave the import to another.
        aliases = {tokens[index].text for tokens in files.values() for index in _bindings(tokens, module)}
        for path, tokens in files.items():
            for index, is_imported in _uses(tokens, module, aliases):
                old = tokens[index].text
                if f"{module}.{old}" in names and is_gone(module, old):
                    successor = Successor(*names[f"{module}.{old}"].split("."))
                    changes[path] += _replacement(tokens, index, is_imported, module, successor)
    return {path: with_changes(text, changes[path]) for path, text in texts.items()}


def _tokens(text: str) -> list[Token]:
    """Return the tokens, with the line ends that end a statement."""
    tokens, depth = [], 0
    for match in _TOKEN.finditer(text):
        depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
        if match.lastgroup != "blank" and not (depth and match[0] == "\n"):
            tokens.append(Token(str(match.lastgroup), match[0], match.start(), match.end()))
    return tokens


def _statement_before(tokens: Sequence[Token], index: int) -> list[str]:
    start = index
    while start and tokens[start - 1].text not in ("\n", ";", ":"):
        start -= 1
    return [token.text for token in tokens[start:index]]


def _bindings(tokens: Sequence[Token], module: str) -> Iterator[int]:
    """Yield the index of each name that an import gives to the module."""
    for index, token in enumerate(tokens):
        if token.text != module or text_at(tokens, index - 1) not in (*_IMPORTS, ","):
            continue
        if _statement_before(tokens, index)[0] in _IMPORTS and text_at(tokens, index + 1) != ".":
            yield index + 2 if text_at(tokens, index + 1) == "as" else index


def _uses(tokens: Sequence[Token], module: str, aliases: set[str]) -> list[tuple[int, bool]]:
    """Return the index of each name that is taken from the module, and whether `from` imports it."""
    bindings = set(_bindings(tokens, module))
    attributes, imported, own = [], [], set()
    for index, token in enumerate(tokens):
        before, after = text_at(tokens, index - 1), text_at(tokens, index + 1)
        if token.text == module and before == "from" and after in _IMPORTS:
            for position in range(index + 2, len(tokens)):
                if tokens[position].text in ("\n", ";"):
                    break
                if tokens[position - 1].text in (*_IMPORTS, "(", ","):
                    imported.append((position, True))
        elif token.text not in aliases or before in (".", "from") or index in bindings:
            continue
        elif after == ".":
            attributes.append(index + 2)
            if text_at(tokens, index + 3) == "=":
                own.add(text_at(tokens, index + 2))  # The file puts the name back by itself.
        elif index + 2 not in bindings:
            own.add(token.text)  # It may mean something else here.
    for index in attributes:
        if index < len(tokens) and own.isdisjoint([tokens[index - 2].text, tokens[index].text]):
            imported.append((index, False))
    return imported


def _replacement(
    tokens: Sequence[Token], index: int, is_imported: bool, module: str, successor: Successor
) -> list[Change]:
    token, after = tokens[index], text_at(tokens, index + 1)
    if successor.module == module:
        alias = f" as {token.text}" if is_imported and after != "as" else ""
        return [Change(token.start, token.end, successor.name + alias)]
    is_declared_type = after.isidentifier() and after not in _AFTER_A_VALUE
    is_cast = text_at(tokens, index - 3) == "<" and after in (">", "?")
    if is_imported or is_declared_type or is_cast:
        return []
    # A plain `float` or `bool` could mean the C type, or a variable of the package.
    return [Change(tokens[index - 2].start, token.end, f"__import__({successor.module!r}).{successor.name}")]
