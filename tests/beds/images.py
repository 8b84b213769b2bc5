"""Apptainer, and folder images for it, made without a registry.

An image has Python 3.12 and torch in /opt/conda, nvcc in /opt/cuda, and Debian's g++, ninja and git. The host has
neither folder, and another Python. Like many real images, it has no cmake.
"""

import os
import shutil
from pathlib import Path

from orchestrator.probe.tools import probe_toolkit
from tests.beds import stacks
from tests.beds.machine import CACHE, made_once, require, sh
from tests.beds.researcher import site_packages

PYTHON = "3.12"
SITE_PACKAGES = f"opt/conda/lib/python{PYTHON}/site-packages"
NGC_TORCH = "2.14.0a0+1a2b3c4.nv26.10"
_BASE = "base-files bash dash coreutils sed grep findutils mawk tar gzip libc-bin".split()
_BUILD_TOOLS = "g++ ninja-build git".split()
# The torch env's copies of these are for another Python.
_BINARY_PACKAGES = ("torch", "numpy", "markupsafe")
_ENVIRONMENT = ".singularity.d/env/10-docker2singularity.sh"
_LARGE = 5 << 20


def apptainer():
    return stacks.conda_prefix("apptainer", "apptainer", "squashfs-tools") / "bin/apptainer"


def image(kind="full"):
    """Return one of the images, which no test may change.

    full      as above
    rebuilt   the same with one more file, as after an update
    no-nvcc   without /opt/cuda
    ngc       its torch is the pre-release NGC_TORCH, and its PIP_CONSTRAINT pins torch, numpy and `six==1.16.0`
    light     only a shell, Python, pip and setuptools
    """
    return made_once("images-2", _make_all) / kind


def sif():
    """Return the light image as a SIF file. On the test machines only root may mount it."""

    def make(folder):
        folder.mkdir()
        _build("--mksquashfs-args", "-comp lz4", folder / "light.sif", image("light"))

    return made_once("sif-2", make) / "light.sif"


def equip(person):
    """Put Apptainer on the person's PATH."""
    person.variables["PATH"] = f"{person.shell('printenv', 'PATH').stdout.strip()}:{apptainer().parent}"
    if not person.cluster:
        person.variables["APPTAINER_USERNS"] = "1"  # Root would ask for rights that a test machine may lack.


def new_env(person, name, on):
    """Make a venv on an image, as the centres' guides say. The person must be equipped."""
    prefix = person.folder / name
    venv = ("python3", "-m", "venv", "--system-site-packages", "--without-pip", prefix)
    done = person.shell(apptainer(), "exec", "--bind", person.folder, on, *venv)
    assert done.returncode == 0, done.stderr
    return prefix


def point(link, to):
    """Make `link` stand for an image, in place of the one that it stood for."""
    link.unlink(missing_ok=True)
    link.symlink_to(to)
    return link


def _make_all(top):
    """They are made together: a new hard link changes a file's ctime, which a running build would notice."""
    light, no_nvcc, full = top / "light", top / "no-nvcc", top / "full"
    _add_debian(top / "base", _BASE)
    _build("--sandbox", light, top / "base")  # This adds the start-up scripts that every real image has.
    shutil.rmtree(top / "base")
    _add_python(light)
    _linked_copy(light, no_nvcc)
    _add_debian(no_nvcc, _BUILD_TOOLS)
    _add_torch(no_nvcc)
    _linked_copy(no_nvcc, full)
    _add_nvcc(full)
    _write(_linked_copy(full, top / "rebuilt") / "etc/rebuilt", "")
    _make_like_ngc(_linked_copy(full, top / "ngc"))


def _build(*words):
    tools = {**os.environ, "PATH": f"{apptainer().parent}:{os.environ['PATH']}"}
    sh("apptainer", "build", "--userns", *words, env=tools)


def _linked_copy(source, target):
    sh("cp", "-al", source, target)
    return target


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Other images share the file.
    path.write_text(text)


def _set_variables(root, **variables):
    file = root / _ENVIRONMENT
    lines = [f'export {name}="{value}"\n' for name, value in variables.items()]
    _write(file, "".join([file.read_text() if file.exists() else "", *lines]))


def _with_dependencies(packages):
    listing = sh("dpkg-query", "-Wf", "${Package}\t${Pre-Depends},${Depends}\n")
    needs = dict(line.split("\t") for line in listing.splitlines())
    found, waiting = set(), list(packages)
    while waiting:
        name = waiting.pop()
        if name in needs and name not in found:
            found.add(name)
            waiting += [need.split()[0].partition(":")[0] for need in needs[name].split(",") if need.strip()]
    return sorted(found)


