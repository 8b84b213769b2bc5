"""The text of `docs/troubleshooting.md`."""

from __future__ import annotations

from orchestrator.diagnosis.catalogue import catalogue, read_rules_file
from orchestrator.diagnosis.facts import fill


def troubleshooting_page() -> str:
    page = read_rules_file("manual")
    causes = catalogue().causes.values()
    parts = [
        "<!-- Generated from orchestrator/diagnosis/rules/. Edit the rules, not this page. -->",
        "# Troubleshooting",
        page["introduction"].strip(),
    ]
    index = ["| Area | Causes |", "|---|---|"]
    for chapter in dict.fromkeys(cause.chapter for cause in causes):
        links = ", ".join(f"[{cause.id}](#{cause.id})" for cause in causes if cause.chapter == chapter)
        index.append(f"| {chapter} | {links} |")
    parts.append("\n".join(index))
    for cause in causes:
        parts += [
            f"## {cause.id}",
            f"**Symptom.** {cause.symptom}",
            f"**Cause.** {fill(cause.summary, {})}",
            f"**Fix.** {fill(cause.fix, {})}",
        ]
    rows = [f"| {advice} | {harm} |" for advice, harm in page["harmful"].items()]
    parts += ["## Advice to avoid", "\n".join(["| Often suggested | Why not |", "|---|---|", *rows])]
    parts += ["## How a log is read", page["method"].strip()]
    return "\n\n".join(parts) + "\n"
