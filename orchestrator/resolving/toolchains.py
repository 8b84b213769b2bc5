"""What resolving asks about compilers and GPUs. The slow probes run beside its other work."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from typing import Callable

from orchestrator.cache import Cache
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.model.facts import Facts, Gpu, Toolkit, TorchGpus
from orchestrator.model.findings import Finding
from orchestrator.model.graph import Incoming, wheel_of
from orchestrator.model.project import Project
from orchestrator.payload.records.inputs import Surroundings
from orchestrator.planning import targets
from orchestrator.planning.devices import planned_devices
from orchestrator.planning.toolchain import Needs, needs_of
from orchestrator.probe.env import probe_torch_gpus
from orchestrator.probe.probes import Probes
from orchestrator.toolchains.selection import Option, Selection, folders_holding, tools_of


class Toolchains:
    def __init__(
        self, probes: Probes, request: Request, site: Site, facts: Facts, background: Executor
    ) -> None:
        self._probes = probes
        self._request = request
        self._site = site
        self._facts = facts
        self._env = facts.env
        self._background = background
        self._torch_probe: Future[TorchGpus] | None = None
        self._early_trial: Future[Finding | None] | None = None
        self._likeliest: dict[Needs, Option | None] = {}

    @functools.cached_property
    def _offered_gpus(self) -> list[Gpu]:
        return targets.offered_gpus(self._site, self._request, self._facts.cluster)

    @property
    def wanted_gpus(self) -> list[Gpu]:
        return targets.wanted_gpus(self._offered_gpus, self._request.archs)

    def gpus(self, projects: Sequence[Project]) -> tuple[list[Gpu], list[Finding]]:
        """Return the wanted GPUs that the projects can be built for, as far as torch decides that."""
        return targets.target_gpus(self._request, projects, self.facts(projects, None), self._site)

    def needs(self, projects: Sequence[Project], gpus: Sequence[Gpu]) -> Needs:
        torch = self._env.torch if any(project.uses_torch for project in projects) else None
        return needs_of([project.recipe for project in projects], torch, gpus, self._request)

    def likeliest(self, recipe: Recipe, uses_torch: bool) -> Option | None:
        """Return the toolchain that would be tried first, without trying or fetching it."""
        needs = needs_of([recipe], self._env.torch if uses_torch else None, self.wanted_gpus, self._request)
        if needs not in self._likeliest:
            self._likeliest[needs] = next(self._selection(needs).options(), None)
        return self._likeliest[needs]

    def choose(
        self, needs: Needs, is_proven: Callable[[Option], bool], may_download: bool
    ) -> tuple[Option | None, list[Finding], Toolkit | None]:
        """Return the toolchain, what there is to say about it, and a toolkit to show even if none will do."""
        if self._early_trial:
            self._early_trial.result()
        selection = self._selection(needs)
        option = selection.choose(is_proven, may_download)
        toolkit = option.toolchain.toolkit if option else selection.first_toolkit
        return option, selection.findings(option), toolkit

    def _selection(self, needs: Needs) -> Selection:
        return Selection(self._probes, self._site, self._request, self._env, needs)

    def start_probing_torch(self) -> None:
        """Importing a torch for the first time takes seconds."""
        torch = self._env.torch
        if torch and torch.cuda and self._torch_probe is None:
            cache = Cache(self._probes.home.cache)
            self._torch_probe = self._background.submit(probe_torch_gpus, self._env, torch, cache)

    def start_trial(self, project: Project, option: Option) -> None:
        """A success is cached, and so `choose` need not wait for one."""
        if self._early_trial is None and not option.to_fetch:
            selection = self._selection(self.needs([project], self.wanted_gpus))
            self._early_trial = self._background.submit(selection.trial, option)

    def facts(self, projects: Sequence[Project], option: Option | None) -> Facts:
        """Return the facts with the toolchain's, and with torch's if a project compiles against it."""
        facts = self._with_toolchain(projects, option)
        if not _compile_with_torch(projects):
            return facts
        self.start_probing_torch()
        if self._torch_probe is None:
            return facts
        try:
            return facts.model_copy(update={"torch_gpus": self._torch_probe.result()})
        except HpcbuildError as failure:
            return facts.model_copy(update={"torch_error": failure.message})

    def facts_so_far(self, project: Project, option: Option | None) -> Facts:
        """Return the facts to ask a backend with. They do not wait for what torch has yet to say."""
        facts = self._with_toolchain([project.model_copy(update={"compiles": True})], option)
        return facts.model_copy(update={"gpus": tuple(self.wanted_gpus)})

    def final_facts(self, projects: Sequence[Project], option: Option | None) -> tuple[Facts, list[Finding]]:
        gpus, findings = self.gpus(projects)
        return self.facts(projects, option).model_copy(update={"gpus": tuple(gpus)}), findings

    def _with_toolchain(self, projects: Sequence[Project], option: Option | None) -> Facts:
        if option is None:
            return self._facts
        tools = tools_of(option.toolchain, self._env, _compile_with_torch(projects))
        env, libraries = Env.of(self._env), ["cudart"]
        for project in projects:
            libraries += project.recipe.libraries
        of_the_toolchain = {
            "toolchain": option.toolchain,
            "tools": tools,
            "library_dirs": folders_holding(env, libraries, tools.library_dirs),
            "has_driver_stub": any(env.exists(f"{each}/stubs/libcuda.so") for each in tools.library_dirs),
            "stub_dirs": option.facts.stub_dirs,
        }
        return self._facts.model_copy(update=of_the_toolchain)

    def surroundings(
        self, project: Project, tool_names: Sequence[str], needs: Sequence[Incoming], option: Option | None
    ) -> Surroundings:
        """Return what the project's build would find if it started now."""
        env, stack, compiler = self._env, None, None
        folders, compilers, declared = [], [], list(project.declared_variables)
        if option:
            stack = option.toolchain.stack
            tools = tools_of(option.toolchain, env, project.uses_torch)
            folders = [*tools.include_dirs, *tools.library_dirs]
            compilers = [tools.nvcc, tools.cc, tools.cxx]
            declared += option.toolchain.flags
            if self._site.scheduler == "local":
                compiler = tools.cxx
        return Surroundings(
            variables=Env.of(env).variables(self._probes.job_variables(self._site, stack)),
            prefix=env.prefix,
            python_path=env.path,
            torch=env.torch_identity,
            history=project.source.history,
            cache_folder=self._facts.ccache_dir,
            compilers=compilers,
            toolchain_folders=folders,
            declared_variables=declared,
            extras=project.source.extras,
            overlay_names=tool_names,
            incoming={node.name: wheel_of(node) for node in needs},
            compiler=compiler,
            devices=planned_devices(self._offered_gpus, self._request.arch),
        )


def _compile_with_torch(projects: Sequence[Project]) -> bool:
    return any(project.uses_torch and project.compiles for project in projects)
