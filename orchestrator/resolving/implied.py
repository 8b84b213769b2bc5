"""What packages need without saying so: NumPy 1, pkg_resources, and one version for all their flavours."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.env import Env
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import warning
from orchestrator.model.graph import FromSource, Incoming, IndexWheel, Node, wheel_of
from orchestrator.model.source import Source
from orchestrator.payload.base import wheels
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.install import installed
from orchestrator.planning import flavours
from orchestrator.planning.compatibility import release
from orchestrator.planning.requirements import accepts, applicable
from orchestrator.resolving.work import Implied, Resolution
from orchestrator.sources import git, snapshot
from orchestrator.sources.index_memory import local_path

# Nothing was compiled for NumPy 2 before its first release candidate, and nearly all was half a year later.
_FIRST_FOR_NUMPY_2 = "2024-03-30"
_ALL_FOR_NUMPY_2 = "2024-10-01"
_LAST_PYTHON_OF_NUMPY_1 = (3, 12)
_LARGEST_MODULE = 200 << 20
_WITH_PKG_RESOURCES = Requirement("setuptools<82")
# At the start of a line, so that no `try` or function is around it.
_IMPORTS_PKG_RESOURCES = "^(import|from) pkg_resources"
_NOT_IMPORTED = re.compile(r"(^|/)(tests?|testing|docs?|examples?|_?vendor|setup\.py|conftest\.py)(/|$)")


def add_implied(resolution: Resolution) -> bool:
    """Add one requirement that the chosen packages imply and do not get. Returns whether pip is to choose again."""
    env = resolution.world.facts.env
    nodes = [
        node
        for node in resolution.nodes
        if not (isinstance(node, Incoming) and resolution.is_only_a_tool(node))
    ]
    versions = {**env.packages, **{node.name: node.version for node in nodes}}
    if _align_flavours(resolution, nodes):
        return True
    if not accepts(_WITH_PKG_RESOURCES, versions.get("setuptools")):
        importer = next(filter(_imports_pkg_resources, nodes), None)
        if importer:
            why = f"{importer.name} {importer.version} imports pkg_resources"
            if _imply(resolution, Implied(importer.name, _WITH_PKG_RESOURCES, why)):
                return True
    if release(versions.get("numpy") or "0") < (2,):
        return False
    for name in _built_for_numpy_1(resolution, nodes):
        if (
            "numpy" in resolution.impossible
            and resolution.world.request.day
            and name not in resolution.own_days
        ):
            resolution.own_days[name] = _ALL_FOR_NUMPY_2
            return True
        if _imply(
            resolution,
            Implied(name, Requirement("numpy<2"), f"{name} {versions[name]} was built for NumPy 1"),
        ):
            return True
    return False


def _align_flavours(resolution: Resolution, nodes: Sequence[Node]) -> bool:
    """Move one of two flavours to the other's version. Returns False if none has to, or can."""
    env = resolution.world.facts.env
    for pair in flavours.pairs([node for node in nodes if isinstance(node, Incoming)], env):
        if pair.serving.version == pair.other.version:
            continue
        for moving, staying in ((pair.other, pair.serving), (pair.serving, pair.other)):
            is_fixed = moving.name in (*resolution.impossible, *resolution.own, *resolution.implied)
            if not (is_fixed or installed.why_not_replaceable(env.layout, moving.name)):
                requirement = Requirement(f"{moving.name}=={staying.version}")
                why = f"it shares its files with {staying}"
                resolution.implied[moving.name] = Implied(staying.name, requirement, why)
                return True
    return False


def _imply(resolution: Resolution, implied: Implied) -> bool:
    """Add the requirement, or else warn that it cannot be met. Returns whether anything is new."""
    env, name = resolution.world.facts.env, implied.requirement.name
    obstacle = installed.why_not_replaceable(env.layout, name)
    if name not in resolution.impossible:
        is_too_new = name == "numpy" and release(env.version)[:2] > _LAST_PYTHON_OF_NUMPY_1
        if obstacle or is_too_new or name in resolution.own or name in resolution.implied:
            resolution.impossible.add(name)
        else:
            resolution.implied[name] = implied
        return True
    found = f"{implied.why}, and hpcbuild cannot give this env {implied.requirement}"
    fix = f"Ask for a newer {implied.asker}, or make an env for it with `hpcbuild setup --create ENV`."
    if obstacle:
        found += f": {obstacle[0]}"
    resolution.about_dependencies.append(warning("dependency-conflict", found, str(implied.requirement), fix))
    return False


def withdraw_last(resolution: Resolution) -> bool:
    """Give up the requirement that pip has just failed on. Returns False if there is none."""
    if not resolution.implied:
        return False
    resolution.impossible.add(resolution.implied.popitem()[0])
    return True


