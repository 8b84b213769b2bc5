"""One toolkit in NVIDIA's classic layout, assembled from links, whatever shape the real one has.

Its nvcc, gcc and g++ are the launcher, which is how every torch release gets the compiler cache.
"""

from __future__ import annotations

import os
import re
import shlex
import sysconfig
from pathlib import Path
from typing import Sequence

from ..base import startup_hook
from ..base.driver_stub import provide_driver_stub
from ..records.spec import Tools

# Distributions put CUDA in the system's folders, and the rest of those must not be linked.
_CUDA_FILE = re.compile(r"(lib)?(cu[^rpt]|curand|nv|npp|vector_|thrust|crt$|fatbin|ptxas)")
_SYSTEM_FOLDER = re.compile(r"/(usr/)?(bin|include|lib(64)?(/[^/]*-linux-gnu)?)")


def assemble(work: Path, tools: Tools) -> None:
    """Fill `work/cuda` and `work/bin`."""
    home, launcher = work / "cuda", startup_hook.command_line(str(work), "launch")
    write_wrapper(work / "bin/launch", launcher)
    write_host_compilers(work / "bin", tools, launcher)
    write_wrapper(home / "bin/nvcc", [*launcher, tools.nvcc])
    link_toolkit(home, tools)
    # Apart too, for a file that must not see CUDA's headers.
    _lend_multiarch_pyconfig(home / "python-include")


def write_host_compilers(folder: Path, tools: Tools, launcher: Sequence[str] = ()) -> None:
    """Write them as scripts, since a compiler that is reached through a link may not find its own files."""
    write_wrapper(folder / "gcc", [*launcher, tools.cc])
    write_wrapper(folder / "g++", [*launcher, tools.cxx])
    (folder / "cc").symlink_to("gcc")
    (folder / "c++").symlink_to("g++")


def write_wrapper(path: Path, command: Sequence[str]) -> None:
    """Write a script that runs `command` with the script's own arguments."""
    write_script(path, f'exec {" ".join(map(shlex.quote, command))} "$@"')


def write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(f"#!/bin/sh\n{body}\n"))
    path.chmod(0o755)


def link_toolkit(home: Path, tools: Tools) -> None:
    """Fill `home` with links to the toolkit. What its `bin` holds already stays."""
    _link_contents([os.path.dirname(tools.nvcc)], home / "bin")
    _link_contents(tools.include_dirs, home / "include")
    _link_contents(tools.library_dirs, home / "lib64")
    (home / "lib").symlink_to("lib64")
    _add_unversioned_names(home / "lib64")
    # Programs ask the loader for libcuda.so.1, and no file here has that name, so the stub is never loaded.
    provide_driver_stub(home / "lib64/stubs/libcuda.so", tools)
    _lend_multiarch_pyconfig(home / "include")


def _link_contents(folders: list[str], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    taken = {*os.listdir(target), "stubs", "__init__.py", "__pycache__", "libcuda.so.1"}
    for folder in filter(os.path.isdir, folders):
        for name in os.listdir(folder):
            if name not in taken and (not _SYSTEM_FOLDER.fullmatch(folder) or _CUDA_FILE.match(name)):
                (target / name).symlink_to(os.path.join(folder, name))
                taken.add(name)


def _add_unversioned_names(libraries: Path) -> None:
    """NVIDIA's wheels have libcudart.so.13, but `-lcudart` looks for libcudart.so."""
    for library in sorted(libraries.glob("lib*.so.*")):
        plain = libraries / (library.name.partition(".so.")[0] + ".so")
        if not os.path.lexists(plain):
            plain.symlink_to(library.name)


def _lend_multiarch_pyconfig(include: Path) -> None:
    """Debian's Python.h includes a file from a system folder that conda's compilers do not search."""
    triplet = sysconfig.get_config_var("MULTIARCH")
    headers = Path(f"/usr/include/{triplet}/python{sysconfig.get_config_var('LDVERSION')}")
    if triplet and headers.is_dir() and not os.path.lexists(include / triplet):
        (include / triplet).mkdir(parents=True)
        (include / triplet / headers.name).symlink_to(headers)
