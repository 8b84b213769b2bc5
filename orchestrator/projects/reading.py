"""Reading install files of any format."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Callable

from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.projects import dumps
from orchestrator.projects.conda import is_conda_list, read_environment, read_list
from orchestrator.projects.listing import Listing, shown
from orchestrator.projects.pixi import PixiManifest
from orchestrator.projects.poetry import PoetryProject
from orchestrator.projects.pylock import is_lock, read_lock
from orchestrator.projects.pyproject import TomlFile
from orchestrator.projects.requirements import RequirementsReader, read_text
from orchestrator.projects.uv import UvProject
from orchestrator.text import did_you_mean


def is_conda_file(file: Path) -> bool:
    return bool(re.search(r"(?m)(^|\r)[\"']?dependencies[\"']?\s*:", read_text(file)))


def read_install_files(
    files: Sequence[Path],
    listing: Listing,
    base: Path,
    extras: Collection[str] = (),
    provide: Callable[[Path], None] = lambda path: None,
) -> None:
    """Add what `files` ask for to `listing`. A path that is not beside its file is looked for in `base`."""
    above = [file.parent.parent for file in files if file.parent.name == "requirements"]
    reader = RequirementsReader(listing, [*(file.parent for file in files), *above, base], provide)
    as_typed = {str(canonicalize_name(extra)): extra for extra in extras}
    for file in files:
        if file.name in ("uv.lock", "poetry.lock"):
            file = file.with_name("pyproject.toml")
        if is_lock(file):
            read_lock(file, listing)
        elif file.suffix.lower() == ".toml":
            _read_toml(file, listing, list(as_typed))
        elif is_conda_file(file) or file.suffix.lower() in (".yml", ".yaml"):
            read_environment(file, listing, reader)
        elif is_conda_list(file):
            read_list(file, listing)
        else:
            reader.read_file(file)
    reader.check_hashes()
    if not listing.lock:
        dumps.leave_out_machines_own(listing)
    for name, extra in as_typed.items():
        if name not in listing.extras and extra not in listing.extras:
            message = f"--extra: no pyproject.toml that is read has an extra or a group '{extra}'"
            raise InputError(message, fix=did_you_mean(extra, listing.extras))


def _read_toml(file: Path, listing: Listing, extras: Collection[str]) -> None:
    toml = TomlFile(file)
    listing.files.append(file)
    tools = toml.get(dict, "tool")
    if file.name == "pixi.toml":
        PixiManifest(toml, toml.values, listing).read(extras)
    elif "poetry" in tools and not ("project" in toml.values and file.with_name("uv.lock").is_file()):
        PoetryProject(toml, listing).read(extras)
    elif not toml.values.keys() & {"project", "dependency-groups"}:
        fix = f"To install the package in its folder: hpcbuild submit {shown(file.parent)}/"
        raise InputError(f"{shown(file)}:1: there is no [project] table to read requirements from", fix=fix)
    elif "pixi" in tools:
        pixi = PixiManifest(toml, toml.get(dict, "tool", "pixi"), listing)
        # To pixi, each extra and group is a feature.
        UvProject(toml, listing).read([*extras, *filter(None, pixi.features(extras))])
        pixi.read(extras)
    elif file.with_name("poetry.lock").is_file() and not file.with_name("uv.lock").is_file():
        PoetryProject(toml, listing).read(extras)
    else:
        UvProject(toml, listing).read(extras)
