"""Runs on the cluster, with the standard library alone, to make an uploaded hpcbuild runnable.

A version is a venv that points at its code and at a folder of dependencies, which versions share.
Each is filled aside and renamed, so an interrupted install leaves nothing that looks finished.
"""

from __future__ import annotations

import importlib.util
import json
import os
import platform
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from orchestrator import process
from orchestrator.payload.base import files, ownership
from orchestrator.payload.base.lock import Lock

_PIP_SECONDS = 300


def main(code: str, version: str, mark: str, requirements: str, wheels: str = "") -> None:
    root = Path(version).parents[1]
    name = files.digest([requirements, sysconfig.get_config_var("SOABI")])[:20]
    dependencies = root / "dependencies" / name
    try:
        with Lock(root / "install.lock"):
            for leftover in root.glob("[dv]*/.*.tmp"):
                files.remove(leftover)
            if not dependencies.is_dir():
                with files.replacing(dependencies) as draft:
                    if wheels:
                        _unpack(Path(wheels), draft)
                    else:
                        _install_from_index(requirements.splitlines(), draft)
            if not all(Path(version, part).exists() for part in ("bin/python", "dependencies")):
                ownership.make_way(Path(version), ownership.read(Path(version)))  # Its Python has gone.
                with files.replacing(Path(version)) as draft:
                    _make_environment(draft, Path(code), dependencies)
                    ownership.claim(draft, ownership.contents(draft))
    except _NoIndexError as error:
        print(mark, json.dumps({"needs_wheels": _describe_python(), "because": str(error)}))
    except OSError as error:
        sys.exit(str(error))


class _NoIndexError(Exception):
    pass


def _install_from_index(requirements: list[str], target: Path) -> None:
    pip = [sys.executable, "-I", "-m", "pip"]
    if not importlib.util.find_spec("pip"):
        spare = (
            sysconfig.get_config_var("WHEEL_PKG_DIR") or f"{sysconfig.get_path('stdlib')}/ensurepip/_bundled"
        )
        bundled = max(Path(spare).glob("pip-*.whl"), default=None)
        if bundled is None:
            raise _NoIndexError(f"{sys.executable} has no pip")
        pip = [sys.executable, "-I", f"{bundled}/pip"]
    options = [
        "--only-binary=:all:",
        "--no-compile",
        "--no-cache-dir",
        "--no-input",
        "--retries=1",
        "--timeout=8",
    ]
    overruled = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = process.run(
        [*pip, "install", *options, "--target", target, *requirements],
        env={**os.environ, **overruled},
        timeout=_PIP_SECONDS,
    )
    if not done.ok:
        raise _NoIndexError(done.complaint(lines=2))


def _unpack(wheels: Path, target: Path) -> None:
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(target)


def _make_environment(folder: Path, code: Path, dependencies: Path) -> None:
    venv.create(folder, symlinks=True, with_pip=False)
    for script in (folder / "bin").glob("[Aa]ctivate*"):  # They hold the name of the draft.
        script.unlink()
    # The exact interpreter: `python3` may later mean a version that the dependencies were not built for.
    for link in (folder / "bin").glob("python*"):
        link.unlink()
        link.symlink_to(os.path.realpath(sys.executable))
    (folder / "code").symlink_to(os.path.relpath(code, folder))
    (folder / "dependencies").symlink_to(os.path.relpath(dependencies, folder))
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "hpcbuild.pth").write_text("../../../code\n../../../dependencies\n")


def _describe_python() -> dict[str, str]:
    return {
        "version": platform.python_version(),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
    }
