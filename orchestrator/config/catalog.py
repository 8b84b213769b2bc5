"""Finding site files and recipes by name or path, and following `extends`."""

from __future__ import annotations

import functools
import os
import re
import shutil
import socket
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

from orchestrator import process
from orchestrator.cache import stamp
from orchestrator.config.document import Document, read_document
from orchestrator.config.limits import read_limits, refuse_options_past_limits
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Manifest
from orchestrator.config.site import Site
from orchestrator.config.validation import validate
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.text import did_you_mean, has_control_characters, is_url

Kind = Literal["site-configs", "recipes"]
SUFFIXES = (".yaml", ".yml")
_NOUNS = {"site-configs": "site", "recipes": "recipe"}


class NoSiteError(InputError):
    """No site was named, and none matches this cluster."""


def files_of(home: Home, kind: Kind | Literal["fixes"]) -> list[Path]:
    """In order of precedence, overridden ones included."""
    found = (sorted((folder / kind).glob("[!.]*")) for folder in home.config)
    return [file for files in found for file in files if file.suffix in SUFFIXES]


def names(home: Home, kind: Kind) -> list[str]:
    return list(dict.fromkeys(file.stem for file in files_of(home, kind)))


def is_path(text: str) -> bool:
    return os.sep in text or text.endswith(SUFFIXES)


def _absolute(text: str, base: Path) -> Path:
    path = text if has_control_characters(text) else os.path.abspath(base / os.path.expanduser(text))
    if has_control_characters(path):
        raise InputError(f"the path {path!r} holds a line break or a control character", fix="Rename it.")
    return Path(path)


def _locate(home: Home, kind: Kind, text: str, extenders: tuple[Path, ...] = ()) -> Path:
    if is_path(text):
        return _absolute(text, extenders[-1].parent if extenders else Path())
    # Skipping the extenders lets a user's delta.yaml extend the shipped delta.
    matches = [file for file in files_of(home, kind) if file.stem == text]
    if matches:
        return next((file for file in matches if file not in extenders), matches[-1])
    if os.path.isfile(text) and not extenders:
        return _absolute(text, Path())
    raise InputError(f"there is no {_NOUNS[kind]} named '{text}'", fix=did_you_mean(text, names(home, kind)))


def _layered(home: Home, kind: Kind, file: Path, extenders: tuple[Path, ...] = ()) -> Document:
    document = read_document(file)
    parent = document.values.get("extends")
    if not isinstance(parent, str):
        return document
    place, chain = document.place(("extends",)), (*extenders, file)
    try:
        base = _locate(home, kind, parent, chain)
    except InputError as error:
        raise InputError(f"{place}: extends: {error.message}", fix=error.fix) from None
    if os.path.realpath(base) in map(os.path.realpath, chain):
        raise InputError(f"{place}: extends: '{parent}' leads back to this file", fix="Break the circle.")
    if not os.path.isfile(base):
        raise InputError(f"{place}: extends: there is no file {base}", fix="Correct the path.")
    inherited = _layered(home, kind, base, chain)
    if kind == "site-configs":
        inherited.values.pop("name", None)
    else:
        inherited.values.setdefault("name", base.stem)
    return document.over(inherited)


def site_document(home: Home, name_or_path: str) -> tuple[Path, Document]:
    """The site with the user's own `user.yaml` laid over it."""
    file = _locate(home, "site-configs", name_or_path)
    document = _layered(home, "site-configs", file)
    candidates = (folder / f"user{suffix}" for folder in home.config for suffix in SUFFIXES)
    if found := next(filter(os.path.isfile, candidates), None):
        personal, top = read_document(found, may_be_empty=True), document.place(())
        for key in ("extends", "match"):
            if key in personal.values:
                raise InputError(
                    f"{personal.place((key,))}: {key}: user.yaml lies over whichever site is chosen",
                    fix=f"Move it to a site file of your own in {found.parent}/site-configs.",
                )
        document = personal.over(document)
        document.places[()] = top
    return file, document


def find_site(home: Home, name_or_path: str) -> Site:
    """Return the site as it applies to this user: with user.yaml, and under the staff's limits."""
    file, document = site_document(home, name_or_path)
    site = _as_site(file, document).model_copy(update={"staff_limits": read_limits(home.config)})
    refuse_options_past_limits(site, document)
    return site


