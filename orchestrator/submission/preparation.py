"""Fetching, on the login node, the last things that a plan's jobs need, and starting them."""

from __future__ import annotations

from orchestrator.cache import Cache
from orchestrator.config.site import Site
from orchestrator.errors import HpcbuildError
from orchestrator.planning.plan import Plan
from orchestrator.runs.launch import launch
from orchestrator.runs.record import Run
from orchestrator.submission.situation import Situation
from orchestrator.toolchains.compilers import OwnCcache
from orchestrator.toolchains.overlay import overlay_folder, provide_overlay
from orchestrator.toolchains.pip import Wheels
from orchestrator.toolchains.provision import is_provided


def start(situation: Situation, site: Site, plan: Plan, run: Run) -> None:
    """`site` still has its proxy, which the plan must not record."""
    home = situation.home_at(site)
    wheels = Wheels(home, site.network, plan.env, plan.source.wheels)
    if plan.overlay:
        folder = overlay_folder(home, plan.env, plan.overlay_requirements)
        if not is_provided(folder):
            situation.say(f"fetching build tools for the build alone: {', '.join(plan.overlay_requirements)}")
        provide_overlay(folder, plan.env, plan.overlay_requirements, wheels)
    dependencies = wheels.resolve(plan.missing_dependencies, keep=sorted(plan.env.packages))
    ccache = plan.ccache or (None if plan.cached else _own_ccache(situation, site, plan))
    launch(
        home,
        plan.model_copy(update={"dependency_wheels": tuple(map(str, dependencies)), "ccache": ccache}),
        run,
    )


def _own_ccache(situation: Situation, site: Site, plan: Plan) -> str | None:
    """The build works without one, so a failure to get it is only said, and not tried again that day."""
    own, cache = OwnCcache(situation.home_at(site)), Cache(situation.home.cache)
    may_fetch = plan.request.fetch_toolchains and site.network.fetch_toolchains and not plan.source.wheels
    if may_fetch and not is_provided(own.folder, thoroughly=True) and not cache.get("tools", "ccache", 86400):
        situation.say(f"fetching {own.announcement}")
        try:
            own.fetch(site.network)
        except HpcbuildError as failure:
            cache.put("tools", "ccache", "unavailable")
            situation.say(f"building without a compiler cache: {failure.message}")
    return str(own.program) if is_provided(own.folder) else None
