"""Giving a build the plan's toolkit when its Python code names another by path."""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import Any, Match

from ..records import events
from ..records.events import BuildChange, Events
from ..records.places import is_below
from ..records.settings import Settings
from . import commands

_NVCC = re.compile(r"""(?<![^\s="'])/[\w./+-]*/bin/nvcc(?![^\s"';])""")


def redirect_nvcc(settings: Settings) -> None:
    """Make the commands that this Python starts run the launcher in place of an nvcc at a fixed path."""
    commands.rewrite_with(functools.partial(_redirected, settings))


def restore_cuda_home(settings: Settings) -> None:
    """Undo a setup.py's own CUDA_HOME in torch's build helpers, once they are imported."""
    helpers: Any = sys.modules.get("torch.utils.cpp_extension")
    home = getattr(helpers, "CUDA_HOME", None)
    if home and not _is_of_the_job(settings, str(home)):
        events.note(settings.log, Events(changes=[BuildChange("the build", f"sets CUDA_HOME to {home}")]))
        helpers.CUDA_HOME = os.path.join(settings.work, "cuda")


def _is_of_the_job(settings: Settings, path: str) -> bool:
    return is_below(path, [os.path.dirname(settings.work)])


def _redirected(settings: Settings, command: Any) -> Any:
    def launcher_for(match: Match[str]) -> str:
        if _is_of_the_job(settings, match[0]):
            return match[0]
        events.note(settings.log, Events(changes=[BuildChange("the build", f"calls {match[0]}")]))
        return os.path.join(settings.work, "cuda/bin/nvcc")

    if isinstance(command, (list, tuple)):
        return [_redirected(settings, word) for word in command]
    if isinstance(command, (str, os.PathLike)) and _NVCC.search(os.fsdecode(command)):
        return _NVCC.sub(launcher_for, os.fsdecode(command))
    return command
