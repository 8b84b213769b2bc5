"""Versions and names read from a log: comparing them, and filling them into a sentence."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from orchestrator.planning import compatibility

Facts = Mapping[str, str]

_BLANK = re.compile(r"\{(\w+)\|([^{}]*)\}")
_OPTIONAL = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)
_NAME = re.compile(r"\{(\w+)\}")
# Facts end up in commands that people paste, and a log can hold anything.
_HARMLESS = re.compile(r"[\w./+:@,= -]{1,200}")
# GPU names, and the range of CUDA builds of torch that have code for them.
_TORCH_BUILDS = [
    (r"rtx 50\d0|\bg?b[23]00\b|blackwell", (12, 8), (99,)),
    (r"\bg?h[12]00\b", (11, 7), (99,)),
    (r"rtx [34]0\d0|rtx a\d|\b(a100|a10g?|a30|a40|l4|l40s?)\b", (11, 0), (99,)),
    (r"\b[vp]100|gtx 10\d0|titan (v|xp)\b", (0,), (13, 0)),
]


def fill(template: str, facts: Facts) -> str:
    """`{name|otherwise}` takes a fact or the default. `[[text]]` stays if each `{name}` in it is known."""
    known = {name: value for name, value in _with_derived(facts).items() if _HARMLESS.fullmatch(value)}
    text = _OPTIONAL.sub(lambda part: part[1] if set(_NAME.findall(part[1])) <= set(known) else "", template)
    text = _BLANK.sub(lambda blank: known.get(blank[1], blank[2]), text)
    return _NAME.sub(lambda blank: known.get(blank[1], blank[0]), text)


def _version(facts: Facts, name: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,6}", facts.get(name, ""))[:2])


def _with_derived(facts: Facts) -> dict[str, str]:
    derived = dict(facts)
    if arch := re.sub(r"[^0-9]", "", facts.get("arch", ""))[:3]:
        derived.update(arch=arch, dotted_arch=f"{arch[:-1]}.{arch[-1]}")
        derived["arch_index"] = "cu128" if int(arch) >= 100 else "cu126" if int(arch) >= 50 else "cu118"
    if cuda := _version(facts, "cuda"):
        indexes = {11: "cu118", 12: "cu128" if cuda >= (12, 8) else "cu126", 13: "cu130"}
        if cuda[0] in indexes:
            derived["cuda_index"] = indexes[cuda[0]]
        if newest := _newest_gcc(cuda):
            derived.setdefault("max_gcc", str(newest))
    return derived


def _newest_gcc(cuda: tuple[int, ...]) -> int | None:
    return compatibility.newest_gcc(".".join(map(str, cuda))) if cuda >= (10, 1) else None


def _cuda_majors_differ(facts: Facts) -> bool:
    toolkit, torch = _version(facts, "cuda"), _version(facts, "torch_cuda")
    return bool(toolkit and torch) and toolkit[0] != torch[0]


def _driver_predates_torch(facts: Facts) -> bool:
    driver, torch = _version(facts, "driver"), _version(facts, "torch_cuda")
    floor = compatibility.driver_floor(str(torch[0])) if torch >= (11,) else None
    return bool(driver and floor) and driver[0] < compatibility.release(floor or "")[0]


def _gcc_is_above_limit(facts: Facts) -> bool:
    gcc, newest = _version(facts, "gcc"), _newest_gcc(_version(facts, "cuda"))
    return bool(gcc) and newest is not None and gcc[0] > newest


def _gcc_predates_cxx17(facts: Facts) -> bool:
    return (0,) < _version(facts, "gcc") < (8,)


def _torch_lacks_gpu(facts: Facts) -> bool:
    torch, gpu = _version(facts, "torch_cuda"), facts.get("gpu", "").lower()
    builds = next(((first, end) for name, first, end in _TORCH_BUILDS if re.search(name, gpu)), None)
    return bool(torch) and builds is not None and not builds[0] <= torch < builds[1]


def _system_nvcc_is_older(facts: Facts) -> bool:
    """The nvcc that ran is older than the toolkit that the job asked for, or than anything in use today."""
    ran = _version(facts, "cuda")
    return bool(ran) and ran < max(_version(facts, "wanted_cuda"), (11,))


CHECKS: dict[str, Callable[[Facts], bool]] = {
    "cuda-majors-differ": _cuda_majors_differ,
    "driver-predates-torch": _driver_predates_torch,
    "gcc-is-above-limit": _gcc_is_above_limit,
    "gcc-predates-cxx17": _gcc_predates_cxx17,
    "torch-lacks-gpu": _torch_lacks_gpu,
    "system-nvcc-is-older": _system_nvcc_is_older,
}
