"""The causes as pages: all of them for `docs/troubleshooting.md`, or one for the terminal."""

from __future__ import annotations

import itertools
import re
import textwrap

from orchestrator.diagnosis.catalogue import catalogue, read_rules_file
from orchestrator.diagnosis.facts import fill

_WIDTH = 79
_WORD = re.compile(r"(?:`[^`]*`|\S)+")
_NO_BREAK = "\N{NO-BREAK SPACE}"


def cause_page(name: str) -> str | None:
    """Return a cause's page as wrapped text, or None if there is no such id.

    A command in backticks stays on one line, to be copied.
    """
    cause = catalogue().causes.get(name)
    if cause is None:
        return None
    sections = {
        "Symptom": cause.symptom,
        "Cause": cause.summary,
        "Fix": cause.fix,
        "With hpcbuild": cause.with_hpcbuild,
    }
    parts = [cause.id]
    for heading, text in sections.items():
        if text:
            words = [word.replace(" ", _NO_BREAK) for word in _WORD.findall(fill(text, {}))]
            lines = textwrap.wrap(" ".join(words), _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
            parts.append("\n  ".join([heading, *lines]).replace(_NO_BREAK, " "))
    return "\n\n".join(parts) + "\n"


def troubleshooting_page() -> str:
    """Return the Markdown page that lists every cause, with the fix for a user of hpcbuild."""
    page = read_rules_file("manual")
    parts = [
        "<!-- Generated from orchestrator/diagnosis/rules/. Edit the rules, not this page. -->",
        "# Troubleshooting",
        page["introduction"].strip(),
    ]
    for chapter, causes in itertools.groupby(catalogue().causes.values(), lambda cause: cause.chapter):
        parts.append(f"## {chapter}")
        for cause in causes:
            text = f"{cause.symptom} {cause.summary} **Fix:** {cause.with_hpcbuild or cause.fix}"
            parts.append(f"### {cause.id}\n{fill(text, {}).strip()}")
    rows = [f"| {advice} | {harm} |" for advice, harm in page["harmful"].items()]
    parts += ["## Advice to avoid", "\n".join(["| Often suggested | Why not |", "|---|---|", *rows])]
    parts += ["## How a log is read", page["method"].strip()]
    return "\n\n".join(parts) + "\n"
