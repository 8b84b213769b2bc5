"""Install files and project folders on this machine, made ready for an upload."""

from __future__ import annotations

import os
import urllib.parse
from pathlib import Path
from typing import Callable

from orchestrator.config.catalog import find_site
from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.projects.gathering import Gathering
from orchestrator.projects.listing import Listing
from orchestrator.remote.arguments import CommandLine
from orchestrator.sources.target import absolute, with_absolute_paths


def local_project(line: CommandLine) -> Path | None:
    folder = next((Path(absolute(text)) for text in line.of_role("project")), None)
    return folder if folder and folder.is_dir() else None


def named_paths(home: Home, line: CommandLine, say: Callable[[str], None]) -> list[Path]:
    """Return the files and folders that the install files name here.

    Missing submodules are fetched now, since an upload never changes on the cluster.
    """
    project = local_project(line)
    files = [text for text in line.of_role("requirements") if os.path.isfile(absolute(text))]
    if not (project or files):
        return []
    values = {
        "project": project and str(project),
        "requirements": files,
        "what": line.value("--with") or "",
        "extras": line.values("--extra"),
        "skip": line.values("--skip"),
        "entries": line.values("--entry"),
    }
    request = with_absolute_paths(Request.model_validate(values))
    only_plans = line.command == "doctor" or line.has_flag("--dry-run") or line.has_flag("--scripts")
    listing = Listing()
    try:
        Gathering(request, find_site(home, "local").network, not only_plans, say, listing).gather()
    except HpcbuildError as failure:
        # A path in a file may be the cluster's, and the cluster may reach what this machine cannot.
        if failure.cause not in ("source-not-found", "no-network"):
            raise
    links = (option.partition("=file://")[2] for option in listing.pip_options)
    sources = (each.source.partition("#subdirectory=")[0] for each in listing.requirements if each.path)
    paths = [
        *listing.files,
        *map(Path, sources),
        *(Path(urllib.parse.unquote(link)) for link in links if link),
    ]
    return [path for path in paths if path.exists()]
