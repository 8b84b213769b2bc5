"""Which day each package is taken from, when the request has one."""

from __future__ import annotations

import datetime

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import HpcbuildError
from orchestrator.model.findings import Finding, warning
from orchestrator.payload.install import installed
from orchestrator.payload.records.choosing import Dating, Survey
from orchestrator.planning import torch_releases
from orchestrator.planning.compatibility import short
from orchestrator.projects import names
from orchestrator.resolving.sourcing import mentions_torch
from orchestrator.resolving.work import Candidate, Resolution
from orchestrator.sources.index import is_pinned
from orchestrator.text import first_few
from orchestrator.toolchains.pip import NoWheelError
from orchestrator.toolchains.wheel_index import Chosen

# The env's own tools, and the certificates that today's servers need.
_NEVER_DATED = ("pip", "setuptools", "wheel", "certifi")
_UNTIL_A_TORCH_IS_SUPPORTED = datetime.timedelta(days=180)
_MOST_NAMES_SHOWN = 8


def for_pip(resolution: Resolution, asked: list[Requirement]) -> Dating:
    """A date that the user gives also applies to what they name and the env has. The project's own does not."""
    request, env = resolution.world.request, resolution.world.facts.env
    if request.day is None:
        return Dating()
    own_days = {**dict.fromkeys([*_NEVER_DATED, *names.followers_of_torch()]), **resolution.own_days}
    reconsidered = []
    for requirement in [] if request.as_of_why or resolution.index.offline else asked:
        name = canonicalize_name(requirement.name)
        if name in own_days or name == "torch" or is_pinned(requirement):
            continue
        copies = installed.copies(env.layout, name)
        is_from_index = bool(copies) and not installed.direct_url(copies[0])
        if is_from_index and not installed.why_not_replaceable(env.layout, name):
            reconsidered.append(str(name))
    return Dating(request.day.isoformat(), own_days, sorted(reconsidered))


def about_undated(resolution: Resolution, chosen: list[Chosen]) -> list[Finding]:
    """Return a warning if an index has left the date without effect."""
    day, index = resolution.world.request.day, resolution.index
    undated = sorted(
        pin.name for pin, _ in chosen if not index.day_of(pin.name, pin.version) and not pin.is_direct
    )
    for candidate in resolution.candidates:
        if candidate.name_on_index in undated and is_pinned(Requirement(candidate.request.what)):
            undated.remove(candidate.name_on_index)
    if day is None or index.offline or not undated:
        return []
    listed = first_few(undated, _MOST_NAMES_SHOWN)
    found = f"the index gives no dates for {listed}, so the newest are taken, and not those of {day}"
    return [warning("index-without-dates", found, fix="If one is too new, name a limit, like 'NAME<2'.")]


def _day_for_torch(resolution: Resolution) -> str | None:
    """Return the day for a package that compiles against torch, if that is later than the request's."""
    day, torch = resolution.world.request.day, resolution.world.facts.env.torch
    if day is None or torch is None:
        return None
    released = torch_releases.released(torch.version) or datetime.date.today()
    if released <= day:
        return None
    return (released + _UNTIL_A_TORCH_IS_SUPPORTED).isoformat()


def take_as_of_torch(resolution: Resolution, candidate: Candidate) -> None:
    """A release from before the env's torch would hardly compile against it."""
    if day := _day_for_torch(resolution):
        resolution.change_request(candidate, as_of=day)


def follow_torch_if_built_on_it(resolution: Resolution, lacking: NoWheelError) -> bool:
    """The same for a source that pip has chosen. Returns whether pip is to choose again."""
    day, world = _day_for_torch(resolution), resolution.world
    if day is None or lacking.name in resolution.own_days:
        return False
    sourcing = world.sourcing_for(world.request.for_dependency(f"{lacking.name}=={lacking.version}"))
    try:
        if not (sourcing.target.has_recipe or mentions_torch(sourcing.pin(None, None))):
            return False
    except HpcbuildError:
        return False  # Fetching it again reports that, with its line.
    resolution.own_days[lacking.name] = day
    return True


def loosen_outgrown_pins(resolution: Resolution, asked: dict[str, Candidate], survey: Survey) -> bool:
    """Let the nearest wheel stand in for each pin of a project that has wheels only for older Pythons.

    Such a release was never meant for this Python, and would be compiled for an hour to fail. Returns whether any was.
    """
    env, loosened = resolution.world.facts.env, []
    if not resolution.world.request.project:
        return False
    for name in survey.outgrown:
        candidate = asked.get(name)
        is_hopeless = name in survey.missing and name not in survey.with_later_wheels
        if candidate is None or is_hopeless or name in resolution.own_days:
            continue
        requirement, root = Requirement(candidate.request.what), candidate.root
        pinned = [clause.version for clause in requirement.specifier if clause.operator == "=="]
        if not pinned or not root.place or root.hashes:
            continue
        loosened.append(f"{requirement} ({root.place})")
        # As of its own day, the pinned release is still the one to build if no later one has a wheel.
        days = survey.days.get(name, {})
        resolution.own_days[name] = max(
            map(days.__getitem__, requirement.specifier.filter(days)), default=None
        )
        resolution.limit(candidate, f">={pinned[0].removesuffix('.*').partition('+')[0]}")
    if loosened:
        found = f"these have wheels only for Pythons before {short(env.version)}: {', '.join(loosened)}"
        fix = "hpcbuild takes the nearest releases that have one. "
        fix += "`hpcbuild setup --create ENV` makes an env with the project's own Python, and keeps the pins."
        resolution.requirements.findings.append(warning("other-torch-pinned", found, fix=fix))
    return bool(loosened)
