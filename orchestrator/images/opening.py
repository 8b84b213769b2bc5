"""From `--image`, or an env's record, to an image that is known to start."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Callable

from orchestrator import process
from orchestrator.cache import Cache
from orchestrator.config.site import Site, expand_path
from orchestrator.errors import InputError
from orchestrator.home import Home, require_usable_in_jobs
from orchestrator.images import envs, files, record
from orchestrator.images.runtime import command_prefix, find_launcher, is_of_the_system
from orchestrator.model.image import Image
from orchestrator.payload.records import images
from orchestrator.text import did_you_mean


def image_for(
    prefix: Path, given: str | None, site: Site, home: Home, say: Callable[[str], None]
) -> Image | None:
    """Return the image of the env at `prefix`: the given one, or else the one that it remembers."""
    name = given or record.remembered(prefix)
    if not name:
        return None
    if not given and not os.path.exists(name):
        raise InputError(
            f"{prefix} lives on the image {name}, which is missing",
            fix="Put it back, or name the image's new place with --image.",
        )
    image = open_image(name, site, home, say)
    outside = [folder for folder in envs.outside_folders(prefix) if not is_of_the_system(folder)]
    return image.model_copy(update={"folders": (*image.folders, str(prefix), *outside)})


def open_image(given: str, site: Site, home: Home, say: Callable[[str], None]) -> Image:
    """Return the image at this path, or the one to which the site gives this name."""
    path = _locate(given, site)
    files.check(path)
    folders, binds = _site_binds(site)
    image = Image(
        path=str(path),
        identity="",
        launcher=find_launcher(site, home),
        folders=(*_own_folders(site, home), *folders),
        binds=tuple(binds),
    )
    _require_start(image)
    stamp = images.stamp(image.path)
    identity = files.identity(path, stamp, Cache(home.cache), say)
    return image.model_copy(update={"stamp": stamp, "identity": identity})


def _locate(given: str, site: Site) -> Path:
    named = site.containers.images
    if "://" in given:
        raise InputError(
            f"'{given}' is an address, and hpcbuild pulls no images",
            fix=f"Run `apptainer pull FILE.sif {shlex.quote(given)}`, and give that file.",
        )
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if given in named:
        path = expand_path(named[given]) or Path(named[given])
    if not os.path.exists(path):
        fix = "Give a SIF file or an image folder."
        if named and given not in named and os.sep not in given:
            fix = did_you_mean(given, named)
        raise InputError(f"there is no image at {path}", fix=fix)
    require_usable_in_jobs(path, "the image")
    return path


def _own_folders(site: Site, home: Home) -> list[str]:
    """Return the folders that hpcbuild's own commands and jobs use."""
    code = Path(__file__).resolve().parents[1]
    shared_store, temporary = expand_path(site.storage.shared_store), os.environ.get("TMPDIR")
    folders = [code, home.state, home.cache, home.large, shared_store, temporary]
    return [str(folder) for folder in folders if folder]


def _site_binds(site: Site) -> tuple[list[str], list[str]]:
    """Return the plain folders, and the binds that say more. Those whose source is missing are left out."""
    folders, binds = [], []
    for bind in site.containers.binds:
        text, _, rest = bind.partition(":")
        source = expand_path(text)
        if source and os.path.exists(source):
            if rest:
                binds.append(f"{source}:{os.path.expandvars(rest)}")
            else:
                folders.append(str(source))
    return folders, binds


def _require_start(image: Image) -> None:
    answer = process.run([*command_prefix(image), "/bin/sh", "-c", ":"], cwd="/", timeout=600)
    if answer.ok:
        return
    program, path = os.path.basename(image.launcher[-1]), Path(image.path)
    if path.is_file() and any(word in answer.stderr.lower() for word in ("fuse", "loop", "squashfs")):
        raise InputError(
            f"you may not mount the image {path} on this node: {answer.complaint(1)}",
            fix=f"Unpack it with `{program} build --sandbox FOLDER {shlex.quote(image.path)}`, and give that folder.",
        )
    raise InputError(
        f"{program} cannot start the image {path}: {answer.complaint(2)}",
        fix=f"`{program} exec {shlex.quote(image.path)} true` must work on this node. If not, ask your help desk.",
    )
