"""`python PAYLOAD lean WORK FILE`: take what the code cannot reach of torch out of a preprocessed file.

The preprocessor has already run on the real headers, so every macro and #if meant what it always does.
"""

from __future__ import annotations

import enum
import functools
import gc
import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Callable, NamedTuple

from ....base.watcher_calls import real_path
from ....records.places import is_below
from ....records.settings import Settings
from . import preprocessed
from .declarations import Declaration, Kind, Splitter, UntrimmableError
from .reach import Reach

LEFT_OUT = ".left-out"
"""The suffix of the file that lists `Trimmed.functions`."""


class Origin(enum.Enum):
    TORCH = "torch's headers, and those of the libraries that it bundles"
    TOOLCHAIN = "the headers of the compiler, CUDA, Python and the system"
    PACKAGE = "everything else"


class Trimmed(NamedTuple):
    text: str
    functions: set[str]
    """The full name of each function whose definition was left out, with all its overloads."""


def main(arguments: list[str]) -> int:
    _, work, path = arguments
    gc.disable()  # It makes many objects, keeps them all, and then ends.
    try:
        lean = trimmed(preprocessed.read(path), _origins(Settings.read(work)))
    except UntrimmableError as error:
        print(error, file=sys.stderr)
        return 1
    preprocessed.write(path, lean.text)
    Path(path + LEFT_OUT).write_text("\n".join(lean.functions), "latin-1")
    return 0


def _origins(settings: Settings) -> Callable[[str], Origin]:
    torch = os.path.realpath(f"{settings.torch_folder}/include")
    toolchain = [*map(os.path.realpath, settings.default_include_dirs), *settings.toolchain_folders]
    toolchain.append(os.path.join(settings.work, "cuda"))

    @functools.lru_cache(maxsize=None)
    def of_folder(folder: str) -> Origin:
        real = real_path(folder)
        if is_below(real, [torch]):
            return Origin.TORCH
        return Origin.TOOLCHAIN if is_below(real, toolchain) else Origin.PACKAGE

    return lambda path: of_folder(os.path.dirname(path))


def trimmed(text: str, origin_of: Callable[[str], Origin]) -> Trimmed:
    """Return preprocessed `text` without those of torch's declarations that the rest of it cannot reach."""
    code = preprocessed.code_only(text)
    starts, paths = preprocessed.stretches(text)
    spans: dict[Origin, list[tuple[int, int]]] = defaultdict(list)
    for start, end, path in zip(starts, [*starts[1:], len(text)], paths):
        spans[origin_of(path)].append((start, end))
    splitter = Splitter(code)
    for start, end in preprocessed.joined(spans[Origin.TORCH]):
        splitter.split(start, end)

    toolchain = " ".join(code[start:end] for start, end in spans[Origin.TOOLCHAIN])
    package = " ".join(code[start:end] for start, end in spans[Origin.PACKAGE])
    last_header = max([0, *(end for _, end in spans[Origin.TOOLCHAIN] + spans[Origin.TORCH])])
    before_headers = " ".join(code[start:end] for start, end in spans[Origin.PACKAGE] if start < last_header)
    reach = Reach(code, splitter.declarations)
    reach.open_to_all(f"{toolchain} {before_headers}")
    reach.add(toolchain)
    reach.add(f"{package} {preprocessed.pragmas(text)}")
    reached = reach.reached()
    kept = [each for each in splitter.declarations if each.start in reached]
    left_out = [each for each in splitter.declarations if each.start not in reached]
    lean = preprocessed.without(text, [(each.start, each.end) for each in left_out])
    defined = [each for each in left_out if code.find("{", each.start, each.end) >= 0]
    return Trimmed(lean, _functions(defined) - _functions(kept))


def _functions(declarations: list[Declaration]) -> set[str]:
    functions = (each for each in declarations if each.kind in (Kind.FUNCTION, Kind.MEMBER))
    return {"::".join([*each.namespace, *each.names]) for each in functions}
