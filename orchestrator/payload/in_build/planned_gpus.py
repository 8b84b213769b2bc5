"""Answering a build's questions about the GPU from the plan, so that every node makes the same wheel."""

from __future__ import annotations

import functools
import sys
from types import SimpleNamespace
from typing import Any, Callable

from ..launcher import architectures


def answer_from_plan(cuda: Any, archs: list[int]) -> None:
    """Make the module `torch.cuda` show one GPU of each architecture to all code but torch's own."""

    def arch_of(device: Any) -> int:
        index = device if isinstance(device, int) else getattr(device, "index", None)
        if isinstance(device, str) and device.partition(":")[2].isdecimal():
            index = int(device.partition(":")[2])
        return archs[index] if isinstance(index, int) and index < len(archs) else archs[0]

    def properties(device: Any = None) -> SimpleNamespace:
        major, minor = divmod(arch_of(device), 10)
        name = f"NVIDIA sm_{arch_of(device)}"
        return SimpleNamespace(name=name, major=major, minor=minor, warp_size=32)

    answers: dict[str, Callable[..., Any]] = {
        "is_available": lambda: True,
        "device_count": lambda: len(archs),
        "current_device": lambda: 0,
        "get_device_capability": lambda device=None: divmod(arch_of(device), 10),
        "get_device_name": lambda device=None: properties(device).name,
        "get_device_properties": properties,
        "get_arch_list": lambda: [f"sm_{arch}" for arch in archs],
        "is_bf16_supported": lambda *_, **__: min(archs) >= 80,
        "init": lambda: None,
        "set_device": lambda device: None,
    }
    for name, answer in answers.items():
        if hasattr(cuda, name):
            setattr(cuda, name, _outside_torch(answer, getattr(cuda, name)))


def accept_any_arch_list(targets: list[architectures.Target]) -> None:
    """Make torch's build helpers, once imported, use `targets` where they would fail to find architectures.

    They fail if setup.py has emptied TORCH_CUDA_ARCH_LIST, or filled it with names that this torch lacks.
    """
    helpers: Any = sys.modules.get("torch.utils.cpp_extension")
    original = getattr(helpers, "_get_cuda_arch_flags", None)
    if original is None or hasattr(original, "__wrapped__") or not targets:
        return

    @functools.wraps(original)
    def arch_flags(*arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except (ValueError, IndexError, RuntimeError, AssertionError):
            return architectures.options_for(targets)

    helpers._get_cuda_arch_flags = arch_flags


def _outside_torch(answer: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*arguments: Any, **options: Any) -> Any:
        is_torch = str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0] == "torch"
        return (original if is_torch else answer)(*arguments, **options)

    choose.__dict__.update(vars(original))
    return choose
