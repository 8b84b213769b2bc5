"""From what the user typed to a recipe and the place of its source."""

from __future__ import annotations

import datetime
import os
import re
import urllib.parse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from orchestrator.config import catalog
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.payload.base.wheels import stays_inside
from orchestrator.payload.records.index_rules import IndexRules
from orchestrator.secrecy import public_text
from orchestrator.sources import git, snapshot
from orchestrator.sources.metadata import SCRIPT_SETTING
from orchestrator.text import SCP_STYLE, did_you_mean, has_control_characters, is_url

_SERVER = r"(?:https?|ssh|git)://(?:[^/?]*@)?(?:\w[\w.-]*|\[[\w:.]+\])(?::\d*)?"


@dataclass(frozen=True)
class Location:
    kind: Literal["git", "path", "download", "index", "wheel"]
    address: str
    ref: str | None = None
    subdirectory: str | None = None

    @property
    def name(self) -> str:
        """The package that the address suggests."""
        if self.kind == "index":
            return Requirement(self.address).name
        address = self.address if self.kind == "path" else re.split("[#?]", public_text(self.address))[0]
        last = re.split("[/:]", address.rstrip("/"))[-1]
        for suffix in (*snapshot.SUFFIXES, ".git", ".bundle"):
            last = last.removesuffix(suffix)
        last = re.sub(r"-(master|main|v?\d[\w.]*|[0-9a-f]{7,40})$", "", urllib.parse.unquote(last))
        return re.sub(r"[^\w.+-]+", "-", last, flags=re.ASCII).strip(".+-") or "package"


@dataclass(frozen=True)
class Target:
    recipe: Recipe
    location: Location
    extras: tuple[str, ...] = ()
    pip_options: tuple[str, ...] = ()
    """Where else its releases are looked for."""
    named: Location | None = None
    """What the request names, which `--source` may have taken the place of."""
    script: str = "setup.py"
    day: datetime.date | None = None
    """Whose release is wanted, if not today's."""

    @property
    def has_recipe(self) -> bool:
        return bool(self.recipe.origin)


def names_a_file(text: str) -> bool:
    """As for pip, a bare name is a package even if a folder of that name is here."""
    if is_url(text):
        return False
    return (
        os.sep in text
        or text.startswith((".", "~"))
        or text.endswith((*snapshot.SUFFIXES, *catalog.SUFFIXES, ".bundle", ".whl"))
    )


def absolute(text: str, base: Path | None = None) -> str:
    return os.path.abspath((base or Path()) / os.path.expanduser(text))


def with_absolute_paths(request: Request, base: Path | None = None) -> Request:
    """Return the same request from any folder. Its paths are relative to `base`, or to the working directory."""

    def placed(text: str) -> str:
        return absolute(text, base) if names_a_file(split_extras(text)[0]) else text

    changes: dict[str, object] = {
        "what": placed(request.what),
        "also": tuple(map(placed, request.also)),
        "recipe": request.recipe and placed(request.recipe),
        "site": request.site and placed(request.site),
        "patches": tuple(absolute(patch, base) for patch in request.patches),
        "project": request.project and absolute(request.project, base),
        "requirements": tuple(absolute(file, base) for file in request.requirements),
    }
    source = request.source or ""
    if (
        source
        and "://" not in source
        and os.path.exists(absolute(source.partition("#subdirectory=")[0], base))
    ):
        changes["source"] = absolute(source, base)
    if request.check and not request.check_folder:
        changes["check_folder"] = absolute(".", base)
    return request.model_copy(update=changes)


def parse_location(text: str) -> Location:
    location = _parse_url(text) if is_url(text) else _parse_path(text)
    if has_control_characters(location.address + (location.subdirectory or "")):
        raise InputError(
            f"{location.address!r} or its subdirectory holds a control character", fix="Rename it."
        )
    return location


def _parse_path(text: str) -> Location:
    path, _, subdirectory = (text, "", "") if os.path.exists(text) else text.partition("#subdirectory=")
    if not os.path.exists(absolute(path)):
        raise InputError(
            f"there is no file or folder '{path}'", fix="Check the path.", cause="source-not-found"
        )
    if path.endswith(".whl"):
        return Location("wheel", absolute(path))
    return Location("path", absolute(path), subdirectory=subdirectory or None)


