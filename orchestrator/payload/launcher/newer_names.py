"""Keeping a newer C++ standard from taking over the calls of a package's own functions.

C++20's std::lerp beats a package's template of that name, with no error. So if a package declares a function whose
name the standard library has only gained with the raised standard, the library's gets another name. That is done in
copies of the headers that declare it or call it, which come first on the include path.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, NamedTuple, Tuple

from ..base import files
from ..base.watcher_calls import UNWATCHED, real_path
from ..records.settings import Settings
from . import architectures, includes, questions, slots
from .command import CompilerCommand
from .fixes import fixing
from .preprocessing import Passage, preprocess
from .questions import Answer

Places = Dict[str, List[Tuple[str, int]]]
"""Where each function is declared: a digest of the header's text, and the line."""

_NO_CODE = r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_TOKEN = re.compile(rf"{_NO_CODE}|\w+|::|[{{}}();=>]", re.MULTILINE)
_TOKEN_IN_A_BODY = re.compile(rf"(?=[#\"'{{}}])(?:{_NO_CODE}|[{{}}])", re.MULTILINE)
_COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_KEYWORDS = {"requires", "explicit", "deprecated", "nodiscard"}
_NOT_BEFORE_A_DECLARATION = {"::", "=", '""'}
_SUFFIX = "_of_newer_standard"


class DeclaredName(NamedTuple):
    namespace: str
    name: str
    path: str
    line: int


def guarded(settings: Settings, command: CompilerCommand, older: str) -> CompilerCommand:
    """Return the command, so that calls which reach the package's own functions under `older` still do."""
    newer = str(command.value("-std"))
    gained = _gained_by_library(settings, older, newer)
    own_text = includes.own_text(settings, command)
    names = set(re.findall(r"(?<![\w.])(?<!->)(\w+)\s*[(<]", own_text)).intersection(gained)
    if not names:
        return command
    called = {name: gained[name] for name in sorted(names)}
    mentions = files.digest(_mentions(settings, command, names))
    hidden, copies = questions.ask(settings, command, _hiding, older, called, mentions)
    if not hidden:
        return command
    text = f"gets {newer}, and keeps its own {', '.join(hidden)}"
    fixing.report(settings, os.path.basename(str(command.source)), text)
    return command.adding_first("-I" + os.path.relpath(_write_copies(settings, copies)))


def _mentions(settings: Settings, command: CompilerCommand, names: set[str]) -> dict[str, list[int]]:
    """Return the lines of the package's files whose code, as written, has one of the names."""
    mentions = {}
    for path, _ in includes.own_files(settings, command):
        code = _COMMENT_OR_LITERAL.sub(lambda match: "\n" * match[0].count("\n") or " ", _read(path))
        lines = _lines_with(names, code, 1)
        if lines:
            mentions[os.path.relpath(real_path(path), settings.work)] = lines
    return mentions


def _lines_with(names: Iterable[str], code: str, first_line: int) -> list[int]:
    """Return a line's number for each time that it has one of the names."""
    matches = re.finditer(rf"\b(?:{'|'.join(names)})\b", code)
    return [first_line + code.count("\n", 0, match.start()) for match in matches]


def _hiding(
    settings: Settings, command: CompilerCommand, older: str, called: Places, mentions: str
) -> Answer:
    """Answer which of the library's functions that are `called` must be hidden, and by which copies of headers."""
    source, single = str(command.source), architectures.with_one_architecture(command)
    before = after = preprocess(single, source)
    own_after = own_before = after.own_passages(settings)
    kept_mentions: dict[str, list[int]] = {}
    for path, first_line, text in own_after:
        for line in _lines_with(called, text, first_line):
            kept_mentions.setdefault(os.path.relpath(real_path(path), settings.work), []).append(line)
    # If the preprocessor has kept every mention, there is no declaration that only the older standard could see.
    if files.digest(kept_mentions) != mentions:
        before = preprocess(single.with_value("-std", older), source)
        own_before = before.own_passages(settings)
    declared_before, declared_after = _declared_in(own_before), _declared_in(own_after)
    own_code = "".join(passage.text for passage in own_after)
    hidden = {}
    for name, places in called.items():
        # A package that names the library's function, or makes way for it, was written with it in mind.
        makes_way = declared_after[name] < declared_before[name]
        if declared_after[name] and not makes_way and not _qualified(name).search(own_code):
            hidden[name] = places
    copies = _copies(settings, command, after.files(), hidden) if hidden else {}
    return Answer([list(hidden), copies], is_lasting=not (before.has_failed or after.has_failed))


def _qualified(name: str) -> re.Pattern[str]:
    """Return a pattern for `std::name`, but not for `cuda::std::name`."""
    return re.compile(rf"(?<!\w::)\bstd\s*::\s*{name}\b")


def _declared_in(passages: list[Passage]) -> Counter[str]:
    return Counter(declaration.name for declaration in _functions_in(passages))


