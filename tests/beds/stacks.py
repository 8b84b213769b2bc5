"""Pythons, torches and toolkits, old and new, fetched once and readable by every user."""

import fnmatch
import hashlib
import io
import json
import os
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import Union

from tests.beds.machine import CACHE, SYSTEM_PYTHON, exclusively, made_once, require, sh, unavailable

# The newest on which all of hpcbuild's dependencies install from wheels.
NEWEST_PYTHON = "3.15"

CUDA11_PROGRAMS = ("bin2c", "cudafe++", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas")
CUDA11_PACKAGES = (
    "nvidia-cuda-toolkit",
    "nvidia-cuda-dev",
    "libcudart11.0",
    "libnvrtc11.2",
    "libnvrtc-builtins11.8",
    "libcu++-dev",
    "libcub-dev",
    "libthrust-dev",
)
# The other libraries are gigabytes of static archives.
CUDA11_LIBRARIES = ("stubs", "libcudart*", "libcudadevrt.a", "libculibos.a", "libnvrtc*.so*")
# Debian's profile points into /usr. This one finds everything relative to nvcc.
NVCC_PROFILE = """\
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
# The CUDA 11.8 label of NVIDIA's conda channel: each package's version, what it depends on, and its files.
# A file goes to the first package that matches it. The Debian toolkit has only headers and stubs of the math libraries.
CUDA11_CHANNEL = {
    "cuda-nvcc": ("11.8.89", (), ("bin/*", "nvvm/*", "include/crt/*")),
    "cuda-cccl": ("11.8.89", (), ("include/cub/*", "include/cuda/*", "include/nv/*", "include/thrust/*")),
    "cuda-driver-dev": ("11.8.89", (), ("lib/stubs/libcuda.so*",)),
    "cuda-profiler-api": ("11.8.86", (), ("include/cuda_profiler_api.h", "include/cudaProfiler.h")),
    "cuda-nvrtc": ("11.8.89", (), ("lib/libnvrtc*.so.*",)),
    "cuda-nvrtc-dev": ("11.8.89", ("cuda-nvrtc",), ("*nvrtc*",)),
    "libcublas-dev": ("11.11.3.6", (), ("*cublas*",)),
    "libcufft-dev": ("10.9.0.58", (), ("*cufft*",)),
    "libcurand-dev": ("10.3.0.86", (), ("*curand*",)),
    "libcusolver-dev": ("11.4.1.48", (), ("*cusolver*",)),
    "libcusparse-dev": ("11.7.5.86", (), ("*cusparse*",)),
    "cuda-cudart": ("11.8.89", (), ("lib/libcudart.so.*",)),
    "cuda-cudart-dev": ("11.8.89", ("cuda-cccl", "cuda-cudart"), ("include/*", "lib/libcu*")),
}


def torch_env() -> Path:
    """A venv with a CUDA 13 torch."""
    return _venv("torch-2.14.1", SYSTEM_PYTHON, "torch==2.14.1", "numpy")


def cuda12_torch_env() -> Path:
    """A venv with a CUDA 12.4 torch."""
    return _venv("torch-2.5.1", SYSTEM_PYTHON, "torch==2.5.1", "numpy")


def cuda11_torch_env() -> Path:
    """A Python 3.9 venv with a CUDA 11.7 torch."""
    return _venv("torch-2.0.1", python("3.9") / "bin/python", "torch==2.0.1", "numpy<2")


def python37_torch_env() -> Path:
    """A Python 3.7 venv with torch 1.13.1, which is built with CUDA 11.7."""
    # The last releases for 3.7. Not every mirror of the index says which Pythons a release supports.
    helpers = ("numpy==1.21.6", "typing-extensions==4.7.1", "wheel==0.42.0")
    return _venv("torch-1.13.1", python("3.7") / "bin/python", "torch==1.13.1", *helpers)


def python(version: str) -> Path:
    """A conda prefix with that Python and pip."""
    return conda_prefix(f"python-{version}", f"python={version}", "pip")


def conda() -> Path:
    return conda_prefix("conda", "conda")


def conda_tiny_cuda_nn() -> Path:
    """A conda prefix that holds the real tiny-cuda-nn and nothing else, not even a Python."""
    return conda_prefix("conda-tiny-cuda-nn", "--no-deps", "tiny-cuda-nn")


def cuda11_toolkit() -> tuple[Path, Path]:
    """The root of a CUDA 11.8 toolkit in NVIDIA's layout, and a g++ that its nvcc accepts."""
    return _cuda11_root(), _gxx_11()


def cuda11_channel() -> str:
    """The address of a local conda channel with that toolkit, in the packages and the flat layout of NVIDIA's.

    As there, the libraries are in lib, while nvcc looks for them in lib64.
    """
    root = _cuda11_root()

    def make(channel: Path) -> None:
        unclaimed = {}
        places = {"bin": "bin", "nvvm": "nvvm", "include": "include", "lib": "lib64"}
        for name, place in places.items():
            for path in (root / place).rglob("*"):
                if path.is_file():
                    unclaimed[f"{name}/{path.relative_to(root / place)}"] = path
        for platform_name in ("linux-64", "noarch"):
            (channel / platform_name).mkdir(parents=True)
        records = {}
        for name, (version, depends, patterns) in CUDA11_CHANNEL.items():
            members = {}
            for pattern in patterns:
                for member in fnmatch.filter(list(unclaimed), pattern):
                    members[member] = unclaimed.pop(member)
            record = {"name": name, "version": version, "build": "0", "build_number": 0}
            record.update(depends=depends, subdir="linux-64")
            package = channel / f"linux-64/{name}-{version}-0.tar.bz2"
            _write_conda_package(package, record, members)
            data = package.read_bytes()
            records[package.name] = {**record, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        (channel / "linux-64/repodata.json").write_text(json.dumps({"packages": records}))
        (channel / "noarch/repodata.json").write_text(json.dumps({"packages": {}}))

    return Path(made_once("cuda-11.8-channel", make)).as_uri()


def _write_conda_package(package: Path, record: dict[str, object], members: dict[str, Path]) -> None:
    paths = []
    for name, path in members.items():
        data = path.read_bytes()
        kind = "softlink" if path.is_symlink() else "hardlink"
        paths.append(
            {
                "_path": name,
                "path_type": kind,
                "size_in_bytes": len(data),
                "sha256": hashlib.sha256(data).hexdigest(),
            }
        )
    about = {
        "info/index.json": json.dumps(record),
        "info/files": "".join(f"{name}\n" for name in members),
        "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}),
    }
    with tarfile.open(package, "w:bz2", compresslevel=1) as archive:
        for name, text in about.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
        for name, path in members.items():
            archive.add(path, name)


def _cuda11_root() -> Path:
    release = Path("/etc/os-release").read_text()
    if "ID=debian" not in release or "bookworm" not in release or platform.machine() != "x86_64":
        unavailable("the CUDA 11.8 toolkit comes from Debian 12 for x86_64")

    def make(root: Path) -> None:
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary:
            unpacked = Path(temporary, "unpacked")
            for package in _download_from_non_free(Path(temporary), CUDA11_PACKAGES):
                sh("dpkg", "-x", package, unpacked)
            _arrange_as_nvidia_does(unpacked / "usr", root)

    return Path(made_once("cuda-11.8", make))


def _venv(name: str, interpreter: Union[str, Path], *requirements: str) -> Path:
    def make(path: Path) -> None:
        sh(interpreter, "-m", "venv", path)
        sh(path / "bin/python", "-m", "pip", "install", "-q", "--no-compile", "--no-cache-dir", *requirements)
        # Byte code for what builds import halves each import, and the tests' users cannot write it.
        writing = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        sh(path / "bin/python", "-c", "import torch.utils.cpp_extension, setuptools.build_meta", env=writing)

    return Path(made_once(name, make))


def conda_prefix(name: str, *arguments: str) -> Path:
    def make(path: Path) -> None:
        # Leave the user's own package cache alone.
        private = {"MAMBA_ROOT_PREFIX": str(CACHE / "mamba")}
        create = (require("micromamba"), "create", "-q", "-y", "-p", path, "-c", "conda-forge")
        sh(*create, *arguments, env={**os.environ, **private})

    return Path(made_once(name, make))


def _gxx_11() -> Path:
    """Debian installs it beside the default compiler, which stays the default."""
    with exclusively("apt"):
        if not shutil.which("g++-11"):
            if os.geteuid() != 0:
                unavailable("g++-11 is not installed, and installing it needs root")
            sh("apt-get", "update", "-q")
            sh("apt-get", "install", "-q", "-y", "--no-install-recommends", "g++-11")
    return Path(require("g++-11"))


def _download_from_non_free(folder: Path, packages: tuple[str, ...]) -> list[Path]:
    """Use this machine's Debian mirror with apt state of our own, so that its sources stay as they are."""
    fields = "$(REPO_URI)", "Label: Debian", "Release: bookworm"
    mirrors = sh("apt-get", "indextargets", "--format", *fields).split()
    if not mirrors:
        unavailable("apt has no list for Debian 12; run `apt-get update`")
    (folder / "sources.list").write_text(f"deb {mirrors[0]} bookworm main non-free\n")
    for name in ("lists/partial", "cache", "sources.list.d"):
        (folder / name).mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": "sources.list",
        "Dir::Etc::SourceParts": "sources.list.d",
        "Dir::State::Lists": "lists",
        "Dir::Cache": "cache",
    }
    apt_get = ["apt-get", "-q", *(f"-o{key}={folder / name}" for key, name in settings.items())]
    sh(*apt_get, "update")
    sh(*apt_get, "download", *packages, cwd=folder)
    return sorted(folder.glob("*.deb"))


def _arrange_as_nvidia_does(usr: Path, root: Path) -> None:
    private, libraries = usr / "lib/nvidia-cuda-toolkit", usr / "lib/x86_64-linux-gnu"
    target = Path("targets/x86_64-linux")
    contents = {
        Path("bin"): [private / "bin/nvcc", private / "bin/crt", *(usr / "bin" / n for n in CUDA11_PROGRAMS)],
        Path("nvvm"): [private / "libdevice"],
        Path("nvvm/bin"): [private / "bin/cicc"],
        target: [usr / "include"],
        target / "lib": [path for pattern in CUDA11_LIBRARIES for path in libraries.glob(pattern)],
    }
    for folder, paths in contents.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.rename(root / folder / path.name)
    (root / "include").symlink_to(target / "include")
    (root / "lib64").symlink_to(target / "lib")
    (root / "bin/nvcc.profile").write_text(NVCC_PROFILE)