def _add_debian(root, packages):
    """Copy packages that this machine has installed."""
    if not root.exists():
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for name in ("dev", "proc", "sys", "tmp", "var/tmp", "home", "root"):
            (root / name).mkdir(parents=True)
        for name in ("passwd", "group", "hosts", "resolv.conf", "localtime"):
            _write(root / "etc" / name, "")
    for line in sh("dpkg-query", "-L", *_with_dependencies(packages)).splitlines():
        source, target = Path(line), root / line.lstrip("/")
        is_wanted = line.startswith("/") and not line.startswith(("/usr/share/", "/var/"))
        if is_wanted and source.is_file() and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
    for name, program in {"awk": "mawk", "cc": "gcc", "c++": "g++"}.items():
        if (root / "usr/bin" / program).exists() and not (root / "usr/bin" / name).exists():
            (root / "usr/bin" / name).symlink_to(program)


def _add_python(root):
    create = (require("micromamba"), "create", "-q", "-y", "-p", root / "opt/conda", "-c", "conda-forge")
    packages = (f"python={PYTHON}", "pip", "setuptools", "wheel")
    private = {**os.environ, "MAMBA_ROOT_PREFIX": str(CACHE / "mamba")}
    sh(*create, "--relocate-prefix", "/opt/conda", "--always-copy", "--no-pyc", *packages, env=private)
    _set_variables(root, PATH="/opt/conda/bin:/usr/local/bin:/usr/bin:/bin")
    _write_byte_code(root, "venv, pip._internal.commands.install, setuptools.build_meta, ctypes, unittest")


def _write_byte_code(root, modules):
    """Nothing can write it inside, and it halves each import."""
    writing = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    sh(root / "opt/conda/bin/python", "-c", f"import {modules}", env=writing)


def _add_torch(root):
    lender, target = site_packages(stacks.torch_env()), root / SITE_PACKAGES
    pins = [next(lender.glob(f"{name}-*.dist-info")).stem.replace("-", "==") for name in _BINARY_PACKAGES]
    install = ("install", "-q", "--no-deps", "--no-compile", "--no-cache-dir", "--only-binary", ":all:")
    sh(stacks.torch_env() / "bin/pip", *install, "--python-version", PYTHON, "--target", root / "new", *pins)
    for path in (root / "new").iterdir():
        path.rename(target / path.name)
    (root / "new").rmdir()

    def link_if_large(source, copy):
        return os.link(source, copy) if os.path.getsize(source) > _LARGE else shutil.copy2(source, copy)

    present = {path.name.partition("-")[0] for path in target.iterdir()}
    for path in lender.iterdir():
        if path.name.partition("-")[0] in present:
            continue
        if path.is_dir():
            leave_out = shutil.ignore_patterns("__pycache__")
            shutil.copytree(path, target / path.name, ignore=leave_out, copy_function=link_if_large)
        else:
            shutil.copy2(path, target)
    _write_byte_code(root, "torch.utils.cpp_extension")


def _add_nvcc(root):
    toolkit = Path(probe_toolkit(require("nvcc"), "g++").nvcc).resolve().parents[1]
    shutil.copytree(toolkit, root / "opt/cuda", symlinks=True)
    _set_variables(root, PATH="/opt/cuda/bin:$PATH", CUDA_HOME="/opt/cuda", LD_LIBRARY_PATH="/opt/cuda/lib64")


def _make_like_ngc(root):
    folder = root / SITE_PACKAGES
    metadata = next(folder.glob("torch-*.dist-info"))
    release = metadata.stem.partition("-")[2]
    version = folder / "torch/version.py"
    _write(version, version.read_text().replace(f"{release}+cu130", release).replace(release, NGC_TORCH))
    text = (metadata / "METADATA").read_text()
    _write(metadata / "METADATA", text.replace(f"\nVersion: {release}\n", f"\nVersion: {NGC_TORCH}\n"))
    metadata.rename(folder / f"torch-{NGC_TORCH}.dist-info")
    numpy = next(folder.glob("numpy-*.dist-info")).stem.replace("-", "==")
    _write(root / "etc/pip/constraint.txt", f"torch=={NGC_TORCH}\n{numpy}\nsix==1.16.0\n")
    _set_variables(root, PIP_CONSTRAINT="/etc/pip/constraint.txt")
