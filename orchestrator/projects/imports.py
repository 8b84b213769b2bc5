"""Following a project's imports from its entry points, by reading only.

This proposes: it decides no condition. `payload/starts/` confirms, in the env.
"""

from __future__ import annotations

import ast
import functools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from orchestrator.projects import search_path
from orchestrator.projects.listing import shown
from orchestrator.sources import syntax

_LARGEST_FILE = 5_000_000
_IMPORT_FUNCTIONS = ("import_module", "__import__")


@dataclass(frozen=True)
class Import:
    """An import that no Python file of the project answers: another package, the standard library or an extension."""

    module: str
    """In full, also if the import is relative."""
    names: tuple[str, ...]
    """What follows `from module import`."""
    file: Path
    line: int
    optional: bool
    """Whether the script may start without it: it is reached only through a `try`, an `if` or a function."""
    folder: Path | None = None
    """The project's own package that lacks it, as with an extension that is not built yet."""

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    @property
    def place(self) -> str:
        return f"{shown(self.file)}:{self.line}"


class Reached(NamedTuple):
    files: set[Path]
    """The project's own."""
    imports: list[Import]


class _Statement(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]
    line: int
    optional: bool
    only_as_script: bool = False


class _Parsed(NamedTuple):
    statements: list[_Statement]
    folders: list[Path]
    """What the file adds to sys.path."""


def follow(project: Path, scripts: Iterable[Path], python_path: Sequence[Path] = ()) -> Reached:
    """Return what these files of the project import, directly or not. Each file is read once."""
    reader = _Reader(project)
    # Scripts of one folder search the same path, so they share the walk.
    by_folder: dict[Path, list[Path]] = {}
    for script in scripts:
        by_folder.setdefault(script.parent, []).append(script)
    for folder, neighbours in by_folder.items():
        reader.walk(neighbours, list(dict.fromkeys([folder, *python_path, project, project / "src"])))
    return Reached(reader.files, list(reader.imports.values()))


class _Reader:
    def __init__(self, project: Path) -> None:
        self.files: set[Path] = set()
        self.imports: dict[tuple[Path, int, str], Import] = {}
        self._project = project
        # Remembered by this reader alone, since a submodule may be fetched before the next.
        self._parse = functools.cache(_parse)
        self._words = functools.cache(_words)
        self._listing = functools.cache(_listing)

    def walk(self, scripts: Sequence[Path], path: list[Path]) -> None:
        files, imports = self._reach(scripts, path)
        # A module such as _init_paths.py extends the path for imports that were read before it.
        while added := _added_folders(files.values(), path):
            path = [*path, *added]
            files, imports = self._reach(scripts, path)
        self.files.update(files)
        for found in imports:
            key = (found.file, found.line, found.module)
            if key not in self.imports or not found.optional:
                self.imports[key] = found

    def _reach(self, scripts: Sequence[Path], path: list[Path]) -> tuple[dict[Path, _Parsed], list[Import]]:
        files: dict[Path, _Parsed] = {}
        imports: list[Import] = []
        required, optional = deque(scripts), deque[Path]()
        # What is required comes first, so that a file is optional only if every way to it is.
        while required or optional:
            is_optional = not required
            file = (required or optional).popleft()
            if file in files:
                continue
            files[file] = self._parse(file, self._project)
            for statement in files[file].statements:
                if is_optional or (statement.only_as_script and file not in scripts):
                    statement = statement._replace(optional=True)
                modules, unanswered = self._resolve(file, statement, path)
                (optional if statement.optional else required).extend(modules)
                imports += unanswered
        return files, imports

    def _resolve(
        self, file: Path, statement: _Statement, path: list[Path]
    ) -> tuple[list[Path], list[Import]]:
        """Return the project's files that the statement imports, and what it asks for that the project lacks."""
        parts = statement.module.split(".") if statement.module else []
        folders, prefix, files = path, [], []
        if statement.level:
            if statement.level > len(file.parents):
                return [], []
            folders = [file.parents[statement.level - 1]]
            prefix = self._package_name(folders[0])
            files = self._find("__init__", folders)[0]
        module = ".".join([*prefix, *parts])
        missing = Import(module, statement.names, file, statement.line, statement.optional)
        for part in parts:
            found, inner = self._find(part, folders)
            if not found and not inner:
                # A folder with no __init__.py, such as wandb/ or datasets/, hides no installed package.
                if not files and not statement.level:
                    return [], [missing]
                return files, [replace(missing, folder=folders[0] if folders else files[-1].parent)]
            files, folders = files + found, inner
        unanswered = []
        for name in statement.names:
            found, inner = self._find(name, folders)
            files = files + found
            is_answered = found or inner or name == "*"
            if folders and not is_answered and not self._binds(folders[0], name, file):
                unanswered.append(replace(missing, module=f"{module}.{name}", names=(), folder=folders[0]))
        if not files and not statement.level and not self._holds_python(folders, statement.names):
            return [], [missing]
        return files, unanswered

    def _binds(self, package: Path, name: str, importer: Path) -> bool:
        """Return whether the package's __init__.py mentions the name, so that it need not be a submodule."""
        file = package / "__init__.py"
        is_private = name.startswith("_") and not name.endswith("__")
        if file == importer or is_private:
            return False
        return name in self._words(file) or "import *" in self._words(file)

    def _holds_python(self, folders: list[Path], names: tuple[str, ...]) -> bool:
        """Return whether a plain `import folder` may mean these folders, which have no __init__.py."""
        return not names and any(name.endswith(".py") for each in folders for name in self._listing(each))

    def _find(self, name: str, folders: list[Path]) -> tuple[list[Path], list[Path]]:
        """Return the module's file, if it has one, and the folders of its submodules."""
        portions = []
        for folder in folders:
            listing = self._listing(folder)
            if name in listing and "__init__.py" in self._listing(folder / name):
                return [folder / name / "__init__.py"], [folder / name]
            if f"{name}.py" in listing:
                return [folder / f"{name}.py"], []
            if name in listing and self._listing(folder / name):
                portions.append(folder / name)
        return [], portions

    def _package_name(self, folder: Path) -> list[str]:
        if not folder.is_relative_to(self._project):
            return [folder.name]
        return list(folder.relative_to(self._project).parts)


