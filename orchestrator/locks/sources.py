"""From a locked source and its settings to the request that builds it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from packaging import pylock

from orchestrator.bundles.opening import Bundle
from orchestrator.config import catalog
from orchestrator.config.lock import LockedBuild, LockedPatch
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.locks.builds import hidden_options, is_hidden, masked_addresses, recipe_values
from orchestrator.locks.selecting import Selected, with_variables
from orchestrator.model.facts import Toolchain, Torch
from orchestrator.model.source import Source
from orchestrator.payload.base import files
from orchestrator.projects.listing import Listed
from orchestrator.projects.pylock import LockFile
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.secrecy import HIDDEN_IN_URL, public_text
from orchestrator.sources import direct_url
from orchestrator.sources.target import Location, resolve_target


class LockedSourcing(Sourcing):
    """Reads the source from a file that was fetched or bundled, and says that it came from the lock's address."""

    def __init__(
        self,
        home: Home,
        network: Network,
        python: str,
        snapshots: Path | None,
        locked: Selected,
        request: Request,
        stand_in: str | None,
        bundle: Bundle | None,
    ) -> None:
        reading = request.model_copy(update={"source": stand_in}) if stand_in else request
        super().__init__(home, network, reading, python, snapshots, bundle)
        self._locked = locked
        self.request = request
        if isinstance(locked.source, pylock.PackageSdist):
            self.target = replace(self.target, location=Location("index", f"{locked.name}=={locked.version}"))

    def pin(self, toolchain: Toolchain | None, torch: Torch | None) -> Source:
        source, locked = super().pin(toolchain, torch), self._locked
        details: dict[str, object] = {}
        if locked.pin:
            url = public_text(locked.pin.url)
            details = {"origin": url, "direct_url": direct_url_of(locked)}
            if isinstance(locked.source, pylock.PackageSdist):
                details.update(
                    url=url, sha256=locked.pin.sha256, version=locked.version, revision=locked.version
                )
                details["is_pure"] = bool(locked.own.build and locked.own.build.is_pure)
        elif isinstance(locked.source, pylock.PackageVcs) and locked.source.url:
            vcs = locked.source
            details["direct_url"] = direct_url.of_commit(
                locked.source.url, vcs.commit_id, vcs.requested_revision, source.subdirectory
            )
        return source.model_copy(update=details)


def direct_url_of(locked: Selected) -> str | None:
    """Return direct_url.json for a locked file. A release from an index has none."""
    if not (locked.pin and isinstance(locked.source, pylock.PackageArchive)):
        return None
    record = {"url": public_text(locked.pin.url), "archive_info": {"hashes": {"sha256": locked.pin.sha256}}}
    if locked.source.subdirectory:
        record["subdirectory"] = locked.source.subdirectory
    return json.dumps(record)


def address_of(lock: LockFile, locked: Selected, line: Listed) -> str:
    """Return the source as `submit` takes it."""
    source = locked.source
    if isinstance(source, pylock.PackageDirectory):
        return line.source
    if isinstance(source, (pylock.PackageWheel, pylock.PackageSdist)):
        return f"{locked.name}=={locked.version}"
    below = f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
    if locked.pin:
        return f"{locked.name} @ {locked.pin.url}{below}"
    assert isinstance(source, pylock.PackageVcs)
    if source.type != "git" or not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", source.commit_id):
        raise InputError(
            f"{locked.place}: {locked.name} is not at a commit of git", fix="Give its whole commit."
        )
    url = lock.path_of(source.path).as_uri() if source.path else with_variables(source.url or "")
    if HIDDEN_IN_URL in url or "${" in url:
        fix = "Export the variable that it names, or write ${NAME} in the place of **** and export that."
        raise InputError(f"{locked.place}: the lock has no token for {url}", fix=fix)
    return f"{locked.name} @ git+{url}@{source.commit_id}{below}"


