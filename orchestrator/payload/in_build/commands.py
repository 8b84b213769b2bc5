"""Changing the commands that a build's Python starts."""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Any, Callable


def rewrite_with(rewritten: Callable[[Any], Any]) -> None:
    """From now on, run what `rewritten` returns for each command, which is a text, a path or a list of words."""
    start_program, run_in_shell = subprocess.Popen.__init__, os.system

    @functools.wraps(start_program)
    def popen(process: Any, args: Any, *arguments: Any, **options: Any) -> None:
        start_program(process, rewritten(args), *arguments, **options)

    @functools.wraps(run_in_shell)
    def system(command: Any) -> int:
        return run_in_shell(rewritten(command))

    subprocess.Popen.__init__ = popen  # type: ignore[method-assign, assignment]
    os.system = system