def _added_folders(files: Iterable[_Parsed], path: list[Path]) -> list[Path]:
    added = []
    for parsed in files:
        added += parsed.folders
    return [folder for folder in dict.fromkeys(added) if folder not in path]


def _listing(folder: Path) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _words(file: Path) -> frozenset[str]:
    return frozenset(re.findall(r"\w+|import \*", read_source(file).decode(errors="replace")))


def _parse(file: Path, project: Path) -> _Parsed:
    source = read_source(file)
    tree = parse(source)
    folders = []
    if b"sys.path" in source or b"addsitedir" in source:
        folders = search_path.added_folders(tree, file, project)
    statements = list(_statements(tree.body, optional=False))
    if b"import_module" in source or b"__import__" in source:
        statements += _imports_by_call(tree)
    return _Parsed(statements, folders)


def first_names(file: Path) -> set[str]:
    """Return the first part of each module's name that the file itself imports."""
    statements = _statements(parse(read_source(file)).body, optional=False)
    return {statement.module.partition(".")[0] for statement in statements}


def read_source(file: Path) -> bytes:
    try:
        if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
            return file.read_bytes()
    except OSError:
        pass  # The proof reports it, if a script needs the file.
    return b""


def parse(source: bytes) -> ast.Module:
    """Return the file's tree. Of one that is written for another Python, return its one-line imports."""
    if tree := syntax.parse(source):
        return tree
    body: list[ast.stmt] = []
    for number, line in enumerate(source.decode(errors="replace").splitlines()):
        text = line.partition("#")[0].strip()
        if not text.startswith(("import ", "from ")):
            continue
        if text.endswith(("(", ",", "\\")):
            text = text.partition(" import")[0] + " import *"
        if found := syntax.parse(f"if indented: {text}" if line[0].isspace() else text):
            body += ast.increment_lineno(found, number).body
    return ast.Module(body, [])


def _statements(body: Iterable[ast.AST], optional: bool) -> Iterator[_Statement]:
    for node in body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield _Statement(alias.name, 0, (), node.lineno, optional)
        elif isinstance(node, ast.ImportFrom):
            names = tuple(alias.name for alias in node.names)
            yield _Statement(node.module or "", node.level, names, node.lineno, optional)
        elif isinstance(node, ast.If) and _mentions(node.test, "TYPE_CHECKING"):
            yield from _statements(node.orelse, optional)
        elif isinstance(node, ast.If) and _mentions(node.test, "__name__"):
            for statement in _statements(node.body, optional):
                yield statement._replace(only_as_script=True)
            yield from _statements(node.orelse, True)
        elif isinstance(node, ast.Try):
            # A handler that only gives up, perhaps with advice, makes nothing optional.
            yield from _statements(node.body, optional or not all(map(_gives_up, node.handlers)))
            yield from _statements([*node.handlers, *node.orelse], True)
            yield from _statements(node.finalbody, optional)
        elif isinstance(node, (ast.ClassDef, ast.With)):
            yield from _statements(node.body, optional)
        else:
            for block in ("body", "orelse", "handlers", "cases"):
                yield from _statements(getattr(node, block, ()), True)


def _mentions(test: ast.expr, name: str) -> bool:
    if isinstance(test, ast.Compare):
        test = test.left
    return syntax.last_name(test) == name


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return _mentions(last.value.func, "exit")
    return isinstance(last, ast.Raise)


def _imports_by_call(tree: ast.Module) -> Iterator[_Statement]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and any(_mentions(node.func, name) for name in _IMPORT_FUNCTIONS):
            name = node.args[0].value if node.args and isinstance(node.args[0], ast.Constant) else None
            if isinstance(name, str) and all(part.isidentifier() for part in name.split(".")):
                yield _Statement(name, 0, (), node.lineno, True)
