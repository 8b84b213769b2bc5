"""Choosing a CUDA toolkit and a host compiler, and saying why the others will not do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.gpus import listed
from orchestrator.model.facts import Compiler, Gpu, StackFacts, Toolchain, Toolkit, Torch
from orchestrator.model.findings import Finding, error
from orchestrator.planning import compatibility
from orchestrator.planning.compatibility import release, short

OLDEST_CUDA = (10, 2)
# Its libstdc++ is RHEL 9's, so what it builds loads nearly everywhere.
_GCC_TO_FETCH = 11
# It suits every CUDA 11 torch, and covers the most GPUs. Earlier releases are split into packages in other ways.
_CUDA_11_TO_FETCH = "11.8"


@dataclass(frozen=True)
class Needs:
    torch: Torch | None
    """None if the package does not use it."""
    archs: tuple[int, ...]
    all_archs_required: bool
    driver: str | None
    headers: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    cmake_headers: tuple[str, ...] = ()
    cmake_libraries: tuple[str, ...] = ()
    """What the recipes' cmake builds need besides."""

    @property
    def torch_version(self) -> str | None:
        return self.torch.version if self.torch else None


def needs_of(recipes: Sequence[Recipe], torch: Torch | None, gpus: Sequence[Gpu], request: Request) -> Needs:
    cmake_builds = [recipe.cmake for recipe in recipes if recipe.cmake and request.cmake]
    return Needs(
        torch=torch,
        archs=tuple(gpu.arch for gpu in gpus),
        all_archs_required=bool(request.arch),
        driver=next((gpu.driver for gpu in gpus if gpu.driver), None),
        headers=tuple(dict.fromkeys(header for recipe in recipes for header in recipe.headers)),
        libraries=tuple(dict.fromkeys(library for recipe in recipes for library in recipe.libraries)),
        cmake_headers=tuple(dict.fromkeys(header for cmake in cmake_builds for header in cmake.headers)),
        cmake_libraries=tuple(
            dict.fromkeys(library for cmake in cmake_builds for library in cmake.libraries)
        ),
    )


def toolkit_problem(toolkit: Toolkit, needs: Needs) -> Finding | None:
    found = f"{toolkit.nvcc} is CUDA {short(toolkit.version)}"
    cuda = needs.torch.cuda if needs.torch else None
    load = f"Add a stack with CUDA {cuda or '12'} to the site file (`module avail cuda` lists them)."
    if release(toolkit.version) < OLDEST_CUDA:
        return error("stale-system-nvcc", found, "CUDA 10.2 or later", load)
    if cuda and release(cuda)[0] != release(toolkit.version)[0]:
        cause = "stale-system-nvcc" if _is_stale(toolkit, cuda) else "torch-cuda-mismatch"
        return error(cause, found, f"CUDA {release(cuda)[0]}.x, since torch was built with {cuda}", load)
    lacking = set(needs.archs) - set(toolkit.archs)
    if lacking and (needs.all_archs_required or lacking == set(needs.archs)):
        return error(
            "arch-unsupported-by-toolchain",
            f"{found}, which cannot build for {listed(lacking)}",
            f"a toolkit that can; this one covers sm_{min(toolkit.archs)} to sm_{max(toolkit.archs)}",
            "Choose another GPU with --arch, or a torch and a stack of another CUDA release.",
        )
    if not cuda and not compatibility.driver_runs(needs.driver, toolkit.version):
        return error("driver-too-old", found, f"a release that driver {needs.driver} runs", load)
    return None


def _is_stale(toolkit: Toolkit, cuda: str) -> bool:
    return toolkit.nvcc.startswith(("/usr/bin/", "/usr/lib/")) and release(toolkit.version) < release(cuda)


def compiler_problem(compiler: Compiler, toolkit: Toolkit, needs: Needs) -> Finding | None:
    found, major = f"{compiler.cxx} is GCC {compiler.version}", release(compiler.version)[0]
    oldest, cuda = compatibility.oldest_gcc(needs.torch_version), short(toolkit.version)
    load = f"Load GCC {gcc_to_fetch(toolkit)} in the site file's stack (`module avail gcc` lists them)."
    if toolkit.max_gcc and major > toolkit.max_gcc:
        return error("gcc-too-new", found, f"GCC {toolkit.max_gcc} or older, for CUDA {cuda}", load)
    if major < oldest:
        reason = f", for torch {needs.torch_version}" if needs.torch else ""
        return error("gcc-too-old", found, f"GCC {oldest} or later{reason}", load)
    if compatibility.has_header_bug(toolkit.version, compiler.version, needs.torch_version):
        return error("nvcc-gcc-header-bug", found, f"another GCC: nvcc {cuda} fails on its headers", load)
    return None


def suitable_toolkits(facts: StackFacts, needs: Needs) -> list[Toolkit]:
    """Those that cover the most GPUs first, and otherwise in the order found."""
    suitable = [toolkit for toolkit in facts.toolkits if not toolkit_problem(toolkit, needs)]
    return sorted(suitable, key=lambda toolkit: len(set(needs.archs) - set(toolkit.archs)))


