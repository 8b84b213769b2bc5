"""What a build finds by name through a search path, such as PATH or CPATH.

Those variables differ between logins, so they do not count by their text. A build gets an empty folder in
front of the user's own. What it asks that folder for, it has looked up.
"""

from __future__ import annotations

import fnmatch
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Dict, List, Mapping, Optional, Sequence

from .file_states import Disk

LOADER_CACHE = "/etc/ld.so.cache"
TOOLKIT = "toolkit"
"""In the place of a variable: the folders whose contents are linked into the build's CUDA_HOME."""

_NOUNS = {
    "PATH": "program",
    "LD_LIBRARY_PATH": "library",
    "LIBRARY_PATH": "library",
    TOOLKIT: "toolkit's file",
}


@dataclass
class Lookup:
    names: List[str] = field(default_factory=list)
    """One that holds `*` stands for a listing."""
    found: Dict[str, str] = field(default_factory=dict)
    """Checksums of what the names led to."""
    value: Optional[str] = None
    """A salted checksum of the variable. It only tells whether two shells differ."""
    relative_folders: List[str] = field(default_factory=list)
    """What these hold depends on where the build stands, so they count by their text."""


def empty_folder(work: str, variable: str) -> str:
    # Compilers and cmake also look beside such a folder, if it has one of these names.
    return f"{work}/search/{variable}/{'bin' if variable == 'PATH' else 'lib'}"


def folders_in(variables: Mapping[str, str], variable: str) -> list[str]:
    return [
        os.path.normpath(folder) for folder in variables.get(variable, "").split(":") if os.path.isabs(folder)
    ]


def relative_folders_in(variables: Mapping[str, str], variable: str) -> list[str]:
    return [
        folder for folder in variables.get(variable, "").split(":") if folder and not os.path.isabs(folder)
    ]


def noun(variable: str) -> str:
    return _NOUNS.get(variable, "header")


def find(variable: str, folders: Sequence[str], names: Sequence[str], disk: Disk) -> dict[str, list[str]]:
    """Return the files to which the names lead. Only a header can go on to the next one of its name."""
    if variable == "LIBRARY_PATH":
        folders = [place for folder in folders for place in (f"{os.path.dirname(folder)}/lib64", folder)]
    places: dict[str, list[str]] = {}
    for folder in dict.fromkeys(folders):
        for name in _expanded(names, folder, disk):
            path = os.path.normpath(f"{folder}/{name}")
            if disk.lacks(path):
                continue
            is_wanted = name not in places or noun(variable) == "header"
            if name.startswith("../") or (is_wanted and disk.is_file(path)):
                places.setdefault(name, []).append(path)
    if variable == "LD_LIBRARY_PATH":
        places = {**_known_to_the_loader(names), **places}
    return places


def checksums(places: Mapping[str, Sequence[str]], names: Sequence[str], disk: Disk) -> dict[str, str]:
    """Return what the `places` hold. A file that only a listing has shown counts by its name alone."""
    asked_for = set(names)
    found = {}
    for name, paths in places.items():
        if name.startswith("../"):  # It may be a folder, in which the search went on.
            found[name] = " ".join(dict.fromkeys(paths))
            continue
        found[name] = " ".join(dict.fromkeys(map(disk.checksum, paths))) if name in asked_for else "listed"
    return found


def _expanded(names: Sequence[str], folder: str, disk: Disk) -> list[str]:
    present = disk.names(folder)
    if present is None:
        return list(names)
    expanded = []
    for name in names:
        if "*" in name:
            expanded += fnmatch.filter(present, name)
        elif name.startswith("../") or name.partition("/")[0] in present:
            expanded.append(name)
    return expanded


def _known_to_the_loader(names: Sequence[str]) -> dict[str, list[str]]:
    """Return the libraries of these names that the loader's cache lists. It holds their paths as C strings."""
    try:
        strings = os.fsdecode(Path(LOADER_CACHE).read_bytes()).split("\0")
    except OSError:
        return {}
    wanted = set(names)
    places: dict[str, list[str]] = {}
    for text in strings:
        name = text.rpartition("/")[2]
        if name in wanted and text.startswith("/"):
            places.setdefault(name, []).append(text)
    return places
