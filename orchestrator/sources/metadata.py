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
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, Callable

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.errors import InputError
from orchestrator.sources import syntax

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


SCRIPT_SETTING = "setup-script"
"""The config setting that names a script to run in place of setup.py."""
_REACHES_FOR_CUDA = re.compile(r"CUDAExtension|CUDA_HOME|nvcc|\.cu\b|cmake|skbuild", re.IGNORECASE)
_BUILD_FILE = re.compile(r"pyproject\.toml|setup([_-].*)?\.py|.*[_-]setup\.py")
PLAIN_BACKENDS = ("setuptools", "flit_core", "hatchling", "poetry", "uv_build")
_NOT_OWN_CODE = re.compile(
    r"(unit_?)?tests?|testing|examples?|samples?|demos?|tutorials?|bench|benchmarks?|docs?|documentation"
    r"|(third|3rd)[_-]?party|_?vendor(ed)?|extern(als?)?|deps|dependencies",
    re.IGNORECASE,
)


def describe(
    read: Callable[[str], str | None],
    names: list[str],
    origin: str,
    subdirectory: str,
    also: Iterable[str],
    script: str = "setup.py",
) -> dict[str, Any]:
    """Return fields for the Source whose files are `names`. `also` names more files whose text is wanted."""

    def beside_setup(name: str) -> str:
        if script != "setup.py" and name != script:
            return ""  # Those files are the folder's other package's.
        return read(posixpath.join(subdirectory, name)) or ""

    setup, pyproject = beside_setup(script), beside_setup("pyproject.toml")
    if not setup and script != "setup.py":
        raise InputError(
            f"{origin} has no {script} in '{subdirectory or '.'}'",
            fix=f"Correct -C {SCRIPT_SETTING}.",
            cause="source-not-found",
        )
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
    keywords, table = _setup_keywords(setup), _table(project, "project")
    config = _setup_cfg(beside_setup("setup.cfg"))

    def stated(header: Any, key: str, keyword: str, section: str) -> Any:
        """Return PKG-INFO's word, or else that of pyproject.toml, setup.py or setup.cfg."""
        return header or table.get(key) or keywords.get(keyword) or config.get(section, keyword, fallback="")

    name = stated(release["Name"], "name", "name", "metadata")
    name = name or _table(_table(project, "tool"), "poetry").get("name")
    version = stated(release["Version"], "version", "version", "metadata")
    python = stated(release["Requires-Python"], "requires-python", "python_requires", "options")
    requires = stated(release.get_all("Requires-Dist"), "dependencies", "install_requires", "options")
    build_system = _table(project, "build-system")
    texts = {
        **{path: read(path) for path in also},
        posixpath.join(subdirectory, "setup.py"): setup,
        posixpath.join(subdirectory, "pyproject.toml"): pyproject,
    }
    backend = str(build_system.get("build-backend", "setuptools"))
    may_reach = backend.partition(".")[0] not in PLAIN_BACKENDS or bool(_REACHES_FOR_CUDA.search(setup))
    ships_modules = bool(table or config.has_section("options") or re.search("packages|py_modules", setup))
    cuda_files = _count_cuda_files(names, subdirectory, script, may_reach)
    fields = {
        "subdirectory": subdirectory,
        "script": script,
        "may_be_in_place": "ext_modules" in setup and _is_among_modules(names, subdirectory, ships_modules),
        "version": _version(version),
        "has_cuda_files": cuda_files > 0,
        "cuda_files": cuda_files,
        "backend_path": _strings(build_system.get("backend-path")),
        "distribution": name
        if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)
        else None,
        "requires_python": python.strip() if isinstance(python, str) else "",
        "requires": _strings(requires),
        "build_requires": _strings(build_system.get("requires") or keywords.get("setup_requires")),
        "texts": {path: text for path, text in texts.items() if text},
    }
    if isinstance(build_system.get("build-backend"), str):
        fields["backend"] = build_system["build-backend"]
    return fields


def describe_folder(folder: Path, script: str = "setup.py") -> dict[str, Any]:
    """Like `describe`, for the build files in `folder` alone. Empty if they describe no package."""

    def read(name: str) -> str | None:
        return (folder / name).read_text("utf-8-sig", "replace") if os.path.isfile(folder / name) else None

    try:
        return describe(read, [], str(folder), "", (), script)
    except InputError:
        return {}


def distribution_in(folder: Path, script: str = "setup.py") -> str:
    """Return the canonical name of the package in `folder`, or nothing if its files do not tell."""
    return canonicalize_name(describe_folder(folder, script).get("distribution") or "")


def _version(value: object) -> str | None:
    try:
        return str(Version(value)) if isinstance(value, str) else None
    except InvalidVersion:
        return None


def _is_among_modules(names: list[str], subdirectory: str, ships_modules: bool) -> bool:
    """Return whether Python files that the package does not install may look for its extensions beside them."""
    if posixpath.join(subdirectory, "__init__.py") in names:
        return True
    for name in [] if ships_modules else names:
        if name.endswith(".py") and not _BUILD_FILE.fullmatch(posixpath.basename(name)):
            return True
    return False


def _count_cuda_files(names: list[str], subdirectory: str, script: str, may_reach: bool) -> int:
    """Return how many CUDA files of its own the package in `subdirectory` seems to have.

    If its build speaks of CUDA, it `may_reach` further: to ../../src, and into the packages within its folder.
    """
    own = PurePosixPath(subdirectory)
    leading_to_own = {own, *own.parents}
    projects = set()
    own_files = {own / script, own / "pyproject.toml"}
    for name in names:
        if _BUILD_FILE.fullmatch(posixpath.basename(name)) and PurePosixPath(name) not in own_files:
            projects.add(PurePosixPath(name).parent)
    count = 0
    for name in names:
        if not name.endswith(".cu"):
            continue
        path = PurePosixPath(name)
        folders = set(path.parents) - leading_to_own
        if any(_NOT_OWN_CODE.fullmatch(folder.name) for folder in folders):
            continue
        is_reached = may_reach and (own in path.parents or not folders & projects)
        if is_reached or (own in path.parents and not {own, *folders} & projects):
            count += 1
    return count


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
    tree = syntax.parse(text)
    if tree is None:
        return {}
    keywords, named = {}, syntax.assignments(tree)
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and syntax.last_name(call.func) == "setup":
            for keyword in call.keywords:
                value = keyword.value
                if isinstance(value, ast.Name):
                    value = named.get(value.id, value)
                with contextlib.suppress(ValueError, TypeError):
                    keywords[keyword.arg or ""] = ast.literal_eval(value)
    return keywords
