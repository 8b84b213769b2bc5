"""The commands that a project installs, like `toy-train = toy.cli:train`."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.projects.imports import parse, read_source

# pyproject.toml, setup.cfg and setup.py differ only in where the quotes are.
_DECLARATION = re.compile(r"""(?<![\w-])([\w-]+)["']? ?= ?["']?([A-Za-z_][\w.]*):(\w+)""")


class ConsoleScript(NamedTuple):
    module: str
    function: str


def declared(project: Path) -> dict[str, ConsoleScript]:
    scripts = {}
    for name in ("setup.py", "setup.cfg", "pyproject.toml"):
        for command, module, function in _DECLARATION.findall(
            read_source(project / name).decode(errors="replace")
        ):
            scripts[command] = ConsoleScript(module, function)
    return scripts


def launched_by(file: Path, function: str, project: Path) -> list[str]:
    """Return the project's scripts that a function names in a list, as it would to start a process."""
    words = []
    for definition in parse(read_source(file)).body:
        if isinstance(definition, ast.FunctionDef) and definition.name == function:
            for node in ast.walk(definition):
                if isinstance(node, ast.List):
                    words += [str(item.value) for item in node.elts if isinstance(item, ast.Constant)]
    scripts = [os.path.normpath(word) for word in words if word.endswith(".py")]
    return [each for each in scripts if not each.startswith(("/", "..")) and os.path.isfile(project / each)]
