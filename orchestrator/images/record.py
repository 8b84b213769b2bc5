"""An env's record of the image that it lives on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.payload.base import files, typed_json
from orchestrator.payload.install import rights
from orchestrator.payload.install.transaction import FOLDER


@dataclass(frozen=True)
class _Record:
    path: str


def _file(prefix: str | Path) -> Path:
    return Path(prefix, FOLDER, "image.json")


def remembered(prefix: str | Path) -> str | None:
    """Return the path of the env's image, if it has one."""
    try:
        record = typed_json.read(_file(prefix), _Record)
    except files.DamagedFileError as error:
        if isinstance(error.__context__, PermissionError):
            return (
                None  # A colleague's closed folder. An env that needs an image is still known by its Python.
            )
        raise InputError(str(error), fix="Name the env's image with --image.") from None
    return record.path if record else None


def remember(prefix: str | Path, image: str) -> None:
    if typed_json.read_if_sound(_file(prefix), _Record) != _Record(image):
        with rights.like_the_env(Path(prefix), _file(prefix).parent):
            typed_json.write(_file(prefix), _Record(image))
