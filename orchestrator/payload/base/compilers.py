"""Naming a compiler's release and its native CPU, the same way on the login node and in the job."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Mapping

from . import files


def _first_match(pattern: str, env: Mapping[str, str] | None, *command: str) -> str | None:
    try:
        said = subprocess.run(
            command, capture_output=True, timeout=60, env={**(env or os.environ), "LC_ALL": "C"}
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(pattern, said.stdout.decode(errors="replace"), re.MULTILINE)
    return found[1] if found else None


def nvcc_version(nvcc: str, env: Mapping[str, str] | None = None) -> str | None:
    return _first_match(r"release .*, V(\d+(?:\.\d+)+)", env, nvcc, "--version")


def gcc_version(compiler: str, env: Mapping[str, str] | None = None) -> str | None:
    return _first_match(r"^(\d+(?:\.\d+)+)$", env, compiler, "-dumpfullversion", "-dumpversion")


def native_cpu(compiler: str, env: Mapping[str, str] | None = None) -> str:
    """Return a digest of what -march=native stands for on this machine."""
    command = [compiler, "-march=native", "-E", "-dM", "-x", "c", os.devnull]
    macros = subprocess.run(command, capture_output=True, text=True, env=env).stdout
    return files.digest(sorted(macros.splitlines()))