def candidates(facts: StackFacts, needs: Needs) -> list[Toolchain]:
    return [
        Toolchain(stack=facts.stack, toolkit=toolkit, compiler=compiler)
        for toolkit in suitable_toolkits(facts, needs)
        for compiler in facts.compilers
        if not compiler_problem(compiler, toolkit, needs)
    ]


def default_problems(facts: StackFacts, needs: Needs, chosen: Toolkit | None = None) -> list[Finding]:
    """What would go wrong with the toolkit and the compiler that this stack puts first."""
    if facts.error or facts.loses_env:
        return [_loading_problem(facts)]
    problems = [toolkit_problem(facts.toolkits[0], needs) if facts.toolkits else _no_nvcc(needs)]
    toolkit = chosen or next(iter(suitable_toolkits(facts, needs)), None)
    if not facts.compilers:
        problems.append(error("gcc-too-old", "there is no g++", "GCC", "Load a gcc module in the site file."))
    elif toolkit:
        problems.append(compiler_problem(facts.compilers[0], toolkit, needs))
    return [problem for problem in problems if problem]


def _loading_problem(facts: StackFacts) -> Finding:
    if facts.loses_env:
        found = f"after the modules of the stack '{facts.stack.name}', {facts.error}"
        fix = "Choose another stack with --stack, or add the modules that the env needs to this one."
        return error("module-hides-env", found, "the env to work in the job as it does here", fix)
    found = f"the stack '{facts.stack.name}' does not load: {facts.error}"
    needed = f"module {'; module '.join(facts.stack.modules)}"
    if facts.error and "shell-not-initialized" in facts.error:
        fix = "Set `module_init` in the site file to the script that defines `module`."
        return error("shell-not-initialized", found, needed, fix)
    fix = "Find the right names with `module avail` or `module spider`, and correct the site file."
    return error("module-not-found", found, needed, fix)


def _no_nvcc(needs: Needs) -> Finding:
    needed = "a CUDA toolkit"
    if needs.torch:
        needed = f"a CUDA {needs.torch.cuda} toolkit; torch brings only the runtime"
    fix = "Load a CUDA module in the site file's stack, or set its `cuda_home`."
    return error("nvcc-not-found", "there is no nvcc on PATH, under CUDA_HOME or in the env", needed, fix)


def cuda_to_fetch(needs: Needs, hint: str | None) -> str | None:
    """Return the CUDA release to fetch, or None if none that can be had would do.

    `hint` is the CUDA of a torch that the package does not use.
    """
    cuda = needs.torch.cuda if needs.torch else None
    if cuda and release(cuda) >= (12,):
        return compatibility.cuda_covering(cuda, list(needs.archs))
    if cuda:
        return _CUDA_11_TO_FETCH if release(cuda)[0] == 11 else None
    choices = ["13.0", "12.8"]
    if hint and release(hint) >= (12,):
        choices.insert(0, hint)
    if not compatibility.driver_runs(needs.driver, "12"):
        choices.append(_CUDA_11_TO_FETCH)
    for choice in choices:
        covers_the_gpus = set(needs.archs) <= set(compatibility.architectures(choice))
        if covers_the_gpus and compatibility.driver_runs(needs.driver, choice):
            return choice
    return None


def expected_toolkit(cuda: str, nvcc: str) -> Toolkit:
    """Return what the tables say of a CUDA release that is not here to be asked."""
    archs, gcc = compatibility.architectures(cuda), compatibility.newest_gcc(cuda)
    return Toolkit(nvcc=nvcc, version=cuda, archs=archs, max_gcc=gcc)


def archs_left_out(toolkit: Toolkit, needs: Needs) -> set[int]:
    """Return the GPUs that `toolkit` cannot build for, though another that suits torch could."""
    cuda = cuda_to_fetch(needs, None)
    return set(needs.archs) & set(compatibility.architectures(cuda)) - set(toolkit.archs) if cuda else set()


def gcc_to_fetch(toolkit: Toolkit) -> int:
    newest = min(_GCC_TO_FETCH, toolkit.max_gcc or _GCC_TO_FETCH)
    return newest - 1 if compatibility.has_header_bug(toolkit.version, str(newest), None) else newest


def gccs_to_fetch(toolkit: Toolkit) -> list[int]:
    """Return the GCC releases to try with `toolkit`, best first.

    Whether a CUDA 11 nvcc can read GCC 11's headers depends on the patch release of both, so GCC 10 comes next.
    """
    best = gcc_to_fetch(toolkit)
    if best == 11 and release(toolkit.version)[0] == 11:
        return [best, 10]
    return [best]


def describe(toolchain: Toolchain) -> str:
    toolkit, compiler = f"CUDA {short(toolchain.toolkit.version)}", f"GCC {toolchain.compiler.version}"
    if toolchain.toolkit.fetched:
        toolkit += " (hpcbuild's own)"
    if toolchain.compiler.fetched:
        compiler += " (hpcbuild's own)"
    return f"{toolkit}, {compiler}"
