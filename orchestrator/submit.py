"""The way of a request, from top to bottom.

    request -> requirements -> resolve -> graph -> place -> admit -> launch -> job: build, check, install
    lock -------------------------------> graph

For a project, resolving is followed by a trial of its imports, which may add a cure and resolve again.
`prepare` goes as far as the plan, which is all that `doctor` and `--dry-run` do. `start` does the rest.
`setup --create` comes before both, with `plan_new_env` and `make_env`.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from orchestrator.bundles.opening import Bundle, open_project_bundle
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.images.opening import open_image
from orchestrator.model.facts import Facts
from orchestrator.model.findings import Finding, has_error
from orchestrator.model.graph import Graph, Reason, SourceBuild
from orchestrator.model.plan import Plan
from orchestrator.payload.base import ownership, typed_json
from orchestrator.payload.records import entry
from orchestrator.payload.records.inputs import Observed
from orchestrator.planning import notices, targets
from orchestrator.planning.planner import make_plans
from orchestrator.probe.probes import Probes
from orchestrator.projects.additions import take_back
from orchestrator.projects.listing import Listing
from orchestrator.resolving.identity import other_managers
from orchestrator.resolving.image_pins import broken_pins
from orchestrator.resolving.outside import open_world
from orchestrator.resolving.requirements import requirements_of
from orchestrator.resolving.resolver import Resolved, resolve
from orchestrator.resolving.world import World
from orchestrator.runs import helpers
from orchestrator.runs.allocation import in_allocation
from orchestrator.runs.folder import Run
from orchestrator.runs.job_spec import provenance
from orchestrator.runs.soonest import admit_soonest
from orchestrator.runs.submitting import launch
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.sources.target import with_absolute_paths
from orchestrator.toolchains.envs import NewEnv, create_env, env_on_image

if TYPE_CHECKING:
    from orchestrator.projects.new_env import Wishes


@dataclass(frozen=True)
class Prepared:
    home: Home
    world: World
    why_this_site: str
    listing: Listing
    resolved: Resolved
    plan: Plan
    findings: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "error"]


@contextlib.contextmanager
def prepare(
    probes: Probes, request: Request, may_download: bool, reasons: Sequence[Reason] = ()
) -> Iterator[Prepared]:
    """Yield the request's plan, with all that there is to say about it. It can be started until the block ends.

    `reasons` are those of an earlier install that the request repeats.
    """
    site, why_this_site = probes.site(request.site)
    home = probes.home_at(site)
    request = for_any_shell(probes, request)
    request, listing, bundle = _read_install_files(probes, request, may_download)
    with open_world(probes, request, may_download, bundle) as world:
        env = world.facts.env
        if listing.lock:
            from orchestrator.locks.replaying import replay

            resolved = replay(home, world, listing, bundle)
        else:
            resolved = _resolve(world, listing, reasons)
        if request.project:
            from orchestrator.starts import proving

            resolved, proof = proving.prove(
                home, world, listing, resolved, lambda cured: _resolve(world, cured, reasons)
            )
        plan, about_jobs = place(home, world, resolved.graph, resolved.facts)
        if request.project and proof:
            plan = proving.with_proof(plan, proof)
        about_managers = other_managers(resolved.graph, env, [file.parent for file in listing.files])
        about_pins = broken_pins(resolved.graph, env)
        findings = list(dict.fromkeys([*resolved.findings, *about_jobs, *about_managers, *about_pins]))
        yield Prepared(home, world, why_this_site, listing, resolved, plan, findings)


def _resolve(world: World, listing: Listing, reasons: Sequence[Reason]) -> Resolved:
    request, env = world.request, world.facts.env
    resolved = resolve(world, requirements_of(request, listing, env, reasons))
    if take_back(listing, resolved.graph, has_error(resolved.findings)):
        resolved = resolve(world, requirements_of(request, listing, env, reasons))
    return resolved


def for_any_shell(probes: Probes, request: Request) -> Request:
    """Return the request with its site, env and paths spelt out, so that `sync` can repeat it."""
    site = probes.site(request.site)[0]
    file, named = Path(site.origin), site.origin
    # By name where possible: a shipped file's path changes when hpcbuild is upgraded.
    if file.parent in [folder / "site-configs" for folder in probes.home.config]:
        named = file.stem
    env = probes.env(request.env, request.image, request.site)
    return with_absolute_paths(request.model_copy(update={"site": named, "env": env.python}))


def _read_install_files(
    probes: Probes, request: Request, may_download: bool
) -> tuple[Request, Listing, Bundle | None]:
    """Return what the install files list, and the request with their indexes and the project's date.

    This fetches the submodules that the project lacks. A bundle takes the place of every index.
    """
    if not request.has_install_files:
        return request, Listing(), None
    from orchestrator.projects.dates import with_project_date
    from orchestrator.projects.gathering import Gathering  # pip's parser is slow to import.
    from orchestrator.projects.indexes import rule_out_namesakes

    site, bundle = probes.site(request.site)[0], None
    if request.source:
        bundle = open_project_bundle(Path(request.source), probes.home_at(site).snapshots)
    listing = Gathering(request, site.network, may_download, probes.say, Listing()).gather()
    request = with_project_date(request, listing, site.network)
    if bundle is None:
        rule_out_namesakes(listing, probes.env(request.env), site.network)
    options = bundle.pip_options(listing.pip_options) if bundle else tuple(listing.pip_options)
    return request.model_copy(update={"pip_options": options, "source": None}), listing, bundle


def place(home: Home, world: World, graph: Graph, facts: Facts) -> tuple[Plan, list[Finding]]:
    """Return the jobs for a graph that the scheduler accepts and expects to end first, or what it has against them."""
    plans, findings = make_plans(world.request, graph, facts, world.site)
    plan, about_allocation = in_allocation(plans[0])
    findings += about_allocation
    if facts.unreachable and any(stage.queue for stage in plan.stages):
        return plan, [*findings, *notices.of_plan(plan, facts), facts.unreachable]
    scheduler = scheduler_named(world.site.scheduler, home)
    plan, objections = admit_soonest(plans if plan is plans[0] else [plan], scheduler, facts.cluster)
    plan, about_helpers = helpers.admit(plan, scheduler)
    return plan, [*findings, *notices.of_plan(plan, facts), *objections, *about_helpers]


def start(prepared: Prepared) -> Run:
    """Fetch the last things that the jobs need, and queue them."""
    plan, backends = prepared.plan, prepared.world.backends
    _store_wheels_built_here(plan)
    for node in plan.graph.to_compile:
        backends.provide_tools(node)
    return launch(prepared.home, plan)


def _store_wheels_built_here(plan: Plan) -> None:
    """Store the wheels of packages with nothing to compile, which their backends built when they were asked."""
    for node in plan.graph.of_kind(SourceBuild):
        if node.wheel:
            observed = typed_json.read(Path(node.wheel).with_name("inputs.json"), Observed)
            assert observed
            entry.publish(Path(node.entry), Path(node.wheel), provenance(plan, node), observed)


def plan_new_env(
    probes: Probes, request: Request, wishes: Wishes, may_download: bool
) -> tuple[NewEnv, list[Finding]]:
    """Return the env to make for the request's project. Its packages can be planned only once it is there."""
    from orchestrator.projects.dates import with_project_date
    from orchestrator.projects.gathering import Gathering
    from orchestrator.projects.new_env import choose_env

    site, request = probes.site(request.site)[0], with_absolute_paths(request)
    listing = Gathering(request, site.network, may_download, probes.say, Listing()).read()
    if image := _image_of_new_env(request, site, wishes, listing):
        return env_on_image(wishes.name, open_image(image, site, probes.home_at(site), probes.say)), []
    offered = targets.offered_gpus(site, request, probes.cluster(site))
    gpus = targets.wanted_gpus(offered, request.archs)
    if listing.lock:
        from orchestrator.locks.new_env import env_for_lock

        return env_for_lock(wishes, probes.home_at(site), site.network, request, listing, gpus)
    day = with_project_date(request, listing, site.network).day
    return choose_env(wishes, listing, Path(str(request.project)), gpus, site.network, day)


def _image_of_new_env(request: Request, site: Site, wishes: Wishes, listing: Listing) -> str | None:
    """Return the given image, or else the lock's, or else the site's."""
    chooses_stack = wishes.torch or wishes.python
    image = request.image
    if not image and listing.lock and listing.lock.own.image:
        image = listing.lock.own.image.path
        if not os.path.exists(image):
            message = f"{listing.lock.label} was written on the image {image}, which is missing here"
            raise InputError(message, fix="Name a copy of it with --image FILE.")
    if image and chooses_stack:
        raise InputError(
            f"the image {image} decides the torch and the Python", fix="Leave out --torch and --python."
        )
    if image or chooses_stack or listing.lock:
        return image
    return site.containers.default_image


def make_env(probes: Probes, request: Request, new: NewEnv) -> tuple[Request, Callable[[], bool]]:
    """Make the env. Returns the request for it, and a function that removes it again unless it has changed."""
    site = probes.site(request.site)[0]
    inventory = create_env(probes.home_at(site), site.network, new, probes.say)
    remove = functools.partial(ownership.discard, new.prefix, inventory)
    return request.model_copy(update={"env": str(new.prefix)}), remove
