"""The compiler cache. A compile's results serve again only if all that it was seen to read is the same.

An entry is one zip file, written aside and renamed, so any number of jobs on any nodes can share the cache.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import time
import zipfile
import zlib
from pathlib import Path
from typing import Mapping, NamedTuple

from ..base import compilers, files, typed_json, watcher_calls
from ..base.watcher_calls import status_of
from ..records import comparison, lookups, variables
from ..records.file_states import FileStates, identity
from ..records.inputs import Observed, Surroundings
from ..records.places import is_below
from ..records.settings import Settings
from ..records.summary import Summary
from ..watch import fast_calls, summary
from ..watch.trace import Trace, with_checksums
from .command import CompilerCommand
from .shortcuts.ways import Shortcuts

FOLDER = "hpcbuild-objects"
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}-[0-9a-f]{16}\.zip")
_DRAFT_NAME = re.compile(rf"\.{_ENTRY_NAME.pattern}\.[0-9a-f]{{12}}\.tmp")
# A key's first digit names its subfolder, and each of those is kept within its share of the limits.
_SUBFOLDERS = 16
_MOST_ENTRIES = 8000
_MOST_TRIED = 8
_DAY = 86400
_WORK_MARK = b"\1work\1"


class Attempt(NamedTuple):
    """One run of a compiler."""

    command: CompilerCommand
    status: int
    errors: bytes
    cache: str = "uncached"
    """Or `hit` or `miss`."""
    headers: set[str] | None = None
    shortcuts: Shortcuts | None = None


class CachedCompile:
    def __init__(self, settings: Settings, command: CompilerCommand, edition: str) -> None:
        """`edition` is whatever decides the object besides the toolchain, the command and what the compiler reads."""
        self._settings = settings
        self._command = command
        cpu = compilers.native_cpu(settings.cxx) if command.is_native else ""
        tools = settings.toolchain_identity + cpu + edition
        self._now, before_the_users = _surroundings(settings)
        self._places = self._now.places()
        words = [self._portable(word) for word in [os.getcwd(), *before_the_users, *command.argv]]
        source = self._now.disk().checksum(os.path.abspath(str(command.source)))
        self._key = files.digest([tools, source, words])[:32]
        self._folder = Path(settings.cache_folder, FOLDER, self._key[0])
        self._of_this_run = f"{self._key}-{files.digest(settings.run)[:8]}"

    def _portable(self, word: str) -> str:
        if word.startswith("-D"):  # The object may hold the path, and use it.
            return word
        return self._places.portable(word).replace(self._settings.work, "$WORK")

    def restore(self) -> Attempt | None:
        """Write the files of an earlier compile that read the same, if there is one."""
        files.refresh(self._folder)  # Another node may just have made it.
        start = self._of_this_run if self._settings.force else self._key
        for entry in _newest_first(self._folder, f"{start}*.zip")[:_MOST_TRIED]:
            try:
                with zipfile.ZipFile(entry) as archive:
                    observed = typed_json.load(Observed, json.loads(archive.read("inputs.json")))
                    if comparison.differences(observed, self._now):
                        continue
                    errors = self._write_outputs(archive)
                os.utime(entry)
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
                continue  # It is damaged, or another job has just removed it.
            trace = self._trace_of(observed)
            fast_calls.add_to_the_build(trace, self._settings)
            return Attempt(self._command, 0, errors, "hit", set(trace.asked.files))
        return None

    def _write_outputs(self, archive: zipfile.ZipFile) -> bytes:
        """Write the entry's files into the work folder, and return what the compiler said."""
        contents = {}
        for name in archive.namelist():
            content = archive.read(name)
            if b"\0" not in content:
                content = content.replace(_WORK_MARK, os.fsencode(self._settings.work))
            contents[name] = content
        for number, name in enumerate(json.loads(contents["outputs.json"])):
            with files.replacing(Path(self._settings.work, name)) as draft:
                draft.write_bytes(contents[str(number)])
        return contents["errors"]

    def _trace_of(self, observed: Observed) -> Trace:
        """Return the trace that the compile would have had now."""
        states = observed.mapped(self._places.local)
        for path in states.files:
            status = status_of(path)
            states.files[path] = identity(status) if status else ""
        return Trace(states, variables={*observed.variables, *observed.patterns})

    def compile(self, argv: list[str], given: Mapping[str, str]) -> Attempt:
        """Run the compiler with the `given` variables, and keep what it makes."""
        log = fast_calls.new_log(self._settings)
        traced = f"{log}.json"
        watcher_calls.tell_watcher(watcher_calls.BEGIN_TRACE)
        try:
            done = subprocess.run(argv, env={**given, fast_calls.LOG_VARIABLE: log}, stderr=subprocess.PIPE)
        finally:
            watcher_calls.tell_watcher(watcher_calls.END_TRACE, traced)
        is_watched = os.path.exists(traced)
        trace = Trace.read(traced) if is_watched else Trace()
        fast_calls.replay(log, trace, self._settings)
        files.remove(Path(traced))
        fast_calls.add_to_the_build(trace, self._settings)
        is_kept = is_watched and done.returncode == 0 and self._keep(trace, done.stderr)
        outcome = "miss" if is_kept else "uncached"
        return Attempt(self._command, done.returncode, done.stderr, outcome, set(trace.asked.files))

    def _keep(self, trace: Trace, errors: bytes) -> bool:
        work = self._settings.work
        outputs = sorted(path for path in trace.written if os.path.isfile(path))
        observed = self._inputs(trace)
        if observed.escapes or not outputs or not all(is_below(path, [work]) for path in outputs):
            return False
        entry = self._folder / f"{self._of_this_run}{os.urandom(4).hex()}.zip"
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # An object can hold a secret.
            with files.replacing(entry) as draft, zipfile.ZipFile(
                draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1
            ) as archive:
                archive.writestr("inputs.json", json.dumps(typed_json.dump(observed)))
                archive.writestr(
                    "outputs.json", json.dumps([os.path.relpath(path, work) for path in outputs])
                )
                archive.writestr("errors", self._without_work(errors))
                for number, path in enumerate(outputs):
                    archive.writestr(str(number), self._without_work(Path(path).read_bytes()))
            trim(self._folder, self._settings.cache_bytes // _SUBFOLDERS, _MOST_ENTRIES // _SUBFOLDERS)
        except OSError:  # A full quota costs only time.
            return False
        return True

    def _without_work(self, content: bytes) -> bytes:
        """Messages and lists of dependencies name the work folder, which each job has its own of."""
        if b"\0" in content:
            return content
        return content.replace(os.fsencode(self._settings.work), _WORK_MARK)

    def _inputs(self, trace: Trace) -> Observed:
        work = self._settings.work
        asked = FileStates()
        for states in (trace.asked, trace.asked_by_python, trace.asked_while_importing):
            asked.merge(states)
        own = [f"{work}/bin", f"{work}/hook"]
        asked = asked.only(lambda path: not is_below(path, own))
        # A compiler looks at the place of its output before it writes there, and nvcc lists its temporary files.
        asked.kinds = {path: kind for path, kind in asked.kinds.items() if not trace.has_written(path)}
        asked.listings.pop(f"{work}/tmp", None)
        disk = self._now.disk()
        whole = Summary(
            states=with_checksums(asked, disk),
            looked_up=summary.looked_up(asked, work),
            variables=sorted(trace.variables),
            escapes=sorted(trace.escapes),
        )
        disk.remember()
        return summary.observed_from(whole, self._now)


def _surroundings(settings: Settings) -> tuple[Surroundings, list[str]]:
    """Return what a compiler would find, and the folders that the build has put first on its search paths."""
    given, first = dict(os.environ), []
    for name in variables.SEARCH_PATHS:
        before, _, given[name] = given.get(name, "").partition(lookups.empty_folder(settings.work, name))
        first += [name, *before.split(":")]
    given.pop("PYTHONPATH", None)  # Its folders are in `python_path`.
    now = Surroundings(
        variables=given,
        prefix=settings.prefix,
        python_path=settings.python_path,
        torch="",
        history="",
        cache_folder=settings.cache_folder,
        work=settings.work,
    )
    return now, first


def _newest_first(folder: Path, pattern: str) -> list[Path]:
    times = {}
    for path in folder.glob(pattern):
        status = status_of(str(path))
        if status:
            times[path] = status.st_mtime
    return sorted(times, key=times.__getitem__, reverse=True)


def trim(folder: Path, most_bytes: int, most_entries: int) -> None:
    """Remove the entries that were used least recently, and the drafts of jobs that were killed."""
    total = count = 0
    for path in _newest_first(folder, "*"):
        status = status_of(str(path))
        if status is None:
            continue
        if _ENTRY_NAME.fullmatch(path.name):
            total, count = total + status.st_size, count + 1
            is_spare = total > most_bytes or count > most_entries
        else:
            is_spare = bool(_DRAFT_NAME.fullmatch(path.name)) and time.time() - status.st_mtime > _DAY
        if is_spare:
            with contextlib.suppress(OSError):
                path.unlink()
