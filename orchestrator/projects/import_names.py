"""Which package gives an import: the tables of import_names.yaml."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from packaging.utils import canonicalize_name

from orchestrator.planning.compatibility import release

_DECORATIONS = ("py", "python", "pytorch", "torch", "lib")
_SHORTEST_STEM = 4


@functools.cache
def _tables() -> Any:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())


@functools.cache
def _packages_by_module() -> dict[str, list[str]]:
    packages = {}
    for name in _tables()["same"].split():
        packages[name.replace("-", "_")] = [name]
    for module, names in _tables()["other"].items():
        packages[module.lower()] = names.split()
    for module, by_cuda in _tables()["by_cuda"].items():
        packages[module] = [*reversed(by_cuda.values()), module]
    return packages


def known_as(module: str) -> str:
    """Return the part of a dotted name that tells its package. Mostly that is the first."""
    parts = module.split(".")
    for length in (3, 2):
        if ".".join(parts[:length]).lower() in _packages_by_module():
            return ".".join(parts[:length])
    return parts[0]


def packages_for(module: str) -> list[str]:
    """Return the packages that are known to give an import, the usual one first."""
    return _packages_by_module().get(known_as(module).lower(), [])


@functools.cache
def same_import(name: str) -> list[str]:
    """Return the packages that can take this one's place, itself included. Empty if it is not well known."""
    for packages in _packages_by_module().values():
        if name in packages:
            return packages
    for module in _tables()["by_cuda"]:
        if re.fullmatch(rf"{module}-cu(da)?\d+x?", name):
            return [name, *packages_for(module)]
    return []


def may_give(name: str, module: str) -> bool:
    """Return whether a package or a repository that the project names could be the one behind an import."""
    name, wanted = canonicalize_name(name), canonicalize_name(module)
    if name == wanted:
        return True
    if packages := packages_for(module):
        return packages[0] in same_import(name)
    if same_import(name) or not name:
        return False
    stems = [_stem(name), _stem(wanted)]
    short, long = sorted(stems, key=len)
    is_start = len(short) >= _SHORTEST_STEM and f"{long}-".startswith(f"{short}-")
    return is_start or short.replace("-", "") == long.replace("-", "")


def _stem(name: str) -> str:
    return "-".join(part for part in name.split("-") if part not in _DECORATIONS) or name


class Names:
    """Names of packages or of modules, among which those that `may_give` could pair with another are found at once."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.all: set[str] = set()
        self._by_key: dict[str, set[str]] = {}
        self.add(*names)

    def add(self, *names: str) -> None:
        for name in set(names) - self.all:
            self.all.add(name)
            for key in _keys(name):
                self._by_key.setdefault(key, set()).add(name)

    def like(self, name: str) -> set[str]:
        found: set[str] = set()
        for key in _keys(name):
            found.update(self._by_key.get(key, ()))
        return found


def _keys(name: str) -> list[str]:
    stem = _stem(canonicalize_name(name))
    return [stem.replace("-", ""), stem.partition("-")[0], *same_import(name), *packages_for(name)]


def for_cuda(name: str, cuda: str) -> str:
    """Return the package that is built for this CUDA, if there is one for each."""
    for module, by_cuda in _tables()["by_cuda"].items():
        if name != module and module in same_import(name):
            for version, package in by_cuda.items():
                if release(version) <= release(cuda):
                    name = package
    return name


def repository_of(name: str) -> str | None:
    """Return the makers' repository of a package that they do not publish on the index."""
    return _tables()["repositories"].get(name.lower().replace("-", "_"))  # type: ignore[no-any-return]


def meant_by(name: str) -> str | None:
    """Return the package that is meant where an install file lists an import name, such as sklearn."""
    if name in _tables()["mistaken"].lower().split():
        return packages_for(name)[0]
    return None


def is_installer(name: str) -> bool:
    return name in _tables()["installers"].split()
