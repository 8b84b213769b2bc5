"""Python's imports during the proof: the project's own files are rewritten, and what leaves the env is gone."""

from __future__ import annotations

import contextlib
import filecmp
import os
import sys
import traceback
import types
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, Iterator

from ...records.places import is_below
from ...records.starts import EntryPoint
from .calls import UNKNOWN
from .rewriting import Rewritten, Statement


class Importer:
    """The first finder on sys.meta_path, and the loader of the project's files."""

    def __init__(self, project: str, leaving: list[str]) -> None:
        self.project = os.path.realpath(project)
        self.wanted: Statement | None = None
        """The import that the project is making, unless it is within a `try`."""
        self.added_folders: list[str] = []
        self.broken: dict[str, BaseException] = {}
        self._folders = [self.project]
        self._sources = [each for each in (self.project, f"{self.project}/src") if os.path.isdir(each)]
        self._top_names = {name for each in self._sources for name in os.listdir(each)}
        self._leaving = leaving
        self._leaving_names = {os.path.basename(path).partition(".")[0] for path in leaving}
        self._files: dict[tuple[str, bool], Rewritten] = {}
        self._is_own: dict[str, bool] = {}
        self._own_names: set[str] = set()

    @contextlib.contextmanager
    def as_for(self, entry: EntryPoint) -> Iterator[None]:
        """Be a Python that was started for `entry`. Other packages stay imported, so each costs its time once."""
        path, variables = list(sys.path), dict(os.environ)
        script, folder = os.path.join(self.project, entry.script), os.path.join(self.project, entry.folder)
        first = os.path.normpath(folder) if entry.module else os.path.dirname(os.path.realpath(script))
        sys.path[:0] = [first, *(os.path.join(self.project, each) for each in entry.python_path)]
        sys.argv, self.added_folders = [script], []
        os.chdir(folder)
        hidden = _forget(self._namesakes(first))
        yield
        for name, module in list(sys.modules.items()):
            if module is UNKNOWN:
                del sys.modules[name]
        _forget(self._own_names)
        sys.modules.update(hidden)
        # What an imported package has added to the path must stay with it.
        added = [each for each in sys.path if each not in path and isinstance(each, str)]
        sys.path[:] = path + [each for each in added if not self.is_own(os.path.join(each, ""))]
        sys.path_importer_cache.clear()
        self._own_names = set()
        os.environ.clear()
        os.environ.update(variables)

    def _namesakes(self, folder: str) -> set[str]:
        """Return the installed packages that an earlier script imported, and that this one's folder hides."""
        names = set()
        for name in os.listdir(folder):
            if name.endswith(".py") or os.path.isfile(os.path.join(folder, name, "__init__.py")):
                module = sys.modules.get(name.partition(".")[0])
                if "site-packages" in str(getattr(module, "__file__", "")):
                    names.add(name.partition(".")[0])
        return names

    def is_own(self, file: str) -> bool:
        """Return whether a file, or a folder that ends in a slash, is the project's."""
        if file.startswith("<"):
            return False
        if self._is_installed_copy(file):
            return True
        folder = os.path.abspath(os.path.dirname(file))
        if folder not in self._is_own:
            places = [folder, os.path.realpath(folder)]
            is_inside = any(is_below(place, self._folders) for place in places)
            # The env may lie in the project's folder.
            is_of_env = "/site-packages" in folder or is_below(places[1], [os.path.dirname(os.__file__)])
            self._is_own[folder] = is_inside and not is_of_env
        return self._is_own[folder]

    def _is_installed_copy(self, file: str) -> bool:
        """Over --host the project is not installed as editable."""
        _, mark, inner = file.rpartition("/site-packages/")
        if not mark or not inner.endswith(".py") or inner.partition("/")[0] not in self._top_names:
            return False
        sources = filter(os.path.isfile, (os.path.join(each, inner) for each in self._sources))
        return os.path.isfile(file) and any(filecmp.cmp(source, file, shallow=False) for source in sources)

    def adopt(self, folder: str) -> None:
        """Take a folder that the project puts on the path for its own, even if it lies outside."""
        if not self.is_own(f"{folder}/") and "/site-packages" not in folder:
            self._folders.append(os.path.realpath(folder))
            self._is_own.clear()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec is None and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
        if spec is None and path is None:
            spec = self._from_top_of_project(name)
        if spec is None:
            return None
        if name.rpartition(".")[2] in self._leaving_names and is_below(str(spec.origin), self._leaving):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        # An editable install's loader may stand for a file of the checkout.
        file = getattr(getattr(spec.loader, "_real", spec.loader), "path", None)
        if isinstance(file, str) and file.endswith(".py") and self.is_own(file):
            spec.loader, spec.loader_state = self, os.path.abspath(file)  # type: ignore[assignment]
            self._own_names.add(name)
        elif not spec.has_location and any(
            self.is_own(f"{each}/") for each in spec.submodule_search_locations or ()
        ):
            self._own_names.add(name)
        elif name in self.broken:
            vars(self.broken[name]).pop("failure", None)
            spec.loader = _Failing(self.broken[name])  # type: ignore[assignment]
        return spec

    def _from_top_of_project(self, name: str) -> ModuleSpec | None:
        """Find what only PYTHONPATH would, which many projects take for granted."""
        wanted = self.wanted
        if wanted is None or wanted.module.partition(".")[0] != name:
            return None
        for folder in (".", "src"):
            place = os.path.normpath(os.path.join(self.project, folder))
            spec = PathFinder.find_spec(name, [place])
            if spec and (spec.has_location or wanted.module != name or wanted.name):
                sys.path.append(place)
                self.added_folders.append(folder)
                return spec
        return None

    def note_broken(self, error: BaseException) -> None:
        """Have a package that failed fail in the same way for the next script. A second import is not like a first."""
        for frame, _ in traceback.walk_tb(error.__traceback__):
            name = str(frame.f_globals.get("__name__"))
            is_import = frame.f_code.co_name == "<module>" and not self.is_own(frame.f_code.co_filename)
            if is_import and name not in sys.modules:
                self.broken.setdefault(name, error)
                _forget({name})

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        rewritten, names = self.rewritten(module.__spec__.loader_state), vars(module)
        exec(rewritten.code, names)
        if names.get("__all__") is UNKNOWN:
            del names["__all__"]

        def look_up(name: str) -> Any:
            is_submodule = "__path__" in names and PathFinder.find_spec(name, list(names["__path__"]))
            if is_submodule or (name.startswith("__") and name != "__version__"):
                raise AttributeError(name)
            return UNKNOWN

        # A statement that was passed over may have made any name. `import *` hands this mark on.
        if rewritten.makes_names or "*" in names or "__getattr__" in names:
            names["*"], names["__getattr__"] = UNKNOWN, look_up

    def rewritten(self, file: str, is_script: bool = False) -> Rewritten:
        if (file, is_script) not in self._files:
            with open(file, "rb") as stream:
                self._files[file, is_script] = Rewritten(file, stream.read(), is_script)
        return self._files[file, is_script]

    def with_body(self, function: Any) -> types.FunctionType | None:
        """Return the project's own function in a form that does no work. None for any other."""
        if type(function) is not types.FunctionType:
            return None
        is_script = function.__globals__.get("__name__") == "__main__"
        rewritten = self._files.get((function.__code__.co_filename, is_script))
        return rewritten.with_body(function) if rewritten else None


class _Failing:
    def __init__(self, error: BaseException) -> None:
        self._error = error

    def create_module(self, spec: ModuleSpec) -> None:
        raise self._error

    def exec_module(self, module: Any) -> None:
        raise self._error


def _forget(names: set[str]) -> dict[str, types.ModuleType]:
    """Take these modules and their submodules out of sys.modules, and return them."""
    prefixes = tuple(f"{name}." for name in names)
    forgotten = {}
    for name in list(sys.modules) if names else ():
        if name in names or name.startswith(prefixes):
            forgotten[name] = sys.modules.pop(name)
    return forgotten
