"""Naming the editable installs that no longer suit their env. `sync` does not build a checkout's uncommitted work."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrator.errors import HpcbuildError
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base import files
from orchestrator.payload.records.inputs import Key
from orchestrator.probe.probes import Probes
from orchestrator.rebuilds.memory import Memory, keep, recall
from orchestrator.rebuilds.sync import Event
from orchestrator.store import envs
from orchestrator.store.keys import image_part


def stale_editables(probes: Probes, pythons: Iterable[str], dry_run: bool) -> Iterator[Event]:
    """Yield an event for each in the envs of these Pythons. Only a dry run repeats one that was given before."""
    for python in sorted(set(pythons)):
        if not any(Path(python).parent.parent.glob("lib/python*/site-packages/__editable__*_hpcbuild.pth")):
            continue
        try:
            env = probes.env(python)
        except HpcbuildError:
            continue  # Whatever `sync` keeps in that env reports it.
        for record in envs.installs(env.layout):
            if not (record.build and record.request.get("editable")):
                continue
            reason = _why_stale(record.build, env)
            name = files.digest([env.prefix, record.package])[:16] + "-editable"
            if not dry_run:
                is_known = recall(probes.home, name).attempt == reason
                keep(probes.home, name, Memory(attempt=reason))
                if is_known:
                    continue
            if reason:
                command = ["hpcbuild", "submit", "-e", str(record.request.get("what")), "--env", env.prefix]
                detail = f"{reason}; it is editable, so rebuild it yourself: {shlex.join(command)}"
                yield Event("outdated", f"{record.package} in {env.prefix}", detail, notify=not dry_run)


def _why_stale(built: Key, env: EnvFacts) -> str | None:
    if built.parts["python"] != env.abi:
        return f"it was built for {built.parts['python']}, and the env has {env.abi}"
    if built.parts.get("image") != image_part(env):
        return "the env's image has changed since it was built"
    if built.compiles and built.uses_torch and built.parts["torch"] != env.torch_identity:
        now = env.torch.version if env.torch else "none"
        return f"it was built for torch {built.parts['torch'].split()[0]}, and the env has another: {now}"
    return None
