"""What a request resolves to: a node for each package, and an edge for each reason why it is there.

The graph is saved with the run, and each installed package keeps its own node and reasons.
"""

import functools
import os
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Optional, TypeVar, Union

from pydantic import Field

from orchestrator.config.recipe import Edit
from orchestrator.config.request import Request
from orchestrator.config.values import Model
from orchestrator.model.project import Project
from orchestrator.payload.records.entry import Check
from orchestrator.payload.records.fixes import Fix
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.pins import Pin


class Package(Model):
    kind: str
    name: str
    """Canonical."""
    version: str
    """Empty if only its build will tell."""


class Present(Package):
    """It was asked for, and the env has it."""

    kind: Literal["present"] = "present"


class Incoming(Package):
    """A package that the run brings."""

    request: Request
    """What `sync` repeats for this package alone."""
    requires: tuple[str, ...] = ()
    direct_url: Optional[str] = None
    """The text of direct_url.json. None for a release from an index."""


class IndexWheel(Incoming):
    """A wheel from an index, or one that was named by its address."""

    kind: Literal["index"] = "index"
    url: str
    sha256: str
    wheel: str
    """Where it is kept. A dry run does not fetch it."""
    why: str = ""
    """Why it is this release, if no requirement tells."""


class FromSource(Incoming):
    """A package whose wheel is, or will be, in the store."""

    project: Project
    key: Key
    entry: str
    check_digest: str
    edits: tuple[Edit, ...] = ()
    targets: tuple[str, ...] = ()
    """The key's architectures with their suffixes, like 86, 90a or 86+PTX."""
    tools: tuple[Pin, ...] = ()
    """The build tools that were fetched for its build alone."""

    @property
    def parts(self) -> dict[str, list[int]]:
        """The shares of its build that each run in a checkout of their own, with their architectures."""
        archs = self.key.archs
        parts = {"wheel": archs}
        if self.project.recipe.architectures.separate_trees and archs:
            parts = {f"sm_{arch}": [arch] for arch in archs}
        if self.key.cmake:
            parts["cmake"] = archs
        return parts


class InStore(FromSource):
    wheel: str
    checks: tuple[Check, ...] = ()
    """Those that the wheel has passed."""


class Stored(InStore):
    """An earlier build that serves."""

    kind: Literal["store"] = "store"


class Prebuilt(InStore):
    """Somebody else's wheel of a release, which has been inspected and kept in the store."""

    kind: Literal["prebuilt"] = "prebuilt"
    origin: str
    """The index that offered it, without credentials."""
    sha256: str


class SourceBuild(FromSource):
    """A package that this run builds."""

    kind: Literal["built"] = "built"
    overlay: Optional[str] = None
    """The folder into which its tools are unpacked, if it has any."""
    wheel: Optional[str] = None
    """Set once it is built. A backend with nothing to compile builds it as soon as it is asked."""


Node = Annotated[Union[Present, IndexWheel, Prebuilt, Stored, SourceBuild], Field(discriminator="kind")]
NodeType = TypeVar("NodeType", bound=Package)


class Reason(Model):
    asked_by: Literal["command-line", "file", "text", "import", "package"]
    """A `text` is a README, a guide or a script. It and an `import` ask for what no install file lists."""
    asker: str = ""
    """A file and line, like requirements.txt:3, or a package's name."""
    requirement: str
    """In the asker's words."""


class Edge(Model):
    package: str
    needed_to: Literal["run", "build"]
    reason: Reason


class Graph(Model):
    nodes: tuple[Node, ...] = ()
    """Each comes after those that its build needs."""
    edges: tuple[Edge, ...] = ()
    fixes: tuple[Fix, ...] = ()
    """The source fixes that a lock brings."""

    def with_fixes(self, known: Sequence[Fix]) -> list[Fix]:
        """Return the fixes for its builds. Its own take the place of those with the same names."""
        own = {fix.name for fix in self.fixes}
        return [*self.fixes, *(fix for fix in known if fix.name not in own)]

    @functools.cached_property
    def _edges_by_package(self) -> dict[str, list[Edge]]:
        edges: dict[str, list[Edge]] = {}
        for edge in self.edges:
            edges.setdefault(edge.package, []).append(edge)
        return edges

    def edges_to(self, node: Package) -> list[Edge]:
        return self._edges_by_package.get(node.name, [])

    def is_requested(self, node: Package) -> bool:
        return any(edge.reason.asked_by != "package" for edge in self.edges_to(node))

    def is_for_env(self, node: Package) -> bool:
        """Return False for a package that only another's build needs."""
        return any(edge.needed_to == "run" for edge in self.edges_to(node))

    def build_needs(self, node: Package) -> list[str]:
        """Return the names of the other packages that the node's build sees."""
        return [
            edge.package
            for edge in self.edges
            if edge.needed_to == "build" and edge.reason.asker == node.name
        ]

    def of_kind(self, kind: type[NodeType]) -> list[NodeType]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @property
    def projects(self) -> list[Project]:
        return [node.project for node in self.of_kind(FromSource)]

    @property
    def requested(self) -> list[Node]:
        return [node for node in self.nodes if self.is_requested(node)]

    @property
    def additions(self) -> list[Edge]:
        """Why the env gets each package that no install file lists."""
        names = {node.name for node in self.change}
        return [
            edge
            for edge in self.edges
            if edge.package in names and edge.reason.asked_by in ("text", "import")
        ]

    @property
    def change(self) -> list[Incoming]:
        """The packages whose wheels are staged, checked and installed together."""
        return [node for node in self.of_kind(Incoming) if self.is_for_env(node)]

    @property
    def to_compile(self) -> list[SourceBuild]:
        return [node for node in self.of_kind(SourceBuild) if node.project.compiles]

    @property
    def archs(self) -> list[int]:
        archs: set[int] = set()
        for node in self.of_kind(FromSource):
            archs.update(node.key.archs)
        return sorted(archs)

    @property
    def cached(self) -> bool:
        """Whether the store had every wheel that comes from source."""
        return bool(self.of_kind(Stored)) and not self.of_kind(SourceBuild)


def how_of(node: Package) -> str:
    """Return the node's kind as users see it. An editable install is built or stored like any other."""
    if isinstance(node, FromSource) and node.project.editable:
        return "editable"
    return node.kind


def wheel_of(node: Package) -> Optional[str]:
    """Return the node's wheel if there is one already."""
    if isinstance(node, (IndexWheel, InStore, SourceBuild)) and node.wheel and os.path.exists(node.wheel):
        return node.wheel
    return None


def saved(node: Package) -> dict[str, Any]:
    """Return the node as JSON, without the files that were only read to describe it."""
    without_texts = {"project": {"source": {"texts"}}}
    return {"kind": node.kind, **node.model_dump(mode="json", exclude_defaults=True, exclude=without_texts)}
