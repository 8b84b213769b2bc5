"""`hpcbuild logs`."""

import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from orchestrator.cli.options import JsonOption, RunArgument
from orchestrator.cli.output import Output, warn

if TYPE_CHECKING:
    from orchestrator.runs.folder import Run

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]|\r(?=\n)")


def logs(
    run: RunArgument = None,
    keep_following: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a run's logs; by default the newest run's."""
    from orchestrator.home import Home
    from orchestrator.runs.folder import Run
    from orchestrator.runs.following import follow_to_the_last_line
    from orchestrator.runs.lifecycle import Tracker

    home, output = Home.from_environment(), Output(as_json)
    chosen, printer = Run.find(home, run), _Printer(output)
    for _ in follow_to_the_last_line(Tracker(home, warn), chosen) if keep_following else ():
        printer.catch_up(_logs_of(chosen), whole_lines=True)
    paths = _logs_of(chosen)
    printer.catch_up(paths, whole_lines=False)
    if not paths:
        warn(f"run {chosen.id} has no log yet")
    output.document({"run": chosen.id, "logs": [str(path) for path in paths]})


def _logs_of(run: "Run") -> list[Path]:
    from orchestrator.payload.base.files import DamagedFileError

    try:
        current = run.logs(run.read().stages)
    except DamagedFileError as error:
        warn(str(error))
        current = sorted(run.folder.glob("*.log"))
    return [*sorted(run.first_try.glob("*.log")), *current]


class _Printer:
    """Knows files by inode, since a retry moves the logs aside and starts new ones under the same names."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._offsets: dict[int, int] = {}
        self._last = 0

    def catch_up(self, paths: list[Path], whole_lines: bool) -> None:
        for path in paths:
            # Opened anew each time, which is what makes NFS show the rest.
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as stream:
                self._print_rest(stream, path, whole_lines, is_alone=len(paths) == 1)

    def _print_rest(self, stream: BinaryIO, path: Path, whole_lines: bool, is_alone: bool) -> None:
        status = os.fstat(stream.fileno())
        file = status.st_ino
        if status.st_size < self._offsets.get(file, 0):  # A requeued job has started its log afresh.
            self._offsets[file] = 0
        stream.seek(self._offsets.get(file, 0))
        for line in stream:
            if whole_lines and not line.endswith(b"\n"):
                break
            if file != self._last and (self._offsets or not is_alone):
                self._output.line(f"==> {path.parent.name}/{path.name} <==")
            self._last, self._offsets[file] = file, self._offsets.get(file, 0) + len(line)
            self._output.line(_COLOURS.sub("", line.decode(errors="replace")).removesuffix("\n"))