def request_for(
    home: Home, folder: Path, given: Request, locked: Selected, line: Listed, what: str
) -> Request:
    """Return the request for one locked source. Its recipe and patches become files below `folder`."""
    build = locked.own.build or LockedBuild()
    if masked := masked_addresses(build):
        raise InputError(
            f"{locked.place}: a patch, an edit or a fix of {locked.name} has {masked[0]}, which is not what was built",
            fix=f"Write the whole address into your copy of the lock, or go without it: --skip {locked.name}",
            cause="not-reproducible",
        )
    folder = folder / files.digest(build.as_toml())[:16]
    variables = {name: _variable(locked, given, name, value) for name, value in build.set.items()}
    settings = dict(build.config_settings)
    for name, values in settings.items():
        if any(map(is_hidden, values)):
            settings[name] = given.config_settings.get(name) or _refuse_hidden(locked, f"-C {name}=VALUE")
    options = build.build_options
    if any(map(is_hidden, options)):
        options = given.build_options or _refuse_hidden(locked, "each --build-option")
    request = given.for_package(
        what,
        editable=line.editable,
        set=variables,
        config_settings=settings,
        build_options=options,
        patches=_written_patches(folder, "patch", build.patches),
        recipe=_recipe(home, folder, given, locked, build),
        plain_compile=build.plain_compile or given.plain_compile,
        cmake=build.cmake and given.cmake,
        prebuilt=given.prebuilt and (build.prebuilt is not None or locked.own.build is None),
        pip_options=(),
    )
    for name in resolve_target(home, request.model_copy(update={"what": locked.name})).recipe.switches:
        if locked.own.build and name in os.environ and name not in variables:
            message = f"{name} is exported, and the locked build of {locked.name} did not have it"
            raise InputError(f"{locked.place}: {message}", fix=f"Run `unset {name}` first.")
    return request


def refuse_other_settings(given: Request, selected: Sequence[Selected]) -> None:
    """A replay takes only the values that its lock hides."""
    hidden: set[str] = set()
    for build in filter(None, (locked.own.build for locked in selected)):
        of_recipe = build.recipe.values.get("env", {}) if build.recipe else {}
        hidden.update(hidden_options(build.model_copy(update={"set": {**of_recipe, **build.set}})))
    options = [f"--set {name}" for name in given.set] + [f"-C {name}" for name in given.config_settings]
    options += ["--build-option" for _ in given.build_options]
    for option in options:
        if option not in hidden:
            fix = "Replay the lock as it is. Then submit that package with your settings."
            raise InputError(f"{option} would change what the lock builds", fix=fix)


def _variable(locked: Selected, given: Request, name: str, value: str) -> str:
    if not is_hidden(value):
        return value
    if name not in given.set:
        _refuse_hidden(locked, f"--set {name}=VALUE")
    return given.set[name]


def _refuse_hidden(locked: Selected, option: str) -> tuple[str, ...]:
    message = (
        f"{locked.place}: {locked.name} was built with a value that the lock hides, since it may be a secret"
    )
    raise InputError(message, fix=f"Add {option}.", cause="not-reproducible")


def _written_patches(folder: Path, prefix: str, patches: Sequence[LockedPatch]) -> tuple[str, ...]:
    paths = []
    for number, patch in enumerate(patches):
        name = re.sub(r"[^\w.-]|^\.", "_", patch.name)[:100] or "patch"
        path = folder / f"{prefix}-{number}" / name
        files.write_text(path, patch.text)
        paths.append(str(path))
    return tuple(paths)


def _recipe(home: Home, folder: Path, given: Request, locked: Selected, build: LockedBuild) -> str | None:
    """Return the user's own recipe if it is the locked one, and otherwise write that."""
    if build.recipe is None:
        return None
    name = str(build.recipe.values.get("name"))
    if name in catalog.names(home, "recipes") and _is_locked(catalog.find_recipe(home, name), build):
        return name
    values: dict[str, Any] = dict(build.recipe.values)
    values["env"] = {key: _variable(locked, given, key, text) for key, text in values.get("env", {}).items()}
    if any(is_hidden(str(values.get(key, ""))) for key in ("config_settings", "build_options")):
        message = f"{locked.place}: the recipe {name} has a setting that the lock hides"
        raise InputError(message, fix="Ask for the recipe's file, and put it into your recipes folder.")
    values["patches"] = list(_written_patches(folder, "recipe", build.recipe.patches))
    values.pop("extends", None)
    values.pop("check", None)
    if build.recipe.check is not None:
        files.write_text(folder / "check.py", build.recipe.check)
        values["check"] = "check.py"
    files.write_text(folder / "recipe.yaml", yaml.safe_dump(_with_units(values)), mode=0o600)
    return str(folder / "recipe.yaml")


def _with_units(values: dict[str, Any]) -> dict[str, Any]:
    """A recipe's file gives these with a unit, and the lock as numbers."""
    units = {"time": "s", "cpu_time": "s", "memory_per_compile": "M"}
    return {key: f"{value}{units[key]}" if key in units else value for key, value in values.items()}


def _is_locked(recipe: Recipe, build: LockedBuild) -> bool:
    assert build.recipe
    named = [*recipe.patches, *filter(None, [recipe.check])]
    texts = [Path(path).read_text("utf-8", "replace") for path in named if os.path.isfile(path)]
    locked = [*(patch.text for patch in build.recipe.patches), *filter(None, [build.recipe.check])]
    return texts == locked and recipe_values(recipe, build.set, build.config_settings) == build.recipe.values
