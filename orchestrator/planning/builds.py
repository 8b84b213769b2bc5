"""Deciding how one package is obtained, and the key of its build."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.config.recipe import Edit, Recipe
from orchestrator.config.request import Request
from orchestrator.gpus import target_for
from orchestrator.model.facts import Facts, Gpu
from orchestrator.model.findings import Finding
from orchestrator.model.package import Build, Package, Project
from orchestrator.model.source import Source
from orchestrator.payload.base.environment import canonical
from orchestrator.payload.base.files import digest
from orchestrator.payload.records.inputs import Key
from orchestrator.planning import targets
from orchestrator.planning.conditions import holds

# Raise it when hpcbuild itself starts to build different wheels from the same inputs.
_METHOD = 1


def store_name(recipe: Recipe, source: Source) -> str:
    """Return the package's folder in the store. Without a recipe file, the recipe's name comes from a path."""
    name = recipe.name if recipe.origin else canonical(source.distribution or "package")
    return re.sub(r"[^\w.+-]", "-", name, flags=re.ASCII)


def plan_build(
    request: Request, package: Package, gpus: Sequence[Gpu], facts: Facts
) -> tuple[Build, list[Finding]]:
    project = package.project
    if project is None:
        return Build(package=package, how="present" if package.is_present else "index"), []
    recipe, source, env = project.recipe, project.source, facts.env
    # Another C++ library can break the import of a wheel that has passed before.
    check_digest = digest([project.check_script, env.libstdcxx])
    if project.prebuilt:
        key, entry = project.prebuilt.key, project.prebuilt.entry
        return Build(package=package, how="prebuilt", key=key, entry=entry, check_digest=check_digest), []
    findings: list[Finding] = []
    archs, names = [], []
    if facts.toolchain and project.compiles and recipe.architectures.compiled:
        torch_gpus = facts.torch_gpus if project.uses_torch else None
        kept, findings = targets.buildable(
            list(gpus), facts.toolchain, recipe, source, env, torch_gpus, required=bool(request.arch)
        )
        archs = [gpu.arch for gpu in kept]
        names = [target_for(arch, request.arch) for arch in sorted(archs)]
        findings += targets.unknown_suffixes(names, facts.toolchain)
    edits = [edit for edit in recipe.edits if holds(edit.when, facts.toolchain, env.torch, source)]
    key = build_key(project, edits, facts, archs, cmake=bool(recipe.cmake) and request.cmake)
    if suffixed := [name for name in names if not name.isdecimal()]:
        key = replace(key, parts={**key.parts, "suffixes": ",".join(suffixed)})
    if request.plain_compile and project.compiles:
        key = replace(key, parts={**key.parts, "compile": "plain"})
    serving = [stored for stored in project.stored if stored.key.covers(key)]
    if serving and not (request.force and package.requested):
        # The first of equals is the newest.
        best = max(
            serving, key=lambda each: any(mark.gpu and mark.check == check_digest for mark in each.checks)
        )
        how, entry = "store", best.folder
    else:
        # Builds with one key can differ in what they read, so each run has a folder of its own.
        revision = re.sub(r"[^A-Za-z0-9.]+", "-", source.revision)
        how, entry = (
            "built",
            f"{facts.store}/{store_name(recipe, source)}/{revision}-{key.digest[:6]}-{facts.run}",
        )
    values = {"how": how, "key": key, "entry": entry, "edits": edits, "check_digest": check_digest}
    return Build.model_validate({"package": package, "targets": names, **values}), findings


def build_key(project: Project, edits: Sequence[Edit], facts: Facts, archs: list[int], cmake: bool) -> Key:
    """Return all that is known to decide the wheel, and nothing about who builds it or where."""
    recipe, env = project.recipe, facts.env
    toolchain = facts.toolchain if project.compiles else None
    stack_variables = toolchain.stack.env if toolchain else {}
    flags: list[object] = [
        _METHOD,
        project.source.subdirectory,
        recipe.env,
        recipe.unset_env,
        recipe.build_requires,
        recipe.architectures.separate_trees,
        recipe.cmake and [recipe.cmake.build_type, recipe.cmake.options, recipe.cmake.keep],
        {name: value for name, value in stack_variables.items() if name.endswith("FLAGS")},
    ]
    # Only where there are any, so that installs of earlier releases keep their keys.
    if recipe.config_settings or recipe.build_options or facts.own_templates:
        flags += [recipe.config_settings, recipe.build_options, facts.own_templates]
    changes: list[object] = [(edit.file, edit.find, edit.replace) for edit in edits]
    parts = {
        "source": project.source.identity,
        "edits": digest([*changes, *project.patches.values()]),
        "flags": digest(flags),
        "python": env.abi,
        "torch": env.torch.identity if env.torch and project.uses_torch else "none",
        "nvcc": toolchain.toolkit.version if toolchain else "none",
        "gcc": toolchain.compiler.version if toolchain else "none",
        "cpu": facts.machine.cpu,
        "glibc": facts.machine.glibc,
    }
    return Key(parts, sorted(archs), cmake)
