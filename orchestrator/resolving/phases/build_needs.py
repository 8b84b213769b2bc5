"""Sending back the packages that were looked up before all that their builds see was known."""

from __future__ import annotations

from orchestrator.model.graph import SourceBuild, Stored
from orchestrator.resolving.building import needs_of
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution


def review_build_needs(resolution: Resolution) -> list[Item]:
    sent_back = [each.send_back() for each in resolution.candidates if _sees_other_wheels(resolution, each)]
    if sent_back and not resolution.has_failed:
        return [*sent_back, Item(Phase.DEPENDENCIES)]
    return [Item(Phase.TOOLCHAIN)]


def _sees_other_wheels(resolution: Resolution, candidate: Candidate) -> bool:
    node = candidate.node
    if not isinstance(node, (SourceBuild, Stored)):
        return False
    then, now = candidate.other_wheels, resolution.other_wheels(candidate)
    if isinstance(node, SourceBuild):
        return then != now  # Any of them may be what a stored build, or its backend, was lacking.
    needs = sorted(other.name for other in needs_of(resolution, candidate, node.project))
    return needs != candidate.needs or any(then[name] != now[name] for name in needs)
