"""`hpcbuild explain`."""

import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import completion
from orchestrator.cli.options import JsonOption
from orchestrator.cli.output import Output, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.diagnosis.explain import Explanation
    from orchestrator.runs.lifecycle import Status


def explain(
    log: Annotated[
        str,
        typer.Argument(
            metavar="LOG|RUN|CAUSE|-",
            help="Any build log, a run, the name of a cause, or - for stdin.",
            autocompletion=completion.runs,
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Name the cause of a failure, with the lines that show it and a fix."""
    from orchestrator.cli.runs import show_explanation
    from orchestrator.diagnosis.explain import explain_cause, explain_files, explain_stream
    from orchestrator.diagnosis.manual import cause_page

    output = Output(as_json)
    if log == "-":
        explanation = explain_stream(sys.stdin.buffer)
    elif os.path.lexists(log):
        explanation = explain_files([Path(log)])
    elif page := cause_page(log):
        output.line(page)
        return output.document(asdict(explain_cause(log)))
    else:
        explanation = explain_run(_status_of(log))
    if as_json:
        return output.document(asdict(explanation))
    return show_explanation(output, explanation)


def _status_of(prefix: str) -> "Status":
    """Return where a run stands. This only reads: a run that is due a retry does not get it."""
    from orchestrator.home import Home
    from orchestrator.runs.folder import Run, run_ids
    from orchestrator.runs.lifecycle import Tracker

    home = Home.from_environment()
    if not prefix or not any(run.startswith(prefix) for run in run_ids(home)):
        fix = "`hpcbuild status` lists runs, and docs/troubleshooting.md the causes."
        raise InputError(f"'{prefix}' is neither a file nor a run nor a cause", fix=fix)
    return Tracker(home, warn).status(Run.find(home, prefix))


def explain_run(status: "Status") -> "Explanation":
    """Return why a run has failed, or what its log shows so far."""
    from orchestrator.diagnosis.explain import Explanation, explain_cause, explain_files
    from orchestrator.runs.lifecycle import outcome_of

    if status.state == "installed":
        return explain_cause("none")
    outcome = status.record.outcome
    if outcome is None and status.verdict and status.verdict.state in ("failed", "cancelled"):
        outcome = outcome_of(status.run, status.verdict)
    if outcome:
        general = explain_cause(outcome.cause or "unknown")
        return Explanation(
            general.cause,
            outcome.summary or general.summary,
            tuple(outcome.evidence),
            outcome.fix or general.fix,
        )
    so_far = explain_files(status.run.logs(status.record.stages))
    if so_far.cause not in ("unknown", "none"):
        return so_far
    return replace(
        explain_cause("none"), summary=f"The run is still {status.state}, and its log names no known cause."
    )
