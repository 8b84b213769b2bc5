"""The scripts of a project that build extensions, whatever they are called, and the modules that they give."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.projects import finding, imports
from orchestrator.sources import file_kinds
from orchestrator.sources.metadata import distribution_in
from orchestrator.sources.syntax import assignments, last_name

_DEEPEST = 8


@dataclass(frozen=True)
class BuildScript:
    file: Path
    package: str
    """Canonical. Empty if only running it would tell."""
    extensions: frozenset[str]
    """Their full names, as far as the text gives them."""
    packages: frozenset[str]
    """The Python packages and modules beside it, if it installs any."""
    has_unnamed_extensions: bool
    uses_cuda: bool

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def stems(self) -> set[str]:
        return {name.rpartition(".")[2] for name in self.extensions}


def python_files(top: Path, folder: Path | None = None) -> Iterator[Path]:
    """Yield the project's Python files, each folder's before those below it. Tests, examples and envs are left out."""
    folder = folder or top
    if not os.access(folder, os.R_OK | os.X_OK):
        return
    inner = []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_dir(follow_symlinks=False):
                inner.append(Path(entry.path))
            elif entry.name.endswith(".py"):
                yield Path(entry.path)
    if len(folder.relative_to(top).parts) >= _DEEPEST:
        return
    for path in inner:
        if finding.is_for_use(path.name) and file_kinds.of_folder(path, False) is file_kinds.FileKind.SOURCE:
            yield from python_files(top, path)


def read(file: Path, source: bytes) -> BuildScript | None:
    """Return what the file builds, or None if it is no build script with extensions."""
    if b"setup" not in source:
        return None
    text = source.decode(errors="replace")
    if not finding.builds_extension(text):
        return None
    tree = imports.parse(source)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if file.name != "setup.py" and not any(map(_is_setup_with_extensions, calls)):
        return None
    names = list(_extension_names(tree, calls, file.parent))
    packages: set[str] = set()
    if re.search(r"\b(packages|py_modules)\b", text) or (file.parent / "pyproject.toml").exists():
        for base in (file.parent, file.parent / "src"):
            packages.update(each.parent.name for each in base.glob("*/__init__.py"))
            packages.update(
                each.stem for each in base.glob("*.py") if f'"{each.stem}"' in text.replace("'", '"')
            )
    return BuildScript(
        file=file,
        package=distribution_in(file.parent, file.name),
        extensions=frozenset(filter(None, names)),
        packages=frozenset(packages),
        has_unnamed_extensions=not names or None in names,
        uses_cuda="CUDAExtension" in text or "nvcc" in text,
    )


def _is_setup_with_extensions(call: ast.Call) -> bool:
    return last_name(call.func) == "setup" and any(each.arg == "ext_modules" for each in call.keywords)


def _extension_names(tree: ast.Module, calls: list[ast.Call], folder: Path) -> Iterator[str | None]:
    """Yield the name of each extension, or None where the script computes it."""
    constants = assignments(tree)
    for call in calls:
        if last_name(call.func) == "cythonize":
            for file in folder.rglob("*.pyx"):
                yield file.stem
        elif last_name(call.func).lower().endswith("extension"):
            given = [*call.args, *(each.value for each in call.keywords if each.arg == "name"), call][0]
            if isinstance(given, ast.Name):
                given = constants.get(given.id, given)
            if isinstance(given, ast.Constant) and isinstance(given.value, str):
                yield given.value.replace("/", ".")
            else:
                yield None
