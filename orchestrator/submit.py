"""The way of a request, from top to bottom.

    request -> resolve -> packages -+
    site ----> probe ---> facts ----+-> make_plan -> fetch -> launch -> job: build, check, install

`prepare` goes as far as the plan, which is all that `doctor` and `--dry-run` do. `start` does the rest.
"""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cache import Cache
from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError
from orchestrator.model.facts import Facts, Toolkit
from orchestrator.model.findings import Finding, has_error
from orchestrator.model.package import Package, Project
from orchestrator.model.plan import Plan
from orchestrator.payload.base import typed_json
from orchestrator.payload.records import entry
from orchestrator.payload.records.inputs import Observed
from orchestrator.planning import targets
from orchestrator.planning.planner import make_plan
from orchestrator.probe import hazards
from orchestrator.probe.probes import Probes
from orchestrator.resolving.allocation import in_allocation
from orchestrator.resolving.context import Context
from orchestrator.resolving.identity import other_managers
from orchestrator.resolving.install_files.listing import Listing
from orchestrator.resolving.projects import provide_tools
from orchestrator.resolving.resolver import Resolver
from orchestrator.runs.admission import admit
from orchestrator.runs.folder import Run
from orchestrator.runs.job_spec import provenance
from orchestrator.runs.submitting import launch
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.sources.target import with_absolute_paths
from orchestrator.toolchains.compilers import OwnCcache
from orchestrator.toolchains.envs import NewEnv
from orchestrator.toolchains.provision import is_provided
from orchestrator.toolchains.selection import Option

_MOST_TOOLCHAIN_CHANGES = 4
_DAY = 86400


@dataclass(frozen=True)
class Prepared:
    context: Context
    facts: Facts
    plan: Plan
    findings: list[Finding]
    toolkit: Toolkit | None
    """The chosen one, or else the first that was found."""
    suggested_ref: str | None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]


@contextlib.contextmanager
def open_context(probes: Probes, request: Request, may_download: bool) -> Iterator[Context]:
    """Find the site, the env and the store. What `prepare` leaves in the scratch folder lasts until the end."""
    with tempfile.TemporaryDirectory(prefix="hpcbuild-") as scratch, ThreadPoolExecutor(2) as background:
        yield Context(probes, request, may_download, Path(scratch), background)


def prepare(context: Context) -> Prepared:
    """Return the plan for the context's request, with all that there is to say about it."""
    resolver = Resolver(context)
    packages = resolver.resolve(None)
    # The packages decide the toolchain, and a backend can answer otherwise once it has that toolchain.
    for _ in range(_MOST_TOOLCHAIN_CHANGES):
        findings = [*resolver.findings, *_hazards(context, packages)]
        option, about_toolchain, toolkit = _choose_toolchain(
            context, packages, is_blocked=has_error(findings)
        )
        if option is None or resolver.assumed(option):
            break
        packages = resolver.resolve(option)

    facts = context.facts(_projects(packages), option)
    plan, about_plan = make_plan(context.request, packages, facts, context.site)
    plan, about_allocation = in_allocation(plan)
    plan, about_jobs = _ask_scheduler(context, plan)
    findings += [*about_plan, *about_toolchain, *about_allocation, *about_jobs]
    findings += other_managers(packages, context.env, [file.parent for file in context.listing.files])
    return Prepared(context, facts, plan, list(dict.fromkeys(findings)), toolkit, resolver.suggested_ref)


def plan_new_env(
    probes: Probes, request: Request, name: str, torch: str | None, may_download: bool
) -> tuple[NewEnv, list[Finding]]:
    """Return the env to make for the request's project, before that project's packages can be planned."""
    from orchestrator.resolving.install_files.gathering import Gathering
    from orchestrator.resolving.new_env import choose_env

    site, request = probes.site(request.site)[0], with_absolute_paths(request)
    listing = Gathering(request, site.network, may_download, probes.say, Listing()).read()
    offered = targets.offered_gpus(site, request, probes.cluster(site))
    gpus = targets.wanted_gpus(offered, request.archs)
    return choose_env(name, torch, listing, Path(str(request.project)), gpus, site.network)


