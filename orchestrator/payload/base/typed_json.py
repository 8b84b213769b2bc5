"""Typed records: dataclasses that are stored as JSON, and checked against their annotations when read.

Old Pythons evaluate these annotations, so records spell them `List[str]` and `Optional[int]`.
"""

from __future__ import annotations

import dataclasses
import functools
import typing
from pathlib import Path
from typing import Any, Callable, TypeVar

from . import files

T = TypeVar("T")
_Loader = Callable[[Any], Any]


def load(kind: type[T], value: object) -> T:
    """Return `value` as a `kind`. Unknown keys are ignored; a missing or wrong field raises ValueError."""
    try:
        return typing.cast(T, _loader(typing.cast(Any, kind))(value))
    except TypeError as error:
        raise ValueError(str(error)) from None


def dump(record: Any) -> dict[str, Any]:
    """Return what `dataclasses.asdict` does, which copies each of a record's many strings slowly."""
    return {each.name: _dumped(getattr(record, each.name)) for each in dataclasses.fields(record)}


def _dumped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: each if type(each) is str else _dumped(each) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [each if type(each) is str else _dumped(each) for each in value]
    return dump(value) if dataclasses.is_dataclass(value) else value


def read(path: Path, kind: type[T]) -> T | None:
    """Return the record in the file, or None if there is no such file."""
    values = files.read_json(path)
    if values is None:
        return None
    try:
        return load(kind, values)
    except ValueError:
        raise files.DamagedFileError(path, "is damaged (a field is missing or wrong)") from None


def read_if_sound(path: Path, kind: type[T]) -> T | None:
    """Like `read`, for records that can be made again: a damaged one counts as missing."""
    try:
        return read(path, kind)
    except files.DamagedFileError:
        return None


def write(path: Path, record: Any) -> None:
    files.write_json(path, dump(record))


def _checked(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__}, not {value!r}")
    return value


@functools.lru_cache(maxsize=None)
def _loader(kind: Any) -> _Loader:
    if dataclasses.is_dataclass(kind):
        return _dataclass_loader(kind)
    container = getattr(kind, "__origin__", None)
    if container is typing.Union:
        present = _loader(kind.__args__[0])
        return lambda value: None if value is None else present(value)
    if container is list:
        item = _loader(kind.__args__[0])
        return lambda value: [item(each) for each in _checked(value, list)]
    if container is dict:
        item = _loader(kind.__args__[1])
        return lambda value: {name: item(each) for name, each in _checked(value, dict).items()}
    if kind is object:
        return lambda value: value
    if kind is float:
        return lambda value: _checked(value, float, int)
    if issubclass(kind, tuple):  # A named tuple of text, which JSON holds as a list.
        return lambda value: kind(*(_checked(each, str) for each in _checked(value, list)))
    return lambda value: _checked(value, kind)


def _dataclass_loader(kind: Any) -> _Loader:
    fields = {name: _loader(hint) for name, hint in typing.get_type_hints(kind).items()}

    def load_fields(value: Any) -> Any:
        given = _checked(value, dict)
        return kind(**{name: fields[name](given[name]) for name in given if name in fields})

    return load_fields
