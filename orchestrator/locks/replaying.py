"""From a lock to a graph, with no resolving.

A wheel is a node at once. A source goes through the phases of one package, like any other, since its build must
be for this cluster's toolchain and GPUs. Nothing asks pip for a version.
"""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from packaging import pylock
from packaging.utils import canonicalize_name, canonicalize_version

from orchestrator.bundles.opening import Bundle
from orchestrator.config.fixes import as_fix
from orchestrator.config.lock import LockedBuild
from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.locks import builds, contents, selecting, sources
from orchestrator.locks.fetching import LockedFiles
from orchestrator.locks.selecting import Selected, with_variables
from orchestrator.model.findings import Finding, error, has_error, mended, warning
from orchestrator.model.graph import Edge, FromSource, Graph, IndexWheel, Prebuilt, Present, Reason
from orchestrator.model.project import Project
from orchestrator.payload.base import typed_json, wheels
from orchestrator.payload.install import installed
from orchestrator.payload.records.fixes import Fix
from orchestrator.payload.records.pins import Pin
from orchestrator.payload.records.spec import INSTALL_RECORD, InstallRecord
from orchestrator.projects.listing import Listing
from orchestrator.resolving import resolver
from orchestrator.resolving.requirements import Requirements, Root
from orchestrator.resolving.resolver import Resolved
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.resolving.work import Candidate, Resolution, Route, needed_by
from orchestrator.resolving.world import World
from orchestrator.sources.target import parse_location


def replay(home: Home, world: World, listing: Listing, bundle: Bundle | None) -> Resolved:
    """Return the lock's graph. With an error among the findings, it is incomplete."""
    env = world.facts.env
    selected = selecting.select(listing, world.request.extras, env.version, env.cpu, selecting.tags_of(env))
    findings = [*listing.findings, *selecting.about_env(listing, selected, env)]
    if has_error(findings):
        return Resolved(Graph(), world.facts, findings, None, None)
    sources.refuse_other_settings(world.request, selected)
    with tempfile.TemporaryDirectory(prefix="hpcbuild-") as scratch:
        return _Replay(home, world, listing, bundle, selected, Path(scratch)).run(findings)


