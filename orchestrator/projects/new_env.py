"""From a project's pins, texts and date, and the site's GPUs, to the env that `setup --create` makes."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.config.site import Network
from orchestrator.errors import InputError
from orchestrator.model.facts import Gpu
from orchestrator.model.findings import Finding, error, mended
from orchestrator.payload.records.index_rules import IndexRules, is_rule
from orchestrator.planning import torch_releases
from orchestrator.planning.compatibility import release, short
from orchestrator.probe.env import probe_machine
from orchestrator.projects import entry_points, finding, names, stack
from orchestrator.projects.conda_env import conda_channels, conda_specs
from orchestrator.projects.fitting import for_python, merged, suits_python
from orchestrator.projects.listing import Listed, Listing
from orchestrator.projects.stack import Mention
from orchestrator.projects.torch_choice import (
    TorchChoice,
    TorchChooser,
    TorchPin,
    given_pin,
    is_for_torch,
    projects_pin,
)
from orchestrator.sources.index import Index
from orchestrator.sources.network import rewritten
from orchestrator.toolchains.envs import NewEnv, free_prefix, interpreters, is_conda_name

PYTORCH_INDEX = "https://download.pytorch.org/whl/"
# In this order, since the newest often lack wheels of a project's dependencies.
PYTHONS = ("3.12", "3.11", "3.10", "3.13", "3.9", "3.8", "3.7", "3.14", "3.15")
_COMPANIONS = ("torchvision", "torchaudio")


class Wishes(NamedTuple):
    """What the command line says of the new env."""

    name: str
    torch: str | None = None
    python: str | None = None


def choose_env(
    wishes: Wishes,
    listing: Listing,
    project: Path,
    gpus: Sequence[Gpu],
    network: Network,
    day: datetime.date | None = None,
) -> tuple[NewEnv, list[Finding]]:
    """Return the env, and what there is to say about it. `day` is the project's. No package is downloaded."""
    prefix, local, mentions = free_prefix(wishes.name), interpreters(), stack.mentions(project)
    limit = _python_limit(wishes.python, listing, project, mentions)
    pythons = [series for series in PYTHONS if suits_python(limit.specifier, series)]
    of_conda = [Listed(each.place, names.on_index(each.name) or "", each.specifier) for each in listing.conda]
    listed = merged(for_python(listing.requirements, next(iter(pythons), "3.7")))
    by_name = {each.name: each for each in [*of_conda, *listed]}
    imported = {each.top for each in entry_points.reached(project, ()).imports}

    chooser, torch = TorchChooser(probe_machine().cpu, gpus, pythons), None
    if wishes.torch:
        torch = chooser.as_given(given_pin(wishes.torch))
    elif "torch" in by_name:
        torch = chooser.for_project(projects_pin(by_name["torch"], listing), mentions, day)
    elif "torch" in imported or by_name.keys() & set(_COMPANIONS) or finding.imports_torch(project):
        torch = chooser.for_project(projects_pin(Listed("the project"), listing), mentions, day)
    findings = list(torch.findings) if torch else []

    suiting = _pythons_for_torch(pythons, limit, torch, findings)
    suiting = _pythons_for_pins(suiting, list(by_name.values()), listing, network, findings)
    suiting = _pythons_of_the_day(suiting, day)
    python = next((series for series in local if series in suiting), suiting[0])

    requirements: list[str] = []
    options = listing.pip_options
    if torch:
        for name in imported.intersection(_COMPANIONS):
            by_name.setdefault(name, Listed("", name))
        requirements, options = _for_pip(torch, by_name, listing, network)
    for_pip: dict[str, Any] = {"torch": tuple(requirements), "pip_options": tuple(options), "day": day}
    exact = re.fullmatch(rf"==({re.escape(python)}\.\d+)(\.\*)?", limit.specifier)
    needs_conda = is_conda_name(wishes.name) or listing.conda or listing.channels or (exact and wishes.python)
    if python in local and not needs_conda:
        return NewEnv(prefix, python, local[python], **for_pip), findings
    needs_numpy_1 = bool(torch and torch.build and release(torch.build.version) < (2, 3))
    others = conda_specs(listing, listed, python, needs_numpy_1, findings)
    specs = tuple(dict.fromkeys([f"python={exact[1] if exact else python}", "pip", *others]))
    return NewEnv(prefix, python, None, specs, conda_channels(listing), **for_pip), findings


def _python_limit(given: str | None, listing: Listing, project: Path, mentions: Sequence[Mention]) -> Listed:
    """Return the narrowest word on the env's Python. Within an install file's range, the texts may name one."""
    if given is not None:
        if not re.fullmatch(r"3\.\d+(\.\d+)?", given) or short(given) not in PYTHONS:
            known = sorted(PYTHONS, key=release)
            fix = f"Write it like 3.10, from {known[0]} to {known[-1]}."
            raise InputError(f"--python: '{given}' is no Python that hpcbuild knows", fix=fix)
        return Listed("--python", "python", f"=={given}.*")
    limit = listing.python or Listed("")
    allowed = [series for series in PYTHONS if suits_python(limit.specifier, series)]
    named = [Listed(each.place, "python", each.specifier) for each in mentions if each.name == "python"]
    for narrower in filter(None, [finding.pinned_python(project), *named]):
        if len(allowed) > 1 and any(suits_python(narrower.specifier, series) for series in allowed):
            return narrower
    return limit


