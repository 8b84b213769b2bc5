"""From requirements to a graph.

Each package is pinned, looked up, and described if no ready wheel serves. Then all of them together give their
dependencies, pip chooses wheels, and the toolchain is chosen. These phases are items on one work list. Each
returns the items that must follow it, which may send a package back: what one package says can add another, or
change what a third's build sees.
"""

from __future__ import annotations

import graphlib
from typing import Callable, NamedTuple

from orchestrator.errors import HpcbuildError, InputError
from orchestrator.model.facts import Facts, Toolkit
from orchestrator.model.findings import Finding, error, has_error
from orchestrator.model.graph import Edge, FromSource, Graph, Node
from orchestrator.planning import flavours, refusals
from orchestrator.resolving import identity
from orchestrator.resolving.phases.build_needs import review_build_needs
from orchestrator.resolving.phases.dependencies import add_dependencies
from orchestrator.resolving.phases.describe import describe
from orchestrator.resolving.phases.look_up import look_up
from orchestrator.resolving.phases.pin import pin
from orchestrator.resolving.phases.toolchain import choose_toolchain
from orchestrator.resolving.phases.wheels import choose_wheels
from orchestrator.resolving.requirements import Requirements
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution, needed_by
from orchestrator.resolving.world import World
from orchestrator.toolchains.pip import NoWheelError

Phases = dict[Phase, Callable[[Resolution], list[Item]]]

_OF_ONE_PACKAGE: dict[Phase, Callable[[Resolution, Candidate], list[Item]]] = {
    Phase.PIN: pin,
    Phase.LOOK_UP: look_up,
    Phase.DESCRIBE: describe,
}
_OF_ALL_PACKAGES: Phases = {
    Phase.DEPENDENCIES: add_dependencies,
    Phase.WHEELS: choose_wheels,
    Phase.BUILD_NEEDS: review_build_needs,
    Phase.TOOLCHAIN: choose_toolchain,
}


class Resolved(NamedTuple):
    graph: Graph
    facts: Facts
    """With the toolchain and the GPUs that the graph's keys are for."""
    findings: list[Finding]
    toolkit: Toolkit | None
    """The chosen one, or else the first that was found."""
    suggested_ref: str | None
    """The revision that the first package's recipe chose."""


def resolve(world: World, requirements: Requirements) -> Resolved:
    """Return the graph. With an error among the findings, it is incomplete."""
    resolution = Resolution(world, requirements)
    add_roots(resolution)
    return finish(resolution, _OF_ALL_PACKAGES)


def without_resolving(resolution: Resolution) -> Resolved:
    """Return the graph of packages that a lock has chosen. No dependency is added, and pip is not asked."""
    return finish(resolution, {**_OF_ALL_PACKAGES, Phase.DEPENDENCIES: lambda _: [Item(Phase.BUILD_NEEDS)]})


def finish(resolution: Resolution, of_all_packages: Phases) -> Resolved:
    """Take the candidates through their phases, and return their graph."""
    world = resolution.world
    work = [Item(Phase.PIN, candidate) for candidate in resolution.candidates]
    work_through(resolution, [*work, Item(Phase.DEPENDENCIES)], of_all_packages)

    graph, choice = graph_of(resolution), resolution.toolchain
    facts, about_gpus = world.toolchains.final_facts(graph.projects, choice.option if choice else None)
    findings = [*refusals.as_final(resolution.findings, world.request.force), *about_gpus]
    if choice:
        findings += choice.findings
    if not has_error(findings):
        findings += flavours.about_flavours(graph, facts.env)
    suggested_ref = resolution.candidates[0].sourcing.suggested_ref if resolution.candidates else None
    return Resolved(graph, facts, findings, choice.toolkit if choice else None, suggested_ref)


def add_roots(resolution: Resolution) -> None:
    """Make the first candidates. What the command line names takes the place of a file's line."""
    requirements, named = resolution.requirements, set()
    for root in requirements.roots:
        if root.place and root.name in named:
            continue
        try:
            name = resolution.add(root).name_on_index
        except InputError as refusal:
            refusal.message = root.at_its_place(refusal.message)
            raise
        if name:
            requirements.findings.extend(identity.name_trap(name, root, resolution.world.facts.env))
        if name and not root.place:
            named.add(name)
    if resolution.has_failed:
        resolution.candidates.clear()


def work_through(resolution: Resolution, items: list[Item], of_all_packages: Phases) -> None:
    """Do the items in order, each followed at once by those that it returns."""
    stack = items[::-1]
    while stack:
        phase, candidate = stack.pop()
        if candidate is None:
            following = of_all_packages[phase](resolution)
        else:
            following = _advance(resolution, phase, candidate)
        stack.extend(reversed(following))


def _advance(resolution: Resolution, phase: Phase, candidate: Candidate) -> list[Item]:
    """Take one package through one phase. Its failure holds up no other, so that all are reported together."""
    try:
        return _OF_ONE_PACKAGE[phase](resolution, candidate)
    except NoWheelError as lacking:
        if lacking.name in candidate.built_tools:
            raise
        candidate.built_tools.add(lacking.name)
        tool = resolution.add_dependency(f"{lacking.name}=={lacking.version}", is_for_env=False)
        if tool is None:
            return [Item(Phase.PIN, candidate)]
        return [Item(Phase.PIN, tool), Item(Phase.PIN, candidate)]
    except InputError as refusal:
        refusal.message = candidate.root.at_its_place(refusal.message)
        raise
    except HpcbuildError as failure:
        found = candidate.root.at_its_place(failure.message)
        candidate.node = None
        candidate.findings = [error(failure.cause or "source-not-found", found, "", failure.fix)]
        return []


def graph_of(resolution: Resolution) -> Graph:
    nodes, own = resolution.nodes, resolution.own
    edges = list(resolution.run_edges)
    for candidate in resolution.candidates:
        name = candidate.node.name if candidate.node else candidate.name_on_index or ""
        for reason in candidate.root.reasons:
            edges.append(Edge(package=name, needed_to="run", reason=reason))
        if isinstance(candidate.node, FromSource):
            for needed in candidate.needs:
                edges.append(needed_by(name, needed, needed, to="build"))
    # pip does not say why it chose a package. If no metadata tells either, the env must still get it.
    explained = {edge.package for edge in edges if edge.needed_to == "run"}
    for node in nodes:
        if node.name not in explained and (node.name not in own or own[node.name].is_for_env):
            edges.append(needed_by("", node.name, node.name))
    names = {node.name for node in nodes}
    kept = [edge for edge in dict.fromkeys(edges) if edge.package in names]
    return Graph(nodes=tuple(_in_build_order(nodes, kept)), edges=tuple(kept))


def _in_build_order(nodes: list[Node], edges: list[Edge]) -> list[Node]:
    by_name = {node.name: node for node in nodes}
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(by_name, ()))
    for edge in edges:
        if edge.needed_to == "build":
            sorter.add(edge.reason.asker, edge.package)
    try:
        return [by_name[name] for name in sorter.static_order()]
    except graphlib.CycleError as cycle:
        message = f"the builds of {' and '.join(dict.fromkeys(cycle.args[1]))} need each other"
        raise HpcbuildError(message, fix="Submit them one at a time.", cause="dependency-conflict") from None
