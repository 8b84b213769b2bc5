"""The toolkits, compilers and build tools that a job would find."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.cache import Cache
from orchestrator.config.site import Site, Stack
from orchestrator.env import HOST, Env
from orchestrator.home import Home
from orchestrator.model.facts import Compiler, EnvFacts, StackFacts, Toolkit
from orchestrator.payload.base.compilers import gcc_version, nvcc_version
from orchestrator.planning import compatibility
from orchestrator.probe.loading import EnvLostError, load_stack
from orchestrator.probe.shell import ModuleError

_STEERING = (
    "PATH",
    "CUDA_HOME",
    "CUDA_PATH",
    "CXX",
    "LD_LIBRARY_PATH",
    "MODULEPATH",
    "LOADEDMODULES",
    "PYTHONPATH",
)


def probe_stack(
    home: Home, site: Site, stack: Stack, env: EnvFacts, known: tuple[str, ...] = ()
) -> StackFacts:
    """`known` tools come first in a stack without modules, whose PATH depends on who calls."""
    known = () if stack.modules else known
    in_env = _tools_in(env)
    steering = [os.environ.get(name) for name in _STEERING]
    key = [stack.model_dump(), site.module_init, os.uname().nodename, steering, in_env, known]
    key.append([env.python, env.torch_identity] if stack.modules else None)
    key.append(env.image.identity if env.image else None)
    cache = Cache(home.cache)
    if remembered := cache.get("stacks", key, max_age=86400):
        return StackFacts(**remembered)
    try:
        stack, variables = load_stack(home, site, stack, env)
    except ModuleError as error:
        return StackFacts(stack=stack, error=str(error), loses_env=isinstance(error, EnvLostError))
    facts = _inspect(Env.of(env), stack, Env.of(env).variables(variables), in_env, known)
    modulefiles = list(filter(None, variables.get("_LMFILES_", "").split(":")))
    watch = [*modulefiles, *map(os.path.dirname, modulefiles), *_search_path(variables), "/usr/local"]
    watch += [toolkit.nvcc for toolkit in facts.toolkits] + [compiler.cxx for compiler in facts.compilers]
    if facts.toolkits and facts.compilers:
        cache.put("stacks", key, facts.model_dump(), watch)
    return facts


def _tools_in(env: EnvFacts) -> list[str]:
    patterns = ["nvcc", "ninja", "cmake", "g++", "*-conda*-g++"]
    found = [path for pattern in patterns for path in sorted(Path(env.prefix, "bin").glob(pattern))]
    for folder in env.path if env.image else [env.site_packages]:
        found += Env.of(env).glob(folder, "nvidia/cu[0-9]*/bin/nvcc")
    return [str(path) for path in found]


def _search_path(variables: Mapping[str, str]) -> list[str]:
    return [folder for folder in variables.get("PATH", "").split(":") if os.path.isabs(folder)]


def _inspect(
    env: Env, stack: Stack, variables: dict[str, str], in_env: list[str], known: tuple[str, ...]
) -> StackFacts:
    variables = {**variables, "LC_ALL": "C"}
    path = _search_path(variables)

    def on_path(pattern: str) -> list[str]:
        return [str(hit) for folder in path for hit in reversed(env.glob(folder, pattern))]

    def ending(suffix: str, tools: Iterable[str]) -> list[str]:
        return [tool for tool in tools if re.search(suffix + r"(-\d+)?$", tool)]

    named = env.call(shutil.which, stack.cxx or variables.get("CXX") or "g++", os.X_OK, ":".join(path))
    others = [*on_path("g++"), *on_path("g++-[0-9]*"), *ending(r"g\+\+", in_env)]
    compilers = _distinct(env, [named] if stack.cxx else [*ending(r"g\+\+", known), named, *others])
    homes = [f"{variables[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)]
    # A module's toolkit is first on PATH; without modules, CUDA_HOME is the user's own word.
    nvccs = [*on_path("nvcc")[:1], *homes] if stack.modules else [*ending("nvcc", known), *homes]
    nvccs += [*on_path("nvcc"), *ending("nvcc", in_env)]
    nvccs += [] if stack.modules else sorted(map(str, env.glob("/usr/local", "cuda*/bin/nvcc")))
    if stack.cuda_home:
        nvccs = [os.path.join(os.path.expanduser(stack.cuda_home), "bin/nvcc")]

    def first(name: str) -> str | None:
        return next(iter([*ending(f"/{name}", in_env), *on_path(name)]), None)

    with ThreadPoolExecutor(4) as pool:
        found = [
            compiler
            for compiler in pool.map(lambda c: probe_compiler(c, variables, env), compilers)
            if compiler
        ]
        host = found[0].cxx if found else None
        toolkits = list(
            pool.map(lambda nvcc: probe_toolkit(nvcc, host, variables, env), _distinct(env, nvccs))
        )
        ninja, cmake = pool.map(lambda n: _version(env, first(n), variables), ("ninja", "cmake"))
    loader_path = variables.get("LD_LIBRARY_PATH", "").split(":")
    return StackFacts(
        stack=stack,
        toolkits=tuple({toolkit.nvcc: toolkit for toolkit in toolkits if toolkit}.values()),
        compilers=tuple(found),
        nvcc_on_path=next(iter(on_path("nvcc")), None),
        ninja=first("ninja") if ninja else None,
        cmake_version=cmake,
        stub_dirs=tuple(folder for folder in loader_path if Path(folder).name == "stubs"),
    )


def _distinct(env: Env, programs: Iterable[str | None]) -> list[str]:
    """The first name for each file. ccache's links to itself pose as compilers, and are none."""
    by_file: dict[str, str] = {}
    for program in programs:
        if program and env.call(os.access, program, os.X_OK):
            by_file.setdefault(env.real_path(program), program)
    return [
        program for file, program in by_file.items() if os.path.basename(file) not in ("ccache", "sccache")
    ]


