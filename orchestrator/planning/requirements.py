"""Which Python packages the build and the result need, beyond those that the env has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from orchestrator.model.facts import EnvFacts, StackFacts
from orchestrator.model.findings import Finding, error, mended
from orchestrator.model.project import Project
from orchestrator.payload.base import pre_releases
from orchestrator.payload.base.old_metadata import in_todays_syntax
from orchestrator.planning.compatibility import release, short

OLDEST_PIP = "22.2"  # The first with `install --dry-run --report`.
# For a setuptools that is yet to be fetched, and so cannot be asked.
_LIBRARIES = ['packaging>=24.2; python_version >= "3.8"']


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
            requirement = _parse(text)
        except InvalidRequirement:
            continue
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)):
            kept.append(requirement)
    return kept


def _parse(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return Requirement(in_todays_syntax(text))


def without_torch(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [requirement for requirement in requirements if canonicalize_name(requirement.name) != "torch"]


def accepts(requirement: Requirement, version: str | None) -> bool:
    try:
        return version is not None and requirement.specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return True


def accepts_in(env: EnvFacts, requirement: Requirement, version: str | None) -> bool:
    """Like `accepts`, for a version that the env has. An image's 2.9.0a0+145a3a7 counts as 2.9.0 too."""
    final = pre_releases.release_of(version) if env.image and version else None
    if not (version and final):
        return accepts(requirement, version)
    return all(each.contains(version, True) or each.contains(final) for each in requirement.specifier)


def is_met(requirement: Requirement, env: EnvFacts) -> bool:
    return accepts_in(env, requirement, env.packages.get(canonicalize_name(requirement.name)))


def _setuptools_for(project: Project, env: EnvFacts) -> tuple[Requirement, str]:
    """Return the limits on the build's setuptools, and who imports pkg_resources, if that sets one."""
    usual, importer = ">=61", ""
    if project.uses_torch and env.torch and release(env.torch.version) < (2, 2):
        usual, importer = ">=61,<70", f"torch {env.torch.version}"
    elif "pkg_resources" in project.source.build_file("setup.py"):
        usual, importer = ">=61,<82,!=70.*", "setup.py"
    setuptools = Requirement("setuptools")
    for requirement in applicable(project.all_build_requires, env.version):
        if canonicalize_name(requirement.name) == "setuptools":
            setuptools.specifier &= requirement.specifier
    if not (setuptools.specifier & usual).is_unsatisfiable():
        setuptools.specifier &= usual
    return setuptools, importer


def tool_limits(project: Project, env: EnvFacts, of_setuptools: Sequence[str]) -> list[Requirement]:
    """Return the limits within which the build's tools work, whatever the project pins for running.

    Since 71, setuptools prefers any copy of the libraries that it carries. `of_setuptools` are its requirements.
    """
    declared = applicable(project.all_build_requires, env.version)
    pinned = {canonicalize_name(each.name) for each in declared if each.specifier}
    limits = [Requirement(f"pip>={OLDEST_PIP}"), _setuptools_for(project, env)[0]]
    limits += [each for each in declared if canonicalize_name(each.name) in ("wheel", "cython")]
    for library in applicable(of_setuptools, env.version, ["core"]) or applicable(_LIBRARIES, env.version):
        if canonicalize_name(library.name) not in pinned:
            limits.append(library)
    return limits


def build_tools(
    project: Project, env: EnvFacts, stack: StackFacts | None, cmake: bool, of_setuptools: Sequence[str]
) -> tuple[list[str], list[Finding]]:
    """Return the requirements that go into the overlay."""
    recipe, uses_torch = project.recipe, project.uses_torch
    findings = []
    setuptools, importer = _setuptools_for(project, env)
    present = env.packages.get("setuptools")
    if importer and release(present or "0") >= (70,) and not is_met(setuptools, env):
        found = f"the env has setuptools {present}, and {importer} imports pkg_resources"
        findings.append(mended("setuptools-too-new", found, str(setuptools), "The build gets its own copy."))

    wanted = [f"pip>={OLDEST_PIP}", str(setuptools), *project.all_build_requires]
    if recipe.build_options:
        wanted.append("setuptools>=64")  # The first that passes them to setup.py.
    if not is_met(setuptools, env) or not is_met(Requirement("setuptools>=70.1"), env):
        wanted.append("wheel")
    if not is_met(setuptools, env) or release(present or "0") >= (71,):
        for limit in tool_limits(project, env, of_setuptools):
            if canonicalize_name(limit.name) in env.packages:
                wanted.append(str(limit))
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
