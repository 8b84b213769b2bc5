"""Telling a pure-Python package that merely carries CUDA files from one whose build left its kernels out."""

from __future__ import annotations

import ast
import re

from orchestrator.model.source import Source

_PLAIN_BACKENDS = ("setuptools", "flit_core", "hatchling", "poetry", "uv_build")
# The ways in which those backends compile, or run a package's own code.
_BUILD_STEPS = re.compile(r"ext[_-]modules|cmdclass|distclass|cffi_modules|hooks|\bbuild\s*=|poetry\.build\]")
# With these, a setup.py can read its version and its README.
_PLAIN_IMPORTS = {
    "__future__",
    "setuptools",
    "distutils",
    "os",
    "sys",
    "io",
    "re",
    "codecs",
    "pathlib",
    "glob",
}


def is_meant_to_be_pure(source: Source) -> bool:
    """Return whether the authors published it so, or its build has no step that could compile."""
    if source.is_pure:
        return True
    if source.backend_path or source.backend.partition(".")[0] not in _PLAIN_BACKENDS:
        return False
    setup = source.build_file("setup.py")
    if _BUILD_STEPS.search(setup + source.build_file("pyproject.toml")) or "nvcc" in setup:
        return False
    try:
        return _imports(setup) <= _PLAIN_IMPORTS
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _imports(code: str) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.add(node.module or ".")
    return {name.partition(".")[0] for name in names}
