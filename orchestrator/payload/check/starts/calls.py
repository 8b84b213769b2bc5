"""Which calls of a project's code may be made, and the value of all others."""

from __future__ import annotations

import os
import pathlib
import re
from typing import Any, NoReturn

_VALUE_TYPES = (str, bytes, list, tuple, dict, set, frozenset, re.Pattern, re.Match, type(os.environ))
_PATH_METHODS = (
    "resolve absolute joinpath expanduser as_posix relative_to with_name exists is_dir is_file".split()
)
_WHOLE_MODULES = (
    "posixpath",
    "genericpath",
    "re",
    "packaging.version",
    "distutils.version",
    "torch.torch_version",
)
_FUNCTIONS = {
    "builtins": "str int float bool tuple list dict set len min max sorted enumerate zip map any all __import__",
    "os": "getenv",
    "posix": "getcwd chdir fspath",
    "pathlib": "Path PosixPath PurePath cwd",
    "pathlib._local": "Path PosixPath PurePath cwd",
    "site": "addsitedir",
    "platform": "system machine python_version",
    "importlib": "import_module",
    "importlib.util": "find_spec",
    "importlib.metadata": "version",
}
# These never call what they are given.
_INSPECTING = (getattr, hasattr, setattr, isinstance, issubclass, type(os))


class Undecided(BaseException):
    """The statement depends on something that was not done."""


class _Unknown:
    def _itself(self, *arguments: Any, **options: Any) -> _Unknown:
        return self

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise Undecided

    def __getattr__(self, name: str) -> _Unknown:
        if name.startswith("__") and name not in ("__version__", "__file__", "__path__"):
            raise AttributeError(name)
        return self

    def __mro_entries__(self, bases: Any) -> tuple[()]:
        return ()

    __call__ = __getitem__ = __setitem__ = __add__ = __radd__ = __truediv__ = __or__ = __ror__ = _itself
    __bool__ = __iter__ = __len__ = __contains__ = __str__ = __format__ = _refuse

    def __setattr__(self, name: str, value: Any) -> None:
        pass


UNKNOWN: Any = _Unknown()


def may_be_made(function: Any, arguments: list[Any]) -> bool:
    if any(argument is UNKNOWN for argument in arguments):
        return False
    if any(function is each for each in _INSPECTING):
        return True
    return _is_harmless(function) and all(_is_harmless(each) for each in arguments if callable(each))


def _is_harmless(function: Any) -> bool:
    """Return whether a call only works out a value, or changes where and how Python imports."""
    if function is UNKNOWN:
        return False
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if type(owner) in _VALUE_TYPES:
        return True
    if isinstance(owner, pathlib.PurePath):
        return name in _PATH_METHODS
    module = str(getattr(function, "__module__", ""))
    # setuptools has copies of both version modules.
    module = module.replace("setuptools._distutils", "distutils").rpartition("_vendor.")[2]
    return module in _WHOLE_MODULES or name in _FUNCTIONS.get(module, "").split()
