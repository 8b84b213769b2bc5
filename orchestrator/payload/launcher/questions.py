"""`python PAYLOAD question WORK FILE QUESTION COMPILER ARGUMENT...`: answer a question that takes a compiler's runs.

The compiler cache keeps the answer like an object, with all that those runs read. So a file whose object is
cached is not preprocessed either.
"""

from __future__ import annotations

import importlib
import json
import os
from pathlib import Path
from typing import Any, Callable, NamedTuple

from ..base import files, startup_hook
from ..records.settings import Settings
from . import cache
from .command import CompilerCommand

# Part of the compiler cache's key. Raise it when a question would get another answer than it did.
_EDITION = "questions-1"
_DOUBTFUL = 3


class Answer(NamedTuple):
    value: Any
    """JSON that names no path, since it also serves other envs and folders."""
    is_lasting: bool = True
    """False if it rests on a run that failed, perhaps for lack of memory."""


def ask(
    settings: Settings, command: CompilerCommand, function: Callable[..., Answer], *arguments: Any
) -> Any:
    """Return the value of `function(settings, command, *arguments)`, which is one of the launcher's.

    It may depend only on its arguments, and on the files that the compilers which it runs read.
    """
    question = json.dumps([function.__module__.rpartition(".")[2], function.__name__, arguments])
    subject = os.path.relpath(command.output or str(command.source), settings.work)
    name = f"answer-{files.digest([question, subject])[:32]}.json"
    cached = cache.CachedCompile(settings, command, _EDITION + name)
    file = Path(settings.work, "tmp", name)
    if not cached.restore():
        asking = [*startup_hook.command_line(settings.work, "question"), str(file), question]
        result = cached.compile([*asking, *command.argv], os.environ)
        if result.status not in (0, _DOUBTFUL):  # It was killed. This process is watched too.
            return function(settings, command, *arguments).value
    return json.loads(file.read_bytes())


def main(arguments: list[str]) -> int:
    _, work, file, question, *argv = arguments
    settings = Settings.read(work)
    module, name, given = json.loads(question)
    function = getattr(importlib.import_module(f".{module}", __package__), name)
    answer = function(settings, CompilerCommand.of_build(settings, argv), *given)
    with files.replacing(Path(file)) as draft:
        draft.write_text(json.dumps(answer.value))
    return 0 if answer.is_lasting else _DOUBTFUL
