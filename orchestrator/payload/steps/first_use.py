"""A lasting toolkit for the user's own jobs: `python payload first-use FOLDER TOOLS`."""

from __future__ import annotations

import json
from pathlib import Path

from ..base import typed_json
from ..records.spec import Tools
from . import toolkit


def main(arguments: list[str]) -> int:
    home, tools = Path(arguments[1]), typed_json.load(Tools, json.loads(arguments[2]))
    toolkit.write_host_compilers(home / "bin", tools)
    toolkit.write_wrapper(home / "bin/nvcc", [tools.nvcc])
    toolkit.link_toolkit(home, tools)
    return 0
