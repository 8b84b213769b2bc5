"""When an entry fires."""

from __future__ import annotations

import itertools
import os
import re
import zlib
from collections.abc import Iterable
from datetime import datetime, timezone, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from orchestrator.errors import InputError

DEFAULT = "daily"
_FIELD = re.compile(r"(?:[0-9]{1,2}(?![0-9])|[a-z]{3}|[*,/-])+")
_EXAMPLE = "Give hourly, daily, weekly or five cron fields in quotes, such as '30 4 * * mon-fri'."
_ANY_DAY = datetime(2001, 1, 1, tzinfo=timezone.utc)


def expression(when: str, user: int | None = None) -> str:
    """The five fields for `--when`, in a form that cron and Slurm read alike."""
    # A whole cluster's users must not all start on the hour.
    spread = zlib.crc32(str(os.getuid() if user is None else user).encode())
    minute, hour, weekday = spread % 60, 3 + spread // 60 % 4, spread // 240 % 7
    named = {
        "hourly": f"{minute} * * * *",
        "daily": f"{minute} {hour} * * *",
        "weekly": f"{minute} {hour} * * {weekday}",
    }
    return named.get(when.strip().lower().removeprefix("@")) or _portable(when)


def _portable(when: str) -> str:
    """Slurm has no `mon-fri` and counts steps from other origins than cron, so spell the numbers out."""
    fields = when.lower().split()
    if len(fields) != 5 or not all(map(_FIELD.fullmatch, fields)):
        raise InputError(f"--when {when!r} is not a cron expression", fix=_EXAMPLE)
    try:
        parsed = CronSim(" ".join(fields), _ANY_DAY)
    except CronSimError as error:
        raise InputError(f"--when {when!r}: {str(error).lower()}", fix=_EXAMPLE) from None
    days = (fields[2], fields[4])
    if "*" not in days and any(field.startswith("*") for field in days):
        raise InputError(
            f"--when {when!r} limits both the day of the month and the weekday, one of them by a step, "
            "which cron and Slurm read differently",
            fix="Make one of the two a plain *.",
        )
    weekdays = {day % 7 for day in parsed.weekdays if isinstance(day, int)}
    values = (parsed.minutes, parsed.hours, parsed.days, parsed.months, weekdays)
    spelt = [field if field == "*" else _ranges(numbers) for field, numbers in zip(fields, values)]
    for position, size in enumerate((60, 24)):
        step = re.fullmatch(r"\*/([0-9]+)", fields[position])
        if step and 1 < int(step[1]) < size:
            spelt[position] = fields[position]
    return " ".join(spelt)


def _ranges(numbers: Iterable[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def zone(name: str | None) -> tzinfo:
    """The named zone, or this machine's. The daemons do not see the user's TZ."""
    if name:
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            if name == "UTC":
                return timezone.utc
            raise InputError(
                f"the time zone {name!r} is not known on this machine",
                fix="Set scheduling.timezone in the site file to a name such as UTC or America/Chicago.",
            ) from None
    try:
        with open("/etc/localtime", "rb") as stream:
            return ZoneInfo.from_file(stream)
    except (OSError, ValueError):
        return timezone.utc


def next_run(fields: str, after: float, where: tzinfo) -> datetime | None:
    """None for fields that never match, or that were edited into something unreadable."""
    try:
        return next(CronSim(fields, datetime.fromtimestamp(after, where)), None)
    except (CronSimError, ValueError):
        return None
