"""Images such as NGC's build torch from a commit, and call it 2.9.0a0+COMMIT. By PEP 440 that is older than 2.9."""

from __future__ import annotations

import re

VARIABLE = "HPCBUILD_PRE_RELEASES"
"""Set where pip is to take such a version for its release too."""


def release_of(version: str) -> str | None:
    """Return the release that a version like 2.9.0a0+145a3a7 stands for, and None for any other."""
    match = re.fullmatch(r"(\d+(?:\.\d+)*)(?:a|b|rc)\d+\+.+", version)
    return match[1] if match else None
