"""Choosing the way in which a file is compiled, and remembering the files that the shortcuts do not suit."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from ...base import files, startup_hook
from ...records.settings import Settings
from ..command import CompilerCommand

# Part of the compiler cache's key. Raise it when the shortcuts would make other code than they did.
EDITION = "shortcuts-3"
AS_WRITTEN, FELL_BACK, CACHED = "as-written", "fell-back", "cached"

# With these, nvcc's intermediate files or its own messages are part of what was asked for.
_WANTS_NVCC_ITSELF = ("-keep", "-save-temps", "-time", "-v", "-dryrun")
_UNSUITED_TO_LEAN = {
    # With these, the preprocessor writes another text than the compiler would have read.
    *("-C", "-CC", "-P", "-dM", "-fdirectives-only", "-fdebug-cpp", "-fpreprocessed", "-fno-preprocessed"),
    # With these, the object holds what nothing uses.
    *("-fkeep-inline-functions", "-fkeep-static-functions"),
}


class Shortcuts(NamedTuple):
    lean: bool
    workers: int
    """How many of nvcc's steps may run at once."""

    def command_line(self, work: str) -> list[str]:
        """Return the words that have the compiler command after them take these shortcuts."""
        return [*startup_hook.command_line(work, "shortcuts"), f"{self.lean:d}", str(self.workers)]

    @property
    def way(self) -> str:
        """Its name in a run's record."""
        taken = {"lean": self.lean, "overlapped": self.workers > 1}
        return "+".join(name for name, is_taken in taken.items() if is_taken)


def allows_shortcuts(settings: Settings, command: CompilerCommand, source: str) -> bool:
    if settings.plain or not command.output or _mark(settings, source).exists():
        return False
    if command.is_nvcc:
        # nvcc puts the names of its temporary files into shell commands as they are.
        return not command.has(*_WANTS_NVCC_ITSELF) and not set(settings.work) & set('"$`\\ ')
    return command.language == "c++" and not command.has("-x", "-save-temps")


def choose(command: CompilerCommand, uses_torch: bool, threads: int) -> Shortcuts | None:
    """Return the shortcuts that would save time, if any."""
    # In relocatable GPU code, a function that is missing shows only when the device code is linked.
    lean = uses_torch and not command.is_relocatable and not _needs_the_whole_text(command)
    return Shortcuts(lean, threads) if lean or threads > 1 else None


def _needs_the_whole_text(command: CompilerCommand) -> bool:
    arguments = (*command.arguments, *command.host_arguments)
    return any(argument.words[0] in _UNSUITED_TO_LEAN for argument in arguments)


def tell_of_fallback(settings: Settings, source: str, errors: bytes) -> None:
    """Say in the log that a file is compiled again. Its errors go beside the log, since they fail no build."""
    name = os.path.basename(source)
    place = Path(settings.log).with_name(f"{name}.shortcuts.txt")
    place.write_bytes(errors)
    print(f"hpcbuild: {name} is compiled again, as written. The reason is in {place}", flush=True)


def remember_fallback(settings: Settings, source: str) -> None:
    with contextlib.suppress(OSError):  # It only saves time.
        _mark(settings, source).parent.mkdir(parents=True, exist_ok=True)
        _mark(settings, source).touch()


def _mark(settings: Settings, source: str) -> Path:
    key = [EDITION, settings.toolchain_identity, settings.torch_identity, files.sha256(Path(source))]
    return Path(settings.cache_folder, AS_WRITTEN, files.digest(key)[:32])
