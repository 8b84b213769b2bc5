"""Which functions a build's host code calls when it is not optimized, so that two builds can be compared.

Optimized objects are no use for that: GCC inlines differently once a file has fewer declarations.
"""

import re
import shlex
import shutil
import subprocess
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

# Without the last, GCC drops the handlers around a call that cannot throw, if it has compiled that function before.
UNOPTIMIZED = ("-O0", "-g0", "-fno-lto", "-ffunction-sections", "-fdata-sections", "-fnon-call-exceptions")
# nvcc's last step is such a command too. setuptools puts objects below build/temp.PLATFORM.
_RECORDING_COMPILER = """#!/bin/bash
{compiler} "$@" {flags} || exit
while (($#)) && [[ $1 != -o ]]; do shift; done
if [[ $2 == */temp.*/*.o ]]; then install -D "$2" {objects}/"${{2#*/temp.*/}}"; fi
"""
_FUNCTION_SECTION = re.compile(r" *\d+ (\.text\.\S+)")
_RELOCATIONS = re.compile(r"RELOCATION RECORDS FOR \[(\S+)\]")
_RELOCATION = re.compile(r"[0-9a-f]+ R_\w+ +([^\s+-]+)")
# A destructor cannot be overloaded, and GCC leaves out a clean-up that it finds no need for.
_CLEAN_UP = re.compile(r"_Unwind_Resume|__cxa_(free_exception|guard_abort|end_catch)|_Zd[la]Pv.*|.*D[012]Ev")
# GCC may give the two variants of a constructor one body, under either name.
_CONSTRUCTOR = re.compile(r"C[12](?=[EI])")
# Literals and tables for unwinding are numbered through the file.
_NO_FUNCTION = (".L", ".rodata", ".eh_frame", ".gcc_except_table", ".debug")
# In a mangled name, a length and the start of an identifier that nvcc makes up for one compile.
_MADE_UP = re.compile(r"(\d+)(?=_GLOBAL__N__|_INTERNAL_)")
_NUMBERED = re.compile(r"\d+(?=__device_stub__|__nv_static_)|\d+\._anon_\d+|tmpxft_\w{8}_\w{8}_\d+")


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
    # readelf would cut long names short.
    for line in _lines_of("objdump", "--section-headers", "--reloc", "--wide", str(object_file)):
        if function := _FUNCTION_SECTION.match(line):
            targets[_comparable(function[1])] = []
        elif section := _RELOCATIONS.match(line):
            current = []
            if not section[1].startswith(_NO_FUNCTION):
                targets[_comparable(section[1])] = current
        elif relocation := _RELOCATION.match(line):
            target = relocation[1]
            if not target.startswith(_NO_FUNCTION) and not _CLEAN_UP.fullmatch(target):
                current.append(_comparable(target))
    exported = set()
    for line in _lines_of("nm", "--defined-only", "--extern-only", str(object_file)):
        _, kind, name = line.split()
        if kind not in "WVu":
            exported.add(_comparable(name))
    return Calls(targets, exported)


def differences(lean: Calls, plain: Calls) -> list[str]:
    """Describe each function that refers to others than as written. A missing function shows in its caller."""
    found = [f"only one defines {name}" for name in sorted(lean.exported ^ plain.exported)]
    for name in sorted({".init_array", ".fini_array", *(lean.targets.keys() & plain.targets.keys())}):
        ours, theirs = lean.targets.get(name, []), plain.targets.get(name, [])
        for in_lean, in_plain in zip_longest(ours, theirs):
            if in_lean != in_plain:
                found.append(f"{name} refers to {in_lean}, and as written to {in_plain}")
                break
    return found


def _lines_of(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def _comparable(symbol: str) -> str:
    """Return a symbol without the parts that differ from one compile to the next."""
    while made_up := _MADE_UP.search(symbol):
        symbol = f"{symbol[: made_up.start()]}@{symbol[made_up.end() + int(made_up[1]) :]}"
    return _NUMBERED.sub("@", _CONSTRUCTOR.sub("C1", symbol))
