"""Which functions a build's host code calls when it is not optimized, so that two builds can be compared.

Optimized objects are no use for that: GCC inlines differently once a file has fewer declarations.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

UNOPTIMIZED = ("-O0", "-g0", "-fno-lto", "-ffunction-sections", "-fdata-sections")
# nvcc's last step is such a command too. setuptools puts objects below build/temp.PLATFORM.
_RECORDING_COMPILER = """#!/bin/bash
{compiler} "$@" {flags} || exit
while (($#)) && [[ $1 != -o ]]; do shift; done
if [[ $2 == */temp.*/*.o ]]; then install -D "$2" {objects}/"${{2#*/temp.*/}}"; fi
"""
_SECTION = re.compile(r"Relocation section '\.rela(\S+)'")
# Literals and tables for unwinding are numbered through the file.
_NO_FUNCTION = (".L", ".rodata", ".eh_frame", ".gcc_except_table", ".debug")
# In a mangled name, a length and the start of an identifier that nvcc makes up for one compile.
_MADE_UP = re.compile(r"(\d+)(?=_GLOBAL__N__|_INTERNAL_)")
_NUMBERED = re.compile(r"\d+(?=__device_stub__|__nv_static_)|\d+\._anon_\d+")


class Calls(NamedTuple):
    targets: dict[str, list[str]]
    """What each function, virtual table and list of initializers refers to, in order."""
    exported: set[str]
    """The symbols that the object defines whether or not it uses them."""


def recording_compiler(folder: Path) -> Path:
    """Return a g++ that never optimizes, and keeps a copy of each object in `folder`/objects."""
    (folder / "objects").mkdir(parents=True, exist_ok=True)
    for name in ("gcc", "g++"):
        script = _RECORDING_COMPILER.format(
            compiler=shlex.quote(str(shutil.which(name))),
            flags=" ".join(UNOPTIMIZED),
            objects=shlex.quote(str(folder / "objects")),
        )
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return folder / "g++"


def recorded(folder: Path) -> dict[str, Calls]:
    """Return the calls of each object that the compiler in `folder` has made."""
    objects = folder / "objects"
    return {str(path.relative_to(objects)): calls_in(path) for path in sorted(objects.rglob("*.o"))}


def calls_in(object_file: Path) -> Calls:
    targets: dict[str, list[str]] = {}
    current: list[str] = []
    for line in _lines_of("readelf", "--relocs", "--wide", str(object_file)):
        section, columns = _SECTION.match(line), line.split()
        if section:
            current = []
            if not section[1].startswith(_NO_FUNCTION):
                current = targets.setdefault(_comparable(section[1]), [])
        elif len(columns) > 4 and columns[2].startswith("R_") and not columns[4].startswith(_NO_FUNCTION):
            current.append(_comparable(columns[4]))
    exported = set()
    for line in _lines_of("nm", "--defined-only", "--extern-only", str(object_file)):
        _, kind, name = line.split()
        if kind not in "WVu":
            exported.add(_comparable(name))
    return Calls(targets, exported)


def differences(lean: Calls, plain: Calls) -> list[str]:
    """Describe each function that refers to others than as written. One that nothing calls may be absent."""
    found = [f"only one defines {name}" for name in sorted(lean.exported ^ plain.exported)]
    run_unasked = [name for name in plain.targets if name.startswith((".init_array", ".fini_array"))]
    for name in sorted({*lean.targets, *run_unasked}):
        ours, theirs = lean.targets.get(name, []), plain.targets.get(name, [])
        if ours != theirs:
            found.append(f"{name}: lean {sorted({*ours} - {*theirs})}, plain {sorted({*theirs} - {*ours})}")
    return found


def _lines_of(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def _comparable(symbol: str) -> str:
    """Return a symbol without the parts that differ from one compile to the next."""
    while made_up := _MADE_UP.search(symbol):
        symbol = f"{symbol[: made_up.start()]}@{symbol[made_up.end() + int(made_up[1]) :]}"
    return _NUMBERED.sub("@", symbol)
