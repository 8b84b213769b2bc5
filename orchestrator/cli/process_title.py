"""Taking secrets off this process's command line, which every user of a login node can read with `ps`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from orchestrator.secrecy import HIDDEN, public_setting, public_text

_SETTINGS = ("--set", "-C", "--config-settings")


def hide_secret_arguments(arguments: list[str]) -> None:
    """Overwrite the kernel's copy of the arguments. Python has its own."""
    public = [_public(before, word) for before, word in zip(["", *arguments], arguments)]
    if public == arguments:
        return
    with contextlib.suppress(OSError):  # Only Linux has these files.
        words = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
        title = b"\0".join([*words[: -len(arguments)], *map(os.fsencode, public)])
        # Fields 48 and 49. The second field is the program's name, in parentheses.
        start, end = map(int, Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[45:47])
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(title[: end - start - 1].ljust(end - start, b"\0"))


def _public(before: str, word: str) -> str:
    for option in (*_SETTINGS, "--build-option"):
        joined = option if option == "-C" else f"{option}="
        if word.startswith(joined) and word != option:
            return joined + _public(option, word.removeprefix(joined))
    if before == "--build-option":
        return public_setting("", word)
    if before in _SETTINGS:
        name, equals, value = word.partition("=")
        return f"{name}={public_setting(name, value)}" if equals else HIDDEN
    return public_text(word)
