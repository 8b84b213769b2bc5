"""The tables of names.yaml."""

from __future__ import annotations

import fnmatch
import functools
import re
from pathlib import Path
from typing import Any

import yaml
from packaging.utils import canonicalize_name


@functools.cache
def _tables() -> Any:
    return yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())


def trap(name: str) -> str | None:
    """Return what the index has under `name`, if that is not what users mean."""
    return _tables()["traps"].get(name)  # type: ignore[no-any-return]


def followers_of_torch() -> list[str]:
    return str(_tables()["follow_torch"]).split()


def follows_torch(name: str) -> bool:
    return name in followers_of_torch()


def comes_with_torch(name: str) -> bool:
    """Return whether torch brings this package itself, in the version that it needs."""
    return name.endswith("triton") or bool(re.fullmatch(r"nvidia-.*-cu\d+", name))


def is_tied_to_torch(name: str) -> bool:
    """Return whether the choice of torch decides this package's release."""
    return name == "torch" or follows_torch(name) or comes_with_torch(name)


def _matches(kind: str, conda_name: str) -> bool:
    return any(fnmatch.fnmatchcase(conda_name, pattern) for pattern in _tables()["conda"][kind].split())


def is_toolchain(conda_name: str) -> bool:
    return _matches("toolchain", conda_name)


def is_base(conda_name: str) -> bool:
    return _matches("base", conda_name)


def needs_torch(conda_name: str) -> bool:
    return canonicalize_name(conda_name) in _tables()["conda"]["with_torch"]


def on_index(conda_name: str) -> str | None:
    """Return the index's name for a conda package, if it is known."""
    name, conda = canonicalize_name(conda_name), _tables()["conda"]
    if name in conda["same_on_index"].split():
        return name
    return conda["renamed"].get(name) or conda["with_torch"].get(name)  # type: ignore[no-any-return]
