"""Describes the Python that runs this file, without importing torch unless asked to."""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import json
import os
import re
import sys
import sysconfig
from dataclasses import asdict, dataclass
from pathlib import Path

ANSWER_MARK = "hpcbuild-answer:"


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def python_abi() -> str:
    return str(sysconfig.get_config_var("SOABI"))


@dataclass(frozen=True)
class TorchBuild:
    version: str
    cuda: str | None
    folder: str
    identity: str
    """The same for two envs that have the same torch."""


def torch_build() -> TorchBuild | None:
    found = importlib.util.find_spec("torch")
    if not found or not found.origin:
        return None
    folder = Path(found.origin).parent
    try:
        text = (folder / "version.py").read_text()
    except OSError:
        return None
    fields = dict(re.findall(r"^(\w+)(?:: [^=\n]+)? = ['\"](.*)['\"]", text, re.MULTILINE))
    sizes = [(path.name, path.stat().st_size) for path in sorted(folder.glob("lib/lib*.so")) if path.exists()]
    version = fields.get("__version__", "0")
    checksum = hashlib.sha256(repr((text, sizes)).encode()).hexdigest()
    return TorchBuild(version, fields.get("cuda"), str(folder), f"{version} {checksum[:12]}")


def distributions(folder: str) -> dict[str, tuple[str, str]]:
    """Return the version and metadata folder of each package in `folder`, by name.

    They are read from folder names, since opening each package's metadata is slow on Lustre.
    """
    try:
        entries = sorted(os.listdir(folder))
    except OSError:
        return {}
    found: dict[str, tuple[str, str]] = {}
    for entry in entries:
        match = re.fullmatch(r"(.+?)-(\d[^-]*)(?:-.*)?\.(?:dist-info|egg-info|egg)", entry)
        if match:
            found.setdefault(canonical(match[1]), (match[2], os.path.join(folder, entry)))
    return found


def _installed() -> dict[str, str]:
    packages: dict[str, str] = {}
    for folder in sys.path:
        for name, (version, _) in distributions(folder).items():
            packages.setdefault(name, version)
    return packages


def _libstdcxx() -> str:
    """The newest symbol version in the C++ library that this Python loads."""
    try:
        ctypes.CDLL("libstdc++.so.6")
        path = re.findall(r"/.*libstdc\+\+.*", Path("/proc/self/maps").read_text(errors="replace"))[0]
        return f"3.4.{max(map(int, re.findall(rb'GLIBCXX_3[.]4[.]([0-9]+)', Path(path).read_bytes())))}"
    except (OSError, IndexError, ValueError):
        return ""


def describe() -> dict[str, object]:
    torch = torch_build()
    return {
        "prefix": os.path.realpath(sys.prefix),
        "site_packages": os.path.realpath(sysconfig.get_path("platlib")),
        "version": ".".join(map(str, sys.version_info[:3])),
        "abi": python_abi(),
        "is_private": sys.prefix != sys.base_prefix or os.path.isdir(os.path.join(sys.prefix, "conda-meta")),
        "libstdcxx": _libstdcxx(),
        "torch": asdict(torch) if torch else None,
        "path": [os.path.realpath(folder) for folder in sys.path if os.path.isdir(folder)],
        "packages": _installed(),
    }


def torch_architectures() -> list[str]:
    import torch

    # Unlike torch.cuda.get_arch_list(), this answers without a GPU.
    return str(torch._C._cuda_getArchFlags() or "").split()


def main(arguments: list[str]) -> int:
    answer = torch_architectures() if arguments[1:] == ["torch"] else describe()
    print(f"\n{ANSWER_MARK}{json.dumps(answer)}")  # Marked, since a .pth file may print too.
    return 0