def _built_for_numpy_1(resolution: Resolution, nodes: Sequence[Node]) -> Iterator[str]:
    """Yield such packages among the run's wheels, and among the env's packages that the run relies on."""
    env, waiting = resolution.world.facts.env, []
    for node in nodes:
        if not isinstance(node, Incoming):
            waiting.append(node.name)
            continue
        waiting += _names_in(node.requires, env)
        if not isinstance(node, IndexWheel) or not _admits_numpy_1(node.requires, env):
            continue
        if _is_for_numpy_1(node, resolution.index.day_of(node.name, node.version)):
            yield node.name
    distributions = Env.of(env).distributions(env.path)
    seen = {"torch", *(node.name for node in nodes if isinstance(node, Incoming))}
    while waiting:
        name = waiting.pop()
        if name in seen or name not in distributions:
            continue
        seen.add(name)
        metadata = distributions[name].metadata
        requires = Env.of(env).requirements(metadata)
        waiting += _names_in(requires, env)
        if _admits_numpy_1(requires, env) and _has_modules_for_numpy_1(Env.of(env), metadata):
            yield name


def _has_modules_for_numpy_1(env: Env, metadata: Path) -> bool:
    modules = [str(file) for file in env.call(installed.listed, metadata) if _is_module(file.name)]
    sizes = {file: env.call(os.path.getsize, file) for file in modules if env.exists(file)}
    return _use_numpy_1(map(env.read, _smallest_first(sizes)))


def _names_in(requires: Iterable[str], env: EnvFacts) -> list[str]:
    return [canonicalize_name(each.name) for each in applicable(requires, env.version)]


def _admits_numpy_1(requires: Iterable[str], env: EnvFacts) -> bool:
    limits = [each.specifier for each in applicable(requires, env.version) if each.name.lower() == "numpy"]
    return bool(limits) and not any((limit & "<2").is_unsatisfiable() for limit in limits)


def _is_for_numpy_1(node: IndexWheel, day: str | None) -> bool:
    """A dry run fetches no wheel, and goes by its day."""
    wheel = _wheel_at_hand(node)
    if wheel is None:
        return not node.url.endswith("-any.whl") and (day or _FIRST_FOR_NUMPY_2) < _FIRST_FOR_NUMPY_2
    with contextlib.suppress(StepError), wheels.opened(wheel) as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist() if _is_module(each.filename)}
        return _use_numpy_1(map(archive.read, _smallest_first(sizes)))
    return False


def _is_module(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.endswith(".so") and not (name.startswith("lib") and name.count(".") == 1)


def _smallest_first(sizes: dict[str, int]) -> list[str]:
    return [name for name in sorted(sizes, key=sizes.__getitem__) if sizes[name] <= _LARGEST_MODULE]


def _use_numpy_1(modules: Iterable[bytes]) -> bool:
    """A module gets NumPy's C interface from `_ARRAY_API`. Only one for NumPy 2 knows to look in `numpy._core`."""
    for module in modules:
        if b"_ARRAY_API" in module:
            return b"numpy.core" in module and b"numpy._core" not in module
    return False


def _wheel_at_hand(node: Node) -> Path | None:
    if wheel := wheel_of(node):
        return Path(wheel)
    if isinstance(node, IndexWheel) and node.url.startswith("file:"):
        return local_path(node.url)
    return None


def _imports_pkg_resources(node: Node) -> bool:
    if node.name in ("pip", "setuptools"):
        return False
    if wheel := _wheel_at_hand(node):
        return _wheel_imports_pkg_resources(wheel)
    return isinstance(node, FromSource) and _source_imports_pkg_resources(node.project.source)


@functools.cache
def _wheel_imports_pkg_resources(wheel: Path) -> bool:
    with contextlib.suppress(StepError), wheels.opened(wheel) as archive:  # The install reports any damage.
        for member in archive.infolist():
            is_module = member.filename.endswith(".py") and not _NOT_IMPORTED.search(member.filename)
            if is_module and member.file_size <= _LARGEST_MODULE and _has_import(archive.read(member)):
                return True
    return False


def _source_imports_pkg_resources(source: Source) -> bool:
    """Which files will be in its wheel is not known yet, so only those that begin a package are read."""
    if source.snapshot:
        with snapshot.reading(Path(source.snapshot)) as contents:
            names = [name for name in contents.names() if name.endswith("/__init__.py")]
            names = [name for name in names if _has_import((contents.read(name) or "").encode())]
    elif source.mirror:
        search = ["grep", "-l", "-E", _IMPORTS_PKG_RESOURCES, source.identity, "--", "*/__init__.py"]
        found = git.run_git("--no-literal-pathspecs", "--git-dir", source.mirror, *search, timeout=60)
        names = [line.partition(":")[2] for line in found.stdout.splitlines()]
    else:
        return False
    return any(name.startswith(source.subdirectory) and not _NOT_IMPORTED.search(name) for name in names)


def _has_import(code: bytes) -> bool:
    return b"pkg_resources" in code and bool(re.search(_IMPORTS_PKG_RESOURCES.encode(), code, re.MULTILINE))
