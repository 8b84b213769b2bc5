"""Noting the variables, modules, files and programs that a build's Python code uses.

This runs inside every Python that the build starts.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import importlib.util
import io
import os
import pathlib
import re
import shutil
import subprocess
import sys
from types import FrameType
from typing import Any, Callable, Iterator

from ..records import events
from ..records.inputs import SYSTEM_FOLDERS, is_below
from ..records.settings import Settings
from .downloads import Downloads

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__))
# Their own versions stand for whatever they import.
_SELF_CONTAINED = {"torch", "pip", "setuptools", "pkg_resources", "distutils", "_distutils_hack", "wheel"}
# Modules that only pass a question on from their caller.
_RELAYS = {"os", "collections.abc", "_collections_abc", "posixpath", "collections", "string"}
_NOT_INPUTS = (*SYSTEM_FOLDERS, "/proc", "/sys", "/dev", "/etc", "/run")
# The key covers the compilers. The others drive a build without deciding its result.
_DRIVERS = re.compile(r"nvcc|g?cc|[gc]\+\+|ninja|cmake|git|ccache|which|python[\d.]*|pip[\d.]*")
_READS_SCRIPTS = re.compile(r"c?make|gmake|(ba|da|z)?sh|configure|.*\.sh")
_SCRIPT_FILE = re.compile(r"(GNU)?[Mm]akefile.*|CMakeLists\.txt|configure|.*\.(mk|sh|cmake)")
_SHELL_VARIABLE = re.compile(r"(?:\$[({]?|\bifn?def[ \t]+)([A-Za-z_]\w*)")
_CMAKE_VARIABLE = re.compile(r"ENV\{(\w+)\}")
_READ_BY_CMAKE = ("CMAKE_PREFIX_PATH", "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE", "PKG_CONFIG_PATH")


def variables_in_scripts(tree: str, cmake_only: bool = False) -> set[str]:
    """Return the variables that the tree's make, cmake and shell files name.

    make and shells copy all variables when they start, so watching them would tell nothing.
    """
    names: set[str] = set()
    for folder, folders, file_names in os.walk(tree):
        folders[:] = [name for name in folders if name != ".git"]
        for name in filter(_SCRIPT_FILE.fullmatch, file_names):
            path = pathlib.Path(folder, name)
            text = path.read_text("utf-8", "replace") if path.is_file() else ""
            if name.endswith((".txt", ".cmake")):
                names.update(_CMAKE_VARIABLE.findall(text), _READ_BY_CMAKE)
            elif not cmake_only:
                names.update(_SHELL_VARIABLE.findall(text))
    return names


def _top(module: str) -> str:
    return module.partition(".")[0]


def _file_of(frame: FrameType) -> str:
    # setuptools runs setup.py with exec(), so its code has no file name, but its globals do.
    path = frame.f_globals.get("__file__")
    return os.path.abspath(path) if isinstance(path, str) else ""


def _is_standard(path: str) -> bool:
    return is_below(path, [_STANDARD_LIBRARY]) and "-packages/" not in path


class Watcher:
    def __init__(self, settings: Settings, after_import: Callable[[str], None]) -> None:
        self._settings = settings
        self._after_import = after_import
        self._noted: set[tuple[str, str]] = set()
        self._indirect = set(_SELF_CONTAINED)
        self._scripts_are_read = False
        self._copying_at = (0, 0)
        self._depth_in_self_contained = 0
        self._not_inputs = [
            *_NOT_INPUTS,
            *settings.toolchain_folders,
            os.path.dirname(settings.work),
            os.path.dirname(settings.log),
            os.path.realpath(_STANDARD_LIBRARY),
            *filter(None, [getattr(sys, "pycache_prefix", None)]),
        ]

    def start(self) -> None:
        self._watch_variables()
        self._watch_imports()
        self._watch(shutil, "which", self._on_which)
        self._watch(subprocess.Popen, "__init__", self._on_popen)
        self._watch(os, "system", self._on_command)
        Downloads(self._settings).watch()
        for name in ("exists", "isfile", "isdir"):
            self._watch(os.path, name, self._on_test)
        for name in ("exists", "is_file", "is_dir"):
            self._watch(pathlib.Path, name, self._on_test)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._on_audit)
        else:
            self._watch_open_without_audit_hooks()

    def _note(self, kind: str, value: object) -> None:
        if (kind, repr(value)) not in self._noted:
            self._noted.add((kind, repr(value)))
            events.note(self._settings.log, kind, value)

    def _caller(self, skipped: Callable[[FrameType], bool]) -> FrameType | None:
        frame: FrameType | None = sys._getframe(1)
        while frame and (_file_of(frame).startswith(_OWN_FOLDER) or skipped(frame)):
            frame = frame.f_back
        return frame

    def _asker(self) -> FrameType | None:
        """Return the nearest caller outside the standard library."""
        return self._caller(lambda frame: not _file_of(frame) or _is_standard(_file_of(frame)))

    def _is_direct(self, frame: FrameType | None) -> bool:
        """Return whether `frame` is the package's own code, or that of a helper which it imported."""
        return frame is not None and _top(str(frame.f_globals.get("__name__"))) not in self._indirect

    def _watch(self, owner: Any, name: str, before: Callable[..., None]) -> None:
        """Call `before` with the arguments of each call of `owner.name`."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*arguments: Any, **options: Any) -> Any:
            before(*arguments, **options)
            return original(*arguments, **options)

        setattr(owner, name, watched)

    # Variables

    def _watch_variables(self) -> None:
        watcher = self

        class WatchedCopy(dict):  # type: ignore[type-arg]
            def __getitem__(self, name: str) -> Any:
                watcher._on_variable(self, name)
                return super().__getitem__(name)

            def __contains__(self, name: object) -> bool:
                watcher._on_variable(self, name)
                return super().__contains__(name)

            def get(self, name: str, default: Any = None) -> Any:
                watcher._on_variable(self, name)
                return super().get(name, default)

            def __reduce__(self) -> Any:
                return dict, (dict(self.items()),)

        kind: Any = type(os.environ)
        self._watch(kind, "__getitem__", self._on_variable)
        self._watch(kind, "__iter__", self._on_all_variables)
        kind.copy = lambda variables: WatchedCopy(
            (variables.decodekey(name), variables.decodevalue(value))
            for name, value in variables._data.items()
        )

    def _reader(self) -> FrameType | None:
        """Return the code that reads a variable, unless the standard library reads it for its own ends."""
        frame = self._caller(lambda frame: frame.f_globals.get("__name__") in _RELAYS)
        return None if frame is None or _is_standard(_file_of(frame)) else frame

    def _on_variable(self, _: object, name: object) -> None:
        frame = self._reader()
        if frame is None or not isinstance(name, (str, bytes)):
            return
        module = str(frame.f_globals.get("__name__"))
        is_build_tool = _top(module) in ("setuptools", "distutils", "wheel") or module.endswith(
            "cpp_extension"
        )
        # Tools go through all variables to start a program, which reads none of them.
        is_copying = self._copying_at == (id(frame), frame.f_lineno)
        if not is_copying and (is_build_tool or self._is_direct(frame)):
            self._note("variable", os.fsdecode(name))

    def _on_all_variables(self, _: object) -> None:
        frame = self._reader()
        if frame is None:
            return
        self._copying_at = (id(frame), frame.f_lineno)
        if self._is_own(frame):
            self._note("all-variables", True)

    # Modules

    def _watch_imports(self) -> None:
        original = builtins.__import__

        def watched(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            importer = _top(str((globals or sys._getframe(1).f_globals).get("__name__")))
            if level or importer == _top(name):
                return original(name, globals, locals, fromlist, level)
            return self._importing(name, importer, lambda: original(name, globals, locals, fromlist, level))

        def by_name(function: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(function)
            def watched(name: str, package: str | None = None) -> Any:
                importer = _top(str(sys._getframe(1).f_globals.get("__name__")))
                return self._importing(name, importer, lambda: function(name, package))

            return watched

        builtins.__import__ = watched
        importlib.import_module = by_name(importlib.import_module)
        importlib.util.find_spec = by_name(importlib.util.find_spec)

    def _importing(self, name: str, importer: str, load: Callable[[], Any]) -> Any:
        top = _top(name)
        is_indirect = (importer in self._indirect or self._depth_in_self_contained > 0) and top != "Cython"
        if is_indirect and top not in sys.modules:
            self._indirect.add(top)
        # What their compiled code imports has no importer to go by.
        step = int(top in _SELF_CONTAINED or importer in _SELF_CONTAINED)
        self._depth_in_self_contained += step
        try:
            return load()
        finally:
            self._depth_in_self_contained -= step
            if top and not is_indirect:
                self._on_module(top, importer)

    def _on_module(self, top: str, importer: str) -> None:
        module = sys.modules.get(top)
        if module is None:
            if self._is_direct(self._caller(lambda _: False)) and not _is_standard_module(importer):
                self._note("module", [top, None])
            return
        if top == "importlib":
            self._watch_metadata()
        if _is_standard_module(top):
            return
        if top not in _SELF_CONTAINED:
            self._indirect.discard(top)
        places = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
        place = next(filter(None, places), None)
        if place:
            self._note("module", [top, os.path.realpath(place)])
        self._after_import(top)

    def _watch_metadata(self) -> None:
        metadata = sys.modules.get("importlib.metadata")
        if (
            metadata
            and hasattr(metadata, "distribution")
            and not hasattr(metadata.distribution, "__wrapped__")
        ):
            for name in ("distribution", "metadata"):
                self._watch(metadata, name, self._on_distribution)

    def _on_distribution(self, distribution_name: str) -> None:
        if self._is_direct(self._asker()):
            self._note("distribution", distribution_name)

    # Files and programs

    def _outside(self, path: object) -> str | None:
        """Return the real path, unless it is part of the source, the toolchain or the system."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        try:
            real = os.path.realpath(os.fsdecode(path))
        except (OSError, ValueError):
            return None
        return None if is_below(real, [*self._not_inputs, *self._settings.import_folders]) else real

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._on_read(arguments[0])
        elif event in ("os.listdir", "os.scandir") and not sys._getframe(1).f_code.co_name.startswith(
            "_fill"
        ):
            self._on_listing(arguments[0])

    def _watch_open_without_audit_hooks(self) -> None:
        original = io.open

        def watched(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
            if "r" in mode:
                self._on_read(file)
            return original(file, mode, *arguments, **options)

        # Unlike a function, a partial does not become a method in a class that keeps it.
        builtins.open = io.open = functools.partial(watched)

    def _on_read(self, file: object) -> None:
        path = self._outside(file)
        frame = self._asker() if path else None
        if path is None or frame is None or _top(str(frame.f_globals.get("__name__"))) in ("torch", "pip"):
            return
        if "/__pycache__/" in path:
            path = re.sub(r"/__pycache__/([^.]*)\..*", r"/\1.py", path)
        self._note("file", path)

    def _on_listing(self, folder: object) -> None:
        path = self._outside(folder)
        if path and (
            self._is_own(self._asker()) or is_below(os.path.abspath(str(folder)), [self._settings.work])
        ):
            self._note("file", path)

    def _is_own(self, frame: FrameType | None) -> bool:
        return frame is not None and is_below(_file_of(frame), [self._settings.work])

    def _on_test(self, path: object, **_: object) -> None:
        caller = self._caller(lambda frame: _top(str(frame.f_globals.get("__name__"))) == "pathlib")
        real = self._outside(path) if self._is_own(caller) else None
        if real:
            self._note("path-tested", [real, os.access(real, os.F_OK)])

    def _on_which(self, cmd: object, *_: object, **__: object) -> None:
        if isinstance(cmd, str) and self._is_own(self._asker()):
            self._on_program(cmd)

    def _on_popen(self, _: object, args: Any, *__: object, **___: object) -> None:
        self._on_command(args)

    def _on_command(self, command: Any) -> None:
        if not self._is_direct(self._asker()):
            return
        if isinstance(command, (str, bytes, os.PathLike)):
            words = os.fsdecode(command).split()
        elif isinstance(command, (list, tuple)):
            words = [str(word) for word in command]
        else:
            return
        for name in _SHELL_VARIABLE.findall(" ".join(words)):
            self._note("variable", name)
        for word in words[:1]:
            self._on_program(word)
        for path in self._files_among(words):
            self._note("file", path)
        if not self._scripts_are_read and any(
            _READS_SCRIPTS.fullmatch(os.path.basename(word)) for word in words
        ):
            self._scripts_are_read = True
            events.note(
                self._settings.log, "variable", *variables_in_scripts(f"{self._settings.work}/source")
            )

    def _files_among(self, words: list[str]) -> Iterator[str]:
        for word in words:
            path = self._outside(word) if "/" in word and word != sys.executable else None
            if path and os.path.isfile(path) and not _DRIVERS.fullmatch(os.path.basename(word)):
                yield path

    def _on_program(self, name: str) -> None:
        if re.fullmatch(r"[\w.+-]+", name) and not _DRIVERS.fullmatch(name):
            self._note("program", name)


def _is_standard_module(name: str) -> bool:
    module = sys.modules.get(name)
    if name == "__main__" or module is None:
        return False
    return name in sys.builtin_module_names or _is_standard(getattr(module, "__file__", None) or "")
