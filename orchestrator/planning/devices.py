"""The GPUs that a build sees when it asks torch: one device for each kind that the plan is for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.gpus import COMPATIBILITY, find_model, model_in, number_of
from orchestrator.model.facts import Gpu
from orchestrator.payload.records.devices import Device

_KIB, _MIB = 1 << 10, 1 << 20
# From torch's name for a property to the table's, and to the factor between their units.
_OF_A_BOARD = {
    "multi_processor_count": ("sms", 1),
    "total_memory": ("memory", _MIB),
    "L2_cache_size": ("l2", _MIB),
    "memory_bus_width": ("bus", 1),
    "clock_rate": ("clock", 1000),
    "memory_clock_rate": ("memory_clock", 1000),
}
_OF_EVERY_GPU = {
    "warp_size": 32,
    "max_threads_per_block": 1024,
    "shared_memory_per_block": 48 * _KIB,
    # These tell one card from its neighbour, so no wheel can depend on them.
    "uuid": "00000000-0000-0000-0000-000000000000",
    "pci_bus_id": 0,
    "pci_device_id": 0,
    "pci_domain_id": 0,
}
_INTEGRATED = ("gb10",)
_SEVERAL_ON_A_BOARD = ("k10", "k80", "m10", "m60", "a16")
_BOARD_WORD = re.compile(r"pcie|sxm|nvl|hbm|\d{2,}")
# A slice of a board, or another board than the model's usual one.
_UNUSUAL = re.compile(r"\dg[._-]\d+gb|mig|laptop|super|ti\b")


def planned_devices(offered: Sequence[Gpu], requested: Sequence[int | str]) -> tuple[Device, ...]:
    """Return a device for each kind of GPU that `--arch` or else the site names, in ascending order."""
    devices: dict[str, Device] = {}
    for arch in sorted(set(map(number_of, requested)) or {gpu.arch for gpu in offered}):
        of_the_site = [gpu.spelling or gpu.name for gpu in offered if gpu.arch == arch]
        names = []
        for name in filter(None, (model_in(each) for each in requested if number_of(each) == arch)):
            # The site may know more of the model, as in a100_80gb.
            names += [each for each in of_the_site if find_model(each) == name] or [name]
        for name in names or of_the_site:
            device = _device(name, arch)
            devices[repr(device.properties)] = device
        if not names and not of_the_site:
            devices[f"sm_{arch}"] = _typical_device(arch)
    return tuple(devices.values())


def _device(name: str, arch: int) -> Device:
    """Return the device, with those properties on which all boards that `name` can mean agree."""
    model = find_model(name)
    boards = COMPATIBILITY["boards"].get(model, [])
    for word in _BOARD_WORD.findall(name.lower()):
        boards = [board for board in boards if word in _words_of(board)] or boards
    if any(word not in str(model) for word in _UNUSUAL.findall(name.lower())):
        boards = []
    return Device(name, arch, _properties(model, arch, boards))


def _words_of(board: dict[str, Any]) -> list[str]:
    return _BOARD_WORD.findall(f"{board['name']} {board.get('also', '')}".lower())


def _typical_device(arch: int) -> Device:
    """Return the device for an architecture of which neither the request nor the site names a model."""
    model = COMPATIBILITY["architectures"].get(str(arch), {}).get("models", "").partition(" ")[0]
    boards = COMPATIBILITY["boards"].get(model, [])
    return Device(model or f"sm_{arch}", arch, _properties(model, arch, boards[:1]))


def _properties(model: str | None, arch: int, boards: list[dict[str, Any]]) -> dict[str, object]:
    name = _shared(board["name"] for board in boards) or f"NVIDIA {model.upper() if model else f'sm_{arch}'}"
    properties: dict[str, object] = {
        "name": name,
        "gcnArchName": name,
        "major": arch // 10,
        "minor": arch % 10,
        "is_integrated": int(model in _INTEGRATED),
        "is_multi_gpu_board": int(model in _SEVERAL_ON_A_BOARD),
        **_OF_EVERY_GPU,
    }
    if limits := COMPATIBILITY["architectures"].get(str(arch)):
        properties["max_threads_per_multi_processor"] = limits["threads"]
        properties["shared_memory_per_multiprocessor"] = limits["shared"] * _KIB
        properties["shared_memory_per_block_optin"] = limits["per_block"] * _KIB
        properties["regs_per_multiprocessor"] = limits.get("registers", 65536)
    for torch_name, (column, factor) in _OF_A_BOARD.items():
        value = _shared(board.get(column) for board in boards)
        if value is not None:
            properties[torch_name] = int(value * factor)
    return properties


def _shared(values: Iterable[Any]) -> Any:
    """Return the value that all have, or None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
