"""The variables that choose what a package's build makes: the user's, the recipe's, and one against downloads."""

from __future__ import annotations

import re
from collections.abc import Mapping

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.model.findings import Finding, mended, warning
from orchestrator.model.source import Source

# Like `os.getenv("MAMBA_FORCE_BUILD", "FALSE") == "TRUE"`, which shows the value that turns it on.
_FORCE_BUILD = re.compile(r"""["'](\w+_FORCE_BUILD)["'](?:\s*,\s*["']\w*["'])?\s*\)\s*==\s*["'](\w+)["']""")
_OFF = ("0", "false", "no", "off")


def with_exported_switches(request: Request, recipe: Recipe, exported: Mapping[str, str]) -> Request:
    """Treat the recipe's switches that the user has exported like `--set`.

    They then reach a job that inherits nothing, and a later `sync` from another shell.
    """
    chosen = {name: exported[name] for name in recipe.switches if name in exported}
    return request.model_copy(update={"set": {**chosen, **request.set}})


def of_overridden(recipe: Recipe, request: Request, exported: Mapping[str, str]) -> list[Finding]:
    """Name each exported variable whose value the recipe keeps from the build."""
    findings = []
    for name in dict.fromkeys([*recipe.env, *recipe.unset_env]):
        if name in exported and name not in request.set and exported[name] != recipe.env.get(name):
            found = f"{name} is exported, but the build of {recipe.name} does not get that value"
            findings.append(
                warning("variable-overridden", found, fix=f'To use it, add --set {name}="${name}".')
            )
    return findings


def forcing_a_source_build(recipe: Recipe, source: Source) -> tuple[Recipe, list[Finding]]:
    """Turn off the download of a prebuilt wheel, which flash-attn and its kin make in place of a build."""
    setup = source.build_file("setup.py")
    if ".whl" not in setup:
        return recipe, []
    forced = {}
    for name, value in _FORCE_BUILD.findall(setup):
        if name not in recipe.env and value.lower() not in _OFF:
            forced[name] = value
    if not forced:
        return recipe, []
    found = "setup.py would download a wheel built for another glibc and torch"
    settings = ", ".join(f"{name}={value}" for name, value in forced.items())
    finding = mended("glibc-too-old", found, "a build from source", f"{settings} is set.")
    return recipe.model_copy(update={"env": {**forced, **recipe.env}}), [finding]
