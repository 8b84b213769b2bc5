"""Summing a build's events up as the record of its inputs."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Sequence

from ..base import environment
from ..records import comparison, variables
from ..records.events import Events
from ..records.inputs import Observed, Surroundings
from ..records.places import innermost_folder
from ..records.summary import Summary
from ..watch import summary


def observed_inputs(seen: Events, now: Surroundings, overlay: str | None, parts: Sequence[str]) -> Observed:
    """Return the inputs that the events in `seen` name. Each of the build's `parts` must have been watched."""
    whole = Summary.of_all(seen.watched)
    for part in set(parts) - {each.part for each in seen.watched}:
        whole.escapes.append(f"the job script does not watch the part '{part}'")
    whole.variables += seen.variables
    if seen.ran_compiler:
        whole.variables += variables.COMPILER_FLAGS
    observed = summary.observed_from(whole, now)
    for name in sorted(set(seen.variables).intersection(now.withheld())):
        print(f"hpcbuild: the build asked for {name}, which it is given only by --set {name}=VALUE")

    _add_python(
        observed, seen, whole.package_files, now, os.path.realpath(f"{overlay}/lib") if overlay else None
    )
    if "setuptools" in observed.packages:
        observed.plugins = now.plugins()
    observed.extras, observed.modules_read = whole.extras, sorted(set(whole.modules_read))
    if whole.reads_git:
        observed.history = now.history
    if seen.ran_compiler:
        observed.compilers = comparison.compilers_of(now, now.places())
    if seen.gpu_questions:
        names = {question.name for question in seen.gpu_questions}
        observed.devices = [device.with_only(names) for device in now.devices]
    if seen.compiled_for_this_cpu:
        observed.native_cpu = now.native_cpu()
    observed.host, observed.time = os.uname().nodename, min(seen.started)
    return observed


def _add_python(
    observed: Observed,
    seen: Events,
    package_files: list[str],
    now: Surroundings,
    overlay: str | None,
) -> None:
    """Add the packages whose modules the build imported, or whose headers and libraries it used."""
    with_overlay = replace(now, python_path=[*filter(None, [overlay]), *now.python_path])
    folders = [os.path.realpath(folder) for folder in with_overlay.import_folders()]
    places: dict[str, str | None] = {}
    for module in seen.modules:
        places[module.name] = module.file or places.get(module.name)
    imported, loose_files = set(places), []
    for file in package_files:
        # The run's other wheels were staged in the work folder, which may be gone by now.
        site = innermost_folder(file, folders) or "".join(file.partition("/staged/lib")[:2])
        if site != file:
            top = file[len(site) + 1 :].partition("/")[0]
            places.setdefault(top, file)
            loose_files.append((top, file))
    packages = {environment.canonical(name) for name in seen.distributions}
    for top, path in sorted(places.items()):
        folder = innermost_folder(path, folders) if path else None
        used = [file for owner, file in loose_files if owner == top]
        owners = _owners(folder, top, [] if top in imported else used) if folder else []
        incoming = now.incoming_with(top)
        if top == "torch":
            packages.add("torch")
        elif incoming:
            packages.add(incoming)
            observed.supplied.append(incoming)
        elif owners:
            packages.update(owners)
            observed.supplied += owners if folder == overlay else []
        elif folder or path is None:
            observed.modules[top] = now.module(top)
    if "torch" in packages:
        observed.torch = now.torch
    for name in sorted(packages - {"torch"}):
        observed.packages[name] = with_overlay.package(name)


def _owners(folder: str, top: str, only: list[str]) -> list[str]:
    """Return the packages in `folder` that installed the module or package `top`, or `only` some of its files.

    Several packages can share a folder, as NVIDIA's do.
    """
    starts = tuple(f"{os.path.relpath(file, folder)}," for file in only) or (f"{top}/", f"{top}.")
    present = environment.distributions(folder)
    named = environment.canonical(top)
    if named in present and present[named][1].endswith(".dist-info"):
        return [named]
    owners = []
    for name, (_, metadata) in present.items():
        listing = Path(metadata, "RECORD")
        rows = listing.read_text("utf-8", "replace").splitlines() if listing.is_file() else []
        if any(row.startswith(starts) for row in rows):
            owners.append(name)
    return owners
