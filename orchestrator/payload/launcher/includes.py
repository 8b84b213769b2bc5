"""Following a file's #include lines without a preprocessor."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterator

from ..records.places import is_below
from ..records.settings import Settings
from .command import CompilerCommand

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11|caffe2|THC?)/")
# These folders of the work folder hold links to the toolkit and the env.
_LINKS = ("cuda", "env")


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


def own_files(settings: Settings, command: CompilerCommand) -> Iterator[tuple[str, list[str]]]:
    """Like `included_files`, for the command's source and the headers in the work folder."""
    own_folders = []
    for folder in map(os.path.abspath, command.include_dirs):
        if is_below(folder, [settings.work]) and not is_below(
            folder, [f"{settings.work}/{name}" for name in _LINKS]
        ):
            own_folders.append(folder)
    for path in [*command.sources, *command.listed("-include")]:
        yield from included_files(path, own_folders)


def torch_headers(settings: Settings, command: CompilerCommand) -> list[str]:
    """Return the names by which the package's files include torch."""
    names = [name for _, included in own_files(settings, command) for name in included]
    return [name for name in dict.fromkeys(names) if _TORCH_HEADER.match(name)]


def own_text(settings: Settings, command: CompilerCommand) -> str:
    """Return the text of the command's source, and of the package's headers that it may include."""
    return "\n".join(os.fsdecode(Path(path).read_bytes()) for path, _ in own_files(settings, command))
