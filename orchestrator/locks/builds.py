"""How a package was built, as a lock holds it."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from orchestrator.config.fixes import FixEntry, known_fixes
from orchestrator.config.lock import LockedBuild, LockedPatch, LockedRecipe, LockedTool
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.model.graph import FromSource, Prebuilt
from orchestrator.payload.base import typed_json
from orchestrator.payload.records import variables
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.fixes import Fix
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.planning.requirements import applicable, is_met, without_torch
from orchestrator.secrecy import HIDDEN, HIDDEN_IN_URL, public_document
from orchestrator.store.keys import changes_digest

_OF_EVERY_USER = ("HOME", "USER", "LOGNAME")
_ADDRESS = re.compile(r"""\b\w+://[^\s"'<>\\]+""")


def locked_build(
    node: FromSource, record: InstallRecord, env: EnvFacts, known: Mapping[str, Fix]
) -> tuple[LockedBuild, list[str]]:
    """Return the build's table, and what it cannot make again."""
    project, request, gaps = node.project, node.request, []
    own_patches: list[LockedPatch] = []
    recipe_patches: list[LockedPatch] = []
    for path, text in project.patches.items():
        patch = LockedPatch(name=Path(path).name, text=_as_unicode(text))
        if path in request.patches:
            own_patches.append(patch)
        else:
            recipe_patches.append(patch)
    changes = changes_digest(node.edits, [patch.text for patch in (*recipe_patches, *own_patches)])
    if not isinstance(node, Prebuilt) and changes != node.key.parts["edits"]:
        gaps.append("a patch or an edit is not as it was applied: it held a secret, or was not UTF-8")

    recipe = None
    if project.recipe.origin:
        values = recipe_values(project.recipe, request.set, request.config_settings)
        options = project.recipe.build_options
        values["build_options"] = list(options[: len(options) - len(request.build_options)])
        check = project.check_script and _as_unicode(project.check_script)
        recipe = LockedRecipe(values=values, patches=tuple(recipe_patches), check=check)
    entry = Entry.read(Path(record.entry)) if record.entry else None
    if entry is None:
        gaps.append("its build has left the store, so the fixes and variables that it needed are not known")
    elif exported := _exported_inputs(entry, project.declared_variables):
        gaps.append(f"its build read {', '.join(exported)} from your shell; only what --set gives is locked")
    build = settings_of(request, record).model_copy(
        update={
            "patches": tuple(own_patches),
            "recipe": recipe,
            "fixes": _applied_fixes(entry, known, gaps) if entry else {},
            "tools": tuple(_locked_tools(node, env, gaps)),
            "is_pure": project.source.is_pure,
            "prebuilt": node.sha256 if isinstance(node, Prebuilt) else None,
        }
    )
    for address in masked_addresses(build):
        gaps.append(f"a patch, an edit or a fix has {address}, whose hidden part a replay must be given")
    return build, gaps + hidden_settings(build)


def settings_of(request: Request, record: InstallRecord) -> LockedBuild:
    """Return what every install record tells of its build."""
    parts = record.build.parts if record.build else {}
    used = {name: version for name, version in parts.items() if version != "none"}
    return LockedBuild(
        **public_document(
            request.model_dump(mode="json", include={"set", "config_settings", "build_options"})
        ),
        cmake=request.cmake,
        plain_compile=request.plain_compile,
        nvcc=used.get("nvcc"),
        gcc=used.get("gcc"),
        gpus=tuple(f"sm_{arch}" for arch in (record.build.archs if record.build else ())),
    )


def hidden_options(build: LockedBuild) -> list[str]:
    """Return the options, like `--set NAME`, whose values the lock leaves out."""
    options = [f"--set {name}" for name, value in build.set.items() if is_hidden(value)]
    options += [f"-C {name}" for name, values in build.config_settings.items() if any(map(is_hidden, values))]
    if any(map(is_hidden, build.build_options)):
        options.append("--build-option")
    return options


def hidden_settings(build: LockedBuild) -> list[str]:
    return [
        f"the value of {each} may be a secret, so a replay must be given it" for each in hidden_options(build)
    ]


def masked_addresses(build: LockedBuild) -> list[str]:
    """Return the addresses with a part left out in what the build applies to its source."""
    changes = build.model_dump(
        mode="json",
        include={"patches": True, "fixes": True, "recipe": {"patches": True, "values": {"edits"}}},
    )
    for fix in changes["fixes"].values():
        del fix["says"]
    addresses = _ADDRESS.findall(json.dumps(changes))
    return [address for address in dict.fromkeys(addresses) if HIDDEN_IN_URL in address]


def is_hidden(value: str) -> bool:
    return HIDDEN in value or HIDDEN_IN_URL in value


def recipe_values(recipe: Recipe, set_names: Collection[str], settings: Collection[str]) -> dict[str, Any]:
    """Return the recipe's public keys, without the variables and settings that a request lays over them."""
    values = recipe.model_dump(
        mode="json", exclude_defaults=True, exclude={"origin", "extends", "patches", "check"}
    )
    # hpcbuild sets a *_FORCE_BUILD by itself, wherever setup.py would download a wheel.
    values["env"] = {
        name: value
        for name, value in recipe.env.items()
        if name not in set_names and not name.endswith("_FORCE_BUILD")
    }
    values["config_settings"] = {
        name: list(given) for name, given in recipe.config_settings.items() if name not in settings
    }
    values["build_options"] = list(recipe.build_options)
    public: dict[str, Any] = public_document({"recipe": values})["recipe"]
    return public


def _as_unicode(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def _exported_inputs(entry: Entry, declared: Collection[str]) -> list[str]:
    """Return the user's variables that the build asked for by name, and found set."""
    observed = entry.observed()
    read = [name for name, value in observed.variables.items() if value is not None] if observed else []
    return sorted(
        name for name in read if variables.counts(name) and name not in (*declared, *_OF_EVERY_USER)
    )


def keep_fixes(home: Home, fixes: Collection[Fix]) -> None:
    """Keep a lock's fixes, so that the env that it makes can be locked in its turn."""
    for fix in fixes:
        typed_json.write(home.from_locks / "fixes" / f"{fix.digest}.json", fix)


def fixes_by_digest(home: Home) -> dict[str, Fix]:
    """Return the fixes that this user's builds can have had."""
    kept = [typed_json.read_if_sound(path, Fix) for path in home.from_locks.glob("fixes/*.json")]
    return {fix.digest: fix for fix in [*kept, *known_fixes(home)] if fix}


def _applied_fixes(entry: Entry, known: Mapping[str, Fix], gaps: list[str]) -> dict[str, FixEntry]:
    fixes = {}
    for name, digest in entry.record.fixes.items():
        if digest not in known:
            gaps.append(f"the fix {name} has changed or gone since the build")
            continue
        values = typed_json.dump(known[digest])
        del values["name"]
        fixes[name] = FixEntry.model_validate(public_document(values))
    return fixes


def _locked_tools(node: FromSource, env: EnvFacts, gaps: list[str]) -> list[LockedTool]:
    """The build's other tools came from the env, which the lock holds too."""
    tools = {
        tool.name: LockedTool(name=tool.name, version=tool.version, url=tool.url, sha256=tool.sha256)
        for tool in node.tools
    }
    if not isinstance(node, Prebuilt):
        for needed in without_torch(applicable(node.project.all_build_requires, env.version)):
            if canonicalize_name(needed.name) not in tools and not is_met(needed, env):
                gaps.append(f"its build tool {needed} is not pinned: it was built too, or has left the env")
    return list(tools.values())
