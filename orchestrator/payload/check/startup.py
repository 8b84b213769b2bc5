"""What every Python of a check does first: it sees the env as it will be after the install."""

from __future__ import annotations

import importlib.machinery
import os
import site
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict, List, Optional

from ..base import typed_json
from ..records.places import is_below
from . import launches


@dataclass(frozen=True)
class Subject:
    """One package under check."""

    name: str
    modules: List[str]
    """The Python modules to import."""
    extensions: Dict[str, str]
    """The top-level extension modules to import, each with its file."""
    has_listed_imports: bool
    """Whether its recipe says what to import."""
    libraries: List[str]
    script: Optional[str]
    uses_torch: bool
    imports_without_gpu: bool
    checkout: Optional[str]
    """Set for an editable install."""
    is_without_files: bool = False
    """Another flavour gives its modules, and may be in the env already."""


@dataclass(frozen=True)
class StagedEnv:
    site_packages: str
    staged: str
    """The folder with the new packages."""
    leaving: List[str]
    """What the install will take out of the env."""
    subjects: List[Subject]
    on_gpu: bool
    cupti: Optional[str]


def read_staged_env(folder: Path) -> StagedEnv:
    env = typed_json.read(folder / "staged.json", StagedEnv)
    assert env
    return env


class _StagedFirst:
    """Finds the new packages even where the working directory holds their source."""

    def __init__(self, env: StagedEnv) -> None:
        self._staged = env.staged
        self._names: set[str] = set()
        for subject in env.subjects:
            if not subject.checkout:
                self._names.update(subject.modules, subject.extensions)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(name, [self._staged]) if name in self._names else None


def _forget_leaving_modules(leaving: list[str]) -> None:
    """Undo the imports of the .pth files that are being replaced, such as setuptools' or an editable install's."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and is_below(os.path.realpath(file), leaving):
            del sys.modules[name]
            sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__ != name]


def see_staged(site_packages: str, staged: str, leaving: list[str]) -> bool:
    """Put the new packages on the path. False if the user's command has started another env's Python."""
    real = [os.path.realpath(entry) for entry in sys.path]
    if site_packages in real and staged not in sys.path:
        if leaving:  # It resolves the path of every loaded module, in each Python that starts.
            _forget_leaving_modules(leaving)
        sys.path.insert(real.index(site_packages), staged)
        site.addsitedir(staged)
    return site_packages in real


def start(folder: str) -> None:
    env = read_staged_env(Path(folder))
    if not see_staged(env.site_packages, env.staged, env.leaving):
        return
    launch_log = os.environ.get("HPCBUILD_LAUNCH_LOG")
    if launch_log:
        sys.meta_path.insert(0, _StagedFirst(env))
        if env.cupti:
            launches.watch(env.cupti, launch_log)
