"""From the options of `submit`, `doctor` and `bundle` to a request."""

from __future__ import annotations

import re
from typing import Any

from pydantic import ValidationError

from orchestrator.config.request import Request
from orchestrator.errors import InputError

_SWITCHES = {"no_gpu_check": "gpu_check", "no_cmake": "cmake", "no_fetch": "fetch_toolchains"}


def request_from(options: dict[str, Any]) -> Request:
    for name in Request.model_fields:
        # Most likely an unset shell variable. The default could be another package, or another env.
        if options.get(name) == "":
            raise InputError(f"{_label(name)} is empty", fix="Give it a value, or leave it out.")
    values = {name: value for name, value in options.items() if name in Request.model_fields and value}
    values["arch"] = [part for given in values.get("arch", ()) for part in re.split("[,;]", given)]
    values.update({field: False for switch, field in _SWITCHES.items() if options.get(switch)})
    try:
        return Request.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        said = problem["ctx"]["error"] if problem["type"] == "value_error" else problem["msg"].lower()
        raise InputError(f"{_label(name)}: {said}") from None


def _label(field: str) -> str:
    return "WHAT" if field == "what" else f"--{field}"
