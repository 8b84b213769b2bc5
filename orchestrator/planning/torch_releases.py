"""Which builds of torch exist and which GPUs they run on, judged before anything is downloaded."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from orchestrator.gpus import COMPATIBILITY
from orchestrator.model.facts import Gpu
from orchestrator.planning.compatibility import driver_runs, release, short

_TORCH = COMPATIBILITY["torch"]
# From this release on, torchaudio runs on every later torch, and its metadata names none.
_STABLE_TORCHAUDIO = 11


class TorchRelease(NamedTuple):
    version: str
    cuda: str
    pythons: tuple[str, ...]
    oldest_arch: int
    newest_arch: int
    is_on_index: bool
    """Whether the package index has it. The others are on PyTorch's own."""

    def __str__(self) -> str:
        return f"torch {self.version} with CUDA {self.cuda}"

    @property
    def tag(self) -> str:
        return "cu" + self.cuda.replace(".", "")

    def obstacle(self, gpu: Gpu) -> str | None:
        """Return why it cannot run on `gpu`, if it cannot."""
        if gpu.arch < self.oldest_arch or gpu.arch // 10 > self.newest_arch // 10:
            return f"has no code for {gpu}"
        if not driver_runs(gpu.driver, self.cuda):
            return f"needs a newer driver than the {gpu.driver} of {gpu}"
        return None

    def count_usable(self, gpus: Sequence[Gpu]) -> int:
        return sum(self.obstacle(gpu) is None for gpu in gpus)


def builds(cpu: str, specifier: str = "") -> list[TorchRelease]:
    """Return the known builds of the newest matching release of each series, the likeliest first."""
    known = []
    for last, series in reversed(_TORCH["releases"].items()):
        versions = [f"{short(last)}.{patch}" for patch in range(release(last)[2], -1, -1)]
        version = next(iter(SpecifierSet(specifier).filter(versions)), None)
        if version is None or cpu not in series:
            continue
        oldest, newest = series["python"]
        pythons = tuple(f"3.{minor}" for minor in range(max(oldest, 7), newest + 1))
        is_on_index = release(last) >= release(_TORCH["on_index_since"][cpu])
        for cuda, (oldest_arch, newest_arch) in series[cpu].items():
            known.append(TorchRelease(version, cuda, pythons, oldest_arch, newest_arch, is_on_index))
            is_on_index = False
    return known


def is_newer_than_known(version: str) -> bool:
    return release(version) > max(map(release, _TORCH["releases"]))


def is_older_than_known(version: str) -> bool:
    return release(version)[:2] < min(map(release, _TORCH["releases"]))[:2]


def released(version: str) -> datetime.date | None:
    """Return the day on which this release's series came out."""
    for last, series in _TORCH["releases"].items():
        if short(last) == short(version):
            return series["since"]  # type: ignore[no-any-return]
    return None


def newest_on(day: datetime.date) -> str:
    """Return the newest series of that day, like 2.1, as far as the table goes."""
    out = [last for last, series in _TORCH["releases"].items() if series["since"] <= day]
    return short(out[-1] if out else next(iter(_TORCH["releases"])))


def distance(version: str, other: str) -> int:
    """Return how many series apart two releases are."""
    series = [release(last)[:2] for last in _TORCH["releases"]]
    first, second = (sum(each < release(one)[:2] for each in series) for one in (version, other))
    return abs(first - second)


def series_of_followers(version: str) -> dict[str, str]:
    """Return the limits within which torchvision and torchaudio suit this torch."""
    major, minor = (*release(version), 0)[:2]
    if major == 1:
        return {"torchvision": f"==0.{minor + 1}.*", "torchaudio": f"==0.{minor}.*"}
    if major != 2:
        return {}
    audio = f">=2.{_STABLE_TORCHAUDIO},<2.{minor + 1}"
    if minor <= _STABLE_TORCHAUDIO:
        audio = f"==2.{minor}.*"
    return {"torchvision": f"==0.{minor + 15}.*", "torchaudio": audio}


def assumed_build(cpu: str, version: str, cuda: str | None) -> TorchRelease | None:
    """Return what to expect of a release that the table lacks: the newest known build with its CUDA.

    Without `cuda`, that is the build on the package index.
    """
    known = builds(cpu)
    if cuda:
        older = [build for build in known if release(build.cuda) <= release(cuda)]
        known = sorted(older, key=lambda build: release(build.cuda), reverse=True)
    if not known:
        return None
    return known[0]._replace(version=version, cuda=cuda or known[0].cuda)


def nearest(cpu: str, version: str, gpus: Sequence[Gpu]) -> TorchRelease | None:
    """Return the build closest to `version` that runs on all of `gpus`."""
    usable = [build for build in builds(cpu) if build.count_usable(gpus) == len(gpus)]
    return min(usable, key=lambda build: distance(build.version, version), default=None)


def index_for(cpu: str, gpus: Sequence[Gpu], cuda_major: int = 12) -> str | None:
    """Return the PyTorch index, such as cu126, whose newest torch runs on all of `gpus`.

    One of `cuda_major` is preferred. CUDA 12 runs on most clusters' drivers, so it is the safest guess.
    """
    newest: dict[str, TorchRelease] = {}
    for build in builds(cpu):
        newest.setdefault(build.tag, build)
    usable = [build for build in newest.values() if build.count_usable(gpus) == len(gpus)]
    usable.sort(key=lambda build: release(build.cuda)[0] != cuda_major)
    return usable[0].tag if usable else None
