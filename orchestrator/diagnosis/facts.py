"""Versions and names read from a log: comparing them, and filling them into a sentence."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from orchestrator.gpus import ARCHITECTURES, find_model
from orchestrator.model.facts import Gpu
from orchestrator.planning import compatibility, torch_releases

LogFacts = Mapping[str, str]

_BLANK = re.compile(r"\{(\w+)\|([^{}]*)\}")
_OPTIONAL = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
_NAME = re.compile(r"\{(\w+)\}")
# Facts end up in commands that people paste, and a log can hold anything.
_HARMLESS = re.compile(r"[\w./+:@,= -]{1,200}")
# A log does not tell its CPU, and this one has the most builds of torch.
_CPU = "x86_64"


def fill(template: str, facts: LogFacts) -> str:
    """`{name|otherwise}` takes a fact or the default. `[[text]]` stays if each `{name}` in it is known."""
    known = {name: value for name, value in _with_derived(facts).items() if _HARMLESS.fullmatch(value)}
    text = _OPTIONAL.sub(lambda part: part[1] if set(_NAME.findall(part[1])) <= set(known) else "", template)
    text = _BLANK.sub(lambda blank: known.get(blank[1], blank[2]), text)
    return _NAME.sub(lambda blank: known.get(blank[1], blank[0]), text)


def _version(facts: LogFacts, name: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,6}", facts.get(name, ""))[:2])


def _with_derived(facts: LogFacts) -> dict[str, str]:
    derived = dict(facts)
    if arch := re.sub(r"[^0-9]", "", facts.get("arch", ""))[:3]:
        derived.update(arch=arch, dotted_arch=f"{arch[:-1]}.{arch[-1]}")
        if index := _torch_index(int(arch)):
            derived["arch_index"] = index
    if cuda := _version(facts, "cuda"):
        newest_arch = max(compatibility.architectures(".".join(map(str, cuda))))
        index = _torch_index(newest_arch, cuda[0])
        if index and index.startswith(f"cu{cuda[0]}") and cuda >= (11,):
            derived["cuda_index"] = index
        if newest := _newest_gcc(cuda):
            derived.setdefault("max_gcc", str(newest))
    return derived


def _torch_index(arch: int, cuda_major: int = 12) -> str | None:
    return torch_releases.index_for(_CPU, [Gpu(name="", arch=arch)], cuda_major)


def _newest_gcc(cuda: tuple[int, ...]) -> int | None:
    return compatibility.newest_gcc(".".join(map(str, cuda))) if cuda >= (10, 1) else None


def _cuda_majors_differ(facts: LogFacts) -> bool:
    toolkit, torch = _version(facts, "cuda"), _version(facts, "torch_cuda")
    return bool(toolkit and torch) and toolkit[0] != torch[0]


def _driver_predates_torch(facts: LogFacts) -> bool:
    driver, torch = _version(facts, "driver"), _version(facts, "torch_cuda")
    floor = compatibility.driver_floor(str(torch[0])) if torch >= (11,) else None
    return bool(driver and floor) and driver[0] < compatibility.release(floor or "")[0]


def _gcc_is_above_limit(facts: LogFacts) -> bool:
    gcc, newest = _version(facts, "gcc"), _newest_gcc(_version(facts, "cuda"))
    return bool(gcc) and newest is not None and gcc[0] > newest


def _gcc_predates_cxx17(facts: LogFacts) -> bool:
    return (0,) < _version(facts, "gcc") < (8,)


def _torch_lacks_gpu(facts: LogFacts) -> bool:
    cuda, model = _version(facts, "torch_cuda"), find_model(facts.get("gpu", ""))
    builds = [build for build in torch_releases.builds(_CPU) if compatibility.release(build.cuda) == cuda]
    if not builds or model is None:
        return False
    return all(build.obstacle(Gpu(name=model, arch=ARCHITECTURES[model])) for build in builds)


def _system_nvcc_is_older(facts: LogFacts) -> bool:
    """The nvcc that ran is older than the toolkit that the job asked for, or than anything in use today."""
    ran = _version(facts, "cuda")
    return bool(ran) and ran < max(_version(facts, "wanted_cuda"), (11,))


CHECKS: dict[str, Callable[[LogFacts], bool]] = {
    "cuda-majors-differ": _cuda_majors_differ,
    "driver-predates-torch": _driver_predates_torch,
    "gcc-is-above-limit": _gcc_is_above_limit,
    "gcc-predates-cxx17": _gcc_predates_cxx17,
    "torch-lacks-gpu": _torch_lacks_gpu,
    "system-nvcc-is-older": _system_nvcc_is_older,
}
