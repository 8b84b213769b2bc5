"""Telling a pure-Python package that merely carries CUDA files from one whose build left its kernels out."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from orchestrator.model.findings import Finding, error, routine, warning
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.base import wheels
from orchestrator.sources.metadata import PLAIN_BACKENDS

# The ways in which the plain backends compile, or run a package's own code.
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


def without_gpu_code(project: Project, wheel: Path) -> list[Finding]:
    """Return an error if a source with CUDA files gives a wheel that neither compiles nor ships them.

    Such a build may have missed the GPU and left its kernels out, unless there is proof of the contrary.
    """
    if not (project.source.has_cuda_files and project.recipe.architectures.compiled):
        return []
    if not project.recipe.origin and any(name.endswith(".cu") for name in wheels.members(wheel)):
        return [
            warning(
                "pycuda-runtime-compile",
                f"{project.recipe.name} ships its CUDA files, to compile them at first use",
                fix='Your own jobs need nvcc and a C++ compiler. Start them with: eval "$(hpcbuild env)"',
            )
        ]
    if not project.recipe.origin and is_meant_to_be_pure(project.source):
        found = f"{project.recipe.name} has CUDA files, but is pure Python by its authors' choice"
        return [routine("built-without-cuda", found, "They are not compiled.")]
    options = re.findall(r"""["'](--[\w-]+)["'] +in +sys\.argv""", project.source.build_file("setup.py"))
    switch = f"--build-option={options[0]}" if options else "--set NAME=VALUE or --build-option ARG"
    fix = f"Turn its kernels on with the package's own switch: {switch}\n"
    fix += "If none is meant to be built, say `architectures: {compiled: no}` in a recipe."
    return [
        error(
            "built-without-cuda",
            f"{project.recipe.name} has CUDA files, but its build compiles none",
            "GPU code",
            fix,
        )
    ]


def is_meant_to_be_pure(source: Source) -> bool:
    """Return whether the authors published it so, or its build has no step that could compile."""
    if source.is_pure:
        return True
    if source.backend_path or source.backend.partition(".")[0] not in PLAIN_BACKENDS:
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
