"""A lasting toolkit for the user's own jobs: `python payload first-use FOLDER TOOLS`."""

from __future__ import annotations

import json
import os
import shlex
from pathlib import Path

from ..base import files, typed_json
from ..records.spec import Tools
from . import toolkit


def main(arguments: list[str]) -> int:
    home, tools = Path(arguments[1]), typed_json.load(Tools, json.loads(arguments[2]))
    # Scripts, since a compiler that is reached through a link may not find its own files.
    programs = {"nvcc": tools.nvcc, "gcc": tools.cc, "g++": tools.cxx}
    for name, program in programs.items():
        files.write_text(home / "bin" / name, f'#!/bin/sh\nexec {shlex.quote(program)} "$@"\n', 0o755)
    os.symlink("gcc", home / "bin/cc")
    os.symlink("g++", home / "bin/c++")
    toolkit.link_toolkit(home, tools)
    return 0
