"""Which variables a program can read. That cannot be watched, so a program that is not known here reads all."""

from __future__ import annotations

import os
import re
from typing import NamedTuple, Pattern

from ..records.variables import ALL

_LARGEST_SCRIPT = 16 << 20


class Usage(NamedTuple):
    """How a program uses variables."""

    reads: str = ""
    """Those that it reads by itself, with `*` for any letters."""
    naming: Pattern[bytes] | None = None
    """How its scripts and arguments name one."""
    computing: Pattern[bytes] | None = None
    """How they compute a name, or go through all."""


_DOLLAR = rb"\$[({]?[#]?([A-Za-z_]\w*)"
_SHELL = Usage(
    "CDPATH SHELLOPTS BASHOPTS POSIXLY_CORRECT",
    re.compile(_DOLLAR + rb"|(?:\[\[?|test) +-v +(\w+)"),
    re.compile(
        rb"\$\{!|\(\(|\b(eval|compgen|let)\s|\b(declare|typeset|local) +-\w*[inpx]"
        rb"|(?m:(^|[;|&(`])\s*(set|export|declare|typeset)( +-p)? *($|[;|>)`]))"
    ),
)
_MAKE = Usage(
    "*FLAGS MAKE* AR AS CPP FC F77 LD LEX YACC RM LDLIBS LOADLIBES TARGET_ARCH TARGET_MACH OUTPUT_OPTION VPATH",
    re.compile(_DOLLAR + rb"|\b(?:ifn?def|origin|value|flavor|call)[ \t]+(\w+)"),
    re.compile(rb"\$[({]\w*\$|\.VARIABLES|\b(ifn?def|origin|value|call)[ \t]+\w*\$"),
)
_CMAKE = Usage(
    "CMAKE_* *_ROOT *_DIR *FLAGS CUDA* ASM* FC DESTDIR INCLUDE LIB SOURCE_DATE_EPOCH",
    re.compile(rb"\bENV(?:\{|\s+)(\w+)"),
    re.compile(rb"\bENV(\{|\s+)\w*\$|-E\s+environment"),
)
_COMPILER = Usage("GCC_* COMPILER_PATH SOURCE_DATE_EPOCH *DEPENDENCIES* COLLECT_* LDEMULATION GNUTARGET")
# nvcc.profile adds to the last five.
_NVCC = Usage("NVCC_* NVVM* CICC_* CUDAFE_FLAGS PTXAS_FLAGS OCG_FLAGS *INCLUDES LIBRARIES")
_PLAIN = Usage("POSIXLY_CORRECT")
_KNOWN = {
    "sh dash bash": _SHELL,
    "make gmake": _MAKE,
    "cmake": _CMAKE,
    "gcc g++ cc c++ cpp cc1 cc1plus collect2 lto1 lto-wrapper as ld ld.bfd ld.gold": _COMPILER,
    "ar ranlib gcc-ar gcc-ranlib nm strip objcopy objdump readelf": _COMPILER,
    "nvcc cicc cudafe++ ptxas fatbinary nvlink bin2c cuobjdump": _NVCC,
    "ninja ninja-build": Usage("NINJA_* MAKEFLAGS"),
    "git": Usage("GIT_*"),
    "pkg-config pkgconf": Usage("PKG_CONFIG* DESTDIR"),
    "basename cat chmod cmp cp cut dirname echo expr false find getconf grep head ldconfig ldconfig.real ln ls "
    "mkdir mktemp mv pwd readlink realpath rm rmdir sed sleep sort tail tee test touch tr true uname uniq wc "
    "which xargs": _PLAIN,
}
_USAGES = {name: usage for names, usage in _KNOWN.items() for name in names.split()}
_TARGET_OR_VERSION = re.compile(r"^.*-linux(-gnu)?-|-[\d.]+$")


def usage_of(program: str, arguments: list[str]) -> Usage:
    """Return how the executable file `program` uses variables, when it is started with these arguments."""
    name = _TARGET_OR_VERSION.sub("", os.path.basename(program))
    operands = [word for word in arguments if not word.startswith("-")]
    if name == "env" and any("=" not in word for word in operands) and operands == arguments:
        return _PLAIN  # It only starts another program.
    usage = _USAGES.get(name, Usage(ALL))
    if usage is _SHELL and not operands:
        return Usage(ALL)  # Its script comes through a pipe.
    return usage


def variables_in(text: bytes, usage: Usage) -> set[str]:
    """Return the variables that a script, or a command line, has the program read."""
    if usage.computing and usage.computing.search(text):
        return {ALL}
    return _named_in(text, usage)


def variables_in_file(path: str, usage: Usage) -> set[str]:
    """Return the variables that the program reads if the file is one of its scripts."""
    if not os.path.isfile(path):
        return set()
    try:
        with open(path, "rb") as stream:
            if b"\0" in stream.read(80):
                return set()
            stream.seek(0)
            text = stream.read(_LARGEST_SCRIPT)
    except OSError:
        return set()
    if len(text) == _LARGEST_SCRIPT:
        return {ALL}
    # cmake's own modules compute only names that fit its patterns, such as <Package>_ROOT.
    if usage is _CMAKE and re.search(r"/share/cmake[^/]*/Modules/", path):
        return _named_in(text, usage)
    return variables_in(text, usage)


def _named_in(text: bytes, usage: Usage) -> set[str]:
    names = set()
    for match in usage.naming.finditer(text) if usage.naming else ():
        names.add(match[match.lastindex or 0].decode())
    return names
