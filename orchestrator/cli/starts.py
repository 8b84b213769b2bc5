"""Showing which of a project's entry points start."""

from __future__ import annotations

from orchestrator.cli.output import Output
from orchestrator.payload.records.starts import Proof, Start, Starts
from orchestrator.text import first_few

_MOST_NAMED = 4


def show_starts(output: Output, starts: Starts | None, is_final: bool = True) -> None:
    """Before the run, an import that is untried may still fail."""
    working, failing = [], []
    blocking = starts.blocking if starts else []  # Their errors are shown with the cause.
    for start in starts.entries if starts else ():
        if start.failures:
            failing.append(f"not {start.entry.script}, {_why_not(start, with_error=start not in blocking)}")
            continue
        remarks = []
        if start.python_path:
            remarks.append(f"with PYTHONPATH={':'.join(start.python_path)}")
        if start.untried:
            when = "a job with a GPU or a network" if is_final else "the job"
            remarks.append(f"only {when} can import {first_few(start.untried, _MOST_NAMED)}")
        working.append(start.entry.script + (f" ({'; '.join(remarks)})" if remarks else ""))
    if parts := list(filter(None, [", ".join(working), *failing])):
        output.field("starts", ("; " if len(parts) < 3 else ";\n").join(parts))


def show_proof(output: Output, proof: Proof | None) -> None:
    """Show what is known without a run."""
    if proof and proof.known is None:
        scripts = ", ".join(entry.script for entry in proof.entries)
        output.field("starts", f"to be tried once all is fetched: {scripts}")
    elif proof:
        show_starts(output, proof.known, proof.is_settled)


def _why_not(start: Start, with_error: bool) -> str:
    if all(failure.lacks for failure in start.failures):
        return f"which needs {first_few(start.lacks, _MOST_NAMED)}"
    failure = next(failure for failure in start.failures if not failure.lacks)
    return f"which fails at {failure if with_error else failure.place}"


def starts_json(starts: Starts | None, is_final: bool = True) -> list[dict[str, object]]:
    listed: list[dict[str, object]] = []
    for start in starts.entries if starts else ():
        is_open = start.untried and not start.failures and not is_final
        ok = None if is_open else not start.failures
        listed.append({"script": start.entry.script, "ok": ok, "lacks": start.lacks})
    return listed


def proof_json(proof: Proof | None) -> list[dict[str, object]]:
    if proof and proof.known is None:
        return [{"script": entry.script, "ok": None, "lacks": []} for entry in proof.entries]
    return starts_json(proof.known, proof.is_settled) if proof else []
