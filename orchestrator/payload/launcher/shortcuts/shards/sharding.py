"""Compiling a file's shards on idle cores, in a race with the compile of the whole file.

The whole file goes on meanwhile, so no time is lost if the shards are slower, fail or are refused.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from ... import flags, linking
from ...slots import IdleSlots
from .. import nvcc_steps
from ..lean import preprocessed
from ..nvcc_steps import Replay
from .guards import Guard, Shard
from .instantiations import Instantiations

# Each shard parses the headers again, so fewer than this many at once would gain too little.
_FEWEST_SHARDS = 3
# With these, an object is not all that a compile makes, or holds no machine code yet.
_UNSUITED_OPTION = re.compile(r"-flto|-dlto|--coverage|-fprofile|-ftest-coverage|-gsplit-dwarf")
_PAUSE = 0.1


class _GivenUpError(Exception):
    """The file is left to the whole compile. The message says why, if the user could want to know."""


class Race:
    """One file, compiled whole and, where that may be faster, in shards."""

    def __init__(self, whole: Replay, command: list[str], cxx: str, folder: str, idle: IdleSlots) -> None:
        self._whole = whole
        self._command = command
        self._cxx = cxx
        self._folder = folder
        self._idle = idle
        self._is_over = threading.Event()
        self._replays: list[Replay] = []
        self.is_sharded = False
        """Whether the shards won."""
        self.objection = ""
        """Why the shards were refused, if they were."""

    def run(self, workers: int) -> bool:
        """Compile the file one way or the other, and return whether that succeeded."""
        if not self._may_gain():
            return self._whole.run(workers)
        with ThreadPoolExecutor(1) as pool:
            sharding = pool.submit(self._try_shards)
            try:
                is_compiled = self._whole.run(workers)
            finally:
                self._stop_shards()
        joined = sharding.result()
        if joined and not is_compiled:
            shutil.move(joined, str(flags.output(self._command)))
            self.is_sharded = True
        return is_compiled or self.is_sharded

    @property
    def messages(self) -> bytes:
        """What the winner's steps printed."""
        replays = self._replays if self.is_sharded else [self._whole]
        return b"".join(dict.fromkeys(replay.messages for replay in replays))

    def _may_gain(self) -> bool:
        if flags.is_relocatable(self._command) or any(map(_UNSUITED_OPTION.search, self._command)):
            return False
        return self._idle.total > _FEWEST_SHARDS

    def _stop_shards(self) -> None:
        self._is_over.set()
        for replay in self._replays:
            replay.stop()

    def _pause(self, seconds: float = _PAUSE) -> None:
        if self._is_over.wait(seconds):
            raise _GivenUpError

    def _try_shards(self) -> str | None:
        """Return the object that the shards make, after stopping the whole compile. None if they make none."""
        try:
            joined = self._compile_shards()
        except (_GivenUpError, OSError) as error:
            self.objection = str(error)
            return None
        self._whole.stop()
        return joined

    def _compile_shards(self) -> str:
        texts = self._texts()
        guard = Guard(linking.binutil(self._cxx, "objdump"))
        # Without its instantiations, the file shows what each shard would repeat, and how long that takes.
        started = time.monotonic()
        _refuse_for(guard.objections(self._compile(None, texts, range(0))))
        self._pause(time.monotonic() - started)
        self._wait_for_cores()

        instantiations = len(texts[0].statements)
        count = min(instantiations, self._idle.total)
        with ThreadPoolExecutor(count) as pool:
            # Neighbours in the list tend to cost alike, so they go to different shards.
            running = [
                pool.submit(self._compile, number, texts, range(number, instantiations, count))
                for number in range(count)
            ]
            try:
                for finished in as_completed(running):
                    _refuse_for(guard.objections(finished.result()))
            finally:
                self._stop_shards()
        return self._joined([each.result().object_file for each in running])

    def _texts(self) -> list[Instantiations]:
        """Return what the whole compile has preprocessed for the host and for each architecture."""
        while not self._whole.is_preprocessed or self._idle.available() < _FEWEST_SHARDS:
            self._pause()
        first, *others = self._whole.plan.preprocessed
        texts = [Instantiations(preprocessed.read(first))]
        if len(texts[0].statements) < _FEWEST_SHARDS:
            raise _GivenUpError
        texts += [Instantiations(preprocessed.read(path)) for path in others]
        if any(text.statements != texts[0].statements for text in texts):
            raise _GivenUpError("its instantiations differ between the host and a GPU")
        return texts

    def _wait_for_cores(self) -> None:
        while self._idle.available() < _FEWEST_SHARDS:
            self._pause()

    def _compile(self, number: int | None, texts: list[Instantiations], kept: range) -> Shard:
        """Wait for an idle core, and compile the shard that has the instantiations in `kept`."""
        folder = os.path.join(self._folder, f"shard-{number}")
        os.mkdir(folder)
        object_file = os.path.join(folder, "shard.o")
        with contextlib.ExitStack() as held:
            while not self._idle.take_one(held):
                self._pause()
            plan = nvcc_steps.plan(flags.with_output(self._command, object_file), folder)
            if plan is None:
                raise _GivenUpError
            for path, text in zip(plan.preprocessed, texts):
                preprocessed.write(path, text.text_with(kept))
            # With the same module id, a private kernel has the same name in every shard.
            replay = Replay(plan.without_preprocessing(), self._whole.module_id, None, self._idle)
            self._replays.append(replay)
            self._pause(0)
            if not replay.run(workers=1):
                self._pause(0)
                raise _GivenUpError("a shard does not compile")
        return Shard(number, object_file, plan.ptx_files)

    def _joined(self, objects: list[str]) -> str:
        joined = os.path.join(self._folder, "shards.o")
        command = [linking.binutil(self._cxx, "ld"), "-r", "-o", joined, *objects]
        if subprocess.run(command, capture_output=True).returncode:
            raise _GivenUpError("its shards do not link")
        return joined


def _refuse_for(objections: list[str]) -> None:
    if objections:
        raise _GivenUpError(objections[0])
