"""Which of a project's own extensions are built, and which of its code compiles at first use.

An extension is left out only if all the evidence is against it: it is known what it gives, and nothing asks for that.
"""

from __future__ import annotations

import ast
import functools
import shlex
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Callable

from packaging.utils import canonicalize_name

from orchestrator.model.findings import Finding, mended, warning
from orchestrator.projects import build_scripts, commands, entry_points, imports
from orchestrator.projects.build_scripts import BuildScript
from orchestrator.projects.imports import Import, Reached
from orchestrator.projects.listing import Listed, shown
from orchestrator.sources.metadata import SCRIPT_SETTING
from orchestrator.sources.syntax import last_name
from orchestrator.text import first_few

_MOST_FILES_NAMED = 3
_COMPILING_CALLS = {"cpp_extension": ("load", "load_inline"), "compiler": ("SourceModule",)}


class Extensions:
    def __init__(self, project: Path, entries: Sequence[str] = ()) -> None:
        self._project = project
        self._entries = entries
        self._sources = {file: imports.read_source(file) for file in build_scripts.python_files(project)}

    def choose(
        self, listed: Collection[Listed], skips: Callable[[str, str], bool] = lambda name, path: False
    ) -> tuple[list[Listed], list[Finding]]:
        """Return the extensions to build besides what is `listed`, and a finding for each that nothing needs."""
        folders = {each.path.resolve() for each in listed if each.path} - {self._project.resolve()}
        names = {each.name for each in listed if each.path is None}
        chosen, findings = [], []
        seen: list[BuildScript] = []
        for script in self._scripts():
            folder = script.folder.resolve()
            is_listed = script.file == self._project / "setup.py" or (
                script.file.name == "setup.py" and folder in folders
            )
            is_inside_listed = not folders.isdisjoint(folder.parents)
            if is_inside_listed or any(_gives_the_same(script, other) for other in seen):
                continue
            around = {other.folder for other in seen} - {self._project}
            is_inner = not around.isdisjoint(script.folder.parents)
            seen.append(script)
            if is_listed or (is_inner and not self._is_imported(script)):
                continue
            if skips(script.package, str(script.folder if script.file.name == "setup.py" else script.file)):
                continue
            if (script.package and script.package in names) or self._is_needed(script):
                chosen.append(self._as_listed(script))
            else:
                findings.append(_left_out(script))
        return chosen, findings

    def _scripts(self) -> list[BuildScript]:
        """Return the outer ones first, and of one folder's the likeliest to be meant."""
        scripts = []
        for file, source in self._sources.items():
            if script := build_scripts.read(file, source):
                scripts.append(script)

        def rank(script: BuildScript) -> tuple[object, ...]:
            is_the_projects = script.file == self._project / "setup.py"
            is_usual = script.file.name == "setup.py"
            return (
                script.folder,
                not is_the_projects,
                not script.uses_cuda,
                not is_usual,
                len(script.file.name),
            )

        return sorted(scripts, key=rank)

    @functools.cached_property
    def _reached(self) -> Reached:
        return entry_points.reached(self._project, self._entries)

    def _is_needed(self, script: BuildScript) -> bool:
        if (script.has_unnamed_extensions and not script.packages) or not self._reached.files:
            return True
        return self._is_imported(script) or self._is_in_the_instructions(script)

    def _is_imported(self, script: BuildScript) -> bool:
        """Return whether an entry point may import it, or another file of the project cannot do without it."""
        if _is_among(script, self._reached.imports) or self._holds_any(script, self._reached.files):
            return True
        words = [word.encode() for word in (*script.stems, *script.packages, script.folder.name)]
        others = []
        for file, source in self._sources.items():
            if not self._holds_any(script, [file]) and any(word in source for word in words):
                others.append(file)
        # A configuration file may have these imported, which no entry point shows.
        reached = imports.follow(self._project, others)
        return _is_among(script, [each for each in reached.imports if not each.optional])

    def _holds_any(self, script: BuildScript, files: Iterable[Path]) -> bool:
        return script.folder != self._project and any(file.is_relative_to(script.folder) for file in files)

    @functools.cached_property
    def _commands(self) -> list[commands.Command]:
        return commands.common_commands(self._project)

    def _is_in_the_instructions(self, script: BuildScript) -> bool:
        for command in self._commands:
            if command.words[0] not in ("python", "pip", "sh", "bash") and not command.words[0].endswith(
                ".sh"
            ):
                continue
            for path in filter(None, map(command.path, command.words)):
                folder = path.parent if path.suffix == ".sh" else path
                if path == script.file or (folder == script.folder and folder != self._project):
                    return True
        return False

    def _as_listed(self, script: BuildScript) -> Listed:
        settings: dict[str, tuple[str, ...]] = {}
        name = script.package
        if script.file.name != "setup.py":
            settings[SCRIPT_SETTING] = (script.file.name,)
            # Lines without a name are known by their folder, which two scripts may share.
            name = name or canonicalize_name(shown(script.file))
        return Listed(
            shown(script.file),
            name=name,
            source=str(script.folder),
            config_settings=settings,
            editable=self._is_hidden_by_the_checkout(script),
        )

    def _is_hidden_by_the_checkout(self, script: BuildScript) -> bool:
        """Return whether the project imports the checkout's copy of a package that the script would install."""
        packages = {script.folder / name for name in script.packages}
        for each in self._reached.imports:
            if each.folder and packages & {each.folder, *each.folder.parents} and _is_among(script, [each]):
                return True
        return False

    def first_use(self) -> list[Finding]:
        """Return a warning if the project calls a compiler when it runs."""
        places = []
        for file, source in self._sources.items():
            if line := _line_that_compiles(source):
                places.append(f"{shown(file)}:{line}")
        if not places:
            return []
        found = f"the project compiles code at first use: {first_few(places, _MOST_FILES_NAMED)}"
        fix = 'Your own jobs need nvcc and a C++ compiler. Start them with: eval "$(hpcbuild env)"'
        return [warning("compiles-at-first-use", found, fix=fix)]


