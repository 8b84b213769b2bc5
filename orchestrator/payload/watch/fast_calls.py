"""Building `fast_calls.c` for a build's compilers, and reading the log that it writes."""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path
from typing import Iterator

from ..base import watcher_calls
from ..records.file_states import ABSENT
from ..records.settings import Settings
from .trace import Recorder, Trace

LOG_VARIABLE = "HPCBUILD_FAST_CALLS"
_MOST_LINKS = 40


def _library(work: str) -> str:
    return f"{work}/bin/fast_calls.so"


def build(work: str, payload: Path, compiler: str) -> None:
    """Compile the library. If that fails, compiles are watched all the same, only more slowly."""
    defines = [f"-DUNWATCHED={watcher_calls.UNWATCHED}", f'-DLOG_VARIABLE="{LOG_VARIABLE}"']
    source = str(payload / "watch/fast_calls.c")
    command = [compiler, "-std=gnu99", "-shared", "-fPIC", *defines, source, "-o", _library(work), "-ldl"]
    subprocess.run(command, capture_output=True)


@contextlib.contextmanager
def preloaded(settings: Settings) -> Iterator[None]:
    """Preload the library into the programs that start meanwhile, and then hand its log to the watcher."""
    library, libraries = _library(settings.work), os.environ.get("LD_PRELOAD", "")
    if os.path.exists(library) and library not in libraries:
        os.environ["LD_PRELOAD"] = f"{libraries} {library}".strip()
    log = os.environ[LOG_VARIABLE] = new_log(settings)
    try:
        yield
    finally:
        trace = Trace()
        replay(log, trace, settings)
        add_to_the_build(trace, settings)


def new_log(settings: Settings) -> str:
    log = f"{settings.work}/tmp/calls-{os.urandom(8).hex()}"
    Path(log).write_bytes(b"")
    return log


def add_to_the_build(trace: Trace, settings: Settings) -> None:
    path = f"{settings.work}/tmp/trace-{os.urandom(8).hex()}.json"
    trace.write(path)
    watcher_calls.tell_watcher(watcher_calls.ADD_TRACE, path)


def replay(log: str, trace: Trace, settings: Settings) -> None:
    """Note the calls in `log` as if the watcher had seen them, and remove it."""
    recorder = Recorder(trace, trace.asked, settings.work, settings.aliases)
    fields = os.fsdecode(Path(log).read_bytes()).split("\0")
    os.unlink(log)
    resolved: set[str] = set()
    for answer, path in dict.fromkeys(zip(fields[::2], fields[1::2])):
        if answer.startswith("r"):
            recorder.read(path, known_identity=answer[1:])
        elif answer == "a":
            recorder.test(path, known_kind=ABSENT)
        else:
            _note_links(path, recorder, resolved)


def _note_links(path: str, recorder: Recorder, resolved: set[str], depth: int = 0) -> None:
    """Note what realpath learns of `path`: every link on the way to it."""
    if path in resolved or not path.strip("/") or depth > _MOST_LINKS:
        return
    folder = path.rpartition("/")[0]
    _note_links(folder, recorder, resolved, depth)
    resolved.add(path)
    target = recorder.read_link(path)
    if target:
        _note_links(os.path.join(f"{folder}/", target), recorder, resolved, depth + 1)
