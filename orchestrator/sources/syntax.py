"""Reading Python code without running it."""

from __future__ import annotations

import ast
import warnings


def parse(source: str | bytes) -> ast.Module | None:
    """Return the tree, or None if this Python cannot read the code."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def last_name(node: ast.AST | None) -> str:
    """Return `c` for `a.b.c` and for `c`. Any other expression has no name."""
    return str(getattr(node, "attr", "") or getattr(node, "id", ""))


def assignments(tree: ast.Module) -> dict[str, ast.expr]:
    """Return what the module's top level last assigns to each name."""
    values = {}
    for node in tree.body:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                if isinstance(target, ast.Name):
                    values[target.id] = node.value
    return values
