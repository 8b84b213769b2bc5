"""Saying why pip refuses, with all the lines that it would refuse one after the other."""

from __future__ import annotations

import re

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import HpcbuildError
from orchestrator.model.findings import Finding, error
from orchestrator.payload.records.index_rules import IndexRules
from orchestrator.planning.compatibility import short
from orchestrator.resolving import choosing
from orchestrator.resolving.work import Candidate, Resolution
from orchestrator.toolchains.pip import NoWheelError, PipError

_MOST_QUESTIONS = 8
_CHANGE = (
    "Change the line, leave its package out with --skip NAME, or name another version on the command line."
)
_CREATE = "\n`hpcbuild setup --create ENV` makes an env with the project's own Python and torch."


def of_pip(resolution: Resolution, failure: HpcbuildError, asked: dict[str, Candidate]) -> list[Finding]:
    """Return the errors. pip stops at the first, so it is asked again without the lines that it has refused."""
    findings: list[Finding] = []
    remaining = dict(asked)
    for _ in range(_MOST_QUESTIONS):
        if not isinstance(failure, PipError):
            return [*findings, _with_places(resolution, failure)]
        # For a name on the command line, pip's own words are better, unless the env's Python is the cause.
        refused = [
            name
            for name in failure.survey.missing
            if name in remaining and (remaining[name].root.place or name in failure.survey.outgrown)
        ]
        if refused:
            findings.append(_no_releases(resolution, [remaining[name] for name in refused], failure))
        elif isinstance(failure, NoWheelError) and findings:
            refused = [failure.name]  # It would be built.
        else:
            findings.append(_with_places(resolution, failure))
            refused = list(_names_in(failure))
        if remaining.keys().isdisjoint(refused):
            break
        remaining = {name: candidate for name, candidate in remaining.items() if name not in refused}
        try:
            choosing.choose(resolution, [Requirement(each.request.what) for each in remaining.values()])
        except HpcbuildError as following:
            failure = following
        else:
            break
    return findings


def _no_releases(resolution: Resolution, candidates: list[Candidate], failure: PipError) -> Finding:
    python = short(resolution.world.facts.env.version)
    pinned = IndexRules(resolution.world.request.pip_options).pinned
    lines, fix = [], _CHANGE
    for candidate in candidates:
        if own_index := pinned.get(candidate.name_on_index or ""):
            problem = f"must come from {own_index.url}, which gives no such release for Python {python}"
        elif candidate.name_on_index in failure.survey.outgrown:
            problem, fix = f"has wheels only for Pythons before {python}", _CHANGE + _CREATE
        else:
            problem = f"has no release on the index for Python {python} on this machine"
        lines.append(candidate.root.at_its_place(f"{candidate.request.what} {problem}"))
    if resolution.index.offline:
        fix = failure.fix
    return error("dependency-conflict", "\n".join(lines), "", fix)


def _names_in(failure: HpcbuildError) -> set[str]:
    return set(map(canonicalize_name, re.findall(r"(?<![\w.-])[A-Za-z][\w.-]*\w", failure.message)))


def _with_places(resolution: Resolution, failure: HpcbuildError) -> Finding:
    """Return pip's refusal with the lines that it is about."""
    for candidate in resolution.candidates:
        said = f"requirement {candidate.sourcing.target.location.name}"
        if candidate.not_found and said.lower() in failure.message.lower():
            raise candidate.not_found from None
    words = _names_in(failure)
    lines = [(candidate.root.name, candidate.root.place) for candidate in resolution.candidates]
    lines += [(limit.name, limit.place) for limit in resolution.requirements.constraints]
    places = dict.fromkeys(place for name, place in lines if name in words and name != "torch")
    if not places or failure.cause != "dependency-conflict":
        return error(failure.cause or "dependency-conflict", failure.message, "", failure.fix)
    fix = _CHANGE
    if "torch" in words or any(each.cause == "other-torch-pinned" for each in resolution.findings):
        fix += _CREATE
    return error(failure.cause, f"{', '.join(places)}: {failure.message}", "", fix)
