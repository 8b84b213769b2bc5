"""Remembering what a package index said, where that cannot give the wrong file.

A lab rebuilds its wheels and archives under the same version. So an answer is kept only if each of its files
is on this machine, where a change shows, or is PyPI's, which never replaces a file.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from orchestrator.cache import Cache, stamp

# PyPI and its mirrors serve a file under its own hash.
_OF_PYPI = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/")


class IndexMemory:
    def __init__(self, cache: Cache, pip_options: Sequence[str], prefix: str = sys.prefix) -> None:
        """`prefix` is the env whose pip asks."""
        self._cache = cache
        self._options = list(pip_options)
        self._prefix = prefix

    def recall(self, question: object, max_age: float) -> Any:
        record = self._cache.get("indexes", self._key(question), max_age)
        if record and record["is_lasting"]:
            return record["answer"]
        return None

    def last_answer(self, question: object) -> Any:
        """Return what the index said last, for when it is out of reach."""
        record = self._cache.get("indexes", self._key(question), float("inf"))
        return record["answer"] if record else None

    def remember(self, question: object, answer: Any, urls: Sequence[str]) -> None:
        """`urls` are the files that the answer names."""
        watched: set[Path] = set()
        is_lasting = True
        for url in urls:
            if url.startswith("file:"):
                file = local_path(url)
                watched.update([file, file.parent])
            elif not is_file_of_pypi(url):
                is_lasting = False
        self._cache.put("indexes", self._key(question), {"answer": answer, "is_lasting": is_lasting}, watched)

    def _key(self, question: object) -> object:
        """Return the question, with all that tells pip where to look."""
        variables = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        folders = variables.get("PIP_FIND_LINKS", "").split()
        for option in self._options:
            if option.startswith("--find-links="):
                folders.append(option.partition("=")[2])
        places = [*map(local_path, folders), *pip_config_files(self._prefix)]
        return [question, self._options, sorted(variables.items()), [stamp(place) for place in places]]


def pip_config_files(prefix: str) -> list[Path]:
    folders = [
        *os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"),
        os.environ.get("XDG_CONFIG_HOME") or "~/.config",
    ]
    names = [f"{folder}/pip/pip.conf" for folder in folders]
    names += ["/etc/pip.conf", "~/.pip/pip.conf", f"{prefix}/pip.conf"]
    if "PIP_CONFIG_FILE" in os.environ:
        names.append(os.environ["PIP_CONFIG_FILE"])
    return [Path(os.path.expanduser(name)) for name in names]


def is_file_of_pypi(url: str) -> bool:
    return bool(_OF_PYPI.search(url))


def local_path(url: str) -> Path:
    """Return the path in a file: URL. A path stays as it is."""
    if not url.startswith("file:"):
        return Path(url)
    return Path(unquote(url.removeprefix("file:").removeprefix("//").partition("#")[0]))
