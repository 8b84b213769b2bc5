"""The check's own process. It imports torch once, and then forks for each test.

Each library is loaded apart from the others: a package may have a CPU and a CUDA build of one library, which
cannot be in one process.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import json
import os
import runpy
import sys
import tempfile
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Callable, Dict, List, Optional

from ..base import typed_json
from ..base.failure import StepError, summary_of
from . import driver, importing, launches
from .startup import StagedEnv, Subject, read_staged_env

_AT_ONCE = 4


@dataclass
class Results:
    gpu: Optional[str] = None
    arch: Optional[int] = None
    imported: List[str] = field(default_factory=list)
    strays: Dict[str, Dict[str, str]] = field(default_factory=dict)
    """For each package, the error of each module that is in its wheel by mistake."""
    gpu_code_loaded: List[str] = field(default_factory=list)
    cause: Optional[str] = None
    """Set, with `message`, if a test failed."""
    message: str = ""
    output: str = ""
    """What the test that failed printed, or else what the recipes' scripts did."""


class _Fork:
    """A test that runs in a child process. Its result comes back as JSON."""

    def __init__(self, what: str, test: Callable[[], object]) -> None:
        self._what = what
        self._result, self._output = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._status: int | None = None
        self._result_text = self._output_text = ""
        sys.stdout.flush()
        self._pid = os.fork()
        if self._pid == 0:
            self._run(test)

    def _run(self, test: Callable[[], object]) -> None:
        status = 1
        try:
            for stream in (1, 2):
                os.dup2(self._output.fileno(), stream)
            os.write(self._result.fileno(), json.dumps({"value": test()}).encode())
            status = 0
        except StepError as error:
            os.write(self._result.fileno(), json.dumps({"error": [error.cause, error.message]}).encode())
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    def passed(self) -> bool:
        if self._status is None:
            self._status = os.waitpid(self._pid, 0)[1]
            self._result_text, self._output_text = _take_text(self._result), _take_text(self._output)
        return self._status == 0

    def output(self) -> str:
        self.passed()
        return self._output_text

    def value(self) -> Any:
        """Return what the test returned, or raise its failure."""
        has_passed = self.passed()
        result = json.loads(self._result_text or "{}")
        if has_passed:
            return result["value"]
        summary = summary_of(self.output()) or f"it ended with wait status {self._status}"
        raise _TestFailedError(
            *result.get("error", ["check-failed", f"{self._what} failed: {summary}"]), self.output()
        )


def _take_text(file: IO[bytes]) -> str:
    """Read the file and close it. A lock can have more packages than a process may have open files."""
    with file:
        file.seek(0)
        return file.read().decode(errors="replace")


class _TestFailedError(Exception):
    """Its arguments are the cause, a message and what the test printed."""


def main(arguments: list[str]) -> int:
    folder = Path(arguments[1])
    env, results = read_staged_env(folder), Results()
    del sys.argv[1:]  # Some packages parse the command line when they are imported.
    try:
        _exercise(env, folder, results)
    except _TestFailedError as failure:
        results.cause, results.message, results.output = failure.args
    typed_json.write(folder / "results.json", results)
    sys.stdout.flush()
    os._exit(0)  # torch takes most of a second to unload.


def _exercise(env: StagedEnv, folder: Path, results: Results) -> None:
    subjects = env.subjects
    on_gpu = _Fork("loading the GPU code", lambda: _load_gpu_code(subjects)) if env.on_gpu else None
    if any(subject.uses_torch for subject in subjects):
        importlib.import_module("torch")
    if on_gpu:
        results.gpu, results.arch, results.gpu_code_loaded = on_gpu.value()
    imports: list[_Fork] = []
    for each in subjects:
        if len(imports) >= _AT_ONCE:  # An import can take a gigabyte, and this may be a login node.
            imports[-_AT_ONCE].passed()
        imports.append(
            _Fork(f"importing {each.name}", functools.partial(importing.import_package, env, each))
        )
    scripts = [
        _Fork(f"the recipe's check of {each.name}", functools.partial(_run_script, env, folder, each.script))
        for each in subjects
        if each.script and env.on_gpu
    ]
    for subject, package_import in zip(subjects, imports):
        _load_libraries(env, subject)
        strays = package_import.value()
        if _import_extensions(env, subject) and strays is not None:
            results.strays[subject.name] = strays
            if subject.modules or subject.extensions:
                results.imported.append(subject.name)
    for script in scripts:
        script.value()
        results.output += script.output()


def _load_gpu_code(subjects: list[Subject]) -> tuple[str, int, list[str]]:
    gpu = driver.NodeGpu()
    loaded = [each.name for each in subjects if gpu.load_code(each.name, list(map(Path, each.libraries)))]
    return gpu.name, gpu.arch, loaded


def _load_libraries(env: StagedEnv, subject: Subject) -> None:
    """Load each library with all its symbols resolved. Packages often swallow a failure to do so."""
    libraries = [library for library in subject.libraries if not library.endswith(".fatbin")]
    for first in range(0, len(libraries), _AT_ONCE):
        batch = libraries[first : first + _AT_ONCE]
        forks = [
            _Fork(f"loading {os.path.basename(path)}", functools.partial(_load, path, None)) for path in batch
        ]
        for library, alone in zip(batch, forks):
            # A prebuilt wheel comes with no toolkit from which to make a stub.
            if not (alone.passed() or env.on_gpu) and "libcuda.so.1: cannot open" in alone.output():
                continue
            # A library may rely on a sibling that the package loads first.
            if not alone.passed() and not _Fork("", functools.partial(_load, library, subject)).passed():
                alone.value()


def _load(library: str, after: Subject | None) -> None:
    if after:
        importing.import_python_modules(after)
    ctypes.CDLL(library)


def _import_extensions(env: StagedEnv, subject: Subject) -> bool:
    """Import each top-level extension module. Return False if one needs a GPU, and there is none here."""
    imported = []
    for name in subject.extensions:
        test = functools.partial(importing.import_extension, env, subject, name)
        attempt = _Fork(f"importing {name}", functools.partial(test, after_the_package=False))
        if not attempt.passed():
            attempt = _Fork(f"importing {name}", functools.partial(test, after_the_package=True))
        imported.append(attempt.value())
    return all(imported)


def _run_script(env: StagedEnv, folder: Path, script: str) -> None:
    if env.cupti:
        launches.watch(env.cupti, str(folder / "launches"))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
