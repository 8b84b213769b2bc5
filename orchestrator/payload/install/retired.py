"""Libraries that have left an env for good, but that a running job may still have loaded.

NFS keeps a deleted file only for the node that deleted it. A job on any other node dies of SIGBUS.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from ..base import files

KEPT_SECONDS = 7 * 24 * 3600
KEPT_BYTES = 2 << 30
_LIBRARY = re.compile(r".*\.so(\.\d+)*")


def rescue_libraries(doomed: Path, shelter: Path) -> None:
    """Move the libraries below `doomed` into `shelter`, as far as the disk and the user's rights allow."""
    for folder, _, names in os.walk(doomed):
        for name in filter(_LIBRARY.fullmatch, names):
            with contextlib.suppress(OSError):
                shelter.mkdir(exist_ok=True)
                files.rename(Path(folder, name), shelter / f"{int(time.time())}-{os.urandom(4).hex()}")


def delete_the_oldest(shelter: Path) -> None:
    """Keep the newest libraries, within the limits of age and size."""
    total = 0
    for library in sorted(shelter.glob("[0-9]*-*"), reverse=True):
        with contextlib.suppress(OSError, ValueError):
            total += library.lstat().st_size
            if total > KEPT_BYTES or time.time() - int(library.name.partition("-")[0]) > KEPT_SECONDS:
                library.unlink()
