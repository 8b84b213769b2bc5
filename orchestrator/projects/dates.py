"""The day whose releases a project was written for."""

from __future__ import annotations

import datetime
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError
from orchestrator.projects import names
from orchestrator.projects.listing import Listed, Listing
from orchestrator.sources import git
from orchestrator.sources.index import Index, is_pinned

# A commit that touches only such files does not show that the code still ran.
_NOT_CODE = """
    **/readme* **/licen[cs]e* **/copying* **/notice* **/citation* **/authors* **/changelog*
    **/*.md **/*.rst **/*.bib **/*.pdf **/*.html **/*.png **/*.jpg **/*.jpeg **/*.gif **/*.svg **/*.webp **/*.mp4
    doc/** docs/** .github/** **/.gitignore **/.gitattributes
"""
_PARALLEL_QUESTIONS = 8
_RELAYED = "HPCBUILD_RELAY_PROJECT_DATE"


class ProjectDate(NamedTuple):
    day: datetime.date
    why: str
    """Like "its last commit"."""


def with_project_date(request: Request, listing: Listing, network: Network) -> Request:
    """Return the request as of its project's date, unless the user has given one or a lock pins everything."""
    if not request.project or listing.lock or (request.as_of and not request.as_of_why):
        return request
    # A bundle holds the releases of one day, and is used where no index answers.
    date = project_date(Path(request.project), listing, None if request.source else network)
    if date is None:
        return request
    return request.model_copy(update={"as_of": date.day.isoformat(), "as_of_why": date.why})


def project_date(project: Path, listing: Listing, network: Network | None) -> ProjectDate | None:
    """Return the day of the project's last real change, or else that of its newest pin.

    Without `network`, no index is asked.
    """
    changed = _last_change(project) or _relayed()
    if changed is None and network is not None:
        return _newest_pin(listing, network)
    return changed


def for_relay(project: Path) -> dict[str, str]:
    """Return the variables that tell a cluster the date, since a worktree is uploaded without its history."""
    changed = _last_change(project)
    if changed is None:
        return {}
    return {_RELAYED: f"{changed.day} {changed.why}"}


def _relayed() -> ProjectDate | None:
    day, _, why = os.environ.get(_RELAYED, "").partition(" ")
    try:
        return ProjectDate(datetime.date.fromisoformat(day), why)
    except ValueError:
        return None


def _last_change(project: Path) -> ProjectDate | None:
    left_out = [f":(exclude,icase,glob){pattern}" for pattern in _NOT_CODE.split()]
    day = _last_commit(project, left_out)
    if day is None:
        return None
    if day == _last_commit(project, []):
        return ProjectDate(day, "its last commit")
    return ProjectDate(day, "its last change to the code")


def _last_commit(project: Path, left_out: list[str]) -> datetime.date | None:
    log = ["log", "-1", "--no-merges", "--no-show-signature", "--date=short", "--format=%ad %cd"]
    answer = git.run_git("--no-literal-pathspecs", "-C", project, *log, "--", ".", *left_out, timeout=60)
    try:
        # A rebase renews the second date, and changes nothing.
        return min(map(datetime.date.fromisoformat, answer.stdout.split()))
    except ValueError:
        return None


def _newest_pin(listing: Listing, network: Network) -> ProjectDate | None:
    lines = [*listing.requirements, *listing.constraints]
    for spec in listing.conda:
        lines.append(Listed(spec.place, names.on_index(spec.name) or "", spec.specifier))
    pins = [line for line in lines if line.name and not line.source and "==" in line.specifier]
    if not pins:
        return None
    index = Index(network, listing.pip_options)
    try:
        with ThreadPoolExecutor(_PARALLEL_QUESTIONS) as pool:
            dates = list(pool.map(lambda pin: _date_of_pin(index, pin), pins))  # A failure cancels the rest.
    except HpcbuildError:
        return None  # Resolving reports it, if it needs that index.
    return max(filter(None, dates), default=None)


def _date_of_pin(index: Index, pin: Listed) -> ProjectDate | None:
    requirement = Requirement(pin.what)
    days = index.upload_days(pin.name)
    # A local tag, as in torch==2.0.1+cu118, is on no public index.
    for clause in requirement.specifier:
        if is_pinned(requirement) and clause.operator.startswith("=="):
            requirement = Requirement(f"{pin.name}=={clause.version.partition('+')[0]}")
    matching = list(requirement.specifier.filter(days))
    if not matching:
        return None
    newest = max(matching)
    return ProjectDate(days[newest], f"its newest pin, {pin.name} {newest}")
