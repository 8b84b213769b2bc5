"""Does a stored build serve? Resolving and `sync` ask here, and nowhere else.

What a build read is compared through the `Env`, since the same path is another file inside an image.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Callable, NamedTuple

from orchestrator.env import Env
from orchestrator.images.folders import read_by_build
from orchestrator.model.project import Project
from orchestrator.payload.records import comparison
from orchestrator.payload.records.entry import Entry, entries_in
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.serving import Demand, changed_inputs, objections
from orchestrator.store.entries import Store
from orchestrator.store.keys import store_name

# What a build is made from depends on what it turned out to be: one that does not compile has no toolchain.
DemandFor = Callable[[Entry], Demand]


class StoreAnswer(NamedTuple):
    serving: Entry | None
    passed_over: list[tuple[Entry, list[str]]]
    """The builds of the same source that do not serve, the newest first, each with the reasons."""


class Changes(NamedTuple):
    of_key: list[str]
    of_other_inputs: list[str]
    lacking_variables: list[str]
    """Those that the build read, and that this shell does not have as they were. Their values are not stored."""

    @property
    def reasons(self) -> list[str]:
        return [*self.of_key, *self.of_other_inputs]


def find_build(
    env: Env, store: Store, project: Project, demand_for: DemandFor, check_digest: str
) -> StoreAnswer:
    """Return the newest build that serves. One that has passed on a GPU comes first, since it may save a job."""
    serving, passed_over = None, []
    for entry in store.of_source(store_name(project), project.source.identity):
        if entry.record.prebuilt:
            continue
        has_passed_on_gpu = any(check.gpu for check in entry.checks(check_digest))
        if serving and not has_passed_on_gpu:
            continue
        reasons = _seen_by(env, project).call(objections, entry, demand_for(entry))
        if reasons:
            passed_over.append((entry, reasons))
            continue
        serving = entry
        if has_passed_on_gpu:
            break
    return StoreAnswer(serving, passed_over)


def find_prebuilt(
    store: Store, project: Project, origins: Collection[str], key_for: Callable[[Entry], Key]
) -> list[Entry]:
    """Return the wheels that came from `origins`. What their builds read is not known, so inspect them."""
    entries = []
    for entry in store.of_source(store_name(project), project.source.identity):
        if entry.record.prebuilt in origins and entry.key.covers(key_for(entry)) and entry.is_whole():
            entries.append(entry)
    return entries


def find_before_edit(env: Env, store: Store, project: Project, demand_for: DemandFor) -> Entry | None:
    """Return the last build of an editable package if only its kernels have changed since.

    Its wheel does not serve, but what its backend said still holds.
    """
    if not (project.editable and project.editable.outline):
        return None
    for entry in entries_in(store.folder / store_name(project)):
        if entry.record.outline == project.editable.outline and entry.key.compiles:
            if _seen_by(env, project).call(changed_inputs, entry, demand_for(entry)):
                return None
            return entry
    return None


def changes_since(env: Env, project: Project, built: Key, entry: Entry | None, demand: Demand) -> Changes:
    """Return what has changed since an installed wheel was built, whichever shell asks. Its entry may be gone."""
    of_key = built.differences(demand.key)
    observed = entry.observed() if entry else None
    if observed is None:
        return Changes(of_key, [], [])
    env = _seen_by(env, project)
    lasting, variables = env.call(comparison.apart_from_the_shell, observed, demand.now)
    others = []
    for reason in env.call(comparison.differences, lasting, demand.now):
        is_said_by_key = of_key and reason.startswith(("torch", "the git"))
        if not is_said_by_key:
            others.append(reason)
    lacking = [name for name in variables if name not in demand.now.declared_variables]
    return Changes(of_key, others, lacking)


def _seen_by(env: Env, project: Project) -> Env:
    """Return the env as the project's build has it."""
    return env.seeing(*read_by_build(project))
