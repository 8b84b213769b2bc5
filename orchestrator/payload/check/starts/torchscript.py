"""Compiling a project's TorchScript, as its import would. That runs nothing, and fails if a package has changed."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import textwrap
import types
from typing import Any, Callable

from .calls import UNKNOWN
from .finding import Importer

_PLACE = re.compile(r'  File "([^"]+)", line .*<--- HERE', re.DOTALL)
# A call that was not made may have loaded an operator, or made a name.
_MAY_BE_THE_PROOFS_FAULT = re.compile(r"undefined value|\btorch\.(ops|classes)\b")


def is_script(function: Any) -> bool:
    return function is getattr(sys.modules.get("torch.jit"), "script", object())


def is_marker(function: Any) -> bool:
    """Return whether a call only tells TorchScript how to treat a function, as `torch.jit.ignore` does."""
    return type(function) is types.FunctionType and function.__module__ == "torch._jit_internal"


def compiler(importer: Importer) -> Callable[..., Any]:
    """Return a `torch.jit.script` that raises only errors which a real start would have too."""

    def script(value: Any = UNKNOWN, *arguments: Any, **options: Any) -> Any:
        if not isinstance(value, (types.FunctionType, type)):
            return UNKNOWN
        try:
            # A class's names are looked up in the caller's frame.
            return sys.modules["torch.jit"].script(value, _frames_up=1)
        except Exception as error:
            place = _PLACE.search(str(error))
            file = place[1] if place else ""
            is_of_a_package = bool(file) and not importer.is_own(file)
            is_doubtful = not file or _MAY_BE_THE_PROOFS_FAULT.search(str(error))
            if not is_of_a_package and (is_doubtful or not _is_known(value, importer, set())):
                return UNKNOWN
            vars(error)["unscriptable_file"] = file
            raise

    return script


def unscriptable_file(error: BaseException) -> str:
    """Return the file whose code TorchScript could not compile. Empty for any other error."""
    return str(vars(error).get("unscriptable_file", ""))


def _is_known(value: Any, importer: Importer, seen: set[int]) -> bool:
    """Return whether a function or class of the project, and all that it names, is as in a real start."""
    if value is UNKNOWN:
        return False
    if not isinstance(value, (types.FunctionType, type)) or id(value) in seen:
        return True
    seen.add(id(value))
    names = getattr(sys.modules.get(value.__module__), "__dict__", {})
    if not importer.is_own(names.get("__file__") or "<built in>"):
        return True
    try:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    except (OSError, SyntaxError):
        return False
    decorators = [_value_of(each, names) for each in getattr(definition, "decorator_list", ())]
    if isinstance(value, type) and not all(map(is_script, decorators)):
        return False  # They were not applied.
    named = [_value_of(node, names) for node in ast.walk(definition)]
    named += getattr(value, "__defaults__", None) or ()
    return all(_is_known(each, importer, seen) for each in named)


def _value_of(node: ast.AST, names: dict[str, Any]) -> Any:
    """Return what a name, or a name in a module, stands for. None for anything else."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute):
        holder = _value_of(node.value, names)
        return vars(holder).get(node.attr) if isinstance(holder, types.ModuleType) else None
    return None
