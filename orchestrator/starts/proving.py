"""Trying a graph, curing what fails and resolving again, until the project starts or no cure is left."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Callable, NamedTuple

from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.findings import Finding, has_error, mended, warning
from orchestrator.model.plan import Plan
from orchestrator.payload.records.starts import EntryPoint, Failure, Proof
from orchestrator.planning.planner import without_jobs
from orchestrator.projects import entry_points
from orchestrator.projects.listing import Listed, Listing
from orchestrator.resolving.resolver import Resolved
from orchestrator.resolving.world import World
from orchestrator.sources import git, submodules
from orchestrator.starts import advice, env_faults, trying
from orchestrator.starts.cures import Cures

_MOST_RESOLVES = 6

Resolve = Callable[[Listing], Resolved]


class _Cure(NamedTuple):
    failure: Failure
    requirement: Listed


class _Attempt(NamedTuple):
    resolved: Resolved
    proof: Proof
    versions: dict[str, str]
    cures: list[_Cure]

    @property
    def failures(self) -> list[Failure]:
        starts = self.proof.known.entries if self.proof.known else []
        return [failure for start in starts for failure in start.failures]

    @property
    def faults(self) -> tuple[bool, int, int]:
        """Less is better."""
        assert self.proof.known
        failed = [start for start in self.proof.known.entries if start.failures]
        return bool(self.proof.known.blocking), len(failed), len({each.place for each in self.failures})


def prove(
    home: Home, world: World, listing: Listing, resolved: Resolved, resolve: Resolve
) -> tuple[Resolved, Proof | None]:
    """Return the graph with which most of the project starts, and what its run must still prove."""
    request = world.request
    entries = entry_points.find(Path(str(request.project)), request.entries) if request.start_check else []
    resolved = _mend_env(world, resolved)
    if request.start_check and not entries:
        found = "no script of the project was found, so it is not proven to start"
        unproven = warning("project-does-not-start", found, fix="Name one with --entry SCRIPT.")
        resolved = resolved._replace(findings=[*resolved.findings, unproven])
    # What sync leaves alone may be stale, and must hold up no rebuild of the rest.
    is_partial = request.leaves_editables and any(each.editable for each in listing.requirements)
    if not entries or is_partial or has_error(resolved.findings):
        return resolved, None
    if not world.may_download and _lacks_submodules(Path(str(request.project))):
        return resolved, Proof(str(request.project), entries)
    search = _Search(home, world, listing, entries, resolve)
    best = search.attempt(resolved, [])
    if best.failures:  # A purge may also have hit a package that no file lists.
        whole = env_faults.with_lost_files(world, resolved, suspects=world.facts.env.packages)
        if whole.graph.change != resolved.graph.change:
            trying.discard(best.proof)
            best = search.attempt(whole, [])
    if best.failures and not listing.lock:
        best = search.cure(best)
    findings = [*best.resolved.findings, *map(_said, best.cures)]
    if best.proof.known and best.proof.known.blocking:
        is_other = any(each.cause == "other-torch-pinned" for each in findings)
        findings.append(advice.refusal(best.proof.known, request, world.facts.env, best.versions, is_other))
    return best.resolved._replace(findings=findings), best.proof


def with_proof(plan: Plan, proof: Proof) -> Plan:
    """A job proves it again: the env may change while it queues, and its node has a GPU."""
    if not all(stage.on_login_node for stage in plan.stages):
        proof = replace(trying.discard(proof), is_settled=False)
    return plan.model_copy(update={"proof": proof})


def _mend_env(world: World, resolved: Resolved) -> Resolved:
    if has_error(resolved.findings):
        return resolved
    resolved = env_faults.with_lost_files(world, resolved)
    hidden = env_faults.hidden_by_other_copies(resolved.graph, world.facts.env)
    return resolved._replace(findings=[*resolved.findings, *hidden])


def _lacks_submodules(project: Path) -> bool:
    top = git.checkout_top(project)
    return bool(top and submodules.missing(top))


def _said(cure: _Cure) -> Finding:
    return mended("project-does-not-start", str(cure.failure), "", f"hpcbuild takes {cure.requirement.what}.")


class _Search:
    def __init__(
        self, home: Home, world: World, listing: Listing, entries: list[EntryPoint], resolve: Resolve
    ) -> None:
        self._home, self._world, self._entries, self._resolve = home, world, entries, resolve
        self._listing = listing
        self._cures = Cures(world)
        self._resolves = 0

    def attempt(self, resolved: Resolved, cures: list[_Cure]) -> _Attempt:
        world = self._world
        plan = without_jobs(world.request, resolved.graph, resolved.facts, world.site)
        versions = {**world.facts.env.packages, **{node.name: node.version for node in resolved.graph.change}}
        return _Attempt(resolved, trying.try_entries(self._home, plan, self._entries), versions, cures)

    def cure(self, best: _Attempt) -> _Attempt:
        """Return the first attempt with the fewest faults. A cure that helps nothing is so taken back."""
        latest, tried, most_at_once = best, set[str](), len(best.failures)
        while self._resolves < _MOST_RESOLVES:
            cures = self._next_cures(latest, tried)[:most_at_once]
            if not cures:
                break
            # A later cure for the same package takes the place of an earlier.
            names = {cure.requirement.name for cure in cures}
            all_cures = [*(cure for cure in latest.cures if cure.requirement.name not in names), *cures]
            resolved = self._resolved_with(all_cures, best.resolved)
            if resolved is None and len(cures) > 1:
                most_at_once = 1
                continue
            tried.update(cure.requirement.what for cure in cures)
            if resolved is None:
                continue
            try:
                latest = self.attempt(resolved, all_cures)
            except trying.ClashError:
                continue
            # A dry run fetches no wheel, so it shows the cure untried.
            if latest.proof.known is None or latest.faults < best.faults:
                trying.discard(best.proof)
                best = latest
            else:
                trying.discard(latest.proof)
        return best

    def _next_cures(self, attempt: _Attempt, tried: set[str]) -> list[_Cure]:
        by_package: dict[str, _Cure] = {}
        for failure in attempt.failures:
            for requirement in self._cures.of(failure, attempt.versions):
                if requirement.what not in tried:
                    by_package.setdefault(requirement.name, _Cure(failure, requirement))
                    break
        return list(by_package.values())

    def _resolved_with(self, cures: list[_Cure], before: Resolved) -> Resolved | None:
        """Return None if the cures go against a pin or another package, or would have to be compiled."""
        self._resolves += 1
        requirements = [*self._listing.requirements, *(cure.requirement for cure in cures)]
        try:
            resolved = _mend_env(
                self._world, self._resolve(replace(self._listing, requirements=requirements))
            )
        except HpcbuildError:
            return None
        news = [each for each in resolved.findings if each not in before.findings]
        if has_error(news) or any(
            each.cause == "dependency-conflict" and each.level == "warning" for each in news
        ):
            return None
        compiled = {node.name for node in before.graph.to_compile}
        return resolved if all(node.name in compiled for node in resolved.graph.to_compile) else None
