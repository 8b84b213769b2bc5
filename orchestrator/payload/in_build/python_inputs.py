"""Noting the variables and modules that a build's Python code uses, which the watcher cannot see.

This runs inside every Python that the build starts.
"""

from __future__ import annotations

import _thread
import builtins
import functools
import importlib
import importlib.util
import os
import sys
from types import FrameType
from typing import Any, Callable

from ..base import watcher_calls
from ..records import events
from ..records.events import Events, Module
from ..records.extras import ANY_FOLDER
from ..records.file_states import CPU_FILE
from ..records.places import is_below
from ..records.settings import Settings
from ..records.variables import ALL
from .downloads import Downloads

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__))
# Their own versions stand for whatever they import.
_SELF_CONTAINED = {"torch", "pip", "setuptools", "pkg_resources", "distutils", "_distutils_hack", "wheel"}
# Modules that only pass a question on from their caller.
_RELAYS = {
    "os",
    "collections.abc",
    "_collections_abc",
    "posixpath",
    "collections",
    "string",
    "getpass",
    "copy",
}
# They go through all variables only to hand them to a program.
_STARTERS = {"subprocess", "multiprocessing"}
_LISTERS = {"os", "glob", "pathlib", "shutil"}


def _top(module: str) -> str:
    return module.partition(".")[0]


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _file_of(frame: FrameType) -> str:
    # setuptools runs setup.py with exec(), so its code has no file name, but its globals do.
    path = frame.f_globals.get("__file__")
    return os.path.abspath(path) if isinstance(path, str) else ""


def _is_build_tool(frame: FrameType) -> bool:
    module = _module_of(frame)
    return _top(module) in ("setuptools", "distutils", "wheel") or module.endswith("cpp_extension")


def _is_standard(path: str) -> bool:
    return is_below(path, [_STANDARD_LIBRARY]) and "-packages/" not in path


