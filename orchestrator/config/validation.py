"""Turning a document into a model, with every mistake reported at its file and line."""

from __future__ import annotations

import difflib
import functools
import re
import typing
import warnings
from collections.abc import Mapping
from typing import Any, Callable, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.config.document import Document, KeyPath
from orchestrator.errors import InputError, InputWarning
from orchestrator.text import did_you_mean, printable

M = TypeVar("M", bound=BaseModel)

_SHOWN = 20
# Keys that hpcbuild 0.1.0 lacked. A file that it read must not be refused now for a stray key like one of these.
_NEWER_KEYS = frozenset(
    "as_of binds containers cpu_time default_image entries images imports module nodes start_check switches".split()
)
# Fields that the loader fills in, and no file may set.
_LOADERS_KEYS = ("origin", "staff_limits")
_EXPECTED = {
    "model_type": "indented `key: value` lines",
    "dict_type": "indented `key: value` lines",
    "string_type": "one piece of text (quote it if it holds ': ')",
    "bool_": "yes or no",
    "int_": "a whole number",
    "float_": "a number",
}


def validate(model: type[M], document: Document, **filled_in: Any) -> M:
    """`filled_in` holds the fields that the loader knows and the file does not say."""
    for key in _LOADERS_KEYS:
        if key in document.values:
            raise InputError(f"{document.place((key,))}: unknown key '{key}'.", fix="Remove it.")
    values = _without_known_nulls(
        model, document.values, (), functools.partial(_warn_if_stray, model, document)
    )
    try:
        return model.model_validate({**values, **filled_in})
    except ValidationError as error:
        problems = sorted((document.place(p["loc"]), _describe(model, p)) for p in error.errors()[:_SHOWN])
        lines = [f"{place}: {_shortened(printable(text, keep=''))}" for place, text in problems]
        if error.error_count() > _SHOWN:
            lines.append(f"and {error.error_count() - _SHOWN} more")
        raise InputError("\n".join(lines)) from None


def _shortened(text: str) -> str:
    return text if len(text) < 500 else f"{text[:250]} ... {text[-200:]}"


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def _without_known_nulls(
    annotation: Any, value: Any, path: KeyPath, is_stray: Callable[[KeyPath], bool]
) -> Any:
    """Drop null values. One under a key that its model lacks stays for validation to name, unless `is_stray`."""
    model = nested_model(annotation)
    if model is None or not isinstance(value, (dict, list)):
        return without_nulls(value)
    if isinstance(value, list):
        return [
            _without_known_nulls(model, item, (*path, index), is_stray) for index, item in enumerate(value)
        ]
    kept = {}
    for key, item in value.items():
        if _is_table(annotation):
            inner: Any = model
        elif key in model.model_fields:
            inner = model.model_fields[key].annotation
        else:
            if item is not None or not is_stray((*path, key)):
                kept[key] = item
            continue
        if item is not None:
            kept[key] = _without_known_nulls(inner, item, (*path, key), is_stray)
    return kept


def _warn_if_stray(model: type[BaseModel], document: Document, path: KeyPath) -> bool:
    """Return whether an unknown key with no value resembles no key of the file, so that it cannot mean a removal."""
    key = str(path[-1])
    if difflib.get_close_matches(key, set(_all_keys(model)) - _NEWER_KEYS, cutoff=0.75):
        return False
    message = f"{document.place(path)}: unknown key '{_shortened(printable(key, keep=''))}' has no effect. Remove it."
    warnings.warn(InputWarning(message), stacklevel=1)
    return True


def _all_keys(model: type[BaseModel]) -> list[str]:
    nested = filter(None, (nested_model(field.annotation) for field in model.model_fields.values()))
    return [*public_keys(model), *(key for inner in nested for key in _all_keys(inner))]


def _is_table(annotation: Any) -> bool:
    """Return whether the keys are the user's own names, as in Optional[dict[str, Queue]]."""
    return typing.get_origin(annotation) is dict or any(map(_is_table, typing.get_args(annotation)))


def _describe(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    path, kind = tuple(part for part in problem["loc"] if part != "[key]"), problem["type"]
    key = ".".join(part for part in path if isinstance(part, str))
    if kind == "extra_forbidden":
        return f"unknown key '{key}'. {did_you_mean(path[-1], public_keys(_model_at(model, path[:-1])))}"
    if kind == "missing":
        return f"the key '{key}' is missing. Add it."
    if kind == "literal_error":
        choices = re.findall("'(.*?)'", problem["ctx"]["expected"])
        return f"{key}: {problem['input']!r} is not allowed. {did_you_mean(str(problem['input']), choices)}"
    if kind == "value_error":
        return f"{key}: {problem['ctx']['error']}" if key else str(problem["ctx"]["error"])
    expected = next((text for start, text in _EXPECTED.items() if kind.startswith(start)), None)
    return f"{key}: expected {expected}" if expected else f"{key}: {problem['msg'].lower()}"


def public_keys(model: type[BaseModel]) -> list[str]:
    return [name for name in model.model_fields if name not in _LOADERS_KEYS]


def nested_model(annotation: Any) -> type[BaseModel] | None:
    """The model inside an annotation such as Optional[dict[str, Queue]]."""
    if typing.get_origin(annotation) is None and isinstance(annotation, type):
        return annotation if issubclass(annotation, BaseModel) else None
    return next(filter(None, map(nested_model, typing.get_args(annotation))), None)


def _model_at(model: type[BaseModel], path: KeyPath) -> type[BaseModel]:
    for part in path:
        if isinstance(part, str) and part in model.model_fields:
            model = nested_model(model.model_fields[part].annotation) or model
    return model
