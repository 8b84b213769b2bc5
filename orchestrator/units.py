"""Durations in seconds and sizes in MiB, read as people and Slurm write them."""

from __future__ import annotations

import math
import re

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_SPAN = rf"({_NUMBER}) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
_CLOCK = r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?"
_MEBIBYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


def parse_duration(text: str) -> int:
    """`2h`, `1h30m`, or any form of Slurm's --time, where `30` is minutes and `1:30` minutes and seconds."""
    text = text.strip().lower()
    if clock := re.fullmatch(_CLOCK, text, re.ASCII):
        days, *fields = clock.groups()
        scales = (3600, 60, 1) if days or fields[2] else (60, 1)
        seconds = int(days or 0) * 86400 + sum(int(n or 0) * scale for n, scale in zip(fields, scales))
    elif re.fullmatch(f"(?:{_SPAN})+", text, re.ASCII):
        seconds = math.ceil(sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_SPAN, text)))
    else:
        raise ValueError(f"{text!r} is not a duration; write it like 90m, 2h or 1:30:00")
    if not seconds:
        raise ValueError("a duration must be longer than zero, like 90m")
    return seconds


def parse_interval(text: str) -> int:
    """A duration that is not Slurm's, so that nothing says what a bare `30` counts."""
    if text.strip().isdigit():
        raise ValueError(f"{text!r} has no unit; write it like 30s, 5m or 90d")
    return parse_duration(text)


def parse_size(text: str) -> int:
    """Units are binary, as in Slurm. A bare number is refused: `64` would be 64 MiB there."""
    size = re.fullmatch(rf"({_NUMBER}) ?([kmgt])(?:i?b)?", text.strip().lower(), re.ASCII)
    if not size or not float(size[1]):
        raise ValueError(f"{text!r} is not a size; write it with a unit, like 64G or 500M")
    return math.ceil(float(size[1]) * _MEBIBYTES[size[2]])


def slurm_time(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return f"{days}-{clock}" if days else clock


def slurm_size(mebibytes: int) -> str:
    return f"{mebibytes // 1024}G" if mebibytes % 1024 == 0 else f"{mebibytes}M"


def elapsed(seconds: float) -> str:
    minutes, rest = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def readable_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def about(seconds: float) -> str:
    """Return a forecast, with no more digits than it deserves."""
    if seconds < 55:
        return f"{max(10, 10 * round(seconds / 10))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{seconds / 3600:.1f} h"
