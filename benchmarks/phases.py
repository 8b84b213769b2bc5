"""Where a build's time goes: before, in and after the compiles of its files."""

import contextlib
import os
import threading
import time
from pathlib import Path

from benchmarks.bench import cpu_seconds


class Phases:
    """Samples /proc for the compilers whose environment names `folder`, so nobody else's build counts."""

    def __init__(self, folder):
        self._mark = os.fsencode(folder)
        self._sightings = []
        self._ended = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self):
        self._cpu_before = cpu_seconds()
        self._begun = time.perf_counter()
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self._seconds = time.perf_counter() - self._begun
        self._ended.set()
        self._sampler.join()
        self.cpu = cpu_seconds() - self._cpu_before

    def _sample(self):
        while not self._ended.wait(0.2):
            for process in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    if self._is_our_compiler(Path("/proc", process)):
                        self._sightings.append(time.perf_counter() - self._begun)

    def _is_our_compiler(self, process):
        command = (process / "cmdline").read_bytes()
        # setuptools puts objects below build/temp.PLATFORM.
        is_compiler = b"\0-c\0" in command and b"/temp." in command
        return is_compiler and self._mark in (process / "environ").read_bytes()

    def __str__(self):
        if not self._sightings:
            return f"{self.cpu:.1f} CPU s"
        first, last = self._sightings[0], self._sightings[-1]
        wall = f"before the compiles {first:.1f} s, in them {last - first:.1f} s"
        return f"{self.cpu:.1f} CPU s; {wall}, after them {self._seconds - last:.1f} s"
