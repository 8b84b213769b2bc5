"""Noting the headers and libraries that a compiler read, and where else it looked for them."""

from __future__ import annotations

import os
import re

from ..records import events
from ..records.inputs import SEARCH_VARIABLES, SYSTEM_FOLDERS, is_below
from ..records.settings import Settings
from .command import CompilerCommand


def read_dependency_list(path: str) -> set[str] | None:
    """Return the files in a Makefile rule that a compiler wrote, or None if it wrote none."""
    try:
        with open(path, "rb") as stream:
            text = os.fsdecode(stream.read())
    except OSError:
        return None
    rule = text.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    words = re.findall(r"(?:\\.|\S)+", rule)
    return {os.path.abspath(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words}


def note_headers(settings: Settings, command: CompilerCommand, headers: set[str]) -> None:
    named = [os.path.abspath(folder) for folder in command.include_dirs]
    from_variables = _folders_of("header")
    folders = {*named, *from_variables, *settings.default_include_dirs}
    folders |= {os.path.realpath(folder) for folder in folders}
    names = {
        path[len(folder) + 1 :] for folder in folders for path in headers if path.startswith(f"{folder}/")
    }
    outside = _outside(settings, named)
    events.note(settings.log, "header-name", *names)
    events.note(settings.log, "header-folder", *outside)

    torch = [settings.torch_folder, f"{settings.work}/env/torch"] if settings.torch_folder else []
    if any(is_below(path, torch) for path in headers):
        events.note(settings.log, "torch", True)
    known = [*torch, *settings.default_include_dirs, *SYSTEM_FOLDERS]
    others = [path for path in headers if not is_below(path, known)]
    _note_files(settings, others, searched=[*outside, *map(os.path.realpath, from_variables)])


def note_libraries(settings: Settings, command: CompilerCommand) -> None:
    names = [name for library in command.listed("-l") for name in library_files(library)]
    events.note(settings.log, "library-name", *names)
    events.note(settings.log, "library-folder", *_outside(settings, command.listed("-L")))
    given = [path for path in command.linker_inputs if os.path.isfile(path)]
    _note_files(settings, given + linked_libraries(command), searched=[])


def library_files(library: str) -> list[str]:
    """Return the file names that `-l` with this value stands for."""
    return [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]


def linked_libraries(command: CompilerCommand) -> list[str]:
    """Return the real path of each `-l` library that is not in the linker's own folders."""
    folders = [*command.listed("-L"), *_folders_of("library")]
    found = []
    for library in command.listed("-l"):
        places = (os.path.join(folder, name) for folder in folders for name in library_files(library))
        place = next(filter(os.path.isfile, places), None)
        if place:
            found.append(os.path.realpath(place))
    return found


def _folders_of(kind: str) -> list[str]:
    values = ":".join(os.environ.get(variable, "") for variable in SEARCH_VARIABLES[kind])
    return [os.path.abspath(folder) for folder in values.split(":") if folder]


def _covered(settings: Settings) -> list[str]:
    """Return the folders whose contents the key already stands for."""
    return [os.path.dirname(settings.work), *settings.toolchain_folders, *SYSTEM_FOLDERS]


def _outside(settings: Settings, folders: list[str]) -> list[str]:
    known = [*_covered(settings), *settings.import_folders]
    return [folder for folder in map(os.path.realpath, folders) if not is_below(folder, known)]


def _note_files(settings: Settings, paths: list[str], searched: list[str]) -> None:
    """Note those outside the source. One in a `searched` folder is found again by its name."""
    in_packages, loose = [], []
    for path in map(os.path.realpath, paths):
        if is_below(path, settings.import_folders):
            in_packages.append(path)
        elif not is_below(path, [*_covered(settings), *searched]):
            loose.append(path)
    events.note(settings.log, "package-file", *in_packages)
    events.note(settings.log, "file", *loose)