def _gives_the_same(script: BuildScript, other: BuildScript) -> bool:
    """Return whether the two are alternatives, such as one for Windows and one for Linux."""
    if not script.folder.is_relative_to(other.folder):
        return False
    is_namesake = bool(script.package) and script.package == other.package
    return is_namesake or (bool(script.extensions) and script.extensions <= other.extensions)


def _is_among(script: BuildScript, found: Iterable[Import]) -> bool:
    tops = {*script.packages, *(name.partition(".")[0] for name in script.extensions)}
    for each in found:
        if each.folder is None and each.top in tops:
            return True
        is_beside = each.folder is not None and each.folder.is_relative_to(script.folder)
        if is_beside and not script.stems.isdisjoint([*each.module.split("."), *each.names]):
            return True
    return False


def script_of(listed: Listed) -> str:
    return listed.config_settings.get(SCRIPT_SETTING, ("setup.py",))[0]


def submit_command(folder: Path, script: str) -> str:
    words = ["hpcbuild", "submit", str(folder)]
    if script != "setup.py":
        words += ["-C", f"{SCRIPT_SETTING}={script}"]
    return shlex.join(words)


def _left_out(script: BuildScript) -> Finding:
    found = (
        f"nothing that the project starts imports {', '.join(sorted(script.extensions or script.packages))}"
    )
    fix = f"{shown(script.file)} is not built. To add it: {submit_command(script.folder, script.file.name)}"
    return mended("extension-left-out", found, "", fix)


def _line_that_compiles(source: bytes) -> int | None:
    if b"cpp_extension" not in source and b"SourceModule" not in source:
        return None
    nodes = list(ast.walk(imports.parse(source)))
    modules, functions = {name: name for name in _COMPILING_CALLS}, set()
    for node in nodes:
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        origin = (getattr(node, "module", None) or "").rpartition(".")[2]
        for alias in node.names:
            name = alias.name.rpartition(".")[2]
            if name in _COMPILING_CALLS.get(origin, ()):
                functions.add(alias.asname or name)
            elif name in _COMPILING_CALLS:
                modules[alias.asname or name] = name
    for node in nodes:
        if not isinstance(node, ast.Call):
            continue
        if isinstance(node.func, ast.Name) and node.func.id in functions:
            return node.lineno
        if isinstance(node.func, ast.Attribute):
            owner = last_name(node.func.value)
            if owner in modules and node.func.attr in _COMPILING_CALLS[modules[owner]]:
                return node.lineno
    return None
