"""Telling the user of a rebuild or a failure, by a command of their choice."""

from __future__ import annotations

import os

from orchestrator import process
from orchestrator.rebuilds.sync import Event
from orchestrator.secrecy import public_text
from orchestrator.text import printable


def subject_of(event: Event) -> str:
    subject = f"hpcbuild: {event.subject}: {event.kind}" + (f" ({event.cause})" if event.cause else "")
    return printable(public_text(subject), keep="")


def notify(command: str, event: Event) -> str | None:
    """The message goes to stdin and variables, never into the command. Returns what went wrong, if anything."""
    variables = {
        "HPCBUILD_SUBJECT": subject_of(event),
        "HPCBUILD_STATE": event.kind,
        "HPCBUILD_RUN": event.run or "",
        "HPCBUILD_CAUSE": event.cause or "",
    }
    body = [
        subject_of(event),
        "",
        event.detail,
        *([f"The log: hpcbuild logs {event.run}"] if event.run else []),
    ]
    message = printable(public_text("\n".join(body))) + "\n"
    answer = process.run(["sh", "-c", command], env={**os.environ, **variables}, stdin=message, timeout=120)
    return None if answer.ok else answer.complaint(1)
