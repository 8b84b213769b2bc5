"""The torch of a new env: the project's own, or else the nearest that the site's GPUs can run."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from orchestrator.errors import InputError
from orchestrator.model.facts import Gpu
from orchestrator.model.findings import Finding, error, mended, warning
from orchestrator.planning import torch_releases
from orchestrator.planning.compatibility import release
from orchestrator.planning.torch_releases import TorchRelease
from orchestrator.projects.listing import Listed, Listing
from orchestrator.projects.stack import Mention, cuda_in

_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda", "cuda-toolkit")


class TorchPin(NamedTuple):
    place: str
    specifier: str
    """Without a tag like +cu118."""
    cuda: str | None = None

    @property
    def is_exact(self) -> bool:
        return "==" in self.specifier or "~=" in self.specifier


class TorchChoice(NamedTuple):
    pin: TorchPin
    build: TorchRelease | None
    """None for a release that is not known."""
    findings: list[Finding]
    is_projects: bool = True
    """False if it is not what the install file asks for, whose pins of torchvision then do not hold."""


def given_pin(text: str) -> TorchPin:
    parts = re.fullmatch(r"(\d+\.\d+)(\.\d+)?(\+cu\d{3})?", text)
    if not parts:
        raise InputError(
            f"--torch: '{text}' is not a version", fix="Write it like 2.5, 2.5.1 or 2.5.1+cu118."
        )
    return TorchPin("--torch", f"=={parts[1]}{parts[2] or '.*'}", cuda_in(text))


def projects_pin(torch: Listed, listing: Listing) -> TorchPin:
    specifier = re.sub(r"\+[\w.]+", "", torch.specifier)
    if in_url := re.search(r"/torch-(\d[\d.]*\d)", torch.source):
        specifier = f"=={in_url[1]}"
    texts = [torch.specifier, torch.source, *filter(is_for_torch, listing.pip_options)]
    texts += [spec.text for spec in listing.conda if spec.name == "pytorch"]
    cudas = list(map(cuda_in, texts))
    for name in _CUDA_PACKAGES:
        numbers = (re.match(r"==(\d+\.\d+)", each.specifier) for each in listing.conda if each.name == name)
        cudas += [number[1] for number in numbers if number]
    return TorchPin(torch.place, specifier, next(filter(None, cudas), None))


def is_for_torch(option: str) -> bool:
    return "pytorch" in option and "/whl" in option


class TorchChooser:
    def __init__(self, cpu: str, gpus: Sequence[Gpu], pythons: Sequence[str]) -> None:
        """`pythons` are those that the env should have."""
        self._cpu = cpu
        self._gpus = gpus
        self._pythons = pythons

    def as_given(self, pin: TorchPin) -> TorchChoice:
        build = self._best_build(pin)
        return TorchChoice(pin, build, self.about_gpus(pin, build), is_projects=False)

    def for_project(
        self, pin: TorchPin, mentions: Sequence[Mention], day: datetime.date | None
    ) -> TorchChoice:
        """An exact pin decides. Within a range, the project's texts do, or else its date."""
        if not pin.is_exact:
            for mention in mentions:
                if mention.name == "torch" and mention.version in SpecifierSet(pin.specifier):
                    return self._near(pin, mention.version, mention.cuda, f"{mention.place} names")
            if day:
                version = torch_releases.newest_on(day)
                return self._near(pin, version, None, f"on {day}, the project's date, the newest was")
        build = self._best_build(pin)
        findings = self.about_gpus(pin, build)
        if not findings or findings[0].level != "error":
            return TorchChoice(pin, build, findings)
        other = torch_releases.nearest(self._cpu, build.version if build else _version_in(pin), self._gpus)
        if other is None:
            return TorchChoice(pin, build, findings)
        if same := [each for each in self._usable(pin.specifier) if build and each.version == build.version]:
            other = same[0]
        fix = f"The env gets {other}, the nearest that runs on every GPU. --torch chooses another."
        findings = [warning(findings[0].cause, findings[0].found, fix=fix)]
        return TorchChoice(pin, other, findings, is_projects=False)

    def _usable(self, specifier: str) -> list[TorchRelease]:
        builds = torch_releases.builds(self._cpu, specifier)
        return [build for build in builds if build.count_usable(self._gpus) == len(self._gpus)]

    def _near(self, pin: TorchPin, version: str, cuda: str | None, why: str) -> TorchChoice:
        """Choose, within the pin's range, the build nearest to `version` that runs on every GPU."""
        usable = self._usable(pin.specifier)
        if len(release(version)) > 2:
            usable = [*self._usable(f"{pin.specifier},=={version}"), *usable]
        if not usable:
            return self.for_project(pin, [], None)

        def rank(build: TorchRelease) -> tuple[int, ...]:
            is_too_old = all(release(series) > release(build.pythons[-1]) for series in self._pythons)
            lacks_python = len(self._pythons) == 1 and self._pythons[0] not in build.pythons
            distance = torch_releases.distance(build.version, version)
            return (is_too_old or lacks_python, distance, build.cuda != (pin.cuda or cuda or build.cuda))

        build = min(usable, key=rank)
        fix = f"The env gets {build}."
        if torch_releases.distance(build.version, version):
            fix = f"The env gets {build}, the nearest that suits the project and runs on every GPU."
        return TorchChoice(pin, build, [mended("other-torch-pinned", f"{why} torch {version}", "", fix)])

    def _best_build(self, pin: TorchPin) -> TorchRelease | None:
        """Return the build that is closest to the pins and runs on most GPUs."""

        def rank(build: TorchRelease) -> tuple[int, ...]:
            cuda = pin.cuda or build.cuda
            return (
                not set(self._pythons).isdisjoint(build.pythons),
                build.cuda == cuda,
                release(build.cuda)[0] == release(cuda)[0],
                build.count_usable(self._gpus),
            )

        return max(torch_releases.builds(self._cpu, pin.specifier), key=rank, default=None)

    def about_gpus(self, pin: TorchPin, build: TorchRelease | None) -> list[Finding]:
        cpu, gpus, version = self._cpu, self._gpus, _version_in(pin)
        if build is None and (pin.cuda or torch_releases.is_newer_than_known(version)):
            build = torch_releases.assumed_build(cpu, version, pin.cuda)
        is_before_table = pin.is_exact and torch_releases.is_older_than_known(version)
        if build is None and (is_before_table or torch_releases.builds("x86_64", pin.specifier)):
            found = f"{pin.place} asks for torch{pin.specifier}, of which no CUDA build for {cpu} is known"
            return [error("torch-cpu-only", found, "", self._other_torch(version))]
        obstacles = list(filter(None, map(build.obstacle, gpus))) if build else []
        if not build or not obstacles:
            return []
        found = f"{pin.place} asks for {build}, which {', and '.join(obstacles)}"
        report = error if len(obstacles) == len(gpus) else warning
        return [report("torch-lacks-gpu-arch", found, "", self._other_torch(build.version))]

    def _other_torch(self, version: str) -> str:
        other = torch_releases.nearest(self._cpu, version, self._gpus)
        if other is None:
            return "No one torch runs on all these GPUs. Choose some with --arch."
        return f"The nearest that runs on every GPU is {other}. Add: --torch {other.version}"


def _version_in(pin: TorchPin) -> str:
    return str(max(re.findall(r"\d[\d.]*\d|\d", pin.specifier), key=release, default="0"))
