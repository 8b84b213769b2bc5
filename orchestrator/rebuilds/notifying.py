"""Telling the user of a rebuild or a failure, by a command of their choice."""

from __future__ import annotations

import os

from orchestrator import process
from orchestrator.rebuilds.sync import Event
from orchestrator.secrecy import public_text
from orchestrator.text import printable


def notify(command: str, event: Event) -> str | None:
    """The message goes to stdin and variables, never into the command. Returns what went wrong, if anything."""
    heading = f"hpcbuild: {event.subject}: {event.kind}" + (f" ({event.cause})" if event.cause else "")
    subject = printable(public_text(heading), keep="")
    variables = {
        "HPCBUILD_SUBJECT": subject,
        "HPCBUILD_STATE": event.kind,
        "HPCBUILD_RUN": event.run or "",
        "HPCBUILD_CAUSE": event.cause or "",
    }
    body = [subject, "", event.detail]
    if event.run:
        body.append(f"The log: hpcbuild logs {event.run}")
    message = printable(public_text("\n".join(body))) + "\n"
    answer = process.run(["sh", "-c", command], env={**os.environ, **variables}, stdin=message, timeout=120)
    return None if answer.ok else answer.complaint(1)
