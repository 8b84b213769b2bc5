"""Following a file's #include lines without a preprocessor."""

from __future__ import annotations

import os
import re
from typing import Iterator

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11|caffe2|THC?)/")


def included_files(source: str, folders: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Follow #include lines through `folders`, ignoring conditions. Yield each file with the names it includes."""
    waiting, seen = [os.path.normpath(source)], set()
    while waiting:
        path = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        try:
            with open(path, "rb") as stream:
                names = [os.fsdecode(name) for name in _INCLUDE.findall(stream.read())]
        except OSError:
            continue
        yield path, names
        for name in names:
            places = (os.path.join(folder, name) for folder in [os.path.dirname(path), *folders])
            found = next(filter(os.path.isfile, places), None)
            if found:
                waiting.append(os.path.normpath(found))


def includes_torch(source: str, folders: list[str]) -> bool:
    return any(_TORCH_HEADER.match(name) for _, names in included_files(source, folders) for name in names)
