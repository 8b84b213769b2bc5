"""The planned GPUs as a build sees them, and whether its answers hold for other GPUs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Collection, Dict, List, Sequence

FILE = "devices.json"
FIRST_VARIABLE = "HPCBUILD_FIRST_GPU"
"""The number of the device that a build is to see as device 0."""


@dataclass(frozen=True)
class Device:
    """One kind of GPU."""

    name: str
    """As the site or `--arch` writes it."""
    arch: int
    properties: Dict[str, object]
    """By the names of torch's device properties. Those that are not known are absent."""

    def with_only(self, names: Collection[str]) -> Device:
        return replace(self, properties={name: self.properties.get(name) for name in sorted(names)})


@dataclass(frozen=True)
class Devices:
    """`devices.json`, in a build's work folder."""

    devices: List[Device]


def not_covered(built_for: Sequence[Device], planned: Sequence[Device]) -> list[Device]:
    """Return the planned devices that answer otherwise than all of those that a build asked.

    `built_for` hold only the properties that it read. Whether it has every architecture is up to its key.
    """
    uncovered = []
    for device in planned:
        answers = [each.properties for each in built_for if each.arch == device.arch]
        if answers and device.with_only(answers[0]).properties not in answers:
            uncovered.append(device)
    return uncovered
