"""Which releases of CUDA, GCC, torch and the driver go together. A toolkit's own answers beat these."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from orchestrator.gpus import COMPATIBILITY, runs_on

if TYPE_CHECKING:
    from orchestrator.model.facts import Machine, TorchGpus

Release = tuple[int, ...]

_CUDA, _TORCH = COMPATIBILITY["cuda"], COMPATIBILITY["torch"]


def release(version: str) -> Release:
    """The leading numbers: 2.1.0a0+cu118 gives (2, 1, 0)."""
    numbers = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else (0,)


def short(version: str) -> str:
    return ".".join(map(str, release(version)[:2]))


def manylinux_platforms(machine: Machine) -> list[str]:
    """Return the platform tags of the wheels that run on `machine`, the newest first."""
    names = [f"manylinux_2_{minor}" for minor in range(release(machine.glibc)[-1], 4, -1)]
    return [f"{name}_{machine.cpu}" for name in (*names, "manylinux2014", "manylinux2010", "manylinux1")]


def _in_force(table: dict[str, Any], version: str) -> Any:
    """Return the row for `version` of a table whose rows hold from a release on."""
    reached = [since for since in table if release(since) <= release(version)]
    return table[max(reached, key=release, default=next(iter(table)))]


def newest_gcc(cuda: str) -> int | None:
    """None for a release past the table, which a trial compile then judges."""
    if release(cuda)[:2] > release(_CUDA["newest_known"]):
        return None
    return int(_in_force(_CUDA["toolkits"], cuda)["gcc"])


def architectures(cuda: str) -> tuple[int, ...]:
    oldest, newest = _in_force(_CUDA["toolkits"], cuda)["archs"]
    not_yet = [int(arch) for arch, since in _CUDA["added_later"].items() if release(cuda) < release(since)]
    return tuple(arch for arch in range(oldest, newest + 1) if arch not in not_yet)


def cuda_covering(cuda: str, archs: list[int]) -> str:
    """`cuda`, or the first later release of its major version that knows all of `archs`."""
    own = release(cuda)[:2]
    later = [each for each in _CUDA["toolkits"] if release(each)[0] == own[0] and release(each) > own]
    choices: list[str] = [short(cuda), *later]
    return next((choice for choice in choices if set(archs) <= set(architectures(choice))), short(cuda))


def driver_floor(cuda: str) -> str | None:
    floors: dict[str, str] = _CUDA["drivers"]
    return floors.get(str(release(cuda)[0]))


def driver_runs(driver: str | None, cuda: str) -> bool:
    floor = driver_floor(cuda)
    return driver is None or floor is None or release(driver) >= release(floor)


def cxx_standard(torch: str | None) -> int:
    """The oldest that this torch's headers accept."""
    return int(_in_force(_TORCH["cxx_standard"], torch or "0"))


def oldest_gcc(torch: str | None) -> int:
    """Return the oldest GCC that compiles this torch's headers, or a package without torch."""
    if torch is None:
        return 6
    return int(_in_force(_TORCH["oldest_gcc"], torch))


def has_header_bug(cuda: str, gcc: str, torch: str | None) -> bool:
    """Pairs that pass the version check, and then fail in <functional> or pybind11."""
    toolkit, compiler = release(cuda)[:2], release(gcc)[0]
    old_pybind11 = torch is not None and release(torch) < (2, 2)
    return (compiler == 11 and toolkit <= (11, 5)) or (compiler == 12 and toolkit <= (12, 1) and old_pybind11)


def torch_runs_on(torch: TorchGpus, gpu: int) -> bool:
    listed = [*torch.machine_code, *torch.ptx]
    return not listed or any(runs_on(a, gpu) for a in torch.machine_code) or any(a <= gpu for a in torch.ptx)
