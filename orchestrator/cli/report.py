"""`hpcbuild report`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from orchestrator.cli.options import JsonOption, RunArgument
from orchestrator.cli.output import Output, warn
from orchestrator.errors import InputError, UnreachableError


def report(
    run: RunArgument = None,
    file: Annotated[
        Optional[str],
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write, or - to print. Default: hpcbuild-RUN.txt."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write one file about a run for a help desk, with no secret in it; by default about the newest run."""
    from orchestrator.cli.explain import explain_run
    from orchestrator.home import Home
    from orchestrator.runs.folder import Run
    from orchestrator.runs.lifecycle import Status, Tracker
    from orchestrator.runs.report import report_text

    home = Home.from_environment()
    chosen = Run.find(home, run)
    try:
        status = Tracker(home, warn).status(chosen)
    except UnreachableError as failure:
        warn(failure.message)
        status = Status(chosen, chosen.read(), "unknown")
    deliver(Output(as_json), chosen.id, report_text(status, explain_run(status)), file)


def deliver(output: Output, run: str, text: str, file: Optional[str]) -> None:
    """Write or print a report. An earlier one may have the user's notes, so it is renamed and kept."""
    from orchestrator.payload.base import files, ownership

    if file == "-":
        if not output.as_json:
            output.line(text.rstrip())
        return output.document({"run": run, "file": None, "text": text})
    path = Path(file or ".").absolute()
    if path.is_dir():
        path /= f"hpcbuild-{Path(run).name}.txt"
    if path.exists() and not _is_a_report(path):
        raise InputError(f"{path} exists, and is not a report", fix="Name another file with --output.")
    if path.exists() and path.read_bytes() != text.encode(errors="replace"):
        earlier = path.with_name(f"{path.name}.kept-{ownership.unique_date()}")
        files.rename(path, earlier)
        output.field("kept", f"the earlier report is now {earlier}")
    files.write_text(path, text)
    output.field("report", f"{path}\nRead it over, and send it to your help desk.")
    return output.document({"run": run, "file": str(path), "text": text})


def _is_a_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as stream:
        return stream.read(100).startswith(b"hpcbuild report of run ")
