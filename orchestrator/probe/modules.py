"""The CUDA and GCC modules that a cluster offers, under Lmod or Environment Modules."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable

from orchestrator.config.site import Site, Stack
from orchestrator.home import Home
from orchestrator.planning import compatibility
from orchestrator.planning.compatibility import release
from orchestrator.probe.shell import ModuleError, after_modules

_NAME = r"[\w.+-]+(?:/[\w.+-]+)*"
# Only these may come first: openmpi/gcc/4.1.5 is no compiler.
_CATEGORY = r"(?:(?:apps?|compilers?|core|dev|devel|gpu|lang|libs?|nvidia|system|toolkits?|tools?)/)*"
_CUDA = re.compile(
    rf"{_CATEGORY}(?:(?:nvidia-)?cuda(?:core|-?toolkit(?:-standalone)?)?[/-](?:cuda-|v)?"
    # Cray writes the release of NVIDIA's SDK first, and Bright has cuda12.2/toolkit beside cuda12.2/blas.
    r"(?:[2-9]\d\.\d+_)?|cuda(?=[\d.]+/toolkit))(?P<version>\d{1,2}(?:\.\d+)*)(?!\d).*",
    re.IGNORECASE,
)
_GCC = re.compile(
    rf"{_CATEGORY}(?:gcc(?:core|-native|-toolset)?|gnu|devtoolset)\d{{0,2}}[/-](?:gcc-|v)?"
    r"(?P<version>\d{1,2}(?:\.\d+)*)(?!\d).*",
    re.IGNORECASE,
)
_CONTAINERS = [
    re.compile(rf"{_CATEGORY}{name}(?:/v?(?P<version>\d+(?:\.\d+)*).*)?", re.IGNORECASE)
    for name in ("apptainer", "singularity(?:-?ce|-?pro)?")
]


def available_modules(home: Home, site: Site, after: tuple[str, ...] = ()) -> list[str]:
    """Return the modules that can be loaded after the steps `after`; none without a module system."""
    return parse_module_list(_ask(home, site, after, "module -t avail"))


def _ask(home: Home, site: Site, after: tuple[str, ...], question: str) -> str:
    try:
        return after_modules(home, site, Stack(name="any", modules=after), f"{question} 2>&1")
    except ModuleError:
        return ""


def parse_module_list(text: str) -> list[str]:
    """Return the names in a terse listing, without marks such as `(default)` and `<L>`."""
    names = (re.fullmatch(rf"({_NAME}) *(?:[(<].*)?", line.strip()) for line in text.splitlines())
    return list(dict.fromkeys(name[1] for name in names if name))


def _versions(pattern: re.Pattern[str], modules: Iterable[str]) -> dict[str, str]:
    """Return one module for each version, newest first. The shortest name is the one without extras."""
    matches = sorted(filter(None, map(pattern.fullmatch, modules)), key=lambda match: len(match[0]))
    found: dict[str, str] = {}
    for match in sorted(matches, key=lambda match: release(match["version"]), reverse=True):
        found.setdefault(match["version"], match[0])
    return found


def gcc_module(modules: Iterable[str], cuda: str, torch: str | None = None) -> str | None:
    """Return the newest GCC module that suits a CUDA release and a torch release."""
    oldest, newest = compatibility.oldest_gcc(torch), compatibility.newest_gcc(cuda) or 99
    for gcc, name in _versions(_GCC, modules).items():
        if oldest <= release(gcc)[0] <= newest and not compatibility.has_header_bug(cuda, gcc, torch):
            return name
    return None


def container_module(modules: list[str]) -> str | None:
    """Return the newest module of Apptainer, or else of Singularity."""
    for pattern in _CONTAINERS:
        if matches := list(filter(None, map(pattern.fullmatch, modules))):
            return max(matches, key=lambda match: release(match["version"] or "0"))[0]
    return None


def stacks_from_modules(modules: list[str], torch: str | None = None) -> dict[str, Stack]:
    """Return a stack for each CUDA version, newest first, with the newest GCC module that suits."""
    return {
        cuda: _stack(cuda, [gcc_module(modules, cuda, torch), module])
        for cuda, module in _versions(_CUDA, modules).items()
    }


def _stack(cuda: str, names: Iterable[str | None]) -> Stack:
    return Stack(name=f"cuda-{cuda}", modules=(" ".join(["load", *filter(None, names)]),))


def hidden_cuda_modules(home: Home, site: Site, visible: list[str]) -> dict[str, str]:
    """Return, by version, the CUDA modules that Lmod shows only once another module is loaded."""
    everything = parse_module_list(_ask(home, site, (), "[[ $LMOD_CMD ]] && module -t spider"))
    return _versions(_CUDA, (name for name in everything if name not in visible))


def stack_leading_to(home: Home, site: Site, cuda: str, module: str, torch: str | None) -> Stack | None:
    """Return a stack that loads a hidden CUDA module after those that it needs, if Lmod knows a way."""
    advice = _ask(
        home, site, (), f"LC_ALL=C LMOD_LANG=en LMOD_PAGER=none module spider {shlex.quote(module)}"
    )
    # After this sentence come a blank line, and then one line for each way.
    lines = re.search(r"You\s+will\s+need\s+to\s+load.*?\n\s*\n(.*?)(?:\n\s*\n|\Z)", advice, re.DOTALL)
    ways = [line.split() for line in (lines[1].splitlines() if lines else [])]
    ways = [way for way in ways if way and all(re.fullmatch(_NAME, name) for name in way)]
    if not ways:
        return None
    best = gcc_module((name for way in ways for name in way), cuda, torch)
    way = next((way for way in ways if best in way), ways[-1])
    beside = [] if _versions(_GCC, way) else available_modules(home, site, (f"load {' '.join(way)}",))
    return _stack(cuda, [*way, gcc_module(beside, cuda, torch), module])
