"""Summing a build's events up as the record of its inputs."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Mapping

from ..base import environment
from ..records import inputs
from ..records.inputs import Observed, Search, Surroundings

_EDITED_MEANWHILE = "edited during the build"


def observed_inputs(seen: Mapping[str, list[Any]], now: Surroundings, overlay: str | None) -> Observed:
    """Return the inputs that the events in `seen` name, with the values that they have in `now`."""
    observed = Observed(salt=os.urandom(16).hex())
    if seen["all-variables"]:
        observed.all_variables = now.all_variables(observed.salt)
    for name in sorted(set(filter(now.counts, seen["variable"]))):
        observed.variables[name] = now.variable(name, observed.salt)
    _add_python(observed, seen, now, os.path.realpath(f"{overlay}/lib") if overlay else None)

    def is_edited(path: str) -> bool:
        return os.path.exists(path) and os.stat(path).st_mtime > min(seen["started"])

    for path in sorted(set(seen["file"])):
        observed.files[now.portable(path)] = (
            _EDITED_MEANWHILE if is_edited(path) else inputs.file_checksum(path)
        )
    for path, existed in seen["path-tested"]:
        observed.paths_tested.setdefault(now.portable(path), existed)
    observed.programs = {name: now.program(name) for name in sorted(set(seen["program"]))}
    for kind, variables in inputs.SEARCH_VARIABLES.items():
        folders = [now.portable(folder) for folder in dict.fromkeys(seen[f"{kind}-folder"])]
        search = Search(sorted(set(seen[f"{kind}-name"])), folders)
        places = now.search(kind, search)
        search.found = inputs.search_checksums(places)
        search.found.update({name: _EDITED_MEANWHILE for name in places if any(map(is_edited, places[name]))})
        search.variables = {name: now.variable(name, observed.salt) for name in variables}
        observed.searches[kind] = search
    if seen["history"]:
        observed.history = now.history
    if seen["gpu-property"]:
        names = {name for name, _ in seen["gpu-property"]}
        observed.devices = [device.with_only(names) for device in now.devices]
    if seen["native"]:
        observed.native_cpu = now.native_cpu()
    return observed


def _add_python(
    observed: Observed, seen: Mapping[str, list[Any]], now: Surroundings, overlay: str | None
) -> None:
    """Add the packages whose modules the build imported, or whose headers and libraries it used."""
    with_overlay = replace(now, python_path=[*filter(None, [overlay]), *now.python_path])
    folders = [os.path.realpath(folder) for folder in with_overlay.import_folders()]
    places: dict[str, str | None] = {}
    for top, file in seen["module"]:
        places[top] = file or places.get(top)
    imported, loose_files = set(places), []
    for file in seen["package-file"]:
        # The run's other wheels were staged in the work folder, which may be gone by now.
        site = _import_folder_of(file, folders) or "".join(file.partition("/staged/lib")[:2])
        if site != file:
            top = Path(file).relative_to(site).parts[0]
            places.setdefault(top, file)
            loose_files.append((top, file))
    packages = {environment.canonical(name) for name in seen["distribution"]}
    for top, path in sorted(places.items()):
        folder = _import_folder_of(path, folders) if path else None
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
            seen["file"].extend(used)
    if "torch" in packages or seen["torch"]:
        observed.torch = now.torch
    for name in sorted(packages - {"torch"}):
        observed.packages[name] = with_overlay.package(name)


def _import_folder_of(path: str, folders: list[str]) -> str | None:
    return max((folder for folder in folders if inputs.is_below(path, [folder])), key=len, default=None)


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