def _parse_url(text: str) -> Location:
    url, _, fragment = text.removeprefix("git+").partition("#")
    named = re.search("(?:^|&)subdirectory=([^&]+)", fragment)
    subdirectory = urllib.parse.unquote(named[1]) if named else None
    # The @ that starts a ref comes after the host, unlike the one that ends a user name.
    parts = re.fullmatch(rf"({_SERVER}(?=/)|file://[^/]*|{SCP_STYLE.pattern})([^@]*)(?:@(.+))?", url)
    if not parts:
        # Not repeated, since a password in it would be in a form that nothing recognises.
        raise InputError(
            "the source is not an http, https, ssh, git or file URL",
            fix="Write it like git+https://host/repo@ref, with a password's / ? # @ as %2F %3F %23 %40.",
        )
    if not text.startswith("git+"):
        path = urllib.parse.unquote(url.removeprefix("file://"))
        is_repository = os.path.exists(f"{path}/.git") or git.is_bare(Path(path))
        if url.startswith("file:///") and os.path.exists(path) and not is_repository:
            return Location(
                "wheel" if path.endswith(".whl") else "path", os.path.abspath(path), None, subdirectory
            )
        if url.startswith("http") and url.partition("?")[0].endswith(".whl"):
            return Location("wheel", text)
        if url.startswith("http") and url.partition("?")[0].endswith((*snapshot.SUFFIXES, ".bundle")):
            return Location("download", text, subdirectory=subdirectory)
    return Location("git", parts[1] + parts[2], parts[3], subdirectory)


def resolve_target(home: Home, request: Request) -> Target:
    what, extras = split_extras(request.what)
    recipe, location, name = _interpret(home, what)
    if request.recipe:
        recipe = catalog.find_recipe(home, request.recipe)
    recipe = recipe or catalog.recipe_for(home, name) or Recipe(name=name)
    is_pinned = canonicalize_name(name or what) in IndexRules(request.pip_options).pinned
    if is_pinned and recipe.source.git:
        recipe = Recipe(name=name or what)  # The recipe is about the public repository.
    named = location
    if recipe.source.git and (location is None or location.kind == "index"):
        named = upstream_of(recipe)
    if request.source:
        given = parse_location(request.source)
        location = replace(
            given, subdirectory=given.subdirectory or (location and location.subdirectory) or None
        )
    elif recipe.source.git and (location is None or location.kind == "index"):
        if location and Requirement(location.address).specifier:
            raise InputError(f"{recipe.name} is built from git, not by version", fix="Name a tag with --ref.")
        location = named
    location = location or Location("index", recipe.package)
    if request.ref and location.kind in ("index", "download", "wheel"):
        raise InputError(
            f"--ref needs a git source, not '{location.address}'", fix="Add --source URL, or use name==1.2."
        )
    location = replace(location, ref=request.ref or location.ref)
    if request.ref and location.kind == "path" and os.path.isfile(location.address):
        raise InputError(
            f"--ref needs a git source, and {location.address} is a file", fix="Leave out --ref."
        )
    if not stays_inside(location.subdirectory or ""):
        raise InputError(
            f"the subdirectory '{location.subdirectory}' leaves the source", fix="Give one inside it."
        )
    return Target(
        recipe, location, extras, request.pip_options, named, _script_of(recipe, request), request.day
    )


def _script_of(recipe: Recipe, request: Request) -> str:
    names = {**recipe.config_settings, **request.config_settings}.get(SCRIPT_SETTING, ("setup.py",))
    if len(names) != 1 or "/" in names[0] or not names[0].endswith(".py"):
        raise InputError(
            f"-C {SCRIPT_SETTING} takes the name of one script in the package's folder",
            fix=f"Write it like -C {SCRIPT_SETTING}=setup_cuda.py.",
        )
    return names[0]


def split_extras(what: str) -> tuple[str, tuple[str, ...]]:
    """Take `[a,b]` out of `name[a,b]==1`, `name[a,b] @ URL` or `./folder[a,b]`."""
    extras = r"\s*\[([\w., -]*)\]"
    found = re.fullmatch(rf"(\w[\w.-]*){extras}(.*)", what, re.ASCII) or re.fullmatch(
        rf"(.+?){extras}()", what, re.ASCII
    )
    if not found or os.path.exists(what):
        return what, ()
    return found[1] + found[3], tuple(sorted(found[2].replace(",", " ").split()))


def upstream_of(recipe: Recipe) -> Location | None:
    return parse_location(recipe.source.git) if recipe.source.git else None


def _interpret(home: Home, what: str) -> tuple[Recipe | None, Location | None, str]:
    if what.endswith(catalog.SUFFIXES) or what in catalog.names(home, "recipes"):
        return catalog.find_recipe(home, what), None, ""
    named = re.fullmatch(r"(\w[\w.-]*)\s*@\s*([\w+]+://.*)", what, re.ASCII)
    if named or names_a_file(what) or is_url(what):
        location = parse_location(named[2] if named else what)
        return None, location, named[1] if named else location.name
    try:
        requirement = Requirement(what)
    except InvalidRequirement:
        raise InputError(
            f"'{what}' is not a recipe, a requirement, a URL or a path",
            fix=f"Write it like torchsort==0.1.9 or ./folder. {did_you_mean(what, catalog.names(home, 'recipes'))}",
        ) from None
    if requirement.marker or requirement.url:
        raise InputError(
            f"'{what}' has a marker or a bare @, which hpcbuild does not apply",
            fix=f"Write {requirement.name}{requirement.specifier}.",
        )
    return None, Location("index", f"{requirement.name}{requirement.specifier}"), requirement.name