def start(prepared: Prepared) -> Run:
    """Fetch the last things that the jobs need, and queue them."""
    context, plan = prepared.context, prepared.plan
    _store_wheels_built_here(plan)
    for build in plan.to_compile:
        assert build.package.project
        provide_tools(context, build.package.project)
    if plan.to_compile:
        _fetch_ccache(context, plan)
    return launch(context.home, plan)


def _projects(packages: list[Package]) -> list[Project]:
    return [package.project for package in packages if package.project]


def _hazards(context: Context, packages: list[Package]) -> list[Finding]:
    env = context.env
    names = [package.name for package in packages if package.install and not package.is_present]
    places = {
        "the env": Path(env.prefix),
        "the store": context.store.folder,
        "the state folder": context.home.state,
    }
    findings = hazards.env_hazards(env, names) + hazards.space_hazards(places)
    if env.torch and any(project.uses_torch for project in _projects(packages)):
        findings += hazards.torch_hazards(env, env.torch, names)
    return findings


def _choose_toolchain(
    context: Context, packages: list[Package], is_blocked: bool
) -> tuple[Option | None, list[Finding], Toolkit | None]:
    """Return the toolchain if any package compiles, what there is to say about it, and a toolkit to show."""
    compiling = [project for project in _projects(packages) if project.compiles]
    _, about_gpus = targets.target_gpus(
        context.request, compiling, context.facts(compiling, None), context.site
    )
    if not compiling or any(finding.cause in ("torch-missing", "torch-cpu-only") for finding in about_gpus):
        return None, [], None

    def has_built_them_all(option: Option) -> bool:
        plan, _ = make_plan(context.request, packages, context.facts(compiling, option), context.site)
        return not plan.to_compile

    context.await_trial()
    selection = context.selection(compiling)
    may_download = context.may_download and not is_blocked and not has_error(about_gpus)
    option = selection.choose(has_built_them_all, may_download)
    return option, selection.findings(option), option.toolchain.toolkit if option else selection.first_toolkit


def _ask_scheduler(context: Context, plan: Plan) -> tuple[Plan, list[Finding]]:
    """Return the plan with accounts that the scheduler accepts, and what the scheduler has against it."""
    if context.unreachable and any(stage.queue for stage in plan.stages):
        return plan, [context.unreachable]
    return admit(plan, scheduler_named(context.site.scheduler, context.home), context.cluster)


def _store_wheels_built_here(plan: Plan) -> None:
    """Store the wheels of packages with nothing to compile, which their backends built when they were asked."""
    for build in plan.builds:
        project = build.package.project
        if build.how == "built" and project and project.wheel and build.entry:
            wheel = Path(project.wheel)
            observed = typed_json.read(wheel.with_name("inputs.json"), Observed)
            assert observed
            entry.publish(Path(build.entry), wheel, provenance(plan, build), observed)


def _fetch_ccache(context: Context, plan: Plan) -> None:
    """Fetch ccache if the site has none. A build works without, so a failure is only said, once a day."""
    own, cache = OwnCcache(context.home), Cache(context.home.cache)
    is_offline = any(build.package.project and build.package.project.source.wheels for build in plan.builds)
    is_offline = is_offline or "--no-index" in plan.request.pip_options
    may_fetch = plan.request.fetch_toolchains and context.site.network.fetch_toolchains and not is_offline
    if plan.ccache != str(own.program) or not may_fetch or cache.get("tools", "ccache", _DAY):
        return
    if not is_provided(own.folder, thoroughly=True):
        context.probes.say(f"fetching {own.announcement}")
    try:
        own.fetch(context.site.network)
    except HpcbuildError as failure:
        cache.put("tools", "ccache", "unavailable")
        context.probes.say(f"building without a compiler cache: {failure.message}")
