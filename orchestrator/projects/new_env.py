"""From a project's pins and the site's GPUs to the env that `setup --create` makes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.config.site import Network
from orchestrator.errors import InputError
from orchestrator.model.facts import Gpu
from orchestrator.model.findings import Finding, error, mended, warning
from orchestrator.planning import torch_releases
from orchestrator.planning.compatibility import release
from orchestrator.planning.torch_releases import TorchRelease
from orchestrator.probe.env import probe_machine
from orchestrator.projects import finding, names
from orchestrator.projects.fitting import for_python, merged, suits_python
from orchestrator.projects.listing import Listed, Listing
from orchestrator.sources.network import rewritten
from orchestrator.toolchains.envs import NewEnv, free_prefix, interpreters, is_conda_name

PYTORCH_INDEX = "https://download.pytorch.org/whl/"
# In this order, since the newest often lack wheels of a project's dependencies.
PYTHONS = ("3.12", "3.11", "3.10", "3.13", "3.9", "3.8", "3.7", "3.14", "3.15")
_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda", "cuda-toolkit")
_CUDA_TAG = re.compile(r"(?:\+|%2B|/whl/(?:nightly/|test/)?)cu(\d\d)(\d)\b")


class _Pin(NamedTuple):
    place: str
    specifier: str
    """Without a tag like +cu118."""
    cuda: str | None = None


def choose_env(
    name: str, torch: str | None, listing: Listing, project: Path, gpus: Sequence[Gpu], network: Network
) -> tuple[NewEnv, list[Finding]]:
    """Return the env, and what there is to say about it. `torch` overrides the project's. Nothing is downloaded."""
    prefix, local = free_prefix(name), interpreters()
    limit = listing.python or finding.pinned_python(project) or Listed("")
    pythons = [series for series in PYTHONS if suits_python(limit.specifier, series)]
    for_torch = [
        Listed(each.place, names.on_index(each.name) or "", each.specifier) for each in listing.conda
    ]
    listed = merged(for_python(listing.requirements, next(iter(pythons), "3.7")))
    by_name = {each.name: each for each in [*for_torch, *listed]}
    pin = _given_pin(torch) if torch else _projects_pin(by_name.get("torch"), listing)
    if pin is None and finding.imports_torch(project):
        pin = _Pin("the project", "")
    cpu = probe_machine().cpu
    build = _best_build(pin, pythons, gpus, cpu) if pin else None
    findings = _about_gpus(pin, build, gpus, cpu) if pin else []

    possible = [series for series in PYTHONS if build is None or series in build.pythons]
    suiting = [series for series in possible if series in pythons]
    if not suiting:
        wanted = release(pythons[0] if pythons else "3.7")[1]
        suiting = [min(possible, key=lambda series: abs(release(series)[1] - wanted))]
        found = f"{limit.place} asks for {limit.what}, which {f'torch {build.version}' if build else 'hpcbuild'} lacks"
        findings.append(mended("other-torch-pinned", found, "", f"The env gets Python {suiting[0]}."))
    python = next((series for series in local if series in suiting), suiting[0])
    requirements, options = (
        _for_pip(pin, build, by_name, listing, network) if pin else ([], listing.pip_options)
    )
    for_pip: dict[str, Any] = {"torch": tuple(requirements), "pip_options": tuple(options)}
    if python in local and not (is_conda_name(name) or listing.conda or listing.channels):
        return NewEnv(prefix, python, local[python], **for_pip), findings

    exact = re.fullmatch(rf"==({re.escape(python)}\.\d+)(\.\*)?", limit.specifier)
    specs = [f"python={exact[1] if exact else python}", "pip"]
    for spec in listing.conda:
        # One that pip is to install too stays pip's, since hpcbuild does not replace what conda owns.
        is_pips = names.needs_torch(spec.name) or any(
            each.name == names.on_index(spec.name) for each in listed
        )
        if not (
            is_pips or names.is_toolchain(spec.name) or (names.is_base(spec.name) and python not in pythons)
        ):
            specs.append(spec.text)
    if build and release(build.version) < (2, 3) and any(text == "numpy" for text in specs):
        specs[specs.index("numpy")] = "numpy<2"
    channels = tuple(dict.fromkeys(listing.channels)) or ("conda-forge",)
    return NewEnv(prefix, python, None, tuple(dict.fromkeys(specs)), channels, **for_pip), findings


def _cuda_in(text: str) -> str | None:
    tag = _CUDA_TAG.search(text)
    return f"{tag[1]}.{tag[2]}" if tag else None


def _given_pin(text: str) -> _Pin:
    parts = re.fullmatch(r"(\d+\.\d+)(\.\d+)?(\+cu\d{3})?", text)
    if not parts:
        raise InputError(
            f"--torch: '{text}' is not a version", fix="Write it like 2.5, 2.5.1 or 2.5.1+cu118."
        )
    return _Pin("--torch", f"=={parts[1]}{parts[2] or '.*'}", _cuda_in(text))


