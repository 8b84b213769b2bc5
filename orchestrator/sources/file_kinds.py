"""Telling code from data, logs, secrets and the leftovers of builds.

A name decides only how a file reaches the build. One that is no SOURCE is still an input once the build uses it.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path


class FileKind(enum.Enum):
    SOURCE = "copied, and part of the identity"
    DATA = "linked to"
    LEFTOVER = "copied by the job, since a build may write over it"
    WITHHELD = "a tool's own state, which no build is given"


_LARGE_FILE = 10 << 20
_LARGE_LOG = 100 << 20
_ENTRIES_PER_FOLDER = 10_000
_ENTRIES_PER_SURVEY = 30_000

_NATIVE_CODE = re.compile(
    r".*\.(c|cc|cpp|cxx|c\+\+|cu|cuh|h|hh|hpp|hxx|h\+\+|inc|inl|ipp|tpp|tcc|def|hip|cl|ptx|cubin|fatbin|s|asm"
    r"|f|f77|f90|f95|rs|pyx|pxd|pxi|i|proto|glsl|vert|frag|comp|slang|cmake|mk|in|a|so(\.\d+)*)"
    r"|CMakeLists\.txt|Makefile|meson\.build",
    re.IGNORECASE,
)
_PYTHON_CODE = re.compile(r".*\.pyi?|pyproject\.toml|setup\.cfg")
_DATA = re.compile(
    r".*\.(npy|npz|pt|pth|ckpt|safetensors|onnx|gguf|pkl|pickle|joblib|msgpack|h5|hdf5|nc|mat|bin|raw|mdb|db"
    r"|sqlite3?|parquet|arrow|feather|tfrecords?|csv|tsv|jsonl|png|jpe?g|gif|bmp|tiff?|webp|exr|hdr|pfm|nii|dcm"
    r"|mp4|avi|mov|mkv|webm|wav|mp3|flac|ply|obj|stl|glb|pcd|splat|pdf|ipynb|nsys-rep|ncu-rep"
    r"|zip|tar|tgz|gz|bz2|xz|zst|7z|whl|bundle|sif|pem|key)",
    re.IGNORECASE,
)
_SECRET = re.compile(
    r"(.*\.)?env|\.env\.(?!example$|sample$|template$).*|\.envrc|\.netrc|\.pypirc|\.git-credentials|\.ssh|\.aws"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.?(secrets?|credentials|token)(\.(txt|json|ya?ml|toml|ini|sh))?"
)
_LOG = re.compile(r".*\.(log(\.\d+)?|out|err|[oe]\d{3,})|events\.out\.tfevents\..*|core\.\d+")
_COMPILED = re.compile(r".*\.(o|cpython-.*\.so|abi3\.so)")
_OF_A_TOOL = re.compile(
    r"\.git|__pycache__|.*\.(egg-info|pyc|sw[op])|.*~|\.nfs[0-9a-f]+|\.DS_Store|slurm-\d+(_\d+)?\.out"
    r"|\.(eggs|tox|nox|cache|\w+_cache|hypothesis|coverage|ipynb_checkpoints|idea|vscode|ninja_deps|ninja_log)"
)
# setuptools packs whatever an earlier build has left in these folders of build/.
_OF_SETUPTOOLS = re.compile(r"lib|(lib|temp|bdist)\.linux.*|scripts-[\d.]+")
_MARKS_OF_TOOLS = ("pyvenv.cfg", "conda-meta", "meson-private")
_PROJECT_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt")
_TRACKER_FOLDERS = ("wandb", "mlruns", "lightning_logs")
_LOG_FOLDER = re.compile(r"(\w+[_-])?logs?|tensorboard", re.IGNORECASE)
_OUTPUT_FOLDER = re.compile(
    r"outputs?|results?|runs|multirun|work_dirs?|checkpoints?|ckpts?|weights", re.IGNORECASE
)
_DATA_FOLDER = re.compile(r"data|datasets?", re.IGNORECASE)


def is_code(name: str) -> bool:
    return bool(_NATIVE_CODE.fullmatch(name) or _PYTHON_CODE.fullmatch(name))


def is_secret(name: str) -> bool:
    return bool(_SECRET.fullmatch(name))


def is_package(folder: Path) -> bool:
    """Return whether `folder` is a Python package, and not a project that has a stray __init__.py."""
    if not os.path.exists(folder / "__init__.py"):
        return False
    return not os.path.exists(folder / "setup.py") and not os.path.exists(folder / "pyproject.toml")


def is_for_outputs(folder: Path) -> bool:
    """Return whether builds write into `folder` by custom. It may hold the user's own files too."""
    if folder.name not in ("build", "dist") or is_package(folder):
        return False
    return any(os.path.exists(folder.parent / name) for name in _PROJECT_FILES)


