"""What `prepare` tells the processes of one build, in a file of its work folder."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

_FILE = "settings.json"
ABORT = "abort"


class Settings(NamedTuple):
    work: str
    log: str
    """Where events go."""
    payload: str
    may_compile: bool
    """False on the login node."""
    nvcc: str
    cxx: str
    targets: list[str]
    """The architectures to compile for, written like 86, 90a or 86+PTX."""
    torch_standard: int
    torch_folder: str | None
    slots: int
    threads: int
    slot_name: str
    plain: bool
    """Whether every file is compiled as written."""
    seconds: dict[str, float]
    """How long each file took the last time, by its name in the source."""
    links: dict[str, str]
    """From folders of the env to links in the work folder."""
    default_include_dirs: list[str]
    toolchain_folders: list[str]
    import_folders: list[str]
    protected: list[str]
    toolchain_identity: str
    torch_identity: str
    prefix: str
    python_path: list[str]
    """All the folders from which the build's Python imports, apart from the package's own."""
    overlay: str
    own_folders: list[str]
    """The job's folders, whose contents come from the plan or from the build itself."""
    aliases: dict[str, str]
    """From other spellings of the env's folders and the home to their real paths."""
    extras: dict[str, str]
    """The data, logs and leftovers that were planned for the source, with their real paths."""
    withheld: list[str]
    """The user's variables that do not reach the build."""
    cache_folder: str
    cache_bytes: int
    run: str
    force: bool
    """Whether only what this run has compiled comes from the cache, as after a requeue or a retry."""
    claims: str = ""
    """The start of the path of each file's claim. Empty if the build has no helpers."""
    is_helper: bool = False
    patience: float = 0
    """The most seconds to wait for a file that a helper is compiling."""

    @classmethod
    def read(cls, work: str) -> Settings:
        with open(os.path.join(work, _FILE)) as stream:
            return cls(**json.load(stream))

    def write(self) -> None:
        with open(os.path.join(self.work, _FILE), "w") as stream:
            json.dump(self._asdict(), stream)
