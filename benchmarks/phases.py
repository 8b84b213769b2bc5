"""Where a build's time goes: before, in and after ninja, which runs the compilers."""

import contextlib
import os
import threading
import time
from pathlib import Path


class Phases:
    """Samples /proc for the ninjas whose environment names `folder`, so nobody else's build counts."""

    def __init__(self, folder):
        self._mark = os.fsencode(folder)
        self._sightings = {}
        self._ended = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self):
        self._begun = time.perf_counter()
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self._seconds = time.perf_counter() - self._begun
        self._ended.set()
        self._sampler.join()

    def _sample(self):
        while not self._ended.wait(0.2):
            for process in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError):
                    if self._is_our_ninja(Path("/proc", process)):
                        self._sightings.setdefault(process, []).append(time.perf_counter() - self._begun)

    def _is_our_ninja(self, process):
        is_ninja = (process / "comm").read_bytes() == b"ninja\n"
        return is_ninja and self._mark in (process / "environ").read_bytes()

    def __str__(self):
        if not self._sightings:
            return "no ninja was seen"
        # The others are `ninja --version`.
        longest = max(self._sightings.values(), key=len)
        first, last = longest[0], longest[-1]
        return (
            f"before ninja {first:.1f} s, in it {last - first:.1f} s, after it {self._seconds - last:.1f} s"
        )
