"""Remembering which headers each file of an editable install includes.

A hit in the compiler cache is trusted once the preprocessor has found the same headers, which takes seconds for a
file that includes torch. It need not be asked again while no header has changed, and no file has come or gone where
it looks.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Iterable

from ..base import files
from ..records.inputs import SYSTEM_FOLDERS, is_below
from ..records.settings import Settings
from . import compiler_inputs, flags

# With more, as in a linked data set, it is quicker to ask the preprocessor.
_MOST_NAMES = 30_000
# The build makes these while it compiles.
_OUTPUTS = (".o", ".d", ".so", ".a", ".tmp", ".pyc", ".ninja", ".ninja_log", ".ninja_deps", ".ninja_lock")


class HeaderList:
    """What is known of one command's headers. It is made before the compile, and lists the folders as they are then."""

    def __init__(self, settings: Settings, words: list[str], source: str) -> None:
        self._settings = settings
        place = [settings.editable_root, os.path.abspath(source), os.path.abspath(flags.output(words) or "")]
        self._mark = Path(settings.ccache_settings["CCACHE_DIR"], "header-lists", _digest(settings, place))
        self._command = [
            *(settings.toolchain_identity, settings.torch_identity, os.getcwd()),
            *flags.without_dependency_options(words),
            *compiler_inputs.header_folders(words),
        ]
        is_kept = settings.editable_root and settings.ccache
        self._folders = _searched_folders(settings, words, source) if is_kept else []
        self._names = _file_names(self._folders) if self._folders else None

    def is_confirmed(self, headers: set[str] | None) -> bool:
        """Return whether the preprocessor found just these headers the last time, among the same files."""
        try:
            return self._mark.read_text("latin-1") == self._fingerprint(headers)
        except OSError:
            return False

    def confirm(self, headers: set[str] | None) -> None:
        """Remember that the preprocessor has found these headers."""
        with contextlib.suppress(OSError):  # It only saves time.
            fingerprint = self._fingerprint(headers)
            if fingerprint:
                self._mark.parent.mkdir(parents=True, exist_ok=True)
                self._mark.write_text(fingerprint)

    def _fingerprint(self, headers: set[str] | None) -> str | None:
        """Return a digest of all that decides which headers are found, or None if some of it is not known."""
        if not headers or self._names is None:
            return None
        changeable = _changeable(self._settings, headers)
        if not all(is_below(header, self._folders) for header in changeable):
            return None
        contents = [files.sha256(Path(header)) for header in changeable]
        return _digest(self._settings, [*self._command, *sorted(headers), *contents, *self._names])


def _searched_folders(settings: Settings, words: list[str], source: str) -> list[str]:
    """Return the folders in which a header could appear. The list is empty if the command does not show them."""
    part = os.path.relpath(source, settings.work).partition("/")[0]
    if part == os.pardir or any(word.startswith(("@", "--options-file", "-optf")) for word in words):
        return []
    searched = [f"{settings.work}/{part}", *compiler_inputs.header_folders(words), "/usr/local/include"]
    folders = _changeable(settings, searched)
    return [folder for folder in folders if not is_below(os.path.dirname(folder), folders)]


def _changeable(settings: Settings, paths: Iterable[str]) -> list[str]:
    """Return the real paths of those that neither torch's version nor the toolchain's stands for."""
    fixed = [f"{settings.work}/env/torch", f"{settings.work}/cuda", *filter(None, [settings.torch_folder])]
    fixed += [*settings.toolchain_folders, *settings.default_include_dirs, *SYSTEM_FOLDERS]
    real = {os.path.realpath(path) for path in paths if not is_below(path, fixed)}
    return sorted(path for path in real if not is_below(path, fixed))


def _file_names(tops: list[str]) -> list[str] | None:
    """Return the files below `tops` that could be headers, or None if there are too many to list."""
    found, count = [], 0
    for top in tops:
        for folder, folders, names in os.walk(top, followlinks=True):
            folders[:] = [name for name in folders if name != ".git"]
            found += [f"{folder}/{name}" for name in names if not name.endswith(_OUTPUTS)]
            count += len(folders) + len(names)
            if count > _MOST_NAMES:
                return None
    return sorted(found)


def _digest(settings: Settings, texts: list[str]) -> str:
    """Return a digest that leaves out the work folder, which has another name in each job."""
    return files.digest([text.replace(settings.work, "") for text in texts])[:32]