def _pythons_for_torch(
    pythons: list[str], limit: Listed, torch: TorchChoice | None, findings: list[Finding]
) -> list[str]:
    """Return those of `pythons` that the torch was built for, or else the nearest."""
    build = torch.build if torch else None
    possible = [series for series in PYTHONS if build is None or series in build.pythons]
    if suiting := [series for series in possible if series in pythons]:
        return suiting
    wanted = release(pythons[0] if pythons else "3.7")[1]
    nearest = min(possible, key=lambda series: abs(release(series)[1] - wanted))
    lacking = f"torch {build.version}" if build else "hpcbuild"
    found = f"{limit.place} asks for {limit.what.removesuffix('.*')}, which {lacking} lacks"
    if limit.place == "--python":
        fix = f"Use --python {nearest}, or choose another torch with --torch VERSION."
        findings.append(error("other-torch-pinned", found, "", fix))
    else:
        findings.append(mended("other-torch-pinned", found, "", f"The env gets Python {nearest}."))
    return [nearest]


def _pythons_for_pins(
    pythons: list[str], lines: list[Listed], listing: Listing, network: Network, findings: list[Finding]
) -> list[str]:
    """Return those of `pythons` for which the pinned releases were built. A late Python cannot compile most."""
    pins = []
    for line in lines:
        if line.name and "==" in line.specifier and not (line.source or names.is_tied_to_torch(line.name)):
            pins.append(line)
    if len(pythons) == 1 or not pins:
        return pythons
    # Only so many are asked about, so the well-known come first.
    pins.sort(key=lambda pin: (pin.name not in ("numpy", "scipy"), not names.on_index(pin.name)))
    index = Index(network, [option for option in listing.pip_options if not is_for_torch(option)])
    best, decisive = stack.with_wheels(pythons, pins, index)
    if decisive:
        found = f"{decisive.place}: {decisive.what.removesuffix('.*')} was not built for every Python"
        fix = "The env gets one that the pins were built for. --python chooses another."
        findings.append(mended("other-torch-pinned", found, "", fix))
    return best


def _pythons_of_the_day(pythons: list[str], day: datetime.date | None) -> list[str]:
    """Return those for which wheels were common on that day, or else the oldest."""
    if day is None:
        return pythons
    # Python 3.9 came out in October 2020, and one has followed each year. Wheels take some nine months more.
    newest = (day - datetime.timedelta(days=181)).year - 2012
    common = [series for series in pythons if newest - 2 <= release(series)[1] <= newest]
    return common or [min(pythons, key=lambda series: abs(release(series)[1] - newest))]


def about_gpus_of(place: str, version: str, cuda: str, gpus: Sequence[Gpu]) -> list[Finding]:
    """Say on which GPUs this very torch cannot run."""
    cpu = probe_machine().cpu
    builds = [build for build in torch_releases.builds(cpu, f"=={version}") if build.cuda == cuda]
    pin = TorchPin(place, f"=={version}", cuda)
    findings = TorchChooser(cpu, gpus, PYTHONS).about_gpus(pin, next(iter(builds), None))
    fix = "Choose other GPUs with --arch, or name the project's other install file with -r."
    return [finding.model_copy(update={"fix": fix}) for finding in findings]


def _for_pip(
    choice: TorchChoice, listed: dict[str, Listed], listing: Listing, network: Network
) -> tuple[list[str], list[str]]:
    """Return the requirements for torch and for what must match its build, and the options that find them."""
    pin, build, torch = choice.pin, choice.build, listed.get("torch")
    options = [each for each in listing.pip_options if choice.is_projects or not is_for_torch(each)]
    own_index = IndexRules(options).pinned.get("torch")
    if torch and choice.is_projects and (torch.source or any("/nightly/" in each for each in options)):
        requirement = torch.what
    elif torch and choice.is_projects and own_index and not is_for_torch(own_index.url):
        requirement = torch.what  # A lab's own build.
    elif build is None:
        requirement = f"torch{pin.specifier}"
        tag = f"cu{pin.cuda.replace('.', '')}" if pin.cuda else None
        options += [f"--extra-index-url={rewritten(network, PYTORCH_INDEX + tag)}"] if tag else []
    elif build.is_on_index and not any(map(is_for_torch, options)):
        requirement = f"torch=={build.version}"
    else:
        requirement = f"torch=={build.version}+{build.tag}"
        # The tag says which build is meant. The project's rule may name the index of another.
        options = [each for each in options if not (is_rule(each) and is_for_torch(each))]
        options.append(f"--extra-index-url={rewritten(network, PYTORCH_INDEX + build.tag)}")
    companions, series = [], torch_releases.series_of_followers(build.version if build else "0")
    for name in filter(listed.__contains__, _COMPANIONS):
        if choice.is_projects and (listed[name].source or re.fullmatch(r"==[\w.+]+", listed[name].specifier)):
            companions.append(listed[name].what)
        else:
            companions.append(name + series.get(name, ""))
    if companions and build and release(build.version) < (2, 3):
        companions.append("numpy<2")  # They bring NumPy, and this torch cannot use its second version.
    return [requirement, *companions], options