def of_file(name: str, real: Path, size: int, in_package: bool, among_outputs: bool) -> FileKind:
    """Classify a file that git does not track. `name` differs from that of `real` behind a link."""
    if _OF_A_TOOL.fullmatch(name):
        return FileKind.WITHHELD
    if is_secret(name) or is_secret(real.name):
        return FileKind.DATA
    is_large_data = size > _LARGE_FILE and _DATA.fullmatch(name)
    if _COMPILED.fullmatch(name) or (among_outputs and not is_large_data):
        return FileKind.LEFTOVER
    if _LOG.fullmatch(name):
        return FileKind.DATA if size > _LARGE_LOG else FileKind.LEFTOVER
    if in_package or is_code(name) or is_code(real.name):
        return FileKind.SOURCE
    if _DATA.fullmatch(name) or _DATA.fullmatch(real.name) or size > _LARGE_FILE:
        return FileKind.DATA
    if not os.access(real, os.R_OK):
        return FileKind.DATA
    return FileKind.SOURCE


def of_folder(path: Path, in_package: bool, among_outputs: bool = False) -> FileKind:
    """Classify a folder in which git tracks nothing. What a SOURCE or LEFTOVER one holds is classified in turn."""
    name = path.name
    if _is_of_a_tool(path):
        return FileKind.WITHHELD
    if is_package(path):
        return FileKind.SOURCE
    if name in _TRACKER_FOLDERS:
        return FileKind.WITHHELD
    if name in (".ssh", ".aws"):
        return FileKind.DATA
    if in_package:
        return FileKind.SOURCE
    if not os.access(path, os.R_OK | os.X_OK):
        return FileKind.DATA
    if among_outputs or is_for_outputs(path):
        return FileKind.LEFTOVER
    holds_runs = bool(_LOG_FOLDER.fullmatch(name) or _OUTPUT_FOLDER.fullmatch(name))
    survey = _survey(path, holds_runs)
    if survey.has_code:
        return FileKind.SOURCE
    if holds_runs or _DATA_FOLDER.fullmatch(name) or survey.is_data_set:
        return FileKind.DATA
    return FileKind.SOURCE


def _is_of_a_tool(path: Path) -> bool:
    """Return whether `path` is an env, a cache, or a folder in which an earlier build kept its state."""
    if _OF_A_TOOL.fullmatch(path.name) or (
        _OF_SETUPTOOLS.fullmatch(path.name) and is_for_outputs(path.parent)
    ):
        return True
    if os.path.exists(path / "CMakeCache.txt") and not os.path.exists(path / "CMakeLists.txt"):
        return True
    return any(os.path.exists(path / mark) for mark in _MARKS_OF_TOOLS)


@dataclass
class _Survey:
    has_code: bool = False
    entries: int = 0
    data_files: int = 0
    other_files: int = 0

    @property
    def is_data_set(self) -> bool:
        """Whether it is huge, or a third of its files are data. Images often come with small label files."""
        if self.entries >= _ENTRIES_PER_FOLDER:
            return True
        return self.data_files > 0 and 2 * self.data_files >= self.other_files


def _survey(top: Path, holds_runs: bool) -> _Survey:
    """Read the names below `top`, nearest first, until code turns up or enough have been seen.

    Training runs keep copies of their scripts, so with `holds_runs` Python files count only at the top.
    """
    survey = _Survey()
    waiting = collections.deque([os.path.realpath(top)])
    visited = set(waiting)
    counts_python = True
    while waiting and survey.entries < _ENTRIES_PER_SURVEY:
        for entry in _first_entries(waiting.popleft()):
            survey.entries += 1
            if any(kind.fullmatch(entry.name) for kind in (_OF_A_TOOL, _COMPILED, _LOG)):
                continue
            if _DATA.fullmatch(entry.name):
                survey.data_files += 1
            elif _is_folder(entry):
                real = os.path.realpath(entry) if entry.is_symlink() else entry.path
                if real not in visited:
                    visited.add(real)
                    waiting.append(real)
            elif _NATIVE_CODE.fullmatch(entry.name) or (counts_python and _PYTHON_CODE.fullmatch(entry.name)):
                survey.has_code = True
                return survey
            else:
                survey.other_files += 1
        counts_python = not holds_runs
    return survey


def _first_entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(itertools.islice(entries, _ENTRIES_PER_FOLDER))
    return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads to itself.
        return False
