"""The sources above a package's folder that its build names, where no git checkout says how far the project goes."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".inl")
_MOST_LEVELS = 3
_LONGEST_READ = 1 << 20


@dataclass(frozen=True)
class Surrounding:
    root: Path
    unrelated: list[Path]
    """What lies below `root` and is no part of the package. It may be another project."""


def surrounding(folder: Path, script: str = "setup.py") -> Surrounding:
    """Return the folder to copy, which is `folder` itself unless its build names code above it."""
    text = _build_text(folder, script)
    names = set(re.findall(r"[\w.+-]+", " ".join(re.findall(r"""["'][^"'\n]*["']|\.\./\S+""", text))))
    names -= {".", ".."}
    above = list(folder.parents)[: min(_levels_up(text), _MOST_LEVELS)]
    above = list(itertools.takewhile(lambda parent: os.access(parent, os.R_OK), above))
    while above and not any(_holds_code(above[-1] / name) for name in names - _way_down(above[-1], folder)):
        above.pop()
    if "cythonize" in text:
        # Cython names a module after the packages around its file.
        packages = itertools.takewhile(
            lambda each: os.path.isfile(each / "__init__.py"), [folder, *folder.parents]
        )
        above = max(
            above, [package.parent for package in packages if os.access(package.parent, os.R_OK)], key=len
        )
        names.add("__init__.py")
    unrelated = []
    for parent in above:
        wanted = {*names, "include", *_way_down(parent, folder)}
        for path in parent.iterdir():
            # To leave a link out would leave out what it leads to.
            leads_inside = path.is_symlink() and above[-1] in Path(os.path.realpath(path)).parents
            if path.name not in wanted and path.suffix not in _CODE and not leads_inside:
                unrelated.append(path)
    return Surrounding(above[-1] if above else folder, unrelated)


def _build_text(folder: Path, script: str) -> str:
    paths = [folder / name for name in (script, "CMakeLists.txt") if os.access(folder / name, os.R_OK)]
    texts = []
    for path in filter(Path.is_file, paths):
        with open(path, encoding="utf-8", errors="replace") as stream:
            texts.append(stream.read(_LONGEST_READ))
    return "\n".join(texts)


def _levels_up(text: str) -> int:
    """Return how many folders up the text reaches: as `../`, as `"..",`, or from `__file__`."""
    levels = [
        run.count("..") for run in re.findall(r"""(?:(?<![\w.])\.\.(?:/|["'](?:\s*[,/]\s*["'])?))+""", text)
    ]
    for line in text.splitlines():
        if "__file__" in line:
            levels.append(len(re.findall(r"\.parent\b|\bdirname\(", line)) - 1)
            levels += map(int, re.findall(r"\.parents\[(\d)\]", line))
    return max([0, *levels])


def _way_down(parent: Path, folder: Path) -> set[str]:
    return {folder.relative_to(parent).parts[0]}


def _holds_code(path: Path) -> bool:
    """Return whether `path` is a C or CUDA file, or a folder with one near its top."""
    if not os.path.isdir(path):
        return path.suffix in _CODE and os.path.isfile(path)
    return any(each.suffix in _CODE for pattern in ("*", "*/*") for each in path.glob(pattern))