class PythonInputs:
    def __init__(self, settings: Settings, after_import: Callable[[str], None]) -> None:
        self._settings = settings
        self._after_import = after_import
        self._noted: set[str] = set()
        self._indirect = set(_SELF_CONTAINED)
        self._copying_at = (0, 0)
        self._depth_in_self_contained = 0
        self._module_files: set[str] = set()
        self._importing_threads: set[int] = set()
        self._real_folders: dict[str, str] = {}

    def start(self) -> None:
        self._watch_variables()
        self._watch_imports()
        self._shorten_realpath()
        Downloads(self._settings).watch()
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._on_audit)
        watcher_calls.tell_watcher(watcher_calls.IS_PYTHON)

    def _note(self, event: Events) -> None:
        if repr(event) not in self._noted:
            self._noted.add(repr(event))
            events.note(self._settings.log, event)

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
        return frame is not None and _top(_module_of(frame)) not in self._indirect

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
        class WatchedCopy(dict):  # type: ignore[type-arg]
            def copy(self) -> Any:
                return WatchedCopy(dict.items(self))

            def __reduce__(self) -> Any:
                return dict, (dict(self.items()),)

        for method in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
            self._watch(WatchedCopy, method, self._on_variable)
        for method in ("__iter__", "keys", "values", "items", "__or__", "__ror__", "__repr__"):
            if hasattr(dict, method):
                self._watch(WatchedCopy, method, self._on_all_variables)
        kind: Any = type(os.environ)
        self._watch(kind, "__getitem__", self._on_variable)
        self._watch(kind, "__iter__", self._on_all_variables)
        self._watch(kind, "__repr__", self._on_all_variables)
        kind.copy = lambda variables: WatchedCopy(
            (variables.decodekey(name), variables.decodevalue(value))
            for name, value in variables._data.items()
        )

    def _reader(self) -> FrameType | None:
        """Return the code that reads a variable, unless the standard library reads it for its own ends."""
        frame = self._caller(lambda frame: frame.f_globals.get("__name__") in _RELAYS)
        return None if frame is None or _is_standard(_file_of(frame)) else frame

    def _on_variable(self, _: object, name: object, *__: object) -> None:
        frame = self._reader()
        if frame is None or not isinstance(name, (str, bytes)):
            return
        # Tools go through all variables to start a program, which reads none of them.
        if self._copying_at == (id(frame), frame.f_lineno):
            return
        if _is_build_tool(frame):
            if name != "HOME":  # The watcher sees what they read there.
                self._note(Events(variables=[os.fsdecode(name)]))
        elif self._is_direct(frame):
            self._note(Events(variables=[os.fsdecode(name)]))

    def _on_all_variables(self, *_: object) -> None:
        frame = self._caller(lambda frame: _module_of(frame) in _RELAYS)
        if frame is None or _top(_module_of(frame)) in _STARTERS:
            return
        self._copying_at = (id(frame), frame.f_lineno)
        asker = self._asker()
        if asker and self._is_direct(asker) and not _is_build_tool(asker):
            self._note(Events(variables=[ALL]))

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
                importer = _top(_module_of(sys._getframe(1)))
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
            return self._load_apart(load) if top in _SELF_CONTAINED and name not in sys.modules else load()
        finally:
            self._depth_in_self_contained -= step
            if top and not is_indirect:
                self._on_module(top, importer)

    def _load_apart(self, load: Callable[[], Any]) -> Any:
        """Import torch or a build tool. What they try meanwhile, such as NumPy and the driver, is no input."""
        thread = _thread.get_ident()
        if thread in self._importing_threads:
            return load()
        self._importing_threads.add(thread)
        watcher_calls.tell_watcher(watcher_calls.ENTER_IMPORT)
        try:
            return load()
        finally:
            watcher_calls.tell_watcher(watcher_calls.LEAVE_IMPORT)
            self._importing_threads.remove(thread)
            self._real_folders.clear()

    def _shorten_realpath(self) -> None:
        """Resolve each folder once while torch is imported. It resolves all modules, and each step would stop."""
        original = os.path.realpath

        @functools.wraps(original)
        def realpath(filename: Any, **options: Any) -> Any:
            if options or not isinstance(filename, str) or _thread.get_ident() not in self._importing_threads:
                return original(filename, **options)
            folder, name = os.path.split(filename)
            if not os.path.isabs(folder) or name in ("", ".", "..") or os.path.islink(filename):
                return original(filename)
            real_folder = self._real_folders.get(folder) or original(folder)
            self._real_folders[folder] = real_folder
            return os.path.join(real_folder, name)

        os.path.realpath = realpath

    def _on_module(self, top: str, importer: str) -> None:
        module = sys.modules.get(top)
        if module is None:
            if self._is_direct(self._caller(lambda _: False)) and not _is_standard_module(importer):
                self._note(Events(modules=[Module(top, None)]))
            return
        if top == "importlib":
            self._watch_metadata()
        if _is_standard_module(top):
            return
        if top not in _SELF_CONTAINED:
            self._indirect.discard(top)
        places = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
        place = next(filter(None, places), None)
        if place and place not in self._module_files:
            self._module_files.add(place)
            self._note(Events(modules=[Module(top, os.path.realpath(place))]))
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
            self._note(Events(distributions=[distribution_name]))

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            self._on_listing(arguments[0])
        elif event == "open" and str(arguments[0]) == CPU_FILE and self._is_direct(self._asker()):
            self._note(Events(compiled_for_this_cpu=True))

    def _on_listing(self, place: Any) -> None:
        """Note the listings of the source and of site-packages that are no search for a module."""
        caller = self._caller(lambda frame: _top(_module_of(frame)) in _LISTERS)
        if caller is None or not _file_of(caller) or _is_standard(_file_of(caller)):
            return
        folder = os.path.realpath(os.fsdecode(place or "."))
        wanted = _wanted_from_listing(sys._getframe(2), caller)
        if folder in self._settings.python_path:
            is_input = is_below(_file_of(caller), [self._settings.work])
        elif _is_build_tool(caller):  # It lists the top of the source, whatever the package is.
            is_input = folder != os.getcwd() or wanted not in (None, ANY_FOLDER)
        else:
            is_input = self._is_direct(caller)
        if is_input:
            self._note(Events(listed_folders=[folder], listed_patterns=[f"{folder}/{wanted or '*'}"]))


def _wanted_from_listing(lister: FrameType, caller: FrameType) -> str | None:
    """Return the pattern against which a listing is held, if it is glob's or that of a search for packages."""
    if _module_of(caller) == "setuptools.discovery" and _module_of(lister) == "os":
        return ANY_FOLDER
    frame: FrameType | None = lister
    while frame and _module_of(frame) in ("glob", "setuptools.glob"):
        if frame.f_code.co_name in ("glob1", "_glob1"):
            return os.fsdecode(frame.f_locals["pattern"])
        if frame.f_code.co_name == "_rlistdir":
            return ANY_FOLDER if frame.f_locals.get("dironly") else None
        frame = frame.f_back
    return None


def _is_standard_module(name: str) -> bool:
    module = sys.modules.get(name)
    if name == "__main__" or module is None:
        return False
    return name in sys.builtin_module_names or _is_standard(getattr(module, "__file__", None) or "")
