"""The state of one resolution, and the items on its work list."""

from __future__ import annotations

import enum
import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.model.facts import Gpu, Toolkit
from orchestrator.model.findings import Finding, has_error
from orchestrator.model.graph import (
    Edge,
    Incoming,
    IndexWheel,
    Node,
    Prebuilt,
    Present,
    Reason,
    SourceBuild,
    Stored,
    wheel_of,
)
from orchestrator.model.project import Project
from orchestrator.payload.records.spec import Answer
from orchestrator.planning.toolchain import Needs
from orchestrator.resolving import env_requirements
from orchestrator.resolving.requirements import Requirements, Root
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.resolving.world import World
from orchestrator.toolchains.selection import Option
from orchestrator.toolchains.wheel_index import WheelIndex

_MOST_RETURNS = 50


class Phase(enum.Enum):
    # Of one package.
    PIN = enum.auto()
    LOOK_UP = enum.auto()
    DESCRIBE = enum.auto()
    # Of all packages together.
    DEPENDENCIES = enum.auto()
    WHEELS = enum.auto()
    BUILD_NEEDS = enum.auto()
    TOOLCHAIN = enum.auto()


class Route(enum.Enum):
    OPEN = enum.auto()
    """Its source will tell whether it is worth building."""
    PIP = enum.auto()
    OWN = enum.auto()
    """hpcbuild obtains it, whatever wheels the index has."""


@dataclass(eq=False)
class Candidate:
    """A package on its way to becoming a node."""

    root: Root
    sourcing: Sourcing
    route: Route = Route.OPEN
    is_for_env: bool = True
    """False while only another's build needs it."""
    extras: set[str] = field(default_factory=set)
    not_found: InputError | None = None
    """Why the index has no source for it."""
    built_tools: set[str] = field(default_factory=set)
    """The names of its build tools that have no wheel."""
    older_tools: tuple[str, ...] = ()
    """The setuptools and wheel that take its setup.py, if today's do not."""
    guess: Project | None = None
    """What its files say."""
    node: IndexWheel | Prebuilt | Stored | SourceBuild | None = None
    needs: list[str] = field(default_factory=list)
    """The other packages that its build sees."""
    findings: list[Finding] = field(default_factory=list)
    prebuilt: tuple[Prebuilt | None, list[Finding]] | None = None
    """What the search for a prebuilt wheel gave, once it is made."""
    answers: dict[object, Answer] = field(default_factory=dict)
    """What its backend has said, by what it was asked with."""
    # What the node assumes. If one of these turns out otherwise, the candidate is sent back.
    option: Option | None = None
    gpus: list[Gpu] = field(default_factory=list)
    other_wheels: dict[str, str | None] = field(default_factory=dict)
    times_sent_back: int = 0

    @property
    def request(self) -> Request:
        return self.sourcing.request

    @property
    def name_on_index(self) -> str | None:
        """The name by which it was asked for, unless its source was given."""
        if self.root.is_listed_release:
            return self.root.name
        location = self.sourcing.target.location
        if location.kind == "index":
            return canonicalize_name(location.name)
        return None

    def widen(self, extras: Collection[str]) -> bool:
        """Have the env get it, with these extras. Returns whether more of its requirements now apply."""
        is_news = not self.is_for_env or not self.extras.issuperset(extras)
        self.is_for_env = True
        self.extras.update(extras)
        return is_news

    def send_back(self) -> Item:
        self.times_sent_back += 1
        if self.times_sent_back > _MOST_RETURNS:
            message = "the dependencies do not settle"
            raise HpcbuildError(message, fix="Submit fewer packages at once.", cause="dependency-conflict")
        return Item(Phase.PIN, self)


class Item(NamedTuple):
    phase: Phase
    candidate: Candidate | None = None


@dataclass
class ToolchainChoice:
    needs: Needs
    option: Option | None
    gpus: list[Gpu]
    findings: list[Finding] = field(default_factory=list)
    toolkit: Toolkit | None = None
    """The chosen one, or else the first that was found."""
    was_tried: bool = False
    """False if it was taken without a trial, since the store had all its builds."""


class Implied(NamedTuple):
    """A requirement that a package has, though its metadata does not say so."""

    asker: str
    requirement: Requirement
    why: str


