"""From a request and its install files to the packages that it asks for, each with its reason."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.config.request import Request
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding
from orchestrator.model.graph import Reason
from orchestrator.payload.records.pins import Pin
from orchestrator.projects import fitting
from orchestrator.projects.listing import Listed, Listing
from orchestrator.resolving import torch_pins


@dataclass(frozen=True)
class Root:
    """One package to resolve."""

    request: Request
    reasons: tuple[Reason, ...]
    place: str = ""
    """The line of an install file that lists it."""
    name: str = ""
    """As that line gives it."""
    is_listed_release: bool = False
    """The line asks for a release, and gives no source."""
    from_source: bool = False
    """The line asks for a build, by --no-binary or by its settings."""
    hashes: tuple[str, ...] = ()
    locked_tools: tuple[Pin, ...] | None = None
    """For a package of a lock: the build tools that it pins."""

    def at_its_place(self, message: str) -> str:
        if self.place:
            return f"{self.place}: {message}"
        return message


@dataclass(frozen=True)
class Requirements:
    roots: list[Root]
    constraints: list[Listed] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def requirements_of(
    request: Request, listing: Listing, env: EnvFacts, reasons: Sequence[Reason] = ()
) -> Requirements:
    """`reasons` are those of an earlier install that the request repeats."""
    lines, findings = fitting.fit(listing, env)
    lines, about_lines = torch_pins.give_way(lines, env)
    constraints, about_constraints = torch_pins.give_way(fitting.constraints(listing, env), env)
    roots = [*named_roots(request, reasons), *listed_roots(request, listing, lines, constraints)]
    return Requirements(roots, constraints, [*findings, *about_lines, *about_constraints])


def named_roots(request: Request, reasons: Sequence[Reason] = ()) -> list[Root]:
    roots = []
    for named in request.for_each_package():
        if named.dependency:
            reason = Reason(asked_by="package", requirement=named.what)
        else:
            reason = Reason(asked_by="command-line", requirement=named.what)
        roots.append(Root(named, tuple(reasons) or (reason,)))
    return roots


def listed_roots(
    request: Request, listing: Listing, lines: Sequence[Listed], constraints: Sequence[Listed]
) -> list[Root]:
    roots = []
    for line in lines:
        words = line.module if line.asked_by == "import" else line.what
        reason = Reason(asked_by=line.asked_by, asker=line.place, requirement=words)
        for limit in constraints:
            if limit.name == line.name and not line.source:
                line = fitting.merged([line, limit])[0]
        has_no_binary = not listing.from_source.isdisjoint([line.name, ":all:"])
        root = Root(
            request=fitting.request_for(line, request),
            reasons=(reason,),
            place=line.place,
            name=line.name,
            is_listed_release=not line.source,
            from_source=has_no_binary or bool(line.config_settings or line.variables),
            hashes=line.hashes,
        )
        roots.append(root)
    return roots
