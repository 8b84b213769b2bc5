"""The real `World`: this node's site, env and store, its package indexes, and its compilers."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.bundles.opening import Bundle, open_bundle
from orchestrator.config.fixes import known_fixes
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.env import Env
from orchestrator.errors import UnreachableError
from orchestrator.home import Home, require_usable_in_jobs
from orchestrator.model.facts import Cluster, EnvFacts, Facts
from orchestrator.model.findings import Finding, error
from orchestrator.model.graph import Prebuilt
from orchestrator.model.project import Project
from orchestrator.payload.records.index_rules import IndexRules
from orchestrator.probe import hazards
from orchestrator.probe.env import probe_machine
from orchestrator.probe.probes import Probes
from orchestrator.resolving.backend import Backends
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.resolving.toolchains import Toolchains
from orchestrator.resolving.world import World
from orchestrator.runs.scripts import own_templates
from orchestrator.sources.target import resolve_target
from orchestrator.store.entries import Store
from orchestrator.toolchains.wheel_index import WheelIndex


@contextlib.contextmanager
def open_world(
    probes: Probes, request: Request, may_download: bool, bundle: Bundle | None = None
) -> Iterator[World]:
    """What resolving leaves in its scratch folder, such as a wheel that a backend built, lasts until the end."""
    site, env = probes.site(request.site)[0], probes.env(request.env, request.image, request.site)
    home = probes.home_at(site)
    places = {"the state folder": home.state, "the storage folder": home.large, "the env": Path(env.prefix)}
    for what, path in places.items():
        require_usable_in_jobs(path, what)
    store = Store.of(home, site)
    facts = _facts(probes, site, env, store, may_download)

    with tempfile.TemporaryDirectory(prefix="hpcbuild-") as folder, ThreadPoolExecutor(2) as background:
        scratch = Path(folder)
        # A dry run keeps no copy.
        for_copies = None if may_download else scratch / "copies"
        toolchains = Toolchains(probes, request, site, facts, background)

        bundle_of_package = functools.cache(lambda: _bundle_named_by(request, home))

        def sourcing_for(package: Request) -> Sourcing:
            holder = bundle
            if holder is None and package.dependency and package.what != request.what:
                holder = bundle_of_package()
            if holder:
                package = _from_bundle(home, package, holder)
            return Sourcing(home, site.network, package, env.version, for_copies, holder)

        @functools.cache
        def index_for(offline: str | None) -> WheelIndex:
            return WheelIndex(
                home, site.network, env, offline, request.pip_options, request.force, for_copies
            )

        def find_prebuilt(sourcing: Sourcing, guess: Project) -> tuple[Prebuilt | None, list[Finding]]:
            if not (site.wheel_indexes or guess.recipe.wheel_indexes):
                return None, []
            if canonicalize_name(guess.recipe.package) in IndexRules(request.pip_options).pinned:
                return None, []
            from orchestrator.resolving.prebuilt.search import Search, may_take_prebuilt

            if not may_take_prebuilt(sourcing.request, sourcing.target.recipe):
                return None, []
            keeps_in = store.folder if may_download else scratch / "store"
            return Search(sourcing.request, guess, site, toolchains, store, keeps_in).run()

        def find_hazards(names: list[str], uses_torch: bool) -> list[Finding]:
            folders = {"the env": Path(env.prefix), "the store": store.folder, "the state folder": home.state}
            findings = hazards.env_hazards(env, names) + hazards.space_hazards(folders)
            if env.torch and uses_torch:
                findings += hazards.torch_hazards(env, env.torch, names)
            return findings

        yield World(
            request=request,
            site=site,
            facts=facts,
            may_download=may_download,
            store=store,
            toolchains=toolchains,
            backends=Backends(home, site, env, scratch, may_download, index_for, probes.say),
            sourcing_for=sourcing_for,
            index_for=index_for,
            find_prebuilt=find_prebuilt,
            known_fixes=lambda: known_fixes(home),
            find_hazards=find_hazards,
        )


def _bundle_named_by(request: Request, home: Home) -> Bundle | None:
    """The bundle of one package also holds the dependencies that must be built."""
    archive = Path(request.source or request.what)
    if archive.is_absolute() and archive.is_file():
        return open_bundle(archive, home.snapshots, str(archive))
    return None


def _from_bundle(home: Home, package: Request, bundle: Bundle) -> Request:
    source = bundle.stand_in_for(resolve_target(home, package).location)
    return package.model_copy(
        update={"source": source, "pip_options": bundle.pip_options(package.pip_options)}
    )


def _facts(probes: Probes, site: Site, env: EnvFacts, store: Store, may_download: bool) -> Facts:
    home, unreachable = probes.home_at(site), None
    try:
        cluster = probes.cluster(site)
    except UnreachableError as failure:
        cluster, unreachable = Cluster(), error("slurm-unreachable", failure.message, "", failure.fix)
    return Facts(
        run=os.urandom(4).hex() if may_download else "RUN",  # Random, so that a short prefix names it.
        time=time.time(),
        env=env,
        machine=probe_machine(Env.of(env)),
        cluster=cluster,
        unreachable=unreachable,
        store=str(store.folder),
        ccache_dir=str(home.compiler_cache),
        own_templates=own_templates(home),
    )
