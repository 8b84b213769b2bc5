"""The key of a build, and its place in the store."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from orchestrator.config.recipe import Edit
from orchestrator.config.request import Request
from orchestrator.gpus import number_of, target_for
from orchestrator.model.facts import EnvFacts, Facts, Gpu
from orchestrator.model.findings import Finding
from orchestrator.model.project import Project
from orchestrator.payload.base.environment import canonical
from orchestrator.payload.base.files import digest
from orchestrator.payload.records.inputs import Key
from orchestrator.planning import targets
from orchestrator.planning.conditions import holds

# Raise it when hpcbuild itself starts to build different wheels from the same inputs.
_METHOD = 1


class Variant(NamedTuple):
    """What a project is built as, for one toolchain and some GPUs."""

    key: Key
    edits: tuple[Edit, ...]
    targets: tuple[str, ...]
    findings: list[Finding]
    """About the GPUs that it cannot be built for."""


def variant_of(request: Request, project: Project, gpus: Sequence[Gpu], facts: Facts) -> Variant:
    names, findings = _targets(request, project, gpus, facts)
    edits = []
    for edit in project.recipe.edits:
        if holds(edit.when, facts.toolchain, facts.env.torch, project.source):
            edits.append(edit)
    parts = key_parts(project, edits, facts)
    suffixed = [name for name in names if not name.isdecimal()]
    if suffixed:
        parts["suffixes"] = ",".join(suffixed)
    if request.plain_compile and project.compiles:
        parts["compile"] = "plain"
    key = Key(parts, [number_of(name) for name in names], project.builds_with_cmake(request))
    return Variant(key, tuple(edits), tuple(names), findings)


def _targets(
    request: Request, project: Project, gpus: Sequence[Gpu], facts: Facts
) -> tuple[list[str], list[Finding]]:
    """Return the architectures to compile for, in order and with their suffixes."""
    if not (facts.toolchain and project.compiles and project.recipe.architectures.compiled):
        return [], []
    kept, findings = targets.buildable(gpus, project, facts, required=bool(request.arch))
    names = [target_for(arch, request.arch) for arch in sorted(gpu.arch for gpu in kept)]
    return names, findings + targets.unknown_suffixes(names, facts.toolchain)


def key_parts(project: Project, edits: Sequence[Edit], facts: Facts) -> dict[str, str]:
    """Return all that is known to decide the wheel, and nothing about who builds it or where."""
    recipe, env = project.recipe, facts.env
    parts = {"torch": "none", "nvcc": "none", "gcc": "none"}
    stack_flags = {}
    if env.torch and project.uses_torch:
        parts["torch"] = env.torch.identity
    if facts.toolchain and project.compiles:
        parts["nvcc"] = facts.toolchain.toolkit.version
        parts["gcc"] = facts.toolchain.compiler.version
        stack_flags = facts.toolchain.flags
    if image := image_part(env):
        parts["image"] = image
    flags: list[object] = [
        _METHOD,
        project.source.subdirectory,
        recipe.env,
        recipe.unset_env,
        recipe.build_requires,
        recipe.architectures.separate_trees,
        recipe.cmake and [recipe.cmake.build_type, recipe.cmake.options, recipe.cmake.keep],
        stack_flags,
    ]
    # Only where there are any, so that installs of earlier releases keep their keys.
    if recipe.config_settings or recipe.build_options or facts.own_templates:
        flags += [recipe.config_settings, recipe.build_options, facts.own_templates]
    return {
        "source": project.source.identity,
        "edits": changes_digest(edits, project.patches.values()),
        "flags": digest(flags),
        "python": env.abi,
        **parts,
        "cpu": facts.machine.cpu,
        "glibc": facts.machine.glibc,
    }


def image_part(env: EnvFacts) -> str | None:
    """Return the checksum of the env's image. A build without one has no such part, as in earlier releases."""
    return env.image.identity.rpartition(":")[2] if env.image else None


def changes_digest(edits: Iterable[Edit], patches: Iterable[str]) -> str:
    """`patches` are their texts."""
    replacements = [(edit.file, edit.find, edit.replace) for edit in edits]
    return digest([*replacements, *patches])


def check_digest(project: Project, env: EnvFacts) -> str:
    # Another C++ library can break the import of a wheel that has passed before.
    return digest([project.check_script, env.libstdcxx])


def store_name(project: Project) -> str:
    """Return the package's folder in the store. Without a recipe file, the recipe's name comes from a path."""
    if project.recipe.origin:
        name = project.recipe.name
    else:
        name = canonical(project.source.distribution or "package")
    return re.sub(r"[^\w.+-]", "-", name, flags=re.ASCII)


def new_entry(project: Project, key: Key, facts: Facts) -> str:
    """Return the folder for this run's build. Builds with one key can differ in what they read."""
    revision = re.sub(r"[^A-Za-z0-9.]+", "-", project.source.revision)
    return f"{facts.store}/{store_name(project)}/{revision}-{key.digest[:6]}-{facts.run}"
