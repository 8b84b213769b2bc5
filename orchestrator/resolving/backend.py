"""Asking a package's build backend on the login node, in the environment that the job would give it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator import process
from orchestrator.errors import HpcbuildError
from orchestrator.model.package import Package
from orchestrator.model.plan import Plan
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.spec import Answer
from orchestrator.planning.planner import make_plan
from orchestrator.resolving.context import Context, wheel_of
from orchestrator.runs import scripts
from orchestrator.schedulers.environment import slurm_environment
from orchestrator.schedulers.local import interpreter_of
from orchestrator.toolchains.selection import Option

_PATIENCE_SECONDS = 300


def ask_backend(
    context: Context, package: Package, needs: Sequence[Package], option: Option | None
) -> Answer:
    """Run the backend's metadata hook in a fresh checkout. No file of the package is compiled."""
    assert package.project
    ready = [Package(name=each.name, wheel=wheel_of(each)) for each in needs if wheel_of(each)]
    changes = {"needs": tuple(each.name for each in ready), "stored": (), "compiles": True}
    project = package.project.model_copy(update=changes)
    packages = [*ready, package.model_copy(update={"project": project})]
    plan, _ = make_plan(context.request, packages, context.facts([project], option, wait=False), context.site)
    answer = _run_question(context, plan, {})
    has_no_network = context.site.network.compute_nodes == "none"
    if answer.downloads and has_no_network and answer.error is None and answer.wheel is None:
        # Many downloads are optional. Only a second try without them can tell.
        offline = _run_question(context, plan, {"HPCBUILD_OFFLINE": "1"})
        answer = replace(answer, fails_offline=bool(offline.error or offline.missing_sources))
    return answer


def _run_question(context: Context, plan: Plan, variables: dict[str, str]) -> Answer:
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    script = scripts.write_question(context.home, plan, folder)
    variables = {**slurm_environment(), **variables}
    done = process.run(interpreter_of(script), env=variables, cwd=folder, timeout=_PATIENCE_SECONDS)
    if refusal := re.search(r"hpcbuild: error \[(patch-not-applied)\]: (.*)", done.stderr):
        raise HpcbuildError(
            refusal[2], fix="Make the patch again from this source, with `git diff`.", cause=refusal[1]
        )
    if refusal := re.search(r"hpcbuild: error \[(gpu-not-decided)\]: (.*?)\. (.*)", done.stderr):
        raise HpcbuildError(refusal[2], fix=f"{refusal[3]}.", cause=refusal[1])
    answer = typed_json.read_if_sound(folder / "answer.json", Answer)
    return answer if answer and done.ok else Answer(error=done.complaint())
