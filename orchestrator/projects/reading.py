"""Reading install files of any format."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Callable

from orchestrator.errors import InputError
from orchestrator.projects.conda import read_environment
from orchestrator.projects.listing import Listing
from orchestrator.projects.pylock import is_lock, read_lock
from orchestrator.projects.pyproject import read_toml
from orchestrator.projects.requirements import RequirementsReader, read_text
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
    for file in files:
        if is_lock(file):
            read_lock(file, listing)
        elif file.suffix.lower() == ".toml":
            read_toml(file, listing, extras)
        elif is_conda_file(file) or file.suffix.lower() in (".yml", ".yaml"):
            read_environment(file, listing, reader)
        else:
            reader.read_file(file)
    for extra in extras:
        if extra not in listing.extras:
            message = f"--extra: no pyproject.toml that is read has an extra or a group '{extra}'"
            raise InputError(message, fix=did_you_mean(extra, listing.extras))
