"""Whether an error in a project's rewritten code is one that a real start would have too."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Callable, Iterator

from ...base import environment
from ...records.starts import Failure, Question, words_of
from ..importing import lacks_gpu
from . import offline, torchscript
from .finding import Importer
from .rewriting import Statement

_NO_NAME = re.compile(
    r"cannot import name '(?P<name>\w+)' from (?:partially initialized module )?'(?P<module>[\w.]+)'"
)
_NO_ATTRIBUTE = re.compile(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'")
_REMOVED_FROM_NUMPY = re.compile(r"`np\.(\w+)` was removed")
_TYPING_OF_A_NEWER_PYTHON = re.compile(
    r"'type' object is not subscriptable|unsupported operand type\(s\) for \|: 'type'"
)
_LONGEST_OUTPUT = 6000


class Judge:
    """It serves one entry point. The process's output goes to a file, which it reads."""

    def __init__(self, question: Question, importer: Importer, announce: Callable[[Failure], None]) -> None:
        self.is_path_known = True
        self.untried: list[str] = []
        """The imports that need a build, a GPU or a network."""
        self._question, self._importer, self._announce = question, importer, announce
        self._output_start = 0

    def before_import(self, statement: Statement) -> None:
        if statement.module not in sys.modules:
            self._output_start = os.lseek(2, 0, os.SEEK_CUR)
            self._announce(Failure(statement.module, statement.name, self._place(statement), error=""))

    def failure(self, statement: Statement, error: BaseException) -> Failure | None:
        """Return the failure, which the error keeps on its way through the project's own handlers."""
        for cause in _chain(error):
            known: Failure | None = vars(cause).get("failure")
            is_given_up = isinstance(error, SystemExit) or _is_raised_here(error, self._importer)
            if known and (cause is error or is_given_up):
                return known
        if not self._is_certain(statement, error):
            return None
        lacks = _what_lacks(error)
        needs_gpu = isinstance(error, Exception) and not self._question.on_gpu and lacks_gpu(error)
        needs_network = any(offline.REFUSAL in str(cause) for cause in _chain(error))
        needs_build = any(self._may_yet_come(_what_lacks(cause)) for cause in _chain(error))
        if needs_gpu or needs_network or needs_build:
            self.untried = sorted({*self.untried, statement.module or lacks})
            return None
        file = torchscript.unscriptable_file(error)
        unscriptable = "" if self._importer.is_own(file) else _owner(file)
        failure = Failure(
            module=statement.module,
            name=statement.name,
            place=self._place(statement),
            error=" ".join(f"{type(error).__name__}: {_message(error)}".split())[:300],
            lacks=lacks,
            output=self._output(error),
            owner=unscriptable or _owner(_file_of(lacks.rpartition(".")[0])),
            packages=[] if unscriptable else _packages(error),
        )
        vars(error)["failure"] = failure
        return failure

    def _is_certain(self, statement: Statement, error: BaseException) -> bool:
        if statement.module or isinstance(error, ImportError) or torchscript.unscriptable_file(error):
            return True
        if statement.in_function or isinstance(error, SystemExit):
            return False
        if statement.refuses:
            return isinstance(error, (SyntaxError, OSError)) or _is_raised_here(error, self._importer)
        if isinstance(error, TypeError):
            return bool(_TYPING_OF_A_NEWER_PYTHON.match(str(error)))
        module, _, name = _what_lacks(error).rpartition(".")
        names = getattr(sys.modules.get(module), "__dict__", None)
        if names is None or names.get("__loader__") is self._importer:
            return False
        # A call that was not made might have imported the submodule.
        return not PathFinder.find_spec(name, list(names.get("__path__", ())))

    def _may_yet_come(self, lacks: str) -> bool:
        """Return whether a build may bring the module, or a folder on the path that could not be worked out."""
        if not lacks:
            return False
        module, _, name = lacks.rpartition(".")
        file = _file_of(module)
        if file and not self._importer.is_own(file):
            return False
        if self._question.unbuilt and words_of(name) <= set(self._question.unbuilt):
            return True
        if self.is_path_known or module:
            return False
        return any(
            name in folders or f"{name}.py" in files for _, folders, files in os.walk(self._importer.project)
        )

    def _place(self, statement: Statement) -> str:
        return f"{os.path.relpath(statement.file, self._importer.project)}:{statement.line}"

    def _output(self, error: BaseException) -> str:
        sys.stderr.flush()
        lines = [os.pread(2, _LONGEST_OUTPUT // 2, self._output_start).decode(errors="replace")]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_theirs(frame.filename)]
        lines += traceback.StackSummary.from_list(frames[-8:]).format()
        lines += traceback.format_exception_only(type(error), error)
        return "".join(lines)[-_LONGEST_OUTPUT:]


def _message(error: BaseException) -> str:
    """Return what the error says, or else its line, since an `assert` often says nothing."""
    frames = traceback.extract_tb(error.__traceback__)
    if str(error) or not frames or not isinstance(error, AssertionError):
        return str(error)
    return frames[-1].line or ""


def _packages(error: BaseException) -> list[str]:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    library = getattr(error, "path", None)
    if str(library).endswith(".so"):
        files.append(str(library))
    return list(dict.fromkeys(filter(None, map(_owner, dict.fromkeys(files)))))


def _file_of(module: str) -> str:
    return str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or "")


def _is_theirs(file: str) -> bool:
    return os.path.isabs(file) and not file.startswith(os.path.dirname(__file__))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _is_raised_here(error: BaseException, importer: Importer) -> bool:
    """Return whether a `raise` or an `assert` of the project's made the error."""
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or not importer.is_own(frames[-1].filename):
        return False
    return isinstance(error, AssertionError) or bool(re.search(r"\braise\b", frames[-1].line or ""))


def _what_lacks(error: BaseException) -> str:
    """Return the module or the name that is not there, in full. Empty if the error is of another kind."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return error.name
    if not isinstance(error, (ImportError, AttributeError)):
        return ""
    match = _NO_NAME.search(str(error)) or _NO_ATTRIBUTE.search(str(error))
    if match:
        return f"{match['module']}.{match['name']}"
    match = _REMOVED_FROM_NUMPY.search(str(error))
    return f"numpy.{match[1]}" if match else ""


@functools.lru_cache(maxsize=None)
def _record(metadata: str) -> str:
    record = Path(metadata, "RECORD")
    return "\n" + record.read_text(errors="replace") if record.is_file() else ""


def _owner(file: str) -> str:
    """Return the name of the package that lists the file."""
    site, mark, inner = file.rpartition("/site-packages/")
    for name, (_, metadata) in environment.distributions(site + mark).items() if mark else ():
        if f"\n{inner}," in _record(metadata):
            return name
    return ""