def _functions_in(passages: Iterable[Passage]) -> Iterator[DeclaredName]:
    """Yield the names that come before a parenthesis outside all classes and bodies."""
    # For each open namespace: its name, which is empty if it adds nothing to a path.
    scopes: list[str] = []
    statement: list[str] = []
    parentheses = other_braces = 0
    for path, first_line, text in passages:
        position = 0
        while True:
            match = (_TOKEN_IN_A_BODY if other_braces else _TOKEN).search(text, position)
            if match is None:
                break
            token, position = match[0], match.end()
            if other_braces:
                other_braces += (token == "{") - (token == "}")
            elif token == "{":
                scope, statement = _scope_opened_by(statement), []
                if scope is None:
                    other_braces = 1
                else:
                    scopes.append(scope)
            elif token in ("}", ";"):
                scopes = scopes[:-1] if token == "}" else scopes
                statement = []
            elif token == "(":
                if parentheses == 0 and statement and _NOT_BEFORE_A_DECLARATION.isdisjoint(statement[-2:-1]):
                    line = first_line + text.count("\n", 0, position)
                    yield DeclaredName("::".join(filter(None, scopes)), statement[-1], path, line)
                parentheses += 1
            elif token == ")":
                parentheses = max(0, parentheses - 1)
            elif parentheses == 0 and not token.startswith("#"):
                statement.append(token)


def _scope_opened_by(statement: list[str]) -> str | None:
    if statement[:2] == ["inline", "namespace"] or statement in (["extern", '"C"'], ["extern", '"C++"']):
        return ""
    if statement[:1] == ["namespace"]:
        return "".join(token for token in statement[1:] if token != "__attribute__")
    return None


def _gained_by_library(settings: Settings, older: str, newer: str) -> Places:
    """Return the functions that namespace std has only under `newer`. The first compile of a build asks for all."""
    kept = Path(settings.work, "tmp", f"gained-{older}-{newer}.json")
    with slots.one_of(f"{settings.slot_name}-gained", 1):
        if not kept.exists():
            everything = kept.with_name("library.cpp")
            everything.write_text("#include <bits/stdc++.h>\n")
            command = CompilerCommand.parse("g++", [settings.cxx, "-c", os.path.relpath(everything)])
            files.write_json(kept, {"functions": questions.ask(settings, command, _gaining, older, newer)})
    places: Places = json.loads(kept.read_bytes())["functions"]
    return places


def _gaining(settings: Settings, command: CompilerCommand, older: str, newer: str) -> Answer:
    before, after = (
        preprocess(command.adding(f"-std={each}"), str(command.source)) for each in (older, newer)
    )
    known = {each.name for each in _functions_in(before.passages()) if each.namespace == "std"}
    # A class's name comes before a parenthesis in its deduction guides.
    known.update(_KEYWORDS, re.findall(r"\b(?:class|struct) (\w+)", after.text))
    digest_of = functools.lru_cache(maxsize=None)(lambda path: _digest(_read(path)))
    gained: Places = {}
    for each in _functions_in(after.passages()):
        if each.namespace == "std" and each.name not in known and each.name[0].isalpha():
            gained.setdefault(each.name, []).append((digest_of(each.path), each.line))
    return Answer(gained, is_lasting=not (before.has_failed or after.has_failed))


def _read(path: str) -> str:
    with open(os.open(os.path.join(os.getcwd(), path), os.O_RDONLY, dir_fd=UNWATCHED), "rb") as stream:
        return os.fsdecode(stream.read())


def _digest(text: str) -> str:
    return files.digest(text)[:16]


def _copies(
    settings: Settings, command: CompilerCommand, headers: set[str], hidden: Places
) -> dict[str, str]:
    """Return a new text for each of `headers` that declares or calls a `hidden` function, by its included name."""
    searched = {os.path.realpath(each) for each in (*command.include_dirs, *settings.default_include_dirs)}
    copies = {}
    for path in sorted(headers):
        text = _renamed(_read(path), hidden)
        if text is not None:
            copies.update(
                {os.path.relpath(path, top): text for top in searched if path.startswith(f"{top}/")}
            )
    return copies


def _renamed(original: str, hidden: Places) -> str | None:
    """Return a header's text with other names for the `hidden` functions, or None if it names none."""
    text = original
    for name, places in hidden.items():
        if name not in text:
            continue
        lines = _qualified(name).sub(rf"\g<0>{_SUFFIX}", text).split("\n")
        header = _digest(original)
        for place, line in places:
            if place == header:
                lines[line - 1] = re.sub(rf"\b{name}\b", name + _SUFFIX, lines[line - 1], count=1)
        text = "\n".join(lines)
    return None if text == original else text


def _write_copies(settings: Settings, copies: dict[str, str]) -> Path:
    """Return a folder with the copies. Its name follows from them, so that the next build has the same command."""
    folder = Path(settings.work, "tmp", f"headers-{files.digest(copies)[:16]}")
    draft = files.aside(folder)
    draft.mkdir()
    for name, text in copies.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes(os.fsencode(f"#pragma GCC system_header\n#line 1\n{text}"))
    try:
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # Or else another compile has made the same.
            raise
    return folder
