"""Making sure that what a build learnt about "the" GPU holds for every GPU of the plan."""

from __future__ import annotations

from collections import Counter
from typing import Callable, Sequence

from ..base.failure import StepError
from ..records.devices import Device
from ..records.events import Events

_CAUSE = "gpu-not-decided"


def require_known(seen: Events) -> None:
    """Raise StepError if the build read a property that is not known, even if it went on without."""
    for question in seen.unanswered_gpu_questions:
        raise StepError(
            _CAUSE,
            f"the build asks for the GPU's {question.name}, which is not known for '{question.device}'. "
            "Name the model in full with --arch, like --arch a100-80gb or --arch h100-pcie",
        )


def require_valid_for_all(
    devices: Sequence[Device], seen: Events, run_setup_for: Callable[[int], Events]
) -> None:
    """Raise StepError unless the build that gave the events `seen` would be the same on each device.

    It is if the devices agree in all that it read, if it asked each of them alike, or if setup.py sets up the same
    extensions whichever comes first. `run_setup_for` runs setup.py again, with the given device first.
    """
    reads = Counter((question.name, question.device) for question in seen.gpu_questions)
    one_sided = []
    for name in sorted({name for name, _ in reads}):
        differs = len({device.properties.get(name) for device in devices}) > 1
        if differs and len({reads[name, device.name] for device in devices}) > 1:
            one_sided.append(name)
    if not one_sided:
        return
    setups = set(seen.gpu_setups)
    is_comparable = len(setups) == 1 and None not in setups and not seen.asked_gpu_after_setup
    if is_comparable and all(
        set(run_setup_for(first).gpu_setups) == setups for first in range(1, len(devices))
    ):
        return
    names = [device.name for device in devices]
    raise StepError(
        _CAUSE,
        f"the build is made for one GPU: it reads the {', '.join(one_sided)} of the first, and {', '.join(names)} "
        f"differ in that. Choose one with --arch, like --arch {names[0]}, and give each other one its own env",
    )
