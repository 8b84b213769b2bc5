"""What a source says about itself, read without running any of its code."""

from __future__ import annotations

import ast
import configparser
import contextlib
import email.parser
import os
import posixpath
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, Callable

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


_NOT_OWN_CODE = re.compile(
    r"(unit_?)?tests?|testing|examples?|samples?|demos?|tutorials?|bench|benchmarks?|docs?|documentation"
    r"|(third|3rd)[_-]?party|_?vendor(ed)?|extern(als?)?|deps|dependencies",
    re.IGNORECASE,
)


def describe(
    read: Callable[[str], str | None], names: list[str], origin: str, subdirectory: str, also: Iterable[str]
) -> dict[str, Any]:
    """Return fields for the Source whose files are `names`. `also` names more files whose text is wanted."""

    def beside_setup(name: str) -> str:
        return read(posixpath.join(subdirectory, name)) or ""

    setup, pyproject = beside_setup("setup.py"), beside_setup("pyproject.toml")
    if not setup and not pyproject:
        raise InputError(
            f"{origin} has no setup.py or pyproject.toml in '{subdirectory or '.'}'",
            fix="Name its recipe with --recipe, or the folder with #subdirectory=DIR.",
            cause="source-not-found",
        )
    try:
        project = tomllib.loads(pyproject)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{origin}: pyproject.toml: {error}", fix="Correct it.") from None
    release = email.parser.HeaderParser().parsestr(beside_setup("PKG-INFO"))
    keywords, table, config = (
        _setup_keywords(setup),
        _table(project, "project"),
        _setup_cfg(beside_setup("setup.cfg")),
    )
    requires = (
        release.get_all("Requires-Dist") or table.get("dependencies") or keywords.get("install_requires")
    )
    name = (
        release["Name"]
        or table.get("name")
        or keywords.get("name")
        or config.get("metadata", "name", fallback=None)
    )
    python = (
        release["Requires-Python"]
        or table.get("requires-python")
        or keywords.get("python_requires")
        or config.get("options", "python_requires", fallback=None)
    )
    version = (
        release["Version"]
        or table.get("version")
        or keywords.get("version")
        or config.get("metadata", "version", fallback=None)
    )
    build_system = _table(project, "build-system")
    texts = {
        **{path: read(path) for path in also},
        posixpath.join(subdirectory, "setup.py"): setup,
        posixpath.join(subdirectory, "pyproject.toml"): pyproject,
    }
    fields = {
        "subdirectory": subdirectory,
        "version": _version(version),
        "has_cuda_files": _has_cuda_files(names, subdirectory),
        "backend_path": _strings(build_system.get("backend-path")),
        "distribution": name
        if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)
        else None,
        "requires_python": python.strip() if isinstance(python, str) else "",
        "requires": _strings(requires or config.get("options", "install_requires", fallback="")),
        "build_requires": _strings(build_system.get("requires") or keywords.get("setup_requires")),
        "texts": {path: text for path, text in texts.items() if text},
    }
    if isinstance(build_system.get("build-backend"), str):
        fields["backend"] = build_system["build-backend"]
    return fields


def distribution_in(folder: Path) -> str:
    """Return the canonical name of the package in `folder`, or nothing if its files do not tell."""

    def read(name: str) -> str | None:
        return (folder / name).read_text("utf-8-sig", "replace") if os.path.isfile(folder / name) else None

    try:
        return canonicalize_name(describe(read, [], str(folder), "", ())["distribution"] or "")
    except InputError:
        return ""


def _version(value: object) -> str | None:
    try:
        return str(Version(value)) if isinstance(value, str) else None
    except InvalidVersion:
        return None


def _has_cuda_files(names: list[str], subdirectory: str) -> bool:
    """Return whether the package in `subdirectory` seems to have CUDA code of its own.

    Code outside that folder counts, since bindings compile ../../src, unless it is another package's.
    """
    own = PurePosixPath(subdirectory)
    leading_to_own = {own, *own.parents}
    projects = set()
    for name in names:
        if posixpath.basename(name) in ("setup.py", "pyproject.toml"):
            projects.add(PurePosixPath(name).parent)
    for name in names:
        if not name.endswith(".cu"):
            continue
        path = PurePosixPath(name)
        folders = set(path.parents) - leading_to_own
        if any(_NOT_OWN_CODE.fullmatch(folder.name) for folder in folders):
            continue
        if own in path.parents or not folders & projects:
            return True
    return False


def _table(project: dict[str, Any], name: str) -> dict[str, Any]:
    return project[name] if isinstance(project.get(name), dict) else {}


def _strings(value: Any) -> tuple[str, ...]:
    items = (
        value.splitlines() if isinstance(value, str) else value if isinstance(value, (list, tuple)) else []
    )
    return tuple(item.strip() for item in items if isinstance(item, str) and item.strip())


def _setup_cfg(text: str) -> configparser.ConfigParser:
    config = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error):
        config.read_string(text)
    return config


def _setup_keywords(text: str) -> dict[str, Any]:
    """The arguments of setup() that are literals, or names given to literals."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    assignments = (node for node in tree.body if isinstance(node, ast.Assign))
    named = {
        target.id: node.value
        for node in assignments
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    keywords = {}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and "setup" in (
            getattr(call.func, "id", ""),
            getattr(call.func, "attr", ""),
        ):
            for keyword in call.keywords:
                value = (
                    named.get(keyword.value.id, keyword.value)
                    if isinstance(keyword.value, ast.Name)
                    else keyword.value
                )
                with contextlib.suppress(ValueError, TypeError):
                    keywords[keyword.arg or ""] = ast.literal_eval(value)
    return keywords
