"""GPU names and their architectures. An architecture is a compute capability times ten: 86 is sm_86."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

COMPATIBILITY = tomllib.loads(Path(__file__).with_name("compatibility.toml").read_text("utf-8"))
ARCHITECTURES: dict[str, int] = {
    model: int(arch)
    for arch, row in COMPATIBILITY["architectures"].items()
    for model in row["models"].split()
}
# Sites leave out "RTX" and "GTX", apart from where the number alone could be a CPU's or another GPU's.
_SPELLINGS = {
    **{
        model[3:]: model
        for model in ARCHITECTURES
        if re.fullmatch(r"[gr]tx(\d0[6-9]0(ti)?|\d+ada|pro\d+)", model)
    },
    **{f"rtx{model}": model for model in ARCHITECTURES if re.fullmatch(r"a\d{2}00", model)},
    **{f"a{model[3:]}": model for model in ARCHITECTURES if model.endswith("ada")},
    **{model: model for model in ARCHITECTURES},
}
# A model between its brand and the words for its memory and form, as in teslav100sxm2, a100l and h100nvl.
_DECORATED = re.compile(
    rf"(?:nvidia|tesla|geforce|quadro)*?({'|'.join(sorted(_SPELLINGS, key=len, reverse=True))})"
    r"(?:nvl\d?|sxm\d?|pcie?|hbm\de?|mig|super|ti|blackwell|[1-9]\d{1,2}gb?|(?<=\d\d)[dlsx])*"
)
_FIRST_WITH_SUFFIX = {"a": 90, "f": 100}
_PTX = "+PTX"
_NUMBER = re.compile(r"((?:sm_?|compute_)?\d{1,2}\.?\d)([af]?)", re.ASCII)


def find_model(name: str) -> str | None:
    """Return the model that a GRES type, feature or device name holds. There is no a10 in a100."""
    words = re.findall("[a-z0-9]+", name.lower())
    for length in (5, 4, 3, 2, 1):
        for start in range(len(words) - length + 1):
            if match := _DECORATED.fullmatch("".join(words[start : start + length])):
                return _SPELLINGS[match[1]]
    return None


def parse_architecture(text: str) -> int:
    number = re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)", text.strip().lower(), re.ASCII)
    if number and int(number[1]) >= 3:
        return int(number[1] + number[2])
    if len({find_model(word) for word in re.split("[ ,;|/+]", text)} - {None}) > 1 or re.search("[,;]", text):
        raise ValueError(f"{text!r} names several GPUs; write them as a list, like [a40, a100]")
    if model := find_model(text):
        return ARCHITECTURES[model]
    raise ValueError(f"{text!r} names no GPU architecture; write it like 86, 8.6, sm_86 or a40")


def parse_target(text: str) -> int | str:
    """Return an architecture, or text if there is more to it: 90a, 100f, 86+PTX, or a model like a100-80gb."""
    name, has_ptx = re.subn(r"\+ptx$", "", text.strip().lower())
    ptx = _PTX if has_ptx else ""
    number = _NUMBER.fullmatch(name)
    if number is None:
        parse_architecture(name if ptx else text)
        return "-".join(re.findall("[a-z0-9]+", name)) + ptx
    arch, suffix = parse_architecture(number[1]), number[2]
    if suffix and arch < _FIRST_WITH_SUFFIX[suffix]:
        first = _FIRST_WITH_SUFFIX[suffix]
        raise ValueError(f"there is no sm_{arch}{suffix}; the suffix '{suffix}' starts with sm_{first}")
    return f"{arch}{suffix}{ptx}" if suffix or ptx else arch


def model_in(target: int | str) -> str | None:
    """Return the name of the GPU by which the target was given, if it was not given by its number."""
    name = str(target).removesuffix(_PTX)
    return None if _NUMBER.fullmatch(name) else name


def number_of(target: int | str) -> int:
    model = model_in(target)
    return parse_architecture(model) if model else int(str(target).removesuffix(_PTX).rstrip("af"))


def suffixes_of(target: int | str) -> str:
    """Return what follows the number or the model: a, f, +PTX, or nothing."""
    return str(target).removeprefix(model_in(target) or str(number_of(target)))


def target_for(arch: int, requested: Iterable[int | str]) -> str:
    """Return `arch` with the suffixes that were requested for it. `a` has all the features of `f`."""
    asked = "".join(suffixes_of(target) for target in requested if number_of(target) == arch)
    suffix = next((suffix for suffix in "af" if suffix in asked), "")
    return f"{arch}{suffix}{_PTX if _PTX in asked else ''}"


def for_torch(arch: int, targets: Iterable[str]) -> str:
    """Return `arch` as TORCH_CUDA_ARCH_LIST takes it, which is without the suffix `f`."""
    suffixes = target_for(arch, targets).removeprefix(str(arch))
    return dotted(arch) + suffixes.replace("f", "")


def dotted(arch: int) -> str:
    return f"{arch // 10}.{arch % 10}"


def listed(archs: Iterable[int]) -> str:
    return ", ".join(f"sm_{arch}" for arch in sorted(archs))


def runs_on(built: int, gpu: int) -> bool:
    """Machine code runs on later GPUs of its own major architecture."""
    return built // 10 == gpu // 10 and built <= gpu
