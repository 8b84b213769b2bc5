"""One run of a compiler on one file: through the compiler cache, and by the shortcuts or as written."""

from __future__ import annotations

import contextlib
import os
import resource
import subprocess
import time
from typing import NamedTuple

from ..records.settings import Settings
from . import architectures, compiler_inputs, flags, slots
from .command import CompilerCommand
from .shortcuts import ways
from .shortcuts.ways import Shortcuts


class Attempt(NamedTuple):
    """One run of a compiler."""

    command: CompilerCommand
    status: int
    errors: bytes
    cache: str = "uncached"
    """Or `hit` or `miss`."""
    headers: set[str] | None = None
    shortcuts: Shortcuts | None = None


class Compilation(NamedTuple):
    """A file that holds its slots, and is ready to be compiled."""

    settings: Settings
    source: str
    uses_torch: bool
    shortcuts: Shortcuts | None
    threads: int

    def run(self, command: CompilerCommand, afresh: bool, as_written: bool) -> Attempt:
        """Compile it. `afresh` distrusts the compiler cache."""
        settings, shortcuts = self.settings, None if as_written else self.shortcuts
        variables = dict(os.environ)
        if shortcuts:
            variables.update(
                shortcuts.as_variables(), PATH=f"{settings.work}/bin:{os.environ.get('PATH', '')}"
            )
        elif self.threads > 1 and architectures.parallel_passes(command) > 1:
            # In a variable, so that ccache sees the same command whatever the count.
            variables["NVCC_APPEND_FLAGS"] = (
                f"{os.environ.get('NVCC_APPEND_FLAGS', '')} --threads {self.threads}"
            )
        prefix = [ways.PROGRAM] if shortcuts else []
        if settings.ccache:
            status, errors, cache = self._through_cache(prefix, command, variables, afresh)
        else:
            (status, errors), cache = run([*prefix, *command.argv], variables), "uncached"
        headers = compiler_inputs.read_dependency_list(str(command.value("-MF")))
        # ccache checks the headers that were read last time, and misses a new one that shadows them.
        if cache == "hit" and not self._includes_just(command, headers):
            return self.run(command, True, as_written)
        return Attempt(command, status, errors, cache, headers, shortcuts)

    def _includes_just(self, command: CompilerCommand, headers: set[str] | None) -> bool:
        return _same_files(headers, headers_now(self.settings, command, self.source))

    def _through_cache(
        self, prefix: list[str], command: CompilerCommand, variables: dict[str, str], afresh: bool
    ) -> tuple[int, bytes, str]:
        """Compile, and return the exit status and the errors with `hit`, `miss` or `uncached`."""
        settings, statistics = self.settings, scratch(self.settings, "stats")
        variables = {name: value for name, value in variables.items() if not name.startswith("CCACHE_")}
        variables.update(settings.ccache_settings, CCACHE_STATSLOG=statistics)
        variables["CCACHE_COMPILERCHECK"] = f"string:{self._identity(command)}"
        if prefix:
            variables["CCACHE_PREFIX"] = prefix[0]
        if afresh:
            variables["CCACHE_RECACHE"] = "1"
        status, errors = run([str(settings.ccache), *command.argv], variables)
        try:
            with open(statistics, errors="replace") as stream:
                counters = stream.read().splitlines()
            os.unlink(statistics)
        except OSError:
            counters = []
        if "direct_cache_hit" in counters:
            return status, errors, "hit"
        return status, errors, "miss" if afresh or "cache_miss" in counters else "uncached"

    def _identity(self, command: CompilerCommand) -> str:
        """Return what decides an object besides its command and its headers."""
        settings = self.settings
        identity = settings.toolchain_identity + (settings.torch_identity if self.uses_torch else "")
        if command.is_native:
            asked = [settings.cxx, "-march=native", "-E", "-dM", "-x", "c", os.devnull]
            identity += "".join(
                sorted(subprocess.run(asked, capture_output=True, text=True).stdout.splitlines())
            )
        return identity if settings.plain else identity + ways.EDITION


def take_threads(
    held: contextlib.ExitStack, settings: Settings, command: CompilerCommand, may_overlap: bool
) -> int:
    """Take a slot for each of nvcc's steps that could run beside the first, and return how many may run."""
    planned = len(architectures.planned(settings))
    wanted = max(planned, 1) + 1 if may_overlap else architectures.parallel_passes(command, planned)
    threads = 1
    while threads < wanted and slots.take(held, settings.slot_name, range(settings.slots, settings.threads)):
        threads += 1
    if threads < wanted:
        time.sleep(0.2)  # Files that start together each get a slot before any takes a second.
        last_first = range(settings.slots - 1, -1, -1)
        threads += sum(slots.take(held, settings.slot_name, last_first) for _ in range(wanted - threads))
    return threads


def cost_so_far() -> tuple[float, int]:
    """Return the CPU seconds of all that this process has run, and the MiB of the largest."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round(usage.ru_utime + usage.ru_stime, 1), usage.ru_maxrss // 1024


def run(command: list[str], variables: dict[str, str] | None = None) -> tuple[int, bytes]:
    done = subprocess.run(command, env=variables, stderr=subprocess.PIPE)
    return done.returncode, done.stderr


def scratch(settings: Settings, suffix: str) -> str:
    return os.path.join(settings.work, "tmp", f"compile-{os.getpid()}.{suffix}")


def headers_now(settings: Settings, command: CompilerCommand, source: str) -> set[str] | None:
    """Ask the preprocessor which files `source` includes."""
    listing = scratch(settings, "now.d")
    asking = flags.on_source_alone(command, source).adding("-M", "-o", listing)
    asked = subprocess.run(asking.argv, capture_output=True)
    return compiler_inputs.read_dependency_list(listing) if asked.returncode == 0 else None


def _same_files(these: set[str] | None, those: set[str] | None) -> bool:
    if these is None or those is None:
        return False
    return set(map(os.path.realpath, these - those)) == set(map(os.path.realpath, those - these))
