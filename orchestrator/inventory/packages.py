"""The packages of an env: where each came from, what it was built for, and whether it is still fit for use."""

from __future__ import annotations

import importlib.metadata
import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from packaging.utils import canonicalize_name

from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.install import installed
from orchestrator.payload.records.entry import Entry
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.probe.probes import Probes
from orchestrator.rebuilds.outdated import changes_of
from orchestrator.rebuilds.tracked import of_install
from orchestrator.sources.index_memory import local_path
from orchestrator.store import envs
from orchestrator.text import counted

_progress = logging.getLogger(__name__)


@dataclass(frozen=True)
class PackageInEnv:
    name: str
    version: str
    metadata: Path | None
    """None if it was left behind when the env's Python changed."""
    record: InstallRecord | None
    """None unless hpcbuild installed it."""


@dataclass(frozen=True)
class BuiltFor:
    python: str
    torch: str | None
    nvcc: str | None
    gcc: str | None
    archs: list[int]


@dataclass
class PackageSummary:
    """One line of `hpcbuild list`."""

    name: str
    version: str
    installer: str | None = None
    how: str | None = None
    origin: str | None = None
    revision: str | None = None
    built_for: BuiltFor | None = None
    run: str | None = None
    state: Literal["ok", "stale", "damaged", "unknown"] = "ok"
    stale: bool | None = None
    """None if that cannot be told, as for a package that hpcbuild did not install."""
    missing: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


def installed_packages(env: EnvFacts) -> dict[str, PackageInEnv]:
    """Return the packages by canonical name, in order. Of two copies, the one that Python finds counts."""
    records = {canonicalize_name(record.package): record for record in envs.installs(env.layout)}
    found: dict[str, PackageInEnv] = {}
    for name, (version, metadata) in Env.of(env).distributions(env.path).items():
        record = None
        if _is_in_env(env, metadata) and installed.installer(metadata) == "hpcbuild":
            record = records.get(canonicalize_name(name))
        found[name] = PackageInEnv(name, version, metadata, record)
    for link in Path(env.site_packages).glob("*.egg-link"):
        name = installed.name_of(link)
        found.setdefault(name, PackageInEnv(name, _version_in(_linked_folder(link), name), link, None))
    for name, record in records.items():
        found.setdefault(name, PackageInEnv(name, record.version, None, record))
    return dict(sorted(found.items()))


def _is_in_env(env: EnvFacts, metadata: Path) -> bool:
    return metadata.parent.resolve() == Path(env.site_packages).resolve()


def _linked_folder(link: Path) -> str:
    """Return the checkout of a package that `setup.py develop` installed."""
    return os.fsdecode(link.read_bytes()).partition("\n")[0].strip()


def _version_in(checkout: str, name: str) -> str:
    for distribution in importlib.metadata.distributions(name=name, path=[checkout]):
        return distribution.version
    return ""


def summarize(probes: Probes, env: EnvFacts, package: PackageInEnv, site: str | None) -> PackageSummary:
    summary = PackageSummary(package.name, package.version)
    if package.metadata:
        _add_what_any_installer_notes(summary, Env.of(env), package.metadata)
    if package.record:
        _add_what_hpcbuild_noted(summary, package.record)
    _add_damage(summary, env, package)
    if package.record:
        _add_staleness(summary, probes, env, package.record, site)
    return summary


def _add_what_any_installer_notes(summary: PackageSummary, env: Env, metadata: Path) -> None:
    if metadata.suffix == ".egg-link":
        summary.how, summary.origin = "editable", _linked_folder(metadata)
        return
    summary.installer = env.call(installed.installer, metadata) or None
    try:
        direct_url = json.loads(env.call(installed.direct_url, metadata) or "{}")
        origin = direct_url.get("url")
        commit = direct_url.get("vcs_info", {}).get("commit_id", "")
        is_editable = direct_url.get("dir_info", {}).get("editable")
    except (ValueError, AttributeError):
        return
    if origin:
        summary.origin = str(origin)
        summary.revision = str(commit)[:7] or None
    if origin and is_editable:
        summary.how, summary.origin = "editable", str(local_path(str(origin)))


def _add_what_hpcbuild_noted(summary: PackageSummary, record: InstallRecord) -> None:
    """Earlier releases kept no node, so the store's entry and the request fill in for it."""
    node: dict[str, Any] = record.node
    source = node.get("project", {}).get("source", {})
    entry = Entry.read(Path(record.entry)) if record.entry else None
    summary.installer, summary.run = "hpcbuild", record.run
    if record.build:
        summary.built_for = _built_for(record.build)
        summary.revision = source.get("revision") or record.build.parts["source"][:7]
    if summary.how == "editable":
        return
    origins = [node.get("origin"), node.get("url"), source.get("origin")]
    if entry:
        origins += [entry.record.prebuilt, entry.record.origin]
    origins += [summary.origin, record.request.get("source"), record.request.get("what")]
    summary.origin = next(filter(None, origins), None)
    if node:
        summary.how = node["kind"]
    elif entry and entry.record.prebuilt:
        summary.how = "prebuilt"
    elif record.build:
        summary.how = "built"
    else:
        summary.how = "index"


def _built_for(key: Key) -> BuiltFor:
    def version_of(part: str) -> str | None:
        if key.parts.get(part, "none") == "none":
            return None
        return key.parts[part].split()[0]

    return BuiltFor(
        key.parts["python"], version_of("torch"), version_of("nvcc"), version_of("gcc"), key.archs
    )


def _add_damage(summary: PackageSummary, env: EnvFacts, package: PackageInEnv) -> None:
    if package.metadata is None:
        summary.reasons.append(f"it was installed for another Python than the env's {env.version}")
    # conda leaves out files that a package's RECORD lists.
    elif _is_in_env(env, package.metadata) and summary.installer != "conda":
        for path in sorted(installed.listed(package.metadata)):
            if path.suffix != ".pyc" and not os.path.exists(path):
                summary.missing.append(str(path))
        if summary.missing:
            first = os.path.relpath(summary.missing[0], env.site_packages)
            summary.reasons.append(f"it lacks {counted(len(summary.missing), 'file')}, first {first}")
        elif package.record and not installed.is_whole(env.layout, package.name):
            summary.reasons.append("one of its files has another size than when it was installed")
    checkout = summary.origin if summary.how == "editable" else None
    if checkout and not Env.of(env).seeing(checkout).call(os.path.isdir, checkout):
        summary.missing.append(checkout)
        summary.reasons.append(f"its checkout {checkout} is gone")
    if summary.reasons:
        summary.state = "damaged"


def _add_staleness(
    summary: PackageSummary, probes: Probes, env: EnvFacts, record: InstallRecord, site: str | None
) -> None:
    """A damaged package keeps that state, and gains the reasons."""
    if summary.origin in summary.missing:
        return
    _progress.info("comparing %s with its source and toolchain", summary.name)
    try:
        reasons = changes_of(probes, of_install(probes.home, env.layout, record, site)).reasons
        summary.stale = bool(reasons)
    except HpcbuildError as failure:
        reasons = [f"cannot tell whether it is stale: {failure.message}"]
    if reasons and summary.state == "ok":
        summary.state = "stale" if summary.stale else "unknown"
    summary.reasons += reasons
