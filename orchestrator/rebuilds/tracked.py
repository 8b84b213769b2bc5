"""What `sync` keeps up to date: a manifest's entries, or else all that hpcbuild has built and installed."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.catalog import read_manifest
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.graph import Edge, Reason
from orchestrator.payload.base import files
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.probe.probes import Probes
from orchestrator.runs.private_requests import request_of
from orchestrator.secrecy import public_document
from orchestrator.sources.target import absolute, with_absolute_paths
from orchestrator.store import envs
from orchestrator.text import without_credentials


@dataclass(frozen=True)
class Tracked:
    """One package, or all of one project, in one env."""

    request: Request
    installed: InstallRecord | None = None
    """The env's record of the install that answers the request now."""

    @property
    def id(self) -> str:
        request = self.request
        of_files = [request.project, request.requirements] if request.has_install_files else []
        return files.digest([request.env, request.what, request.source, *of_files])[:16]

    @property
    def reasons(self) -> list[Reason]:
        """Why it was installed, which a rebuild does not change."""
        edges = [Edge.model_validate(edge) for edge in self.installed.edges] if self.installed else []
        return [edge.reason for edge in edges if edge.needed_to == "run"]

    def __str__(self) -> str:
        asked = self.request.project or ", ".join(self.request.requirements) or self.request.what
        package = self.installed.package if self.installed else asked
        return f"{package} in {(self.request.env or '').rpartition('/bin/python')[0] or self.request.env}"


def from_envs(home: Home, site: str | None) -> list[Tracked]:
    tracked = []
    for layout in envs.known(home):
        for record in envs.installs(layout):
            # An editable install follows a checkout, whose uncommitted work is not for sync to build.
            if record.build and not record.request.get("editable"):
                changes = {"env": layout.python, **({"site": site} if site else {})}
                tracked.append(Tracked(request_of(home, record).model_copy(update=changes), record))
    return tracked


def from_manifest(probes: Probes, file: Path, site: str | None) -> list[Tracked]:
    manifest, base = read_manifest(file), file.absolute().parent
    tracked = []
    for entry in manifest.packages:
        for name in entry.envs:
            place = absolute(name, base) if os.sep in name or (base / name).is_dir() else name
            values = {**entry.model_dump(exclude={"envs"}), "env": place, "site": entry.site or manifest.site}
            if entry.has_install_files and "what" not in entry.model_fields_set:
                values["what"] = ""
            request = with_absolute_paths(Request.model_validate(values), base)
            tracked.append(_with_install(probes, request.model_copy(update={"site": site or request.site})))
    return tracked


def _with_install(probes: Probes, request: Request) -> Tracked:
    try:
        env = probes.env(request.env)
    except InputError:
        return Tracked(request)  # Reported with the others, so that one bad env stops no more than itself.
    asked = [without_credentials(request.what), request.source and without_credentials(request.source)]
    for record in [] if request.has_install_files else envs.installs(env.layout):
        earlier = request_of(probes.home, record)
        if [earlier.what, earlier.source] in (asked, public_document(asked)):
            return Tracked(
                request.model_copy(update={"env": env.python, "known_tools": earlier.known_tools}), record
            )
    return Tracked(request.model_copy(update={"env": env.python}))
