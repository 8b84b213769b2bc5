"""What all the packages of one request are resolved against."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from pathlib import Path

from orchestrator.cache import Cache
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.home import require_usable_in_jobs
from orchestrator.model.facts import Cluster, Facts, TorchGpus
from orchestrator.model.findings import Finding, error
from orchestrator.model.package import Package, Project
from orchestrator.payload.records.inputs import Surroundings
from orchestrator.planning import targets
from orchestrator.planning.devices import planned_devices
from orchestrator.planning.toolchain import needs_of
from orchestrator.probe.env import probe_machine, probe_torch_gpus
from orchestrator.probe.probes import Probes
from orchestrator.resolving.install_files.listing import Listing
from orchestrator.runs.job_spec import declared_variables, overlay_names
from orchestrator.runs.scripts import own_templates
from orchestrator.sources.project_bundle import ProjectBundle, open_project_bundle
from orchestrator.sources.target import with_absolute_paths
from orchestrator.store.entries import Store
from orchestrator.toolchains.compilers import OwnCcache
from orchestrator.toolchains.pip import WheelIndex
from orchestrator.toolchains.selection import Option, Selection, folders_holding, tools_of


class Context:
    """The site, the env and the store. Without `may_download`, no tool is fetched and no copy is kept."""

    def __init__(
        self, probes: Probes, request: Request, may_download: bool, scratch: Path, background: Executor
    ) -> None:
        self.probes = probes
        self.may_download = may_download
        self.scratch = scratch
        self.site, self.why_this_site = probes.site(request.site)
        self.home = probes.home_at(self.site)
        self.env = probes.env(request.env)
        # By name where possible: a shipped file's path changes when hpcbuild is upgraded.
        file = Path(self.site.origin)
        is_listed = file.parent in [folder / "site-configs" for folder in self.home.config]
        pinned = {"site": file.stem if is_listed else self.site.origin, "env": self.env.python}
        self.request = with_absolute_paths(request.model_copy(update=pinned))
        self.listing = Listing()
        self.bundle: ProjectBundle | None = None
        if request.has_install_files:
            self._read_install_files()
        for path, what in ((self.home.state, "the state folder"), (self.home.large, "the storage folder")):
            require_usable_in_jobs(path, what)
        require_usable_in_jobs(Path(self.env.prefix), "the env")
        self.store = Store.of(self.home, self.site)
        self.run = os.urandom(4).hex() if may_download else "RUN"  # Random, so that a short prefix names it.
        self.unreachable: Finding | None = None
        try:
            self.cluster = probes.cluster(self.site)
        except UnreachableError as failure:
            self.cluster = Cluster()
            self.unreachable = error("slurm-unreachable", failure.message, "", failure.fix)
        self._time = time.time()
        self._own_templates = own_templates(self.home)
        self._background = background
        self._torch_probe: Future[TorchGpus] | None = None
        self._early_trial: Future[Finding | None] | None = None

    def _read_install_files(self) -> None:
        from orchestrator.resolving.install_files.gathering import (
            Gathering,
        )  # pip's parser is slow to import.

        request = self.request
        if request.source:
            self.bundle = open_project_bundle(Path(request.source), self.home.snapshots)
        Gathering(request, self.site.network, self.may_download, self.probes.say, self.listing).gather()
        options = self.listing.pip_options
        if self.bundle:
            options = [each for each in options if each == "--pre" or "=file:" in each]
            options += ["--no-index", f"--find-links={self.bundle.folder.as_uri()}"]
        self.request = request.model_copy(update={"pip_options": tuple(options), "source": None})

    def wheel_index(self, offline: str | None) -> WheelIndex:
        """Return where the env's wheels come from. `offline` is a bundle's folder of wheels."""
        return WheelIndex(self.home, self.site.network, self.env, offline, self.request.pip_options)

    def start_probing_torch(self) -> None:
        """Importing a torch for the first time takes seconds, so it runs beside the other work."""
        torch = self.env.torch
        if torch and torch.cuda and self._torch_probe is None:
            self._torch_probe = self._background.submit(
                probe_torch_gpus, self.env, torch, Cache(self.home.cache)
            )

    def start_trial(self, project: Project, option: Option) -> None:
        """Run the trial compile beside the other work. A success is cached for `Selection.choose`."""
        if self._early_trial is None and not option.to_fetch:
            self._early_trial = self._background.submit(self.selection([project], wait=False).trial, option)

    def await_trial(self) -> None:
        if self._early_trial:
            self._early_trial.result()

    def facts(self, projects: Sequence[Project], option: Option | None, wait: bool = True) -> Facts:
        """Return the planner's facts. Without `wait`, they leave out what a new torch has yet to say."""
        uses_torch = any(project.uses_torch and project.compiles for project in projects)
        torch_gpus, torch_error = None, None
        if uses_torch:
            self.start_probing_torch()
        if uses_torch and wait and self._torch_probe:
            try:
                torch_gpus = self._torch_probe.result()
            except HpcbuildError as failure:
                torch_error = failure.message
        facts = Facts(
            run=self.run,
            time=self._time,
            env=self.env,
            machine=probe_machine(),
            cluster=self.cluster,
            torch_gpus=torch_gpus,
            torch_error=torch_error,
            store=str(self.store.folder),
            ccache_dir=str(self.home.compiler_cache),
            own_templates=self._own_templates,
        )
        if option is None:
            return facts
        tools = tools_of(option.toolchain, self.env, uses_torch)
        libraries = ["cudart", *(name for project in projects for name in project.recipe.libraries)]
        of_the_toolchain = {
            "toolchain": option.toolchain,
            "tools": tools,
            "library_dirs": folders_holding(libraries, tools.library_dirs),
            "has_driver_stub": any(
                os.path.exists(f"{folder}/stubs/libcuda.so") for folder in tools.library_dirs
            ),
            "stub_dirs": option.facts.stub_dirs,
            "ccache": option.facts.ccache or str(OwnCcache(self.home).program),
        }
        return facts.model_copy(update=of_the_toolchain)

    def selection(self, projects: Sequence[Project], wait: bool = True) -> Selection:
        """Return the toolchains that could compile `projects`."""
        compiling = [project for project in projects if project.compiles]
        gpus, _ = targets.target_gpus(self.request, compiling, self.facts(compiling, None, wait), self.site)
        uses_torch = any(project.uses_torch for project in compiling)
        recipes = [project.recipe for project in compiling]
        needs = needs_of(recipes, self.env.torch if uses_torch else None, gpus, self.request)
        return Selection(self.probes, self.site, self.request, self.env, needs)

    def likeliest_toolchain(self, recipe: Recipe, uses_torch: bool) -> Option | None:
        """Return the toolchain that would be tried first, without trying or fetching it."""
        gpus = targets.wanted_gpus(
            targets.offered_gpus(self.site, self.request, self.cluster), self.request.archs
        )
        needs = needs_of([recipe], self.env.torch if uses_torch else None, gpus, self.request)
        return next(Selection(self.probes, self.site, self.request, self.env, needs).options(), None)

    def surroundings(self, project: Project, needs: Sequence[Package], option: Option | None) -> Surroundings:
        """Return what the project's build would find if it started now."""
        toolchain = option.toolchain if option else None
        tools = tools_of(toolchain, self.env, project.uses_torch) if toolchain else None
        is_built_here = self.site.scheduler == "local"
        return Surroundings(
            variables=self.probes.job_variables(self.site, toolchain.stack if toolchain else None),
            prefix=self.env.prefix,
            python_path=self.env.path,
            torch=self.env.torch.identity if self.env.torch else "none",
            history=project.source.history,
            toolchain_folders=[*tools.include_dirs, *tools.library_dirs] if tools else [],
            declared_variables=declared_variables(project),
            overlay_names=overlay_names(project),
            incoming={package.name: wheel_of(package) for package in needs},
            compiler=tools.cxx if tools and is_built_here else None,
            devices=planned_devices(
                targets.offered_gpus(self.site, self.request, self.cluster), self.request.arch
            ),
        )


def wheel_of(package: Package) -> str | None:
    """Return the package's wheel if there is one already."""
    return package.wheel or (package.project.wheel if package.project else None)
