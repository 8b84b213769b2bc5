"""Writing paths so that they mean the same in another env, home or job."""

from __future__ import annotations

import os
from typing import Iterable, Mapping, Sequence

from ..base.watcher_calls import status_of

IMPORT = "$IMPORT"
"""Stands for the first folder on Python's path that has the name which follows."""


def is_below(path: str, folders: Iterable[str]) -> bool:
    for folder in folders:  # noqa: SIM110  # A build's paths all pass here, and a generator is slow.
        if path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/"):
            return True
    return False


def innermost_folder(path: str, folders: Iterable[str]) -> str | None:
    """Return the innermost of the `folders` that hold `path`."""
    holding = [folder for folder in folders if path.startswith(folder) and is_below(path, [folder])]
    return max(holding, key=len, default=None)


def with_parents(paths: Iterable[str]) -> set[str]:
    """Return the paths, and every folder on the way to them but the root."""
    found = set()
    for path in paths:
        while path.strip("/"):
            found.add(path)
            path = os.path.dirname(path)
    return found


class Places:
    def __init__(self, folders: Mapping[str, str], import_folders: Sequence[str]) -> None:
        """`folders` go by marks such as `$HOME`."""
        self._folders = {mark: folder for mark, folder in folders.items() if folder.strip("/")}
        self._import_folders = list(import_folders)
        self._holders: dict[str, str | None] = {}
        marked = [(f"{folder}/", IMPORT) for folder in import_folders]
        marked += [(f"{folder}/", mark) for mark, folder in self._folders.items()]
        self._innermost_first = sorted(marked, key=lambda pair: -len(pair[0]))

    def portable(self, path: str) -> str:
        whole = f"{path}/"
        for start, mark in self._innermost_first:
            if whole.startswith(start):
                rest = path[len(start) - 1 :]
                if mark != IMPORT or (rest and self._holder(rest.split("/")[1]) == start[:-1]):
                    return mark + rest
        return path

    def local(self, path: str) -> str:
        if not path.startswith("$"):
            return path
        mark, slash, rest = path.partition("/")
        folder = self._holder(rest.partition("/")[0]) if mark == IMPORT else self._folders.get(mark)
        return f"{folder or '/nowhere'}{slash}{rest}"

    def folders(self) -> list[str]:
        return [*self._folders.values(), *self._import_folders]

    def _holder(self, name: str) -> str | None:
        if name not in self._holders:
            having = (folder for folder in self._import_folders if status_of(f"{folder}/{name}"))
            self._holders[name] = next(having, None)
        return self._holders[name]
