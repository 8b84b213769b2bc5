"""The proof's own process: `python PAYLOAD starts FOLDER` reads question.json there, and writes starts.json."""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
import traceback
from dataclasses import replace
from pathlib import Path

from ...base import typed_json
from ...records.spec import Layout
from ...records.starts import Failure, Question, Start, Starts
from .. import env_libraries, startup
from . import offline
from .finding import Importer
from .judging import Judge
from .trial import Trial

_SECONDS_FOR_AN_IMPORT = 600


def main(arguments: list[str]) -> int:
    folder = Path(arguments[1])
    question = typed_json.read(folder / "question.json", Question)
    assert question
    layout = Layout(question.prefix, question.site_packages, sys.executable)
    staged = layout.staged_site_packages(Path(question.tree))
    if staged.is_dir():
        env_libraries.lend(Path(question.tree), layout, question.leaving)
        startup.see_staged(layout.site_packages, str(staged), question.leaving)
    importer = Importer(question.project, question.leaving)
    starts: list[Start] = []
    # An import may crash, so a child makes them. Another then takes the scripts that are left.
    while len(starts) < len(question.entries):
        for name in ("done", "importing"):
            (folder / name).write_text("")
        child = os.fork()
        if child == 0:
            _try_entries(replace(question, entries=question.entries[len(starts) :]), importer, folder)
        status = os.waitpid(child, 0)[1]
        starts += [
            typed_json.load(Start, json.loads(line)) for line in (folder / "done").read_text().splitlines()
        ]
        if len(starts) < len(question.entries):
            entry = question.entries[len(starts)]
            failure = _crash(folder, status, entry.script)
            importer.broken[failure.module] = ImportError(failure.error)
            starts.append(Start(entry, [failure]))
    typed_json.write(folder / "starts.json", Starts(starts))
    return 0


def _try_entries(question: Question, importer: Importer, folder: Path) -> None:
    try:
        output = os.open(folder / "output", os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(output, stream)
        importing = os.open(folder / "importing", os.O_WRONLY)

        def announce(failure: Failure) -> None:
            signal.alarm(_SECONDS_FOR_AN_IMPORT)
            os.pwrite(importing, json.dumps(vars(failure)).encode() + b"\n", 0)

        offline.disconnect()
        gc.set_threshold(100_000)  # Importing torch makes many objects, and keeps them.
        sys.meta_path.insert(0, importer)
        for entry in question.entries:
            announce(Failure("", "", entry.script, error=""))
            start = Trial(entry, importer, Judge(question, importer, announce)).run()
            with open(folder / "done", "a") as done:
                print(json.dumps(typed_json.dump(start)), file=done)
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(0)  # torch takes most of a second to unload.


def _crash(folder: Path, status: int, script: str) -> Failure:
    """Return the failure of the import that the child was making when it ended."""
    error = f"Python ended with exit status {os.WEXITSTATUS(status)}"
    if os.WIFSIGNALED(status):
        error = f"Python was ended by {signal.Signals(os.WTERMSIG(status)).name}"
        if os.WTERMSIG(status) == signal.SIGALRM:
            error = f"it had not ended after {_SECONDS_FOR_AN_IMPORT} s"
    line = (folder / "importing").read_text().partition("\n")[0]
    failure = typed_json.load(Failure, json.loads(line)) if line else Failure("", "", script, "")
    return replace(failure, error=error, output=(folder / "output").read_text(errors="replace")[-3000:])
