"""Finding a header that an extension includes and that lies in none of its include folders."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from pathlib import Path
from typing import Any

from ..records.events import MissingHeader
from ..records.fixes import known_fixes
from ..records.places import is_below
from ..records.settings import Settings

_PATIENCE_SECONDS = 10
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_INCLUDE_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter", "--include-path", "--system-include")
# With these, the compiler may see other macros or folders than are passed on here.
_UNREAD_OPTIONS = ("@", "-Wp", "-include", "-imacros", "-iprefix", "--options-file", "--sysroot")


def absent_folders(settings: Settings, extension: Any, shared: list[str]) -> list[str]:
    """Return the include folders that do not exist, or are empty as a submodule is before it is fetched."""
    # torch and setuptools add folders of their own that have long been gone.
    not_the_builds = [settings.prefix, f"{settings.work}/cuda", *settings.import_folders, *settings.links]
    absent = []
    for folder in _include_folders(extension, shared):
        if not any(Path(folder).glob("*")) and not is_below(os.path.realpath(folder), not_the_builds):
            absent.append(folder)
    return absent


def find(settings: Settings, extension: Any, shared: list[str]) -> MissingHeader | None:
    """Ask the preprocessor, but only if a folder is absent. Many builds name one that they do not need."""
    absent = absent_folders(settings, extension, shared)
    if not (absent and settings.cxx) or any(
        word.startswith(_UNREAD_OPTIONS) for word in _arguments(extension)
    ):
        return None
    toolkit = f"{settings.work}/cuda/include"
    folders = [*_include_folders(extension, shared), toolkit, f"{toolkit}/cccl"]
    words = [settings.cxx, "-M", "-MG", "-w", *(f"-I{folder}" for folder in folders)]
    for name, *values in extension.define_macros:
        words.append("=".join([f"-D{name}", *(str(value) for value in values if value is not None)]))
    words += [word for word in _arguments(extension) if word[:2] in ("-D", "-U") and word[2:]]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for source in map(os.fspath, extension.sources):
        if time.monotonic() > deadline:
            break
        language = ["-x", "c"] if source.endswith(".c") else ["-x", "c++", "-std=c++17"]
        if source.endswith(".cu"):
            language.append("-D__CUDACC__")
        rule = subprocess.run([*words, *language, source], capture_output=True).stdout
        for header in _prerequisites(os.fsdecode(rule)):
            if not os.path.exists(header) and not _may_be_supplied(settings, header):
                return MissingHeader(
                    os.path.relpath(source), header, [_shown(settings, each) for each in absent]
                )
    return None


def _arguments(extension: Any) -> list[str]:
    given = getattr(extension, "extra_compile_args", None) or []
    if isinstance(given, dict):
        given = [word for words in given.values() for word in words or []]
    exported = " ".join(os.environ.get(name, "") for name in _FLAG_VARIABLES)
    return [*map(str, given), *exported.split()]


def _include_folders(extension: Any, shared: list[str]) -> list[str]:
    folders = [str(folder) for folder in (*getattr(extension, "include_dirs", ()), *shared)]
    words = iter(_arguments(extension))
    for word in words:
        for option in _INCLUDE_OPTIONS:
            if word.startswith(option):
                folders.append(word[len(option) :].lstrip("= ") or next(words, ""))
    return folders


def _prerequisites(rule: str) -> list[str]:
    try:
        return shlex.split(rule.replace("\\\n", " ").replace("$$", "$").partition(":")[2])
    except ValueError:  # A quote in a path.
        return []


def _may_be_supplied(settings: Settings, header: str) -> bool:
    """Return whether a source fix replaces it, or the source has it where the build's own code may look."""
    if any(
        os.path.exists(os.path.join(folder, header)) for folder, _, _ in os.walk(f"{settings.work}/source")
    ):
        return True
    return any(header in fix.headers for fix in known_fixes(settings.work))


def _shown(settings: Settings, folder: str) -> str:
    """Return a folder of the source relative to setup.py, and any other as it is."""
    return os.path.relpath(folder) if os.path.abspath(folder).startswith(f"{settings.work}/") else folder
