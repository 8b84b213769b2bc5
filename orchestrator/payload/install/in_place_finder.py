"""Lets a checkout import this env's extensions as if `setup.py build_ext --inplace` had put them there.

hpcbuild installs a copy of this file, which ends in a call to `install`. Every start of Python imports it, so it
imports little itself.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

_SITE = os.path.dirname(os.path.abspath(__file__))


def checksum_of(script: str) -> str:
    """Return a checksum that no encoding and no line ending changes."""
    import hashlib

    return hashlib.sha256(b"".join(script.encode("ascii", "ignore").split())).hexdigest()


class Finder:
    def __init__(self, libraries: dict[str, str], script: str, checksum: str, folder: str | None) -> None:
        """`libraries` leads from each extension's name to its file in site-packages.

        They serve wherever the build script with this checksum lies, and in `folder` whatever its script has become.
        """
        self._libraries = libraries
        self._script = script
        self._checksum = checksum
        self._folder = folder
        self._parts = {part for name in libraries for part in name.split(".")}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        last = name.rpartition(".")[2]
        if path is None or last not in self._parts:
            return None
        own = PathFinder.find_spec(last, path)
        if own and own.has_location:
            return None  # The user's file comes first.
        for folder in filter(self._is_in_the_source, map(os.path.realpath, path)):
            place = os.path.join(folder, last)
            for module in sorted(self._libraries, key=len, reverse=True):
                if _ends_with(place, module):
                    return spec_from_file_location(name, os.path.join(_SITE, self._libraries[module]))
            if own is None and self._leads_to_a_library(place):
                made_by_the_build = ModuleSpec(name, None, is_package=True)
                made_by_the_build.submodule_search_locations = [place]
                return made_by_the_build
        return None

    def _leads_to_a_library(self, place: str) -> bool:
        for package in self._libraries:
            while "." in package:
                package = package.rpartition(".")[0]
                if _ends_with(place, package):
                    return True
        return False

    def _is_in_the_source(self, folder: str) -> bool:
        while folder != "/":
            script = os.path.join(folder, self._script)
            if folder == self._folder:
                return True
            if os.path.isfile(script) and os.access(script, os.R_OK):
                with open(script, encoding="ascii", errors="ignore") as stream:
                    if checksum_of(stream.read()) == self._checksum:
                        return True
            folder = os.path.dirname(folder)
        return False


def _ends_with(place: str, module: str) -> bool:
    return place.endswith("/" + module.replace(".", "/"))


def install(libraries: dict[str, str], script: str, checksum: str, folder: str | None) -> None:
    # Ahead of the search of sys.path, which would take a folder of C files with the extension's name for a package.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder(libraries, script, checksum, folder))
