"""`python PAYLOAD watch WORK COMMAND...`: run one command of a build, and leave its trace in the work folder."""

from __future__ import annotations

import os
import signal
from pathlib import Path

from ..records import lookups, variables
from ..records.places import is_below
from ..records.settings import Settings
from . import tracer
from .trace import Trace


def traces_folder(work: str) -> Path:
    """Return the folder for the traces of the part of the build that holds the working directory."""
    return Path(work, "traces", Path.cwd().relative_to(work).parts[0])


def read_traces(folder: Path) -> Trace:
    whole = Trace()
    for path in folder.glob("*"):
        whole.merge(Trace.read(str(path)))
    return whole


def build_variables(settings: Settings) -> dict[str, str]:
    """Return the variables that the build gets."""
    given = variables.without(os.environ, settings.withheld)
    given["TMPDIR"] = f"{settings.work}/tmp"
    # Many builds look for headers and libraries in the active env, which need not be the one that they are for.
    is_conda = os.path.isdir(f"{settings.prefix}/conda-meta")
    given.pop("VIRTUAL_ENV" if is_conda else "CONDA_PREFIX", None)
    given["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = settings.prefix
    for name in variables.SEARCH_PATHS:
        folders = given[name].split(":") if given.get(name) else []
        position = 0
        while position < len(folders) and is_below(folders[position], [settings.work]):
            position += 1
        folders.insert(position, lookups.empty_folder(settings.work, name))
        os.makedirs(folders[position], exist_ok=True)
        given[name] = ":".join(folders)
    return given


def main(arguments: list[str]) -> int:
    _, work, *command = arguments
    settings = Settings.read(work)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The command's processes end with this one.
    status, trace = tracer.run(command, build_variables(settings), work, settings.aliases)
    folder = traces_folder(work)
    folder.mkdir(parents=True, exist_ok=True)
    trace.write(str(folder / f"{os.urandom(8).hex()}.json"))
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