def _version(env: Env, program: str | None, variables: Mapping[str, str]) -> str | None:
    answer = env.run([program, "--version"], variables=variables, timeout=30) if program else None
    number = re.search(r"\d+(\.\d+)+", answer.stdout) if answer and answer.ok else None
    return number[0] if number else None


def probe_compiler(cxx: str, variables: Mapping[str, str] | None = None, env: Env = HOST) -> Compiler | None:
    """None unless it is GCC's g++ with its own gcc beside it, so CC and CXX are of one release."""
    folder, name = os.path.split(cxx)
    cc = os.path.join(folder, re.sub(r"[gc]\+\+", "gcc", name))
    if cc == cxx or not env.call(os.access, cc, os.X_OK):
        return None
    version = env.call(gcc_version, cxx, variables)
    return (
        Compiler(cc=cc, cxx=cxx, version=version)
        if version and version == env.call(gcc_version, cc, variables)
        else None
    )


def probe_toolkit(
    nvcc: str, cxx: str | None, variables: Mapping[str, str] | None = None, env: Env = HOST
) -> Toolkit | None:
    """Ask nvcc where it really lives: the one on PATH may be a link or a wrapper script."""
    nvcc = env.real_path(nvcc)
    version = env.call(nvcc_version, nvcc, variables)
    if not version:
        return None
    host = ["-ccbin", cxx] if cxx else []
    # nvcc stops if TMPDIR names a folder that is gone, as that of an ended allocation is.
    variables = {**(os.environ if variables is None else variables), "TMPDIR": tempfile.gettempdir()}
    plan = env.run([nvcc, *host, "--dryrun", "-E", "-x", "cu", os.devnull], variables=variables, timeout=60)
    settings = dict(re.findall(r"^#\$ (\w+)=(.*)", plan.stderr, re.MULTILINE))
    real = os.path.join(settings.get("_HERE_", "").strip(), "nvcc")
    nvcc = env.real_path(real) if os.path.isabs(real) and env.exists(real) else nvcc
    root = Path(nvcc).parent.parent
    words = shlex.split(f"{settings.get('INCLUDES', '')} {settings.get('LIBRARIES', '')}")
    includes = [
        *(Path(w[2:]) for w in words if w.startswith("-I")),
        root / "include",
        *env.glob(root, "targets/*/include"),
    ]
    includes = [
        folder for folder in [*includes, Path("/usr/include")] if env.exists(folder / "cuda_runtime.h")
    ]
    libraries = [
        *(Path(w[2:]) for w in words if w.startswith("-L")),
        *env.glob(root, "targets/*/lib"),
        root / "lib64",
        root / "lib",
    ]
    libraries = [folder for folder in libraries if env.glob(folder, "libcudart*")]
    # NVIDIA's HPC SDK keeps cuBLAS and its kin in a tree of their own.
    math = root.parent.parent / "math_libs" / root.name
    listed = env.run([nvcc, "--list-gpu-code"], variables=variables, timeout=None).stdout
    archs = re.findall(r"^sm_(\d+)$", listed, re.MULTILINE)
    manual = env.run([nvcc, "--help"], variables=variables, timeout=None).stdout
    suffixed = re.findall(r"'sm_(\d+[af])'", manual)
    return Toolkit(
        nvcc=nvcc,
        version=version,
        archs=tuple(sorted(map(int, archs))) or compatibility.architectures(version),
        suffixed_archs=tuple(sorted(set(suffixed))),
        max_gcc=_newest_gcc(env, includes[:1]) or compatibility.newest_gcc(version),
        include_dirs=_existing(env, [*includes[:1], math / "include"]),
        library_dirs=_existing(env, [*libraries[:1], math / "lib64"]),
    )


def _existing(env: Env, folders: Iterable[str | Path]) -> tuple[str, ...]:
    return tuple(env.real_path(folder) for folder in folders if env.call(os.path.isdir, folder))


def _newest_gcc(env: Env, include_dirs: Iterable[str | Path]) -> int | None:
    for folder in include_dirs:
        if limit := re.search(rb"gcc versions later than (\d+)", env.read(f"{folder}/crt/host_config.h")):
            return int(limit[1])
    return None
