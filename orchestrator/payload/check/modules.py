"""Which modules a wheel offers to Python."""

from __future__ import annotations

import os
import re
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from ..base import wheels

# Importing these would run a test suite or a script.
_NOT_THE_PACKAGE = {"test", "tests", "docs", "examples", "benchmarks", "scripts", "setup", "conftest"}
_DATA_FOLDER = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")


def outermost_modules(wheel: Path) -> list[str]:
    """Return the wheel's outermost Python packages and modules, apart from stray ones such as `tests`."""
    paths = _installed_paths(wheel)
    packages = {path.parent for path in paths if path.name == "__init__.py"}
    modules = {package.parts for package in packages if packages.isdisjoint(package.parents)}
    modules |= {(path.stem,) for path in paths if len(path.parts) == 1 and path.suffix == ".py"}
    usable = (parts for parts in modules if parts and all(part.isidentifier() for part in parts))
    return sorted(".".join(parts) for parts in usable if _NOT_THE_PACKAGE.isdisjoint(parts))


def top_level_extensions(wheel: Path, staged: Path) -> dict[str, str]:
    """Return the name and the staged file of each extension module that lies in no folder."""
    extensions = {}
    for path in _installed_paths(wheel):
        if len(path.parts) == 1 and is_extension(staged / path):
            extensions[module_name(path)] = str(staged / path)
    return extensions


def is_extension(binary: Path) -> bool:
    """Return whether `binary` is meant to be imported. Libraries of torch operators often are not."""
    name = module_name(binary)
    if binary.name[len(name) :] not in EXTENSION_SUFFIXES or not name.isidentifier() or not binary.is_file():
        return False
    if name.startswith(("lib", "__init__")):
        return has_init_function(binary)
    return b"PyInit_" in binary.read_bytes()


def has_init_function(binary: Path) -> bool:
    """Return whether `binary` has the function that Python calls to import it under its file's name."""
    return b"PyInit_" + os.fsencode(module_name(binary)) + b"\0" in binary.read_bytes()


def module_name(binary: Path) -> str:
    return binary.name.partition(".")[0]


def _installed_paths(wheel: Path) -> list[Path]:
    return [Path(_DATA_FOLDER.sub("", name)) for name in wheels.members(wheel)]
