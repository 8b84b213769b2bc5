"""The image that an env remembers."""

from __future__ import annotations

import os
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.payload.base import files, typed_json
from orchestrator.payload.install import rights
from orchestrator.payload.records.images import ImageRecord, record_file, write_record


def remembered(prefix: str | Path) -> str | None:
    """Return the path of the env's image, if it has one."""
    if not os.path.exists(record_file(prefix)):
        return None
    try:
        record = typed_json.read(record_file(prefix), ImageRecord)
    except files.DamagedFileError as error:
        raise InputError(str(error), fix="Name the env's image with --image.") from None
    return record.path if record else None


def remember(prefix: str | Path, image: str) -> None:
    with rights.like_the_env(Path(prefix), record_file(prefix).parent):
        write_record(prefix, image)
