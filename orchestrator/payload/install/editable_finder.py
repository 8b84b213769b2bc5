"""Imports a package's Python files from a checkout, and what was built for it from this env.

`hpcbuild submit -e` installs a copy of this file, which ends in a call to `install`. Every start of Python imports
it, so it imports little itself.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Sequence

_SITE = os.path.dirname(os.path.abspath(__file__))


class _LoaderBesideBinaries(SourceFileLoader):
    """Runs the checkout's file under the `__file__` that an ordinary install would give it."""

    def __init__(self, name: str, path: str, source: str) -> None:
        super().__init__(name, path)
        self._real = SourceFileLoader(name, source)

    def get_code(self, fullname: str) -> CodeType | None:
        return self._real.get_code(fullname)

    def get_source(self, fullname: str) -> str | None:
        return self._real.get_source(fullname)


class Finder:
    def __init__(self, sources: dict[str, str], extensions: list[str], loads_by_path: bool) -> None:
        """`sources` leads from each outermost package or module to its path in the checkout, without `.py`."""
        self._sources = sources
        self._extensions = extensions
        self._loads_by_path = loads_by_path

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        built = os.path.join(_SITE, *name.split("."))
        # Even if an older build of it lies in the checkout.
        if name in self._extensions and (path is None or os.path.dirname(built) in path):
            for file in filter(os.path.isfile, (built + suffix for suffix in EXTENSION_SUFFIXES)):
                return spec_from_file_location(name, file)
        source = self._source_of(name, path)
        if source is None:
            return None
        for ending, folders in (("/__init__.py", [source, built]), (".py", None)):
            file = source + ending
            if not os.path.isfile(file) or (path is None and _is_hidden_by_another_copy(name, file)):
                continue
            if not self._loads_by_path:
                return spec_from_file_location(name, file, submodule_search_locations=folders)
            loader = _LoaderBesideBinaries(name, built + ending, file)
            return spec_from_file_location(
                name, built + ending, loader=loader, submodule_search_locations=folders and folders[::-1]
            )
        return None

    def _source_of(self, name: str, path: Sequence[str] | None) -> str | None:
        for outermost, place in self._sources.items():
            if name == outermost:
                return place
            if name.startswith(f"{outermost}."):
                source = place + name[len(outermost) :].replace(".", "/")
                return source if os.path.dirname(source) in (path or ()) else None
        return None


def _is_hidden_by_another_copy(name: str, file: str) -> bool:
    """Return whether Python finds another copy before this env, as it does in a second clone."""
    real = [os.path.realpath(folder) for folder in sys.path]
    site = os.path.realpath(_SITE)
    found = PathFinder.find_spec(name, sys.path[: real.index(site)] if site in real else sys.path)
    return bool(found and found.has_location and not os.path.samefile(str(found.origin), file))


def install(sources: dict[str, str], extensions: list[str], loads_by_path: bool) -> None:
    # Ahead of the search of sys.path, which in the checkout would find the package without its binaries.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder(sources, extensions, loads_by_path))
