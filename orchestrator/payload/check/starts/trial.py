"""Running one entry point without its work, and noting each failure that a real start would have too."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import sys
import types
from typing import Any, Iterator

from ...records.starts import EntryPoint, Failure, Start
from . import calls, torchscript
from .calls import UNKNOWN, Undecided
from .finding import Importer
from .judging import Judge
from .rewriting import Statement

_MOST_CALLS_AND_ITEMS = 20_000
_ITERABLE: Any = (
    list,
    tuple,
    dict,
    set,
    frozenset,
    str,
    map,
    zip,
    enumerate,
    type({}.keys()),
    type({}.items()),
)
_MOST_FAILURES = 20


class _Abandoned(Undecided):
    """It is not known whether the `try` around the statement would catch anything."""


class Trial:
    """Rewritten code knows it as `__proof__`."""

    unknown = UNKNOWN
    Undecided = Undecided

    def __init__(self, entry: EntryPoint, importer: Importer, judge: Judge) -> None:
        self._entry, self._importer, self._judge = entry, importer, judge
        self._failures: list[Failure] = []
        self._guards = 0
        self._budget = _MOST_CALLS_AND_ITEMS

    def run(self) -> Start:
        entry, importer = self._entry, self._importer
        file = os.path.join(importer.project, entry.script)
        vars(builtins)["__proof__"] = self
        is_package = bool(entry.module) and os.path.basename(file) == "__init__.py"
        package = entry.module
        if not is_package and os.path.basename(file) != "__main__.py":
            package = package.rpartition(".")[0]
        script = sys.modules["__main__"] = types.ModuleType("__main__")
        script.__file__, script.__package__ = file, package or None
        with importer.as_for(entry):
            if package:
                with _Step(self, Statement(file, 1, module=package), {}):
                    importlib.import_module(package)
            if not is_package:
                with _Step(self, Statement(file, 1, refuses=True), {}):
                    exec(importer.rewritten(file, is_script=True).code, vars(script))
        return Start(entry, self._failures[:_MOST_FAILURES], importer.added_folders, self._judge.untried)

    def step(self, statement: Any) -> _Step:
        statement = Statement(*statement)
        return _Step(self, statement, {} if statement.in_function else sys._getframe(1).f_locals)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Within a `try`, a failure is raised, for the project's own handlers to decide."""
        self._guards += 1
        try:
            yield
        finally:
            self._guards -= 1

    def known(self, value: Any) -> Any:
        if value is UNKNOWN:
            raise Undecided
        return value

    def items(self, values: Any) -> Iterator[Any]:
        if not isinstance(values, _ITERABLE):
            raise Undecided
        for value in values:
            self._spend()
            yield value

    def callee(self, function: Any) -> Any:
        if torchscript.is_script(function):
            return torchscript.compiler(self._importer)
        if torchscript.is_marker(function):
            return function

        def call(*arguments: Any, **options: Any) -> Any:
            if function is sys.exit or type(function).__name__ == "Quitter":
                raise SystemExit
            if _is_exception(function):
                return function(*[each for each in arguments if each is not UNKNOWN])
            edits_path = getattr(function, "__self__", None) is sys.path
            if calls.may_be_made(function, [*arguments, *options.values()]):
                if edits_path and arguments and isinstance(arguments[-1], str):
                    self._importer.adopt(arguments[-1])
                return function(*arguments, **options)
            if edits_path:
                self._judge.is_path_known = False
            own = self._importer.with_body(function)
            if own is None:
                return UNKNOWN
            self._spend()
            try:
                return own(*arguments, **options)
            except Undecided:
                return UNKNOWN

        return call

    def decorator(self, function: Any) -> Any:
        """Only TorchScript's is applied, since some run the function at once."""
        return torchscript.compiler(self._importer) if torchscript.is_script(function) else UNKNOWN

    def class_decorator(self, function: Any) -> Any:
        """The class stays, so that others can derive from it."""
        return self.decorator(function) if torchscript.is_script(function) else lambda kind: kind

    def holder(self, value: Any) -> Any:
        """Return what takes an assignment to one of the value's attributes."""
        module = sys.modules.get(value.__module__) if isinstance(value, type) else value
        if not isinstance(module, types.ModuleType) or module.__name__ == "__main__":
            return value
        return value if vars(module).get("__loader__") is self._importer else _OfAnotherPackage(value)

    def _spend(self) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise Undecided

    def before(self, statement: Statement) -> None:
        if statement.module:
            self._importer.wanted = None if self._guards else statement
            self._judge.before_import(statement)

    def after(self, statement: Statement, error: BaseException, names: dict[str, Any]) -> bool:
        """Return whether to go on with the next statement."""
        failure = None
        if not isinstance(error, Undecided):
            self._importer.note_broken(error)
            failure = self._judge.failure(statement, error)
        if failure and self._guards:
            return False
        if failure and not any(
            each.place == failure.place and each.error == failure.error for each in self._failures
        ):
            self._failures.append(failure)
        if statement.in_function:
            raise Undecided from None
        if statement.in_try and type(error) is not Undecided:
            raise _Abandoned from None
        for name in statement.binds:
            if name not in names or not isinstance(names[name], types.ModuleType):
                names[name] = UNKNOWN
        return True


class _OfAnotherPackage:
    """Its code runs for real, so what it has, such as `sys.stdout`, is never replaced by an unknown value."""

    def __init__(self, holder: Any) -> None:
        vars(self)["holder"] = holder

    def __setattr__(self, name: str, value: Any) -> None:
        holder = vars(self)["holder"]
        if value is not UNKNOWN or not hasattr(holder, name):
            setattr(holder, name, value)


def _is_exception(function: Any) -> bool:
    return (
        isinstance(function, type)
        and issubclass(function, BaseException)
        and function.__module__ == "builtins"
    )


class _Step:
    def __init__(self, trial: Trial, statement: Statement, names: dict[str, Any]) -> None:
        self._trial, self._statement, self._names = trial, statement, names

    def __enter__(self) -> None:
        self._trial.before(self._statement)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        return error is not None and self._trial.after(self._statement, error, self._names)