@dataclass
class Resolution:
    world: World
    requirements: Requirements
    candidates: list[Candidate] = field(default_factory=list)
    from_index: list[IndexWheel | Present] = field(default_factory=list)
    run_edges: list[Edge] = field(default_factory=list)
    """From the packages to their dependencies."""
    unmet: list[Requirement] = field(default_factory=list)
    """The packages' requirements that are left to pip."""
    implied: dict[str, Implied] = field(default_factory=dict)
    """By the name of the package that is required."""
    impossible: set[str] = field(default_factory=set)
    """The names whose implied requirement cannot be met."""
    own_days: dict[str, str | None] = field(default_factory=dict)
    """For the packages that are taken as of another day than the request's."""
    about_dependencies: list[Finding] = field(default_factory=list)
    about_env: list[Finding] = field(default_factory=list)
    toolchain: ToolchainChoice | None = None

    def add(self, root: Root) -> Candidate:
        sourcing = self.world.sourcing_for(root.request)
        candidate = Candidate(root, sourcing, extras=set(sourcing.target.extras))
        self.candidates.append(candidate)
        return candidate

    def add_dependency(self, what: str, is_for_env: bool = True) -> Candidate | None:
        """Add a package that pip cannot supply as a wheel. Returns None if it was added before."""
        for candidate in self.candidates:
            if candidate.request.what == what and candidate.route is Route.OWN:
                candidate.is_for_env = candidate.is_for_env or is_for_env
                return None
        candidate = self.add(Root(self.world.request.for_dependency(what), reasons=()))
        candidate.route, candidate.is_for_env = Route.OWN, is_for_env
        return candidate

    def limit(self, candidate: Candidate, specifier: str) -> None:
        """Ask for other versions of a release from now on."""
        release = Requirement(candidate.request.what)
        release.specifier = SpecifierSet(specifier)
        self.change_request(candidate, what=str(release))

    def change_request(self, candidate: Candidate, **changes: object) -> None:
        request = candidate.root.request.model_copy(update=changes)
        candidate.root = replace(candidate.root, request=request)
        candidate.sourcing = self.world.sourcing_for(request)

    @property
    def own(self) -> dict[str, Candidate]:
        """The candidates that have a node, by name."""
        return {candidate.node.name: candidate for candidate in self.candidates if candidate.node}

    @property
    def nodes(self) -> list[Node]:
        """A package that hpcbuild obtains itself takes the place of pip's earlier choice."""
        nodes: dict[str, Node] = {}
        for candidate in self.candidates:
            if candidate.node:
                nodes.setdefault(candidate.node.name, candidate.node)
        for node in self.from_index:
            nodes.setdefault(node.name, node)
        return list(nodes.values())

    def others(self, candidate: Candidate) -> list[Incoming]:
        """Return the nodes that the candidate's build could see."""
        own_name = candidate.node.name if candidate.node else candidate.name_on_index
        return [node for node in self.nodes if isinstance(node, Incoming) and node.name != own_name]

    def is_only_a_tool(self, node: Incoming) -> bool:
        return node.request.dependency and any(
            each.node is node and not each.is_for_env for each in self.candidates
        )

    def option_for(self, recipe: Recipe, uses_torch: bool) -> Option | None:
        """Return the chosen toolchain, or until there is one, the likeliest for this recipe."""
        if self.toolchain and self.toolchain.option:
            return self.toolchain.option
        return self.world.toolchains.likeliest(recipe, uses_torch)

    def other_wheels(self, candidate: Candidate) -> dict[str, str | None]:
        return {node.name: wheel_of(node) for node in self.others(candidate)}

    @functools.cached_property
    def of_setuptools(self) -> list[str]:
        """The requirements of the env's setuptools."""
        return env_requirements.declared_by(self.world.facts.env, "setuptools")

    @property
    def findings(self) -> list[Finding]:
        findings = list(self.requirements.findings)
        for candidate in self.candidates:
            findings += candidate.findings
        return [*findings, *self.about_dependencies, *self.about_env]

    @property
    def has_failed(self) -> bool:
        return has_error(self.findings)

    @property
    def index(self) -> WheelIndex:
        """Where the dependencies come from. A source from a bundle brings them along."""
        for candidate in self.candidates:
            if candidate.guess and candidate.guess.source.wheels:
                return self.world.index_for(candidate.guess.source.wheels)
        return self.world.index_for(None)


def needed_by(asker: str, package: str, requirement: object, to: Literal["run", "build"] = "run") -> Edge:
    """Return the edge from one package to another."""
    reason = Reason(asked_by="package", asker=asker, requirement=str(requirement))
    return Edge(package=package, needed_to=to, reason=reason)