def _projects_pin(torch: Listed | None, listing: Listing) -> _Pin | None:
    if torch is None:
        return None
    specifier = re.sub(r"\+[\w.]+", "", torch.specifier)
    in_url = re.search(r"/torch-(\d[\d.]*\d)", torch.source)
    specifier = f"=={in_url[1]}" if in_url else specifier
    cudas = [
        _cuda_in(text)
        for text in (torch.specifier, torch.source, *filter(_is_for_torch, listing.pip_options))
    ]
    for name in _CUDA_PACKAGES:
        numbers = (re.match(r"==(\d+\.\d+)", each.specifier) for each in listing.conda if each.name == name)
        cudas += [number[1] for number in numbers if number]
    return _Pin(torch.place, specifier, next(filter(None, cudas), None))


def _is_for_torch(option: str) -> bool:
    return "pytorch" in option and "/whl" in option


def _best_build(pin: _Pin, pythons: Sequence[str], gpus: Sequence[Gpu], cpu: str) -> TorchRelease | None:
    """Return the build that is closest to the pins and runs on most GPUs. None for a release that is not known."""

    def rank(build: TorchRelease) -> tuple[int, ...]:
        cuda = pin.cuda or build.cuda
        return (
            not set(pythons).isdisjoint(build.pythons),
            build.cuda == cuda,
            release(build.cuda)[0] == release(cuda)[0],
            build.count_usable(gpus),
        )

    return max(torch_releases.builds(cpu, pin.specifier), key=rank, default=None)


def about_gpus_of(place: str, version: str, cuda: str, gpus: Sequence[Gpu]) -> list[Finding]:
    """Say on which GPUs this very torch cannot run."""
    cpu = probe_machine().cpu
    builds = [build for build in torch_releases.builds(cpu, f"=={version}") if build.cuda == cuda]
    findings = _about_gpus(_Pin(place, f"=={version}", cuda), next(iter(builds), None), gpus, cpu)
    fix = "Choose other GPUs with --arch, or name the project's other install file with -r."
    return [finding.model_copy(update={"fix": fix}) for finding in findings]


def _about_gpus(pin: _Pin, build: TorchRelease | None, gpus: Sequence[Gpu], cpu: str) -> list[Finding]:
    version = max(re.findall(r"\d[\d.]*\d|\d", pin.specifier), key=release, default="0")
    if build is None and (pin.cuda or torch_releases.is_newer_than_known(version)):
        build = torch_releases.assumed_build(cpu, version, pin.cuda)
    if build is None and torch_releases.builds("x86_64", pin.specifier):
        found = f"{pin.place} asks for torch{pin.specifier}, of which no CUDA build for {cpu} is known"
        return [error("torch-cpu-only", found, "", _other_torch(version, gpus, cpu))]
    obstacles = list(filter(None, map(build.obstacle, gpus))) if build else []
    if not build or not obstacles:
        return []
    found = f"{pin.place} asks for {build}, which {', and '.join(obstacles)}"
    report = error if len(obstacles) == len(gpus) else warning
    return [report("torch-lacks-gpu-arch", found, "", _other_torch(build.version, gpus, cpu))]


def _other_torch(version: str, gpus: Sequence[Gpu], cpu: str) -> str:
    other = torch_releases.nearest(cpu, version, gpus)
    if other is None:
        return "No one torch runs on all these GPUs. Choose some with --arch."
    return f"The nearest that runs on every GPU is {other}. Add: --torch {other.version}"


def _for_pip(
    pin: _Pin, build: TorchRelease | None, listed: dict[str, Listed], listing: Listing, network: Network
) -> tuple[list[str], list[str]]:
    """Return the requirements for torch and for what must match its build, and the options that find them."""
    is_overridden = pin.place == "--torch"
    options = [each for each in listing.pip_options if not (is_overridden and _is_for_torch(each))]
    torch = listed.get("torch")
    if torch and not is_overridden and (torch.source or any("/nightly/" in each for each in options)):
        requirement = torch.what
    elif build is None:
        requirement = f"torch{pin.specifier}"
        tag = f"cu{pin.cuda.replace('.', '')}" if pin.cuda else None
        options += [f"--extra-index-url={rewritten(network, PYTORCH_INDEX + tag)}"] if tag else []
    elif build.is_on_index and not any(map(_is_for_torch, options)):
        requirement = f"torch=={build.version}"
    else:
        requirement = f"torch=={build.version}+{build.tag}"
        options.append(f"--extra-index-url={rewritten(network, PYTORCH_INDEX + build.tag)}")
    companions = [each for name, each in listed.items() if name in ("torchvision", "torchaudio")]
    return [requirement, *(each.name if is_overridden else each.what for each in companions)], options
