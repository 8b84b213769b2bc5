"""Asking the preprocessor what a compiler would see of a file."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Iterator, NamedTuple

from ..base.watcher_calls import real_path, status_of
from ..records.file_states import ABSENT, FOLDER, kind_of
from ..records.places import is_below
from ..records.settings import Settings
from . import flags
from .command import CompilerCommand
from .fixes import fixing

_LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)


class Passage(NamedTuple):
    """Consecutive lines of one file, preprocessed."""

    path: str
    first_line: int
    text: str


class Preprocessed(NamedTuple):
    text: str
    errors: bytes
    has_failed: bool

    def passages(self) -> Iterator[Passage]:
        pieces = _LINE_MARKER.split(self.text)
        for line, path, text in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
            yield Passage(path, int(line), text)

    def own_passages(self, settings: Settings) -> list[Passage]:
        """Return those that come from the package's own files."""
        passages = list(self.passages())
        paths = {passage.path for passage in passages}
        in_the_build = [path for path in paths if is_below(real_path(path), [settings.work])]
        own = {path for path in in_the_build if fixing.name_in_source(settings, path)}
        return [passage for passage in passages if passage.path in own]

    def files(self) -> set[str]:
        named = {path for _, path in _LINE_MARKER.findall(self.text)}
        paths = {real_path(path) for path in named}
        return {path for path in paths if kind_of(status_of(path)) not in (ABSENT, FOLDER)}


def preprocess(command: CompilerCommand, source: str) -> Preprocessed:
    """Return the text of `source`. An nvcc command must name one architecture at most."""
    asking = flags.on_source_alone(command, source).without("-P").adding("-E")
    done = subprocess.run(asking.argv, capture_output=True)
    return Preprocessed(os.fsdecode(done.stdout), done.stderr, done.returncode != 0)
