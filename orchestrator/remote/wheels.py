"""Downloading hpcbuild's dependencies for a cluster that cannot reach a package index."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement

from orchestrator import process
from orchestrator.payload.base.wheels import metadata

_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def download(requirements: Iterable[str], python: Mapping[str, str], folder: Path) -> process.Result:
    """Fill `folder` with wheels for the Python that `installer` described."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-input", "--only-binary=:all:"]
    command += [f"--dest={folder}", f"--python-version={python['version']}", "--implementation=cp"]
    command += [f"--platform={tag}" for tag in platform_tags(python["machine"], python["glibc"])]
    wanted = applicable(requirements, python)
    while True:
        done = process.run([*command, *sorted(wanted)])
        if not done.ok:
            return done
        # pip judges markers by this machine, and so may leave out what only the cluster needs.
        wheels = list(folder.glob("*.whl"))
        required = [text for wheel in wheels for text in metadata(wheel).get_all("Requires-Dist", [])]
        needed = applicable((text for text in required if ";" in text), python)
        if needed <= wanted:
            return done
        wanted |= needed
        for wheel in wheels:
            wheel.unlink()


def platform_tags(machine: str, glibc: str) -> list[str]:
    if not glibc:
        return [f"musllinux_1_{minor}_{machine}" for minor in (2, 1)]
    minors = range(int(glibc.split(".")[1]), 4, -1)
    names = [name for minor in minors for name in (f"manylinux_2_{minor}", _OLD_TAGS.get(minor)) if name]
    return [f"{name}_{machine}" for name in names]


def applicable(requirements: Iterable[str], python: Mapping[str, str]) -> set[str]:
    """Those whose markers hold on the cluster, without the markers."""
    cluster = {
        "python_version": ".".join(python["version"].split(".")[:2]),
        "python_full_version": python["version"],
        "platform_machine": python["machine"],
        "platform_system": "Linux",
        "sys_platform": "linux",
        "os_name": "posix",
        "extra": "",
    }
    kept = set()
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate(cluster):
            requirement.marker = None
            kept.add(str(requirement))
    return kept
