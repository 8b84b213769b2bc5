"""Importing a package under check. Each function here runs in a process of its own."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..base.environment import canonical
from ..base.failure import StepError
from ..records.places import is_below
from . import modules
from .startup import StagedEnv, Subject

# As a word of its own, and not as part of a name such as ops_cuda or of a path.
_NAMES_THE_GPU = re.compile(r"(?<![\w/.])(?:cuda|gpu|nvidia|driver|cuinit)", re.IGNORECASE)
_FAULTS_OF_THE_CODE = (ImportError, SyntaxError, AttributeError, NameError, TypeError, FileNotFoundError)


def import_package(env: StagedEnv, subject: Subject) -> dict[str, str] | None:
    """Import the Python modules, and return the stray ones with their errors. None if that needs a GPU."""
    _refuse_shadowed(env, subject)
    if not (env.on_gpu or subject.imports_without_gpu):
        return None
    opened = _watch_ctypes()
    try:
        strays = import_python_modules(subject)
    except Exception as error:
        if env.on_gpu or not lacks_gpu(error):
            raise
        return None
    for name, loaded in list(sys.modules.items()):
        file = getattr(loaded, "__dict__", {}).get("__file__")
        if isinstance(file, str) and is_below(file, env.leaving):
            raise StepError("check-failed", f"{subject.name} imports {name}, which only the old version has")
    if not subject.has_listed_imports:
        _refuse_misnamed_extensions(subject, opened)
    return strays


def import_extension(env: StagedEnv, subject: Subject, name: str, after_the_package: bool) -> bool:
    """Import a top-level extension module. Return False if that needs a GPU, and there is none here."""
    if not (env.on_gpu or subject.imports_without_gpu):
        return False
    opened = _watch_ctypes()
    try:
        if after_the_package:
            import_python_modules(subject)
        if os.path.realpath(subject.extensions[name]) not in opened:
            importlib.import_module(name)
    except Exception as error:
        if env.on_gpu or not lacks_gpu(error):
            raise
        return False
    return True


def import_python_modules(subject: Subject) -> dict[str, str]:
    """Import the subject's Python modules. Return the error of each that is stray."""
    strays = {}
    for module in subject.modules:
        try:
            importlib.import_module(module)
        except (ImportError, ValueError) as error:
            if not _is_stray(subject, module, error):
                raise
            strays[module] = str(error)
    return strays


def _is_stray(subject: Subject, module: str, error: Exception) -> bool:
    """Return whether `error` shows that `module` belongs to the project around the package.

    `find_packages()` sweeps such folders into a wheel. The project imports its own copy, under a longer name.
    """
    names = {name.partition(".")[0] for name in (*subject.modules, *subject.extensions)}
    namesakes = {name for name in names if canonical(name) == canonical(subject.name)}
    if subject.has_listed_imports or module.partition(".")[0] in namesakes:
        return False
    # Before Python 3.9 this is a ValueError.
    if str(error).startswith("attempted relative import"):
        return bool(namesakes or subject.extensions)
    if not namesakes or not isinstance(error, ModuleNotFoundError):
        return False
    is_in_no_package = "." in module
    return is_in_no_package or str(error.name).split(".")[0] not in names


def lacks_gpu(error: Exception) -> bool:
    message = str(error)
    if "libcuda.so" in message:
        return True
    if isinstance(error, _FAULTS_OF_THE_CODE) or ".so" in message:
        return False
    return _NAMES_THE_GPU.search(message) is not None


def _refuse_shadowed(env: StagedEnv, subject: Subject) -> None:
    places = [env.staged, *env.leaving, *filter(None, [subject.checkout])]
    if subject.is_without_files:
        places.append(env.site_packages)
    for module in (*subject.modules, *subject.extensions):
        found = importlib.util.find_spec(module.partition(".")[0])
        if found and found.has_location and not is_below(str(found.origin), places):
            message = f"Python would import {module} from {found.origin}, and not the copy in the env"
            raise StepError("install-shadowed", message)


def _refuse_misnamed_extensions(subject: Subject, opened: set[str]) -> None:
    """Fail for an extension that Python cannot import, even if the package hides that or imports it later."""
    for library in map(Path, subject.libraries):
        if os.path.realpath(library) in opened or not modules.is_extension(library):
            continue
        if not modules.has_init_function(library):
            name = modules.module_name(library)
            message = f"{library.name} cannot be imported: it has no PyInit_{name}, so its source names it otherwise"
            raise StepError("check-failed", message)


def _watch_ctypes() -> set[str]:
    """Return a set that gains each library that is opened by its path, as `torch.ops.load_library` does."""
    opened: set[str] = set()
    open_library = ctypes.CDLL.__init__

    def noting(library: ctypes.CDLL, name: Any, *arguments: Any, **options: Any) -> None:
        open_library(library, name, *arguments, **options)
        if name:
            opened.add(os.path.realpath(os.fsdecode(name)))

    ctypes.CDLL.__init__ = noting  # type: ignore[method-assign,assignment]
    return opened
