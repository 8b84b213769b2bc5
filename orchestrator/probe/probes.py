"""The facts about this login node, each gathered at most once however many requests follow."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Callable

from orchestrator.cache import Cache
from orchestrator.config.catalog import NoSiteError, choose_site_and_say_why
from orchestrator.config.site import Site, Stack, expand_path
from orchestrator.errors import UnreachableError
from orchestrator.home import Home
from orchestrator.images.envs import refuse_if_it_needs_an_image
from orchestrator.model.facts import Cluster, EnvFacts, StackFacts
from orchestrator.payload.base import files
from orchestrator.payload.records.images import record_file
from orchestrator.probe import modules, shell, tools
from orchestrator.probe.env import find_python, probe_env
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.schedulers.environment import slurm_environment


class Probes:
    """`say` is told of anything slow before it starts."""

    def __init__(self, home: Home, say: Callable[[str], None]) -> None:
        self.home = home
        self.say = say
        self._sites: dict[str | None, tuple[Site, str]] = {}
        self._envs: dict[tuple[Path, str | None], EnvFacts] = {}
        self._given_images: dict[str | None, str] = {}
        self._stacks: dict[str, StackFacts] = {}
        self._clusters: dict[str, Cluster] = {}
        self._variables: dict[str, dict[str, str]] = {}

    def site(self, name: str | None) -> tuple[Site, str]:
        """Return the site, and why it was chosen."""
        if name not in self._sites:
            self._sites[name] = choose_site_and_say_why(self.home, name)
        return self._sites[name]

    def home_at(self, site: Site) -> Home:
        home = self.home.with_large_files_in(expand_path(site.storage.large))
        home.keep_private(with_store=not site.storage.shared_store)
        return home

    def env(self, name: str | None, image: str | None = None, site: str | None = None) -> EnvFacts:
        """`image` takes the place of the one that the env remembers, also in later calls."""
        image = image or self._given_images.get(name)
        python = find_python(name, has_image=bool(image))
        if (python, image) not in self._envs:
            self._envs[python, image] = facts = self._probe_env(python, image, site)
            if image:
                self._given_images.update(dict.fromkeys([name, facts.python], image))
            if facts.image:
                self._envs[Path(facts.python), image] = facts
        return self._envs[python, image]

    def _probe_env(self, python: Path, given: str | None, site_name: str | None) -> EnvFacts:
        prefix = python.parent.parent
        if not (given or os.path.exists(record_file(prefix))):
            refuse_if_it_needs_an_image(prefix)
            return probe_env(python)
        from orchestrator.images.opening import image_for
        from orchestrator.probe.image import probe_env_on, site_of_an_install

        try:
            site = self.site(site_name)[0]
        except NoSiteError:
            site = self.site(site_of_an_install(prefix))[0]
        home = self.home_at(site)
        image = image_for(prefix, given, site, home, self.say)
        return probe_env_on(image, python, home) if image else probe_env(python)

    def cluster(self, site: Site) -> Cluster:
        if site.origin not in self._clusters:
            self._clusters[site.origin] = scheduler_named(site.scheduler, self.home).describe(site)
        return self._clusters[site.origin]

    def use_todays_cluster(self, site: Site) -> None:
        """Ask Slurm at most once a day. This is for a command that every task of an array may run."""
        if site.scheduler != "local":
            question = f"cluster {files.digest(site.model_dump(mode='json'))}"
            with contextlib.suppress(UnreachableError):
                answer = self._for_a_day(site, question, lambda: self.cluster(site).model_dump(mode="json"))
                self._clusters[site.origin] = Cluster.model_validate(answer)

    def stack(self, site: Site, stack: Stack, env: EnvFacts, known: tuple[str, ...]) -> StackFacts:
        key = files.digest([site.module_init, stack.model_dump(), env.prefix, known])
        if key not in self._stacks:
            self._stacks[key] = tools.probe_stack(self.home, site, stack, env, known)
        return self._stacks[key]

    def job_variables(self, site: Site, stack: Stack | None) -> dict[str, str]:
        """Return the variables that a job would start its build with."""
        if stack is None or not (stack.modules or stack.env):
            return slurm_environment()
        key = files.digest([site.module_init, stack.model_dump()])
        if key not in self._variables:
            self._variables[key] = shell.job_environment(self.home, site, stack)
        return self._variables[key]

    def modules(self, site: Site) -> list[str]:
        """Return the modules that a login shell can load."""
        return list(self._for_a_day(site, "visible", lambda: modules.available_modules(self.home, site)))

    def hidden_cuda_modules(self, site: Site) -> dict[str, str]:
        visible = self.modules(site)
        if not visible:
            return {}
        return dict(
            self._for_a_day(site, "hidden", lambda: modules.hidden_cuda_modules(self.home, site, visible))
        )

    def _for_a_day(self, site: Site, question: str, ask: Callable[[], object]) -> Any:
        """Return the answer to a question about the site, and keep it for one MODULEPATH."""
        cache = Cache(self.home.cache)
        key = [question, site.name, site.module_init, os.environ.get("MODULEPATH")]
        answer = cache.get("stacks", key, max_age=86400)
        if answer is None:
            answer = ask()
            cache.put("stacks", key, answer)
        return answer
