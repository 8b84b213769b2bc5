"""Freeing a wheel from the env in which it was built. One that still names that env serves no other."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from ..base import elf, wheels
from ..records.places import is_below
from ..records.spec import Layout


def relocate(unpacked: Path, layout: Layout) -> bool:
    """Make the binaries name the env's library folders relative to themselves. Return whether any changed."""
    has_changed = False
    for binary in filter(elf.is_binary, wheels.files_below(unpacked)):
        origin = _installed_folder(binary.relative_to(unpacked), layout)
        for old in elf.search_paths(binary.read_bytes()):
            folders = [_from_origin(folder, origin, layout.prefix) for folder in old.folders]
            if folders != old.folders:
                has_changed |= elf.replace_search_path(binary, old, list(dict.fromkeys(folders)))
    return has_changed


def _installed_folder(member: Path, layout: Layout) -> str:
    top, *inner = member.parts
    if not top.endswith(".data") or len(inner) < 2:
        return str(Path(layout.site_packages, member).parent)
    schemes = {"scripts": f"{layout.prefix}/bin", "data": layout.prefix}
    return str(Path(schemes.get(inner[0], layout.site_packages), *inner[1:]).parent)


def _from_origin(folder: str, origin: str, prefix: str) -> str:
    if not os.path.isabs(folder):
        return folder
    real = os.path.realpath(folder)
    if not is_below(real, [os.path.realpath(prefix)]):
        return folder
    return f"$ORIGIN/{os.path.relpath(real, os.path.realpath(origin))}"


def env_named_in_wheel(wheel: Path, layout: Layout) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        wheels.extract(wheel, Path(folder))
        return env_named_in([Path(folder)], layout)


def env_named_in(folders: list[Path], layout: Layout) -> str | None:
    """Return the env's prefix if a file below `folders` holds a path into it, and may use that path."""
    spellings = {
        layout.prefix,
        os.path.realpath(layout.prefix),
        os.path.dirname(os.path.dirname(layout.python)),
    }
    alternatives = b"|".join(re.escape(os.fsencode(prefix)) for prefix in spellings)
    path_in_env = re.compile(rb"(?:%s)(?![\w.+-])([^\0\s:]*)" % alternatives)
    for folder in folders:
        for file in wheels.files_below(folder):
            if not elf.is_binary(file):
                if path_in_env.search(file.read_bytes()):
                    return layout.prefix
                continue
            for part in elf.loaded_parts(file.read_bytes()):
                # An assertion in a header holds the header's path, only to print it.
                if any(b"/include/" not in rest for rest in path_in_env.findall(part)):
                    return layout.prefix
    return None
