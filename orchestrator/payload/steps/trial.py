"""A small compile, link and load that meets the same obstacles as the real build."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from ..launcher import linking
from ..launcher.command import CompilerCommand
from ..records.spec import Tools
from . import toolkit

_KERNEL = """
#include <functional>
#include <cuda.h>
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
int launch(float* x) { std::function<void()> f = [=] { twice<<<1, 1>>>(x); }; f(); return cuInit(0); }
"""
# Each line needs a symbol that arrived in a different libstdc++.
_HOST = """
#include <condition_variable>
#include <exception>
#include <iostream>
#include <sstream>
#if __cplusplus >= 201703L
#include <filesystem>
#endif
std::exception_ptr copy(std::exception_ptr& e) { return e; }
void wait(std::condition_variable& c, std::unique_lock<std::mutex>& l) { c.wait(l); }
void say() noexcept { std::ostringstream s; s << 1; std::cout << s.str(); }
"""
# Torch has loaded the system's or the env's libstdc++ before any extension is imported.
_LOAD = "import ctypes, os; ctypes.CDLL('libstdc++.so.6'); ctypes.CDLL(os.path.abspath('host.so'))"


def main(arguments: list[str]) -> int:
    work, request = Path(arguments[1]), json.loads(arguments[2])
    tools = Tools(**request["tools"])
    cuda = work / "cuda"
    toolkit.link_toolkit(cuda, tools)
    (work / "kernel.cu").write_text(_KERNEL)
    (work / "host.cpp").write_text(_HOST)
    (work / "headers.cpp").write_text("".join(f"#include <{name}>\n" for name in request["headers"]))
    standard = f"-std=c++{tools.torch_standard}"
    includes = [f"-I{cuda}/include", f"-I{sysconfig.get_path('include')}"]
    includes += [f"-I{sys.prefix}/include"] if sys.prefix != "/usr" else []
    archs = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in request["archs"]]
    # The env's own linker flags: conda's name a linker that searches no system folder.
    link = [tools.cxx, *shlex.split(sysconfig.get_config_var("LDSHARED") or "cc -shared")[1:]]
    link = linking.for_compiler(CompilerCommand.parse("g++", link)).argv
    libraries = [f"-l{name}" for name in ["cuda", "cudart", *request["libraries"]]]
    os.environ["LIBRARY_PATH"] = f"{cuda}/lib64:{cuda}/lib64/stubs:{os.environ.get('LIBRARY_PATH', '')}"
    rounds = [
        [
            [tools.cxx, standard, *includes, "-M", "-MF", os.devnull, "headers.cpp"],
            [tools.nvcc, "-ccbin", tools.cxx, standard, *archs, "-Xcompiler=-fPIC", "-c", "kernel.cu"],
            [tools.cxx, standard, "-fPIC", "-c", "host.cpp"],
        ],
        [[*link, "kernel.o", *libraries, "-o", "kernel.so"], [*link, "host.o", "-o", "host.so"]],
        [[sys.executable, "-c", _LOAD]],
    ]
    for commands in rounds:
        running = [
            subprocess.Popen(command, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            for command in commands
        ]
        outputs = [process.communicate()[0] for process in running]
        for command, process, output in zip(commands, running, outputs):
            if process.returncode:
                print(f"+ {' '.join(map(shlex.quote, command))}\n{output.decode(errors='replace')}")
                return 1
    return 0
