"""What `sync` keeps up to date: a manifest's entries, or else all that hpcbuild has built and installed."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.config.catalog import read_manifest
from orchestrator.config.document import read_document
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.graph import Edge, Reason
from orchestrator.payload.base import files
from orchestrator.payload.records.spec import InstallRecord, Layout
from orchestrator.probe.probes import Probes
from orchestrator.runs.private_requests import request_of
from orchestrator.secrecy import public_document
from orchestrator.sources.metadata import SCRIPT_SETTING
from orchestrator.sources.target import absolute, with_absolute_paths
from orchestrator.store import envs
from orchestrator.text import without_credentials


@dataclass(frozen=True)
class Tracked:
    """One package, or all of one project, in one env."""

    request: Request
    installed: InstallRecord | None = None
    """The env's record of the install that answers the request now."""
    place: str = ""
    """The line of a manifest that lists it."""

    @property
    def id(self) -> str:
        request = self.request
        of_files = [request.project, request.requirements] if request.has_install_files else []
        scripts = request.config_settings.get(SCRIPT_SETTING, ())
        return files.digest([request.env, request.what, request.source, *of_files, *scripts])[:16]

    @property
    def reasons(self) -> list[Reason]:
        """Why it was installed, which a rebuild does not change."""
        if self.place:
            return [Reason(asked_by="file", asker=self.place, requirement=self.request.what)]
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
                tracked.append(of_install(home, layout, record, site))
    return tracked


def of_install(home: Home, layout: Layout, record: InstallRecord, site: str | None) -> Tracked:
    request = request_of(home, record)
    return Tracked(request.model_copy(update={"env": layout.python, "site": site or request.site}), record)


def from_manifest(probes: Probes, file: Path, site: str | None) -> list[Tracked]:
    manifest, base = read_manifest(file), file.absolute().parent
    document, tracked = read_document(file), []
    for number, entry in enumerate(manifest.packages):
        line = document.place(("packages", number)).line
        for name in entry.envs:
            place = absolute(name, base) if os.sep in name or (base / name).is_dir() else name
            values = {**entry.model_dump(exclude={"envs"}), "env": place, "site": entry.site or manifest.site}
            if entry.has_install_files and "what" not in entry.model_fields_set:
                values["what"] = ""
            request = with_absolute_paths(Request.model_validate(values), base)
            package = _with_install(probes, request.model_copy(update={"site": site or request.site}))
            tracked.append(replace(package, place=f"{file.absolute()}:{line}"))
    return tracked


def _with_install(probes: Probes, request: Request) -> Tracked:
    try:
        env = probes.env(request.env, site=request.site)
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
