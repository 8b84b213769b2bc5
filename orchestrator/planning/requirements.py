"""Which Python packages the build and the result need, beyond those that the env has."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from orchestrator.model.facts import EnvFacts, StackFacts
from orchestrator.model.findings import Finding, error, mended
from orchestrator.model.project import Project
from orchestrator.planning.compatibility import release, short

OLDEST_PIP = "22.2"  # The first with `install --dry-run --report`.


def allows_python(requires_python: str, python: str) -> bool:
    """Return whether the limit admits `python`.

    As for pip, a release candidate counts as its release, and a limit that cannot be read as none.
    """
    try:
        return SpecifierSet(requires_python).contains(".".join(map(str, release(python)[:3])))
    except InvalidSpecifier:
        return True


def unsupported_python(name: str, requires_python: str, env: EnvFacts) -> list[Finding]:
    if allows_python(requires_python, env.version):
        return []
    found = f"{name} refuses the env's Python {env.version}"
    fix = "Build a revision that accepts it (name==VERSION, or --ref), or name another env with --env."
    return [error("dependency-conflict", found, f"Python {requires_python}", fix)]


def applicable(requirements: Iterable[str], python: str, extras: Iterable[str] = ()) -> list[Requirement]:
    """Return those that hold on Linux for this Python and these extras, without their markers."""
    markers = {"python_version": short(python), "python_full_version": python}
    markers.update(sys_platform="linux", platform_system="Linux", os_name="posix")
    kept = []
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)):
            kept.append(requirement)
    return kept


def without_torch(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [requirement for requirement in requirements if canonicalize_name(requirement.name) != "torch"]


def accepts(requirement: Requirement, version: str | None) -> bool:
    try:
        return version is not None and requirement.specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return True


def is_met(requirement: Requirement, env: EnvFacts) -> bool:
    return accepts(requirement, env.packages.get(canonicalize_name(requirement.name)))


def build_tools(
    project: Project, env: EnvFacts, stack: StackFacts | None, cmake: bool
) -> tuple[list[str], list[Finding]]:
    """Return the requirements that go into the overlay."""
    recipe, source, uses_torch = project.recipe, project.source, project.uses_torch
    findings = []
    setuptools = "setuptools>=61"
    if uses_torch and env.torch and release(env.torch.version) < (2, 2):
        setuptools, importer = "setuptools>=61,<70", f"torch {env.torch.version}"
    elif "pkg_resources" in source.build_file("setup.py"):
        setuptools, importer = "setuptools>=61,<82,!=70.*", "setup.py"
    present = env.packages.get("setuptools")
    if "<" in setuptools and release(present or "0") >= (70,) and not is_met(Requirement(setuptools), env):
        found = f"the env has setuptools {present}, and {importer} imports pkg_resources"
        findings.append(mended("setuptools-too-new", found, setuptools, "The build gets its own copy."))

    wanted = [f"pip>={OLDEST_PIP}", setuptools, *project.all_build_requires]
    if recipe.build_options:
        wanted.append("setuptools>=64")  # The first that passes them to setup.py.
    if not is_met(Requirement(setuptools), env) or not is_met(Requirement("setuptools>=70.1"), env):
        wanted.append("wheel")
    if uses_torch and env.torch and release(env.torch.version) < (2, 3):
        wanted.append("packaging")
    requirements = without_torch(applicable(wanted, env.version))
    unmet = {canonicalize_name(r.name) for r in requirements if r.url or not is_met(r, env)}
    overlay = [str(r) for r in requirements if canonicalize_name(r.name) in unmet]
    if stack and project.compiles and not stack.ninja and (uses_torch or cmake):
        overlay.append("ninja")
        findings.append(mended("ninja-missing", "there is no ninja", "ninja", "The build gets its own copy."))
    if (
        stack
        and cmake
        and recipe.cmake
        and release(stack.cmake_version or "0") < release(recipe.cmake.minimum)
    ):
        overlay.append(f"cmake>={recipe.cmake.minimum}")
    return sorted(set(overlay)), findings
