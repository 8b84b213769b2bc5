"""`hpcbuild explain`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import completion
from orchestrator.cli.options import JsonOption
from orchestrator.cli.output import Output, warn
from orchestrator.errors import InputError


def explain(
    log: Annotated[
        str,
        typer.Argument(
            metavar="LOG|RUN|-", help="Any build log, a run, or - for stdin.", autocompletion=completion.runs
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Name the cause of a failure, with the lines that show it and a fix."""
    from orchestrator.cli.runs import show_explanation
    from orchestrator.diagnosis.explain import explain_files, explain_stream

    if log == "-":
        explanation = explain_stream(sys.stdin.buffer).to_json()
    elif os.path.lexists(log):
        explanation = explain_files([Path(log)]).to_json()
    else:
        explanation = _of_run(log)
    output = Output(as_json)
    if as_json:
        output.document(explanation)
    else:
        show_explanation(output, explanation)


def _of_run(prefix: str) -> dict[str, Any]:
    from orchestrator.diagnosis.explain import explain_cause, explain_files
    from orchestrator.home import Home
    from orchestrator.runs.record import Run, run_ids
    from orchestrator.runs.tracking import Tracker

    home = Home.from_environment()
    if not prefix or not any(run.startswith(prefix) for run in run_ids(home)):
        raise InputError(f"'{prefix}' is neither a file nor a run", fix="`hpcbuild status` lists runs.")
    status = Tracker(home, warn).look(Run.find(home, prefix))
    if not status.is_final:
        return explain_files(status.run.logs(status.record.stages)).to_json()
    general = explain_cause(status.cause or "none").to_json()
    recorded = (status.record.outcome or {}) if status.cause else {}
    return {name: recorded.get(name, value) for name, value in general.items()}
