"""The C++ and CUDA files of a package, and the names that they define."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Iterable, NamedTuple

from .tokens import SourceFile

_SUFFIXES = frozenset("c cc cp cpp cxx c++ cu h hh hpp hxx h++ cuh inl inc ipp tcc tpp txx".split())


def read(path: str) -> str:
    return Path(path).read_bytes().decode("utf-8", "surrogateescape")


class Definitions(NamedTuple):
    """Where the package gives one name a meaning of its own."""

    is_macro: bool
    namespaces: set[str]
    classes: set[str]


class Sources:
    """The files below `root` as they are now, and those among them that one failed compile reads."""

    def __init__(
        self, root: str, source: str, read_by_compile: list[str], macros: Iterable[str] = ()
    ) -> None:
        self.source = source
        self.read_by_compile = read_by_compile
        self._root = root
        self._macros = set(macros)
        self._paths: list[str] = []

    def __getitem__(self, path: str) -> SourceFile:
        return _parsed(read(path))

    @property
    def paths(self) -> list[str]:
        if not self._paths:
            paths = set(self.read_by_compile)
            for folder, _, names in os.walk(self._root):
                for name in names:
                    path = os.path.join(folder, name)
                    if name.rpartition(".")[2].lower() in _SUFFIXES and not os.path.islink(path):
                        paths.add(path)
            self._paths = sorted(paths)
        return self._paths

    def mentioning(self, word: str) -> list[str]:
        return [path for path in self.paths if word in read(path)]

    def named(self, header: str) -> list[str]:
        """Return the files that `#include "header"` can mean."""
        if not header:
            return []
        ending = "/" + os.path.normpath(header).rpartition("../")[2]
        return [path for path in self.paths if path.endswith(ending)]

    def definitions(self, name: str, paths: Iterable[str]) -> Definitions:
        is_macro, namespaces, classes = name in self._macros, set(), set()
        for path in paths:
            if name not in read(path):
                continue
            file = self[path]
            is_macro = is_macro or any(macro.name == name for macro in file.macros)
            for token in file.code:
                if token.text == name and token.is_declared:
                    if token.scope.kind == "class":
                        classes.add(token.scope.class_name)
                    else:
                        namespaces.add(token.scope.namespace)
        return Definitions(is_macro, namespaces, classes)

    def definitions_seen_by(self, name: str, path: str) -> Definitions:
        """A header is shared, so what any file of the package defines may apply to it."""
        return self.definitions(name, self.read_by_compile if path == self.source else self.paths)


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> SourceFile:
    return SourceFile(text)