class _Replay:
    def __init__(
        self,
        home: Home,
        world: World,
        listing: Listing,
        bundle: Bundle | None,
        selected: list[Selected],
        scratch: Path,
    ) -> None:
        assert listing.lock
        self._home, self._world, self._env = home, world, world.facts.env
        self._lock, self._bundle, self._scratch = listing.lock, bundle, scratch
        self._lines = {line.name: line for line in reversed(listing.requirements)}
        self._selected: dict[str, Selected] = {each.name: each for each in selected}
        self._files = LockedFiles(world.site.network, bundle.folder if bundle else None)
        self._metadata = contents.metadata_folders(self._env)
        self._edges = self._run_edges()

    def run(self, findings: list[Finding]) -> Resolved:
        fixes = self._fixes()
        if self._world.may_download:
            builds.keep_fixes(self._home, fixes)
        world = replace(
            self._world,
            find_prebuilt=self._find_prebuilt,
            known_fixes=lambda: Graph(fixes=fixes).with_fixes(self._world.known_fixes()),
        )
        resolution = Resolution(world, Requirements([], findings=findings), run_edges=self._edges)
        present = {name for name, each in self._selected.items() if self._is_present(each)}
        coming = [each for name, each in self._selected.items() if name not in present]
        # The requests come first, so that a missing secret is named before any download.
        requests = {each.name: self._request_for(each) for each in coming}
        try:
            self._fetch(coming)
        except HpcbuildError as failure:
            found = f"{self._lock.label}: {failure.message}"
            refusal = error(failure.cause or "source-not-found", found, "", failure.fix)
            return Resolved(Graph(), world.facts, [*findings, refusal], None, None)
        built = {}
        for each in coming:
            if each.is_wheel:
                resolution.from_index.append(self._wheel_node(each, requests[each.name]))
            else:
                built[each.name] = self._candidate(each, requests[each.name])
        resolution.from_index += [
            Present(name=name, version=self._env.packages[name]) for name in sorted(present)
        ]
        resolution.candidates += built.values()

        resolved = resolver.without_resolving(resolution)
        findings = list(resolved.findings)
        for name, candidate in built.items():
            if isinstance(candidate.node, FromSource):
                findings += _differences(self._selected[name], candidate.node)
        return resolved._replace(graph=resolved.graph.model_copy(update={"fixes": fixes}), findings=findings)

    def _run_edges(self) -> list[Edge]:
        """Return why each package is there. Another tool's lock does not say which were asked for."""
        edges = []
        for each in self._selected.values():
            for dependency in each.package.dependencies or ():
                needed = canonicalize_name(str(dependency.get("name")))
                edges.append(needed_by(each.name, needed, needed))
        for each in self._selected.values():
            if self._is_requested(each):
                requirement = f"{each.name}=={each.version}" if each.version else each.name
                reason = Reason(asked_by="file", asker=each.place, requirement=requirement)
                edges.append(Edge(package=each.name, needed_to="run", reason=reason))
        return edges

    def _is_requested(self, locked: Selected) -> bool:
        return locked.own.requested or (locked.own.build is None and not locked.is_wheel)

    def _fixes(self) -> tuple[Fix, ...]:
        fixes = {}
        for each in self._selected.values():
            for name, entry in each.own.build.fixes.items() if each.own.build else ():
                fixes[name] = as_fix(name, entry)
        return tuple(fixes.values())

    def _is_present(self, locked: Selected) -> bool:
        """Return whether the env has this very wheel. The version alone does not tell."""
        if locked.name == "torch":
            return "torch" in self._env.packages
        if not (locked.pin and locked.is_wheel) or self._env.packages.get(locked.name) is None:
            return False
        if canonicalize_version(self._env.packages[locked.name]) != canonicalize_version(locked.version):
            return False
        metadata = self._metadata[locked.name]
        if contents.is_of_the_image(self._env, metadata):
            return True
        if installed.installer(metadata) == "conda":  # conda's files are not hpcbuild's to replace.
            return True
        record = typed_json.read_if_sound(metadata / INSTALL_RECORD, InstallRecord)
        if record:
            # A flavour that was installed without files has the index's hash only in its node.
            is_the_same = locked.pin.sha256 in (record.sha256, record.node.get("sha256"))
        else:
            is_the_same = locked.own.files == contents.files_digest(metadata)
        return is_the_same and not contents.changed_files(metadata)

    def _request_for(self, locked: Selected) -> Request:
        line, given = self._lines[locked.name], self._world.request
        what = sources.address_of(self._lock, locked, line)
        if locked.is_wheel:
            request = given.for_dependency(what)
        else:
            # `sync` reads the recipe and the patches again, so they stay.
            folder = self._home.from_locks if self._world.may_download else self._scratch
            request = sources.request_for(self._home, folder, given, locked, line, what)
        return request.model_copy(update={"dependency": not self._is_requested(locked)})

    def _place_of(self, pin: Pin) -> Path:
        place = self._world.index_for(None).place_of(pin)
        if self._world.may_download or pin.file_name.endswith(".whl") or place.exists():
            return place
        return self._scratch / pin.sha256 / pin.file_name

    def _fetch(self, coming: list[Selected]) -> None:
        """Fetch the files and hold them against their hashes. A dry run needs only the sources."""
        pins = []
        for each in coming:
            if each.pin and (self._world.may_download or not each.is_wheel):
                pins.append(each.pin)
            if each.own.build and self._world.may_download:
                pins += tools_of(each.own.build)
        self._files.fetch_all([(pin, self._place_of(pin)) for pin in pins])

    def _wheel_node(self, locked: Selected, request: Request) -> IndexWheel:
        assert locked.pin
        wheel = self._place_of(locked.pin)
        return IndexWheel(
            name=locked.name,
            version=locked.version,
            request=request,
            requires=tuple(wheels.metadata(wheel).get_all("Requires-Dist", []) if wheel.exists() else ()),
            direct_url=sources.direct_url_of(locked),
            url=locked.pin.url,
            sha256=locked.pin.sha256,
            wheel=str(wheel),
        )

    def _candidate(self, locked: Selected, request: Request) -> Candidate:
        stand_in = None
        if locked.pin:
            stand_in = str(self._place_of(locked.pin))
            if isinstance(locked.source, pylock.PackageArchive) and locked.source.subdirectory:
                stand_in += f"#subdirectory={locked.source.subdirectory}"
        elif self._bundle and isinstance(locked.source, pylock.PackageVcs):
            stand_in = self._bundle.stand_in_for(parse_location(request.what.partition(" @ ")[2]))
        copies = None if self._world.may_download else self._scratch / "copies"
        sourcing = sources.LockedSourcing(
            self._home,
            self._world.site.network,
            self._env.version,
            copies,
            locked,
            request,
            stand_in,
            self._bundle,
        )
        tools = tools_of(locked.own.build or LockedBuild())
        root = Root(request, reasons=(), place=locked.place, name=locked.name, locked_tools=tools)
        return Candidate(root, sourcing, Route.OWN)

    def _find_prebuilt(self, sourcing: Sourcing, guess: Project) -> tuple[Prebuilt | None, list[Finding]]:
        """Take only the wheel that the lock's env had. Where that does not suit, its source is built."""
        node, findings = self._world.find_prebuilt(sourcing, guess)
        locked = self._selected.get(node.name) if node else None
        if node and locked and locked.own.build and locked.own.build.prebuilt != node.sha256:
            return None, []
        return node, findings


def tools_of(build: LockedBuild) -> tuple[Pin, ...]:
    return tuple(
        Pin(canonicalize_name(tool.name), tool.version, with_variables(tool.url), tool.sha256, is_direct=True)
        for tool in build.tools
    )


def _differences(locked: Selected, node: FromSource) -> list[Finding]:
    """Return how the planned build is not the locked one."""
    build, findings = locked.own.build, []
    planned = f"{node.name} {node.version}"
    is_folder = isinstance(locked.source, pylock.PackageDirectory)
    has_other_version = bool(node.version and locked.version) and (
        canonicalize_version(node.version) != canonicalize_version(locked.version)
    )
    if (node.version and node.name != locked.name) or has_other_version:
        found = f"{locked.place}: the source of {locked.name} {locked.version} now gives {planned}"
        fix = "If its version comes from git's tags or the date, those have changed. Ask for a new lock."
        report = warning if is_folder else error
        findings.append(report("lock-mismatch", found, "", fix))
    if build is None:
        return findings
    if build.source and build.source != node.project.source.identity:
        found = f"{locked.place}: {node.project.source.origin} has changed since {locked.name} was locked"
        findings.append(warning("lock-mismatch", found, fix="It is built as it is now."))
    if build.prebuilt and not isinstance(node, Prebuilt):
        found = f"the lock's prebuilt wheel of {locked.name} is not on offer, or does not suit this cluster"
        findings.append(mended("lock-mismatch", found, "", "Its locked source is built."))
    locked_tools = {tool.sha256 for tool in build.tools}
    if more := [f"{tool.name} {tool.version}" for tool in node.tools if tool.sha256 not in locked_tools]:
        found = f"the build of {locked.name} needs tools here that the lock does not pin"
        findings.append(mended("lock-mismatch", found, "", f"It gets {', '.join(more)}."))
    return findings
