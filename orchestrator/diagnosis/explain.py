"""Explain a failure: its cause, the lines that show it, and a fix that needs no root."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from orchestrator.diagnosis.catalogue import catalogue
from orchestrator.diagnosis.facts import fill
from orchestrator.diagnosis.occurrences import Log
from orchestrator.diagnosis.scanning import Scan, scan
from orchestrator.diagnosis.weighing import Diagnoser, Diagnosis
from orchestrator.errors import InputError
from orchestrator.model.run import Evidence
from orchestrator.text import printable


@dataclass(frozen=True)
class Explanation:
    """Text from the log has no credentials or control characters left in it."""

    cause: str
    summary: str
    evidence: tuple[Evidence, ...]
    fix: str


def explain_stream(stream: BinaryIO, name: str = "") -> Explanation:
    """Explain one log, read once from start to end."""
    return _explain([scan(stream, name, catalogue().needles())], known_failed=False)


def explain_files(paths: Sequence[Path], known_failed: bool = False) -> Explanation:
    """Explain the logs of one run, oldest first. A success in one log excuses no failure in another.

    `known_failed` says that these are the logs of a failed hpcbuild run, so the cause is never `none`.
    """
    scans = []
    for path in paths:
        try:
            with open(path, "rb") as stream:
                scans.append(scan(stream, str(path), catalogue().needles()))
        except OSError as error:
            raise InputError(
                f"Cannot read the log {path}: {error.strerror}.",
                fix="Give a log file that you can read, or - for standard input.",
            ) from error
    return _explain(scans, known_failed)


def explain_cause(cause: str) -> Explanation:
    """What is known about a cause without a log. An id that is not listed gets general advice."""
    return _in_words(Diagnosis(cause), (), is_hpcbuild_run=False)


def _explain(scans: Sequence[Scan], known_failed: bool) -> Explanation:
    logs = [Log(index, scanned, catalogue().signals) for index, scanned in enumerate(scans)]
    diagnoser = Diagnoser(logs, catalogue(), known_failed)
    diagnosis = diagnoser.diagnosis()
    lines = {(seen.place[0], seen.line): seen for seen in reversed(diagnosis.evidence)}
    evidence = [Evidence(seen.line, printable(seen.text), seen.file) for _, seen in sorted(lines.items())]
    if diagnosis.cause == "unknown" and not evidence:
        endings = [(scanned.name, *scanned.last_line) for scanned in scans if scanned.last_line]
        evidence = [
            Evidence(line, printable(text.decode(errors="replace").strip()), name)
            for name, line, text in endings[-1:]
        ]
    return _in_words(diagnosis, evidence, diagnoser.is_hpcbuild_run())


def _in_words(diagnosis: Diagnosis, evidence: Sequence[Evidence], is_hpcbuild_run: bool) -> Explanation:
    """Fill in the summary and the fix. A run of hpcbuild gets only the advice for hpcbuild, if there is any."""
    causes = catalogue().causes
    cause = causes.get(diagnosis.described_by or diagnosis.cause, causes["unknown"])
    summary = cause.summary
    fix, with_hpcbuild = cause.fix, cause.with_hpcbuild
    if rule := diagnosis.rule:
        summary = rule.summary or summary
        if rule.fix:
            fix, with_hpcbuild = rule.fix, rule.with_hpcbuild
    if with_hpcbuild and is_hpcbuild_run:
        fix = with_hpcbuild
    elif with_hpcbuild:
        fix = f"{fix} With hpcbuild: {with_hpcbuild}"
    return Explanation(
        cause=diagnosis.cause,
        summary=printable(diagnosis.message or fill(summary, diagnosis.facts)),
        evidence=tuple(evidence),
        fix=printable(fill(fix, diagnosis.facts)),
    )
