"""Asking a package's build backend on the login node, in the environment that the job would give it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, NamedTuple

from orchestrator import process
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts, Facts
from orchestrator.model.graph import Graph, SourceBuild
from orchestrator.model.plan import Plan
from orchestrator.model.project import Project
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.pins import Pin
from orchestrator.payload.records.spec import UNPACKED, Answer
from orchestrator.planning.planner import without_jobs
from orchestrator.probe.image import own_git_folder
from orchestrator.runs import scripts
from orchestrator.schedulers.environment import slurm_environment
from orchestrator.schedulers.local import interpreter_of
from orchestrator.store.keys import new_entry, variant_of
from orchestrator.toolchains.git import needs_own_git, provide_git
from orchestrator.toolchains.overlay import overlay_folder, provide_overlay
from orchestrator.toolchains.provision import is_provided
from orchestrator.toolchains.wheel_index import WheelIndex

_PATIENCE_SECONDS = 300


class Question(NamedTuple):
    request: Request
    project: Project
    tools: tuple[Pin, ...]
    wheels: dict[str, str]
    """Those of the run's other packages that the build sees, by name."""
    facts: Facts


@dataclass(frozen=True)
class Backends:
    home: Home
    site: Site
    env: EnvFacts
    scratch: Path
    may_download: bool
    index_for: Callable[[str | None], WheelIndex]
    say: Callable[[str], None]

    def overlay_for(self, tools: Sequence[Pin]) -> str | None:
        if not tools:
            return None
        return str(overlay_folder(self.home, self.env, tools))

    def provide_tools(self, node: SourceBuild) -> None:
        """Fill the build's overlay, unless it is whole, and fetch git if its image has none."""
        if needs_own_git(self.home, self.env, node.project):
            may_fetch = node.request.fetch_toolchains and self.site.network.fetch_toolchains
            provide_git(self.home, self.site.network, may_fetch, self.say)
        if node.overlay is None:
            return
        if not is_provided(Path(node.overlay)):
            names = ", ".join(f"{tool.name} {tool.version}" for tool in node.tools)
            self.say(f"fetching build tools for the build alone: {names}")
        provide_overlay(Path(node.overlay), self.env, node.tools, self.index_for(node.project.source.wheels))

    def ask(self, question: Question) -> Answer | None:
        """Run the backend's metadata hook in a fresh checkout. No file of the package is compiled.

        Returns None if that would take a download, and none is allowed.
        """
        node = self._node_of(question)
        tools = [Path(node.overlay)] if node.overlay else []
        if needs_own_git(self.home, self.env, node.project):
            tools.append(own_git_folder(self.home))
        if not self.may_download and not all(map(is_provided, tools)):
            return None
        self.provide_tools(node)
        plan = without_jobs(question.request, Graph(nodes=(node,)), question.facts, self.site)
        answer = self._run(plan, question.wheels, {})
        has_no_network = self.site.network.compute_nodes == "none"
        if answer.downloads and has_no_network and answer.error is None and answer.wheel is None:
            # Many downloads are optional. Only a second try without them can tell.
            offline = self._run(plan, question.wheels, {"HPCBUILD_OFFLINE": "1"})
            answer = replace(answer, fails_offline=bool(offline.error or offline.missing_sources))
        return answer

    def _node_of(self, question: Question) -> SourceBuild:
        """Return the build as far as it is known. Until the backend has answered, it is taken to compile."""
        project = question.project.model_copy(update={"compiles": True})
        variant = variant_of(question.request, project, question.facts.gpus, question.facts)
        return SourceBuild(
            name=project.name,
            version=project.source.version or "",
            request=question.request,
            project=project,
            key=variant.key,
            entry=new_entry(project, variant.key, question.facts),
            check_digest="",
            edits=variant.edits,
            targets=variant.targets,
            tools=question.tools,
            overlay=self.overlay_for(question.tools),
        )

    def _run(self, plan: Plan, wheels: dict[str, str], variables: dict[str, str]) -> Answer:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        script = scripts.write_question(self.home, plan, wheels, folder)
        variables = {**slurm_environment(), **variables}
        (self.scratch / UNPACKED).mkdir(exist_ok=True)
        (self.scratch / UNPACKED).rename(folder / UNPACKED)
        # Like a job's script, it enters the env's image by itself.
        done = process.run(interpreter_of(script), env=variables, cwd=folder, timeout=_PATIENCE_SECONDS)
        (folder / UNPACKED).rename(self.scratch / UNPACKED)
        if refusal := re.search(r"hpcbuild: error \[(patch-not-applied)\]: (.*)", done.stderr):
            fix = "Make the patch again from this source, with `git diff`."
            raise HpcbuildError(refusal[2], fix=fix, cause=refusal[1])
        if refusal := re.search(
            r"hpcbuild: error \[(gpu-not-decided|lfs-pointer)\]: (.*?)\. (.*)", done.stderr
        ):
            raise HpcbuildError(refusal[2], fix=f"{refusal[3]}.", cause=refusal[1])
        answer = typed_json.read_if_sound(folder / "answer.json", Answer)
        if answer and done.ok:
            return answer
        return Answer(error=done.complaint())
