"""Whether shards together behave as the whole file would, judged by what the compilers made of them.

Each shard has its own copy of all that is private to the file. So none may have a variable, or code that runs
when the library is loaded, or a kernel that another has too.
"""

from __future__ import annotations

import re
import subprocess
from typing import Iterator, NamedTuple

from ..lean import preprocessed

_INITIALIZERS = re.compile(r"(?m)^ *\d+ \.(?:init_array|fini_array|ctors|dtors)\S* +(\w+)")
_POINTER_SIZE = 8
_PLAIN_DEFINITION = re.compile(r"(?m)^\w+ g.* (\S+)$")
_PRIVATE_VARIABLE = re.compile(r"(?m)^\w+ l {5}[O ] \.[lt]?(?:bss|data)\S*\s+\w+ +(\S+)$")
# nvcc's own records of the kernels, and the tags that the libraries define for every file.
_OF_THE_TOOLCHAIN = re.compile(
    r"_Z(?:GV)?Z?L\d+(?:__device_stub__|__nv_|__cuda)|_ZStL|_ZN(?:4cuda3std|6thrust|3cub)"
)

_KERNEL = re.compile(r"(?m)^(?:\.\w+ )?\.entry ([\w$]+)")
_GPU_FUNCTION = re.compile(r"(?m)^(?:\.\w+ )?\.func\b\s*(?:\([^)]*\)\s*)?(\S*)")
_GPU_VARIABLE = re.compile(r"(?m)^(?:\.\w+ )?\.(?:global|const) [^=;\n]*? ([\w$]+)(?:\[\d*\])? *[=;]")


class Shard(NamedTuple):
    number: int | None
    """None for the file without any of its instantiations."""
    object_file: str
    ptx_files: list[str]
    """One for each architecture."""


class Guard:
    """Judges the shards of one file, one after the other."""

    def __init__(self, objdump: str) -> None:
        self._objdump = objdump
        self._kernels: set[tuple[int, str]] = set()

    def objections(self, shard: Shard) -> list[str]:
        """Return the reasons why the file must be compiled whole, if this shard shows any."""
        found = list(self._to_host_code(shard))
        for architecture, path in enumerate(shard.ptx_files):
            found += self._to_gpu_code(architecture, preprocessed.read(path), shard.number is None)
        return found

    def _to_host_code(self, shard: Shard) -> Iterator[str]:
        command = [self._objdump, "--section-headers", "--syms", shard.object_file]
        listing = subprocess.run(command, capture_output=True).stdout.decode("latin-1")
        initializers = sum(int(size, 16) for size in _INITIALIZERS.findall(listing)) // _POINTER_SIZE
        # nvcc always adds one. The first shard may also have that of <iostream>.
        if initializers == 0:
            yield "objdump cannot list the object"
        elif initializers > (2 if shard.number == 0 else 1):
            yield "it has code that runs when the library is loaded"
        for name in _PRIVATE_VARIABLE.findall(listing):
            if not _OF_THE_TOOLCHAIN.match(name):
                yield f"it has the variable {name}"
        if shard.number is None:
            for name in _PLAIN_DEFINITION.findall(listing):
                yield f"it defines {name}, which is no template"

    def _to_gpu_code(self, architecture: int, ptx: str, is_common: bool) -> Iterator[str]:
        for name in _KERNEL.findall(ptx):
            if is_common or (architecture, name) in self._kernels:
                yield f"several shards would have the kernel {name}"
            self._kernels.add((architecture, name))
        # A function is optimized for the callers that the compiler sees, and its address is in their code.
        for name in _GPU_FUNCTION.findall(ptx):
            yield f"the GPU function {name} is not inlined"
        # Even a string literal counts, since its address would differ.
        for name in _GPU_VARIABLE.findall(ptx):
            if ptx.count(name) > 1:
                yield f"its kernels use the variable {name}"
