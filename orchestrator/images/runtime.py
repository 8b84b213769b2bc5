"""Finding Apptainer or Singularity, and the words that run a command in an image."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from orchestrator import process
from orchestrator.cache import Cache
from orchestrator.config.site import Site, Stack
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.image import Image
from orchestrator.payload.records.places import is_below
from orchestrator.rendering import render

PROGRAMS = ("apptainer", "singularity")
HOST_ONLY = """
    CC CXX CPP FC AR AS LD LDSHARED CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
    LIBRARY_PATH LD_RUN_PATH LD_PRELOAD COMPILER_PATH GCC_EXEC_PREFIX PKG_CONFIG_PATH CMAKE_PREFIX_PATH CMAKE_ARGS
    CUDA_HOME CUDA_PATH CUDA_ROOT CUDAToolkit_ROOT CUDACXX CUDAHOSTCXX NVCC_CCBIN NVCC_PREPEND_FLAGS
    PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONSTARTUP VIRTUAL_ENV CONDA_PREFIX PIP_CONSTRAINT BASH_ENV
""".split()
"""They name the host's compilers, libraries and packages. Apptainer itself keeps out PATH and LD_LIBRARY_PATH."""

_SETTINGS = ("PYTHONNOUSERSITE=1", "APPTAINER_NO_EVAL=1", "SINGULARITY_NO_EVAL=1")
# Apptainer looks for these on PATH, which a job's modules may have changed.
_HELPERS = ("squashfuse_ll", "squashfuse", "unsquashfs", "fusermount3", "nvidia-smi")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
# The host's would hide the image's own.
_OF_THE_IMAGE = """
    / /bin /sbin /lib /lib64 /etc /opt /var /usr /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/include /usr/share
    /usr/local /usr/local/bin /usr/local/lib /usr/local/include /usr/local/cuda
""".split()
_SYSTEM_TREES = "/bin /sbin /lib /lib64 /usr /etc /opt /proc /sys /dev /run".split()
_MARK = "\0hpcbuild\0"


def program_on(path: str | None) -> str | None:
    found = (shutil.which(name, path=path) for name in PROGRAMS)
    return next((os.path.abspath(program) for program in found if program), None)


def find_launcher(site: Site, home: Home) -> tuple[str, ...]:
    """Return the words that start Apptainer or Singularity: that of the site's module, or else that on PATH."""
    variables = _set_by_module(site, home) if site.containers.module else {}
    path = variables.pop("PATH", os.environ.get("PATH"))
    program = program_on(path)
    if not program:
        place = f"after `module load {site.containers.module}`" if site.containers.module else "on PATH"
        raise InputError(
            f"an image needs Apptainer or Singularity, and neither is {place}",
            fix="Load its module, or name that as `containers.module` in the site file.",
        )
    helpers = filter(None, (shutil.which(name, path=path) for name in _HELPERS))
    folders = dict.fromkeys([*map(os.path.dirname, [program, *helpers]), *_SYSTEM_PATH])
    unset = [word for name in HOST_ONLY for word in ("-u", name)]
    settings = [f"{name}={value}" for name, value in {**variables, "PATH": ":".join(folders)}.items()]
    return ("env", *unset, *_SETTINGS, *settings, program)


def _set_by_module(site: Site, home: Home) -> dict[str, str]:
    """Return PATH after the site's module, and what else the module sets for Apptainer."""
    module, cache = site.containers.module, Cache(home.cache)
    names = ("MODULEPATH", "LOADEDMODULES", "PATH", "APPTAINER_BIND", "SINGULARITY_BIND")
    key = [module, site.module_init, *map(os.environ.get, names)]
    if known := cache.get("stacks", key, max_age=86400):
        return dict(known)
    stack = Stack(name="containers", modules=(f"load {module}",))
    loading = render(home, "modules.sh.j2", site=site, stack=stack, with_modules=True)
    listing = "printf '\\0hpcbuild\\0'; env -0"
    script = f"{{\n{listing}\n{{\n{loading}\n}} >&2\n{listing}\n}} </dev/null\n"
    answer = process.run(["bash", "-l", "-s"], cwd="/", stdin=script, timeout=180)
    if answer.stdout.count(_MARK) != 2:
        raise InputError(
            f"the module {module} does not load: {answer.complaint(2)}",
            fix="Correct `containers.module` in the site file.",
        )
    before, after = map(_variables, answer.stdout.split(_MARK)[1:])
    variables = {"PATH": after.get("PATH", "")}
    for name, value in after.items():
        if value != before.get(name) and name.startswith(("APPTAINER", "SINGULARITY", "LD_LIBRARY_PATH")):
            variables[name] = value
    cache.put("stacks", key, variables, watch=filter(None, [program_on(variables["PATH"])]))
    return variables


def _variables(listing: str) -> Mapping[str, str]:
    return dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)


def command_prefix(
    image: Image, folders: Iterable[str | Path] = (), *, gpus: bool = False, cwd: str | Path | None = None
) -> list[str]:
    """Return the words to put before a command. The last is the image.

    `folders` and `cwd` are seen inside besides the image's usual ones. All variables pass but `HOST_ONLY`.
    """
    words = [*image.launcher, "--silent", "--nocolor", "exec"]
    home = os.environ.get("HOME", "")
    if os.path.isdir(home) and ":" not in home and home not in _OF_THE_IMAGE:
        words += ["--home", home]  # Or else it would be that of the password file.
    for folder in _to_bind([*image.folders, *folders, *([cwd] if cwd else [])]):
        words += _bind_option(folder)
    for bind in image.binds:
        words += ["--bind", bind]
    if gpus:
        words.append("--nv")
    if cwd:
        words += ["--pwd", str(cwd)]
    return [*words, image.path]


def is_of_the_system(path: str) -> bool:
    """Tell whether a path that both may have is more likely to mean the image's files than the host's."""
    return is_below(path, _SYSTEM_TREES)


def _to_bind(paths: Iterable[str | Path]) -> list[str]:
    """Return the fewest binds with which each path that exists leads inside where it leads on the host."""
    wanted = {name for path in paths if os.path.exists(path) for name in _names_of(os.path.abspath(path))}
    outermost: list[str] = []
    for name in sorted(wanted.difference(_OF_THE_IMAGE)):
        if not is_below(name, outermost):
            outermost.append(name)
    return outermost


def _names_of(path: str) -> list[str]:
    """Return the path, and what it becomes as each link on the way is followed."""
    for step in [*reversed(Path(path).parents), Path(path)]:
        if step.is_symlink():
            followed = os.path.normpath(step.parent / os.readlink(step) / Path(path).relative_to(step))
            return [path, *(_names_of(followed) if os.path.exists(followed) else [os.path.realpath(path)])]
    return [path]


def _bind_option(folder: str) -> list[str]:
    if not set(folder) & set(',:"\\'):
        return ["--bind", folder]
    quoted = folder.replace('"', '""')  # --bind would split it. --mount takes CSV, from Singularity 3.9 on.
    return ["--mount", f'type=bind,"source={quoted}","destination={quoted}"']
