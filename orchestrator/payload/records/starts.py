"""What must start, and whether it did."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import List


@dataclass(frozen=True)
class EntryPoint:
    script: str
    """Its path from the project's folder."""
    place: str = ""
    """Where it is named, like README.md:31 or --entry. Empty if it was found by its place in the project."""
    module: str = ""
    """Its name, if it is run with `python -m` or is a package."""
    folder: str = "."
    """Where it is run from."""
    python_path: List[str] = field(default_factory=list)
    """The project's folders that its command puts on PYTHONPATH."""
    is_main: bool = False
    """The project does not start unless this does."""
