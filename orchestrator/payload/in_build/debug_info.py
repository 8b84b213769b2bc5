"""Python hands its own `-g` to every extension. That takes a fifth of a C++ file's time, and nobody asked for it."""

from __future__ import annotations

import os
import sysconfig
from typing import Any

_USERS_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS")


def lower_pythons(compiler: Any) -> None:
    """Have setuptools' `compiler` write only line tables, unless the package or the user asks for more.

    `-g1` goes right after Python's flags, so any `-g` of theirs comes later, and wins.
    """
    pythons = str(sysconfig.get_config_var("CFLAGS")).split()
    levels = {word for word in pythons if word.startswith("-g")}
    given = " ".join(os.environ.get(name, "") for name in _USERS_FLAGS).split()
    if levels != {"-g"} or any(word.startswith("-g") for word in given):
        return
    for name in ("compiler_so", "compiler_so_cxx"):
        words = getattr(compiler, name, None)
        if not isinstance(words, list):
            continue
        for end in range(len(pythons), len(words) + 1):
            start = end - len(pythons)
            if words[start:end] == pythons and not any(word.startswith("-g") for word in words[:start]):
                words.insert(end, "-g1")
                break
