"""Keeping a newer C++ standard from taking over the calls of a package's own functions.

C++20's std::lerp beats a package's template of that name, with no error. So if a package declares a function whose
name the standard library has only gained with the raised standard, the library's gets another name. That is done in
copies of the headers that declare it or call it, which come first on the include path.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

from ..base import files
from ..base.watcher_calls import real_path
from ..records.settings import Settings
from . import architectures, includes
from .command import CompilerCommand
from .fixes import fixing
from .preprocessing import Passage, Preprocessed, preprocess

_TOKEN = re.compile(r"""^#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|::|[{}();=>\n]""", re.MULTILINE)
_KEYWORDS = {"requires", "explicit", "deprecated", "nodiscard"}
_NOT_BEFORE_A_DECLARATION = {"::", "=", '""'}
_SUFFIX = "_of_newer_standard"


class DeclaredName(NamedTuple):
    namespace: str
    name: str
    path: str
    line: int


def guarded(settings: Settings, older: CompilerCommand, newer: CompilerCommand) -> CompilerCommand:
    """Return `newer`, so that calls which reach the package's own functions under `older` still do."""
    source = str(newer.source)
    gained = _gained_by_library(settings, str(older.value("-std")), str(newer.value("-std")))
    own_text = includes.own_text(settings, newer)
    names = set(re.findall(r"(?<![\w.])(?<!->)(\w+)\s*[(<]", own_text)).intersection(gained)
    if not names:
        return newer
    before = preprocess(architectures.with_one_architecture(older), source)
    after = preprocess(architectures.with_one_architecture(newer), source)
    declared_before = _declared_by_package(settings, before)
    declared_after = _declared_by_package(settings, after)
    own_code = "".join(passage.text for passage in after.own_passages(settings))
    hidden = {}
    for name in sorted(names):
        # A package that names the library's function, or makes way for it, was written with it in mind.
        makes_way = declared_after[name] < declared_before[name]
        if declared_after[name] and not makes_way and not _qualified(name).search(own_code):
            hidden[name] = gained[name]
    if not hidden:
        return newer
    text = f"gets {newer.value('-std')}, and keeps its own {', '.join(hidden)}"
    fixing.report(settings, os.path.basename(source), text)
    return newer.adding_first("-I" + os.path.relpath(_write_copies(settings, newer, after.files(), hidden)))


def _qualified(name: str) -> re.Pattern[str]:
    """Return a pattern for `std::name`, but not for `cuda::std::name`."""
    return re.compile(rf"(?<!\w::)\bstd\s*::\s*{name}\b")


def _declared_by_package(settings: Settings, seen: Preprocessed) -> Counter[str]:
    return Counter(declaration.name for declaration in _functions_in(seen.own_passages(settings)))


def _functions_in(passages: Iterable[Passage]) -> Iterator[DeclaredName]:
    """Yield the names that come before a parenthesis outside all classes and bodies."""
    # For each open brace: a namespace's name, which is empty if it adds nothing to a path. Else None.
    scopes: list[str | None] = []
    statement: list[str] = []
    parentheses = 0
    for path, line, text in passages:
        for token in _TOKEN.findall(text):
            if token == "\n":
                line += 1
            elif token == "{":
                scopes.append(_scope_opened_by(statement))
                statement = []
            elif token in ("}", ";"):
                scopes = scopes[:-1] if token == "}" else scopes
                statement = []
            elif None in scopes or token.startswith("#"):
                continue
            elif token == "(":
                if parentheses == 0 and statement and _NOT_BEFORE_A_DECLARATION.isdisjoint(statement[-2:-1]):
                    yield DeclaredName("::".join(filter(None, scopes)), statement[-1], path, line)
                parentheses += 1
            elif token == ")":
                parentheses = max(0, parentheses - 1)
            elif parentheses == 0:
                statement.append(token)


def _scope_opened_by(statement: list[str]) -> str | None:
    if statement[:2] == ["inline", "namespace"] or statement in (["extern", '"C"'], ["extern", '"C++"']):
        return ""
    if statement[:1] == ["namespace"]:
        return "".join(token for token in statement[1:] if token != "__attribute__")
    return None


def _gained_by_library(settings: Settings, older: str, newer: str) -> dict[str, list[tuple[str, int]]]:
    """Return the functions that namespace std has only under `newer`, with the files and lines that declare them."""
    kept = Path(settings.work, "tmp", f"gained-{older}-{newer}.json")
    if not kept.exists():
        everything = Path(settings.work, "tmp", f"library-{os.getpid()}.cpp")
        everything.write_text("#include <bits/stdc++.h>\n")
        before, after = (
            preprocess(CompilerCommand.parse("g++", [settings.cxx, f"-std={standard}"]), str(everything))
            for standard in (older, newer)
        )
        known = {each.name for each in _functions_in(before.passages()) if each.namespace == "std"}
        # A class's name comes before a parenthesis in its deduction guides.
        known.update(_KEYWORDS, re.findall(r"\b(?:class|struct) (\w+)", after.text))
        gained: dict[str, list[tuple[str, int]]] = {}
        for each in _functions_in(after.passages()):
            if each.namespace == "std" and each.name not in known and each.name[0].isalpha():
                gained.setdefault(each.name, []).append((real_path(each.path), each.line))
        files.write_json(kept, {"functions": gained})
    places: dict[str, list[tuple[str, int]]] = json.loads(kept.read_bytes())["functions"]
    return places


def _write_copies(
    settings: Settings, command: CompilerCommand, headers: set[str], hidden: dict[str, list[tuple[str, int]]]
) -> Path:
    """Return a folder with a copy of each of `headers` that declares or calls one of the `hidden` functions."""
    searched = {os.path.realpath(each) for each in (*command.include_dirs, *settings.default_include_dirs)}
    copies = {}
    for path in sorted(headers):
        text = _renamed(path, hidden)
        if text is not None:
            copies[path] = text
    # Its name follows from its contents, so that the next build has the same command.
    folder = Path(settings.work, "tmp", f"headers-{files.digest(list(copies.values()))[:16]}")
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    for path, text in copies.items():
        for top in searched:
            if path.startswith(f"{top}/"):
                copy = draft / os.path.relpath(path, top)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(os.fsencode(f"#pragma GCC system_header\n#line 1\n{text}"))
    try:
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # Or else another compile has made the same.
            raise
    return folder


def _renamed(path: str, hidden: dict[str, list[tuple[str, int]]]) -> str | None:
    """Return the header's text with other names for the `hidden` functions, or None if it names none."""
    original = text = os.fsdecode(Path(path).read_bytes())
    for name, places in hidden.items():
        if name not in text:
            continue
        lines = _qualified(name).sub(rf"\g<0>{_SUFFIX}", text).split("\n")
        for place, line in places:
            if place == path:
                lines[line - 1] = re.sub(rf"\b{name}\b", name + _SUFFIX, lines[line - 1], count=1)
        text = "\n".join(lines)
    return None if text == original else text
