"""The requests that hold secrets. An env's record shows their public form, and `sync` needs them whole."""

from __future__ import annotations

from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.config.request import Request
from orchestrator.home import Home
from orchestrator.model.graph import Incoming
from orchestrator.model.plan import Plan
from orchestrator.payload.base import files
from orchestrator.payload.records.spec import InstallRecord
from orchestrator.secrecy import public_document
from orchestrator.store import envs


def _file(home: Home, run: str) -> Path:
    return home.secrets / f"{Path(run).name}.json"


def keep(home: Home, plan: Plan) -> None:
    """Write what the run's install records will hide, for the user alone."""
    _forget_unused(home, plan.env.prefix)
    requests = {}
    for node in plan.graph.of_kind(Incoming):
        whole = node.request.model_dump(mode="json", exclude_defaults=True)
        public = public_document(whole)
        hidden = {name: value for name, value in whole.items() if value != public[name]}
        if hidden:
            requests[node.name] = hidden
    if requests:
        files.write_json(_file(home, plan.run), {"env": plan.env.prefix, "requests": requests}, mode=0o600)


def request_of(home: Home, record: InstallRecord) -> Request:
    """Return the request that installed a package. Its secrets stay hidden if they are somebody else's."""
    kept = files.read_json_if_sound(_file(home, record.run)) or {}
    hidden = kept.get("requests", {}).get(canonicalize_name(record.package), {})
    return Request.model_validate({**record.request, **hidden})


def _forget_unused(home: Home, prefix: str) -> None:
    """Only those of this env, since another may be on a file system that is away just now."""
    for path in home.secrets.glob("*.json"):
        kept = files.read_json_if_sound(path) or {}
        if kept.get("env") != prefix or (home.runs / path.stem).exists():
            continue
        if all(record.run != path.stem for record in envs.present_and_restorable(home)):
            files.remove(path)
