"""The env that `setup --create` makes for a lock: its Python, its conda packages and its torch."""

from __future__ import annotations

import functools
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.bundles.opening import open_project_bundle
from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.locks import selecting
from orchestrator.locks.contents import metadata_folders, needs_among
from orchestrator.locks.fetching import LockedFiles
from orchestrator.model.facts import EnvFacts, Gpu
from orchestrator.model.findings import Finding, error
from orchestrator.payload.base import wheels
from orchestrator.planning.compatibility import release, short
from orchestrator.planning.requirements import allows_python
from orchestrator.projects.listing import Listing
from orchestrator.projects.new_env import PYTHONS, Wishes, about_gpus_of
from orchestrator.projects.pylock import LockFile
from orchestrator.toolchains.envs import NewEnv, free_prefix, interpreters, is_conda_name
from orchestrator.toolchains.pip import own_pip_under, run_pip
from orchestrator.toolchains.wheel_index import WheelIndex


def env_for_lock(
    wishes: Wishes,
    home: Home,
    network: Network,
    request: Request,
    listing: Listing,
    gpus: Sequence[Gpu],
) -> tuple[NewEnv, list[Finding]]:
    """Return the env, and what there is to say about it. Nothing is downloaded."""
    lock = listing.lock
    assert lock
    if wishes.torch:
        raise InputError(f"--torch: {lock.label} decides the torch", fix="Leave it out.")
    prefix, local = free_prefix(wishes.name), interpreters()
    python = _python_of(lock, [short(wishes.python), *local] if wishes.python else list(local))
    if wishes.python not in (None, python):
        raise InputError(f"--python: {lock.label} is for Python {python}", fix="Leave it out.")
    versions = [str(each.version or "") for each in lock.standard.packages if each.name == "torch"]
    requirements = tuple(f"torch=={version}" for version in versions[:1])
    findings = _about_torch(lock, bool(versions), gpus)
    if lock.own.conda:
        specs = sorted(
            (each.spec for each in lock.own.conda), key=lambda spec: not spec.startswith(("python=", "pip="))
        )
        channels = tuple(dict.fromkeys(each.channel for each in lock.own.conda if each.url))
        new = NewEnv(prefix, python, None, tuple(specs), channels)
    elif python in local and not is_conda_name(wishes.name):
        new = NewEnv(prefix, python, local[python])
    else:
        new = NewEnv(prefix, python, None, (f"python={python}", "pip"), ("conda-forge",))
    install_torch = functools.partial(_install_torch, home, network, request, listing)
    return replace(new, torch=requirements, install_torch=install_torch), findings


def _python_of(lock: LockFile, local: list[str]) -> str:
    if lock.own.python:
        return short(lock.own.python)
    limit = str(lock.standard.requires_python or "")
    for series in (*local, *PYTHONS):
        if allows_python(limit, f"{series}.99"):
            return series
    raise InputError(f"{lock.label}: no Python that hpcbuild knows is {limit}", fix="Make the env yourself.")


def _about_torch(lock: LockFile, has_wheel: bool, gpus: Sequence[Gpu]) -> list[Finding]:
    torch = lock.own.torch
    if torch is None:
        return []
    if not has_wheel and not any("torch" in each.provides for each in lock.own.conda):
        found = f"{lock.label} does not say where its {torch} came from"
        return [
            error("not-reproducible", found, "", "Make an env with that torch, and replay the lock in it.")
        ]
    if torch.cuda is None:
        return []
    return about_gpus_of(lock.label, torch.version.partition("+")[0], torch.cuda, gpus)


def _install_torch(home: Home, network: Network, request: Request, listing: Listing, env: EnvFacts) -> None:
    """Give a new env the locked torch and what that imports. Planning needs them, and the replay adds the rest."""
    selected = selecting.select(listing, request.extras, env.version, env.cpu, selecting.tags_of(env))
    pins = {each.name: each.pin for each in selected if each.pin and each.is_wheel}
    if "torch" not in pins:
        if any(each.name == "torch" for each in selected):
            raise HpcbuildError("the lock's torch is not a wheel, and hpcbuild does not build torch")
        return
    bundle = open_project_bundle(Path(request.source), home.snapshots) if request.source else None
    index = WheelIndex(home, network, env, str(bundle.folder) if bundle else None)
    LockedFiles(network, bundle.folder if bundle else None).fetch_all(
        [(pin, index.place_of(pin)) for pin in pins.values()]
    )
    places = {name: index.place_of(pin) for name, pin in pins.items()}

    def declared_by(name: str) -> list[str]:
        return wheels.metadata(places[name]).get_all("Requires-Dist", [])

    chosen = sorted(needs_among(places, ["torch"], declared_by, env.version))
    with tempfile.TemporaryDirectory() as links, tempfile.TemporaryDirectory() as scratch:
        # By name and not by path, or pip would note hpcbuild's own folder as each package's origin.
        for name in chosen:
            Path(links, pins[name].file_name).symlink_to(places[name])
        if release(env.version)[:2] < sys.version_info[:2]:
            pip = index.pip()  # hpcbuild's own may not run in an older Python.
        else:
            pip = own_pip_under(Env.of(env), Path(scratch))
        words = ["install", "--no-deps", "--force-reinstall", "--no-warn-script-location", *chosen]
        run_pip(pip, words, network, offline=links)
    # pip marks all that it is given as asked for.
    marks = metadata_folders(env)
    for each in selected:
        if each.name in chosen and each.name != "torch" and not each.own.requested:
            (marks[each.name] / "REQUESTED").unlink(missing_ok=True)
