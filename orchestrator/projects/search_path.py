"""The folders that a Python file adds to sys.path, worked out without running it."""

from __future__ import annotations

import ast
import os
from pathlib import Path

from orchestrator.sources.syntax import last_name

_SAME_PATH = ("abspath", "realpath", "normpath", "str", "Path", "resolve", "absolute", "as_posix", "fspath")
_ADDS = ("append", "insert", "extend", "addsitedir")


def added_folders(tree: ast.Module, file: Path, project: Path) -> list[Path]:
    """Return the project's folders that the file adds. A relative one may be meant from the top or from the file."""
    values = {"__file__": str(file)}
    helpers = set()
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and any(map(_edits_path, ast.walk(function))):
            helpers.add(function.name)
    added: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            value = _value(node.value, values)
            if value is not None:
                values[node.targets[0].id] = value
        elif isinstance(node, ast.Call) and (_edits_path(node) or last_name(node.func) in helpers):
            added += node.args[-1:]
        elif isinstance(node, (ast.Assign, ast.AugAssign)) and _edits_path(node):
            added.append(node.value)
    folders = []
    for expression in added:
        for each in _elements(expression):
            value = _value(each, values)
            for base in (project, file.parent) if value is not None else ():
                folder = Path(os.path.normpath(base / str(value)))
                if folder.is_relative_to(project) and os.path.isdir(folder):
                    folders.append(folder)
    return folders


def _edits_path(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        owner = getattr(node.func, "value", None)
        return last_name(node.func) in _ADDS and last_name(owner) in ("path", "site")
    if isinstance(node, ast.Assign):
        return isinstance(node.targets[0], ast.Attribute) and node.targets[0].attr == "path"
    return isinstance(node, ast.AugAssign) and last_name(node.target) == "path"


def _elements(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, (ast.List, ast.Tuple)):
        return node.elts
    if isinstance(node, ast.BinOp) and ast.List in (type(node.left), type(node.right)):
        return _elements(node.left) + _elements(node.right)
    return [node]


def _value(node: ast.expr, values: dict[str, str]) -> str | None:
    """Return the path that an expression of os.path or pathlib gives, or None."""
    try:
        return _evaluate(node, values)
    except (LookupError, RecursionError):
        return None


def _evaluate(node: ast.expr, values: dict[str, str]) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.Name):
        return values[node.id]
    if isinstance(node, ast.FormattedValue):
        return _evaluate(node.value, values)
    if isinstance(node, ast.JoinedStr):
        return "".join(_evaluate(part, values) for part in node.values)
    if isinstance(node, ast.BinOp):
        left, right = _evaluate(node.left, values), _evaluate(node.right, values)
        return os.path.join(left, right) if isinstance(node.op, ast.Div) else left + right
    if isinstance(node, ast.Attribute) and node.attr == "parent":
        return os.path.dirname(_evaluate(node.value, values))
    if isinstance(node, ast.Attribute) and node.attr == "pardir":
        return os.pardir
    if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Attribute):
        index = getattr(node.slice, "value", None)
        if node.value.attr == "parents" and isinstance(index, int):
            return str(Path(_evaluate(node.value.value, values)).parents[index])
    if isinstance(node, ast.Call):
        return _call(node, values)
    raise LookupError


def _call(node: ast.Call, values: dict[str, str]) -> str:
    name = last_name(node.func)
    if name in ("getcwd", "cwd"):
        return os.curdir
    arguments = [_evaluate(argument, values) for argument in node.args]
    if isinstance(node.func, ast.Attribute) and (name == "joinpath" or not arguments):
        arguments.insert(0, _evaluate(node.func.value, values))
    if name == "dirname":
        return os.path.dirname(arguments[0])
    if name in ("join", "joinpath", *_SAME_PATH):
        return os.path.normpath(os.path.join(arguments[0], *arguments[1:]))
    raise LookupError