def _as_site(file: Path, document: Document) -> Site:
    if "limits" in document.values:
        raise InputError(
            f"{document.place(('limits',))}: limits do not belong in a site file, which users can replace",
            fix="Move them to limits.yaml, beside the site-configs folder.",
        )
    site = validate(Site, document, name=document.values.get("name") or file.stem, origin=str(file))
    for name, queue in site.queues.items():
        for index, gpu in enumerate(queue.gpus):
            try:
                site.architecture_of(gpu)
            except ValueError as error:
                raise InputError(
                    f"{document.place(('queues', name, 'gpus', index))}: queues.{name}.gpus: {error}",
                    fix=f"Correct it, or add `{gpu}: NUMBER` under `architectures`.",
                ) from None
    return site


def choose_site(home: Home, name_or_path: str | None) -> Site:
    return choose_site_and_say_why(home, name_or_path)[0]


def choose_site_and_say_why(home: Home, name_or_path: str | None) -> tuple[Site, str]:
    if name_or_path:
        return find_site(home, name_or_path), ""
    if named := os.environ.get("HPCBUILD_SITE"):
        return find_site(home, named), "from HPCBUILD_SITE"
    # Without user.yaml, which need suit only the site that is chosen.
    files = (_locate(home, "site-configs", name) for name in names(home, "site-configs"))
    sites = [_as_site(file, _layered(home, "site-configs", file)) for file in files]
    folders = list(dict.fromkeys(Path(site.origin).parent for site in sites))
    sites = [site for site in sites if site.match.path is None or os.path.exists(site.match.path)]
    sites.sort(key=lambda site: (folders.index(Path(site.origin).parent), site.match.path is None))
    host = socket.gethostname().lower()
    for site in sites:
        if any(fnmatchcase(n, p.lower()) for p in site.match.hostnames for n in (host, host.split(".")[0])):
            return find_site(home, site.origin), f"matched {host}"
    if not shutil.which("sbatch"):
        return find_site(home, "local"), "no Slurm here"
    cluster = cluster_name()
    for site in sites:
        if cluster in site.match.clusters:
            return find_site(home, site.origin), f"matched cluster {cluster}"
    raise NoSiteError(
        f"no site file matches the host '{host}'" + (f" or the cluster '{cluster}'" if cluster else ""),
        fix=f"Write one: hpcbuild site init --output {home.config[0]}/site-configs/{cluster or 'mine'}.yaml\n"
        "Or build on this machine, without Slurm: --site local",
    )


def cluster_name() -> str | None:
    # With SLURM_CLUSTERS set, scontrol answers for another cluster.
    variables = {name: value for name, value in os.environ.items() if name != "SLURM_CLUSTERS"}
    settings = process.run(["scontrol", "show", "config"], env=variables, timeout=30).stdout
    found = re.search(r"^ClusterName\s*=\s*(\S+)", settings, re.MULTILINE)
    return found[1] if found else None


def find_recipe(home: Home, name_or_path: str) -> Recipe:
    file = _locate(home, "recipes", name_or_path)
    document = _layered(home, "recipes", file)
    recipe = validate(Recipe, document, name=document.values.get("name") or file.stem, origin=str(file))
    paths: dict[str, object] = {}
    if recipe.source.git and not is_url(recipe.source.git):
        repository = _absolute(recipe.source.git, document.place(("source", "git")).file.parent)
        paths["source"] = recipe.source.model_copy(update={"git": str(repository)})
    folder = document.place(("patches",)).file.parent
    paths["patches"] = tuple(str(_absolute(patch, folder)) for patch in recipe.patches)
    if recipe.check is not None:
        place = document.place(("check",))
        check = place.file.parent / recipe.check
        if not os.path.isfile(check):
            fix = "Put the script beside the recipe."
            raise InputError(f"{place}: check: there is no file {check}", fix=fix)
        paths["check"] = str(check)
    return recipe.model_copy(update=paths)


def recipe_for(home: Home, package: str) -> Recipe | None:
    """The recipe whose name or distribution is `package`, however it is spelt."""
    wanted, known = canonicalize_name(package), names(home, "recipes")
    for name in known:
        if canonicalize_name(name) == wanted:
            return find_recipe(home, name)
    stamps = repr([(str(file), stamp(file)) for file in files_of(home, "recipes")])
    for name in known:
        if _package_of(home, name, stamps) == wanted:
            return find_recipe(home, name)
    return None


@functools.lru_cache(maxsize=1024)
def _package_of(home: Home, recipe: str, stamps: str) -> str:
    """Every line of an install file asks this of every recipe, so it is kept while the files' `stamps` stay."""
    return canonicalize_name(find_recipe(home, recipe).package)


def read_manifest(file: Path) -> Manifest:
    return validate(Manifest, read_document(file))
