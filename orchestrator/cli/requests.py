"""From the options of `submit`, `doctor` and `bundle` to a request."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.sources.target import absolute, split_extras

_LABELS = {
    "what": "WHAT",
    "also": "WHAT",
    "config_settings": "-C",
    "build_options": "--build-option",
    "patches": "--patch",
    "editables": "-e",
    "requirements": "-r",
    "extras": "--extra",
    "as_of": "--as-of",
    "entries": "--entry",
    "project": "the project's folder",
}
_SWITCHES = {
    "no_gpu_check": "gpu_check",
    "no_cmake": "cmake",
    "no_fetch": "fetch_toolchains",
    "no_prebuilt": "prebuilt",
    "no_start_check": "start_check",
}


def request_from(options: Mapping[str, Any]) -> Request:
    values = {name: value for name, value in options.items() if name in Request.model_fields}
    for name, value in values.items():
        # Most likely an unset shell variable. The default could be another package, or another env.
        if value == "" or (isinstance(value, (list, tuple)) and "" in value and name != "arch"):
            raise InputError(f"{_label(name)} is empty", fix="Give it a value, or leave it out.")
    values = {name: value for name, value in values.items() if value}
    if isinstance(values.get("what"), (list, tuple)):
        values["what"], *values["also"] = values["what"]
    if "editables" in values:
        values["editables"] = [_folder(text) for text in values["editables"]]
        values.setdefault("what", "")
    count = bool(values.get("what")) + len(values.get("also", ())) + len(values.get("editables", ()))
    has_files = "project" in values or "requirements" in values
    if has_files:
        values.setdefault("what", "")
    if "project" in values:
        values["project"] = project_folder(values["project"])
    for name in ("extras", "skip"):
        if name in values and not has_files:
            raise InputError(f"{_label(name)} is for an install file", fix="Add -r FILE, or leave it out.")
    if "entries" in values and "project" not in values:
        raise InputError("--entry is for a project", fix="Add --project FOLDER, or leave it out.")
    for name in ("ref", "source", "recipe", "patches"):
        if (count > 1 or has_files) and name in values and not (has_files and name == "source"):
            fix = "Submit that package by itself, or give it a recipe file."
            raise InputError(f"{_label(name)} is for one package, and several are named", fix=fix)
    values["set"] = dict(_pair("set", text) for text in options.get("variables") or ())
    settings: dict[str, list[str]] = {}
    for key, value in (_pair("config_settings", text) for text in options.get("config_settings") or ()):
        settings.setdefault(key, []).append(value)
    values["config_settings"] = settings
    values["arch"] = [part for given in values.get("arch", ()) for part in re.split("[,;]", given)]
    values.update({field: False for switch, field in _SWITCHES.items() if options.get(switch)})
    try:
        return Request.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        said = problem["ctx"]["error"] if problem["type"] == "value_error" else problem["msg"].lower()
        raise InputError(f"{_label(name)}: {said}") from None


def _folder(text: str) -> str:
    """Return the absolute path of an editable folder, with its [extras]."""
    if not os.path.isdir(absolute(split_extras(text)[0])):
        raise InputError(f"-e: there is no folder '{text}'", fix="Give the folder of your checkout.")
    return absolute(text)


def project_folder(text: str) -> str:
    if not os.path.isdir(absolute(text)):
        fix = "Clone the project with git, and give its folder."
        if os.path.isfile(absolute(text)):
            fix = "Name an install file with -r, and a bundle with --source."
        raise InputError(f"there is no folder '{text}'", fix=fix, cause="source-not-found")
    return absolute(text)


def _pair(field: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError(
            f"{_label(field)}: '{name}' has no name or no value", fix="Write it like NAME=VALUE."
        )
    return name, value


def _label(field: str) -> str:
    return _LABELS.get(field, f"--{field}")
