"""The `World` of a cluster that is out of reach, for a bundle: an empty env, no store, and no backend to ask."""

from __future__ import annotations

import contextlib
import datetime
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.model.facts import EnvFacts, Facts, Gpu, Machine, Torch
from orchestrator.model.findings import Finding
from orchestrator.model.project import Project
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.choosing import Dating, PipQuestion
from orchestrator.payload.records.pins import Pin
from orchestrator.planning.compatibility import manylinux_platforms, short
from orchestrator.planning.requirements import accepts, applicable, without_torch
from orchestrator.probe.probes import Probes
from orchestrator.resolving.backend import Backends, Question
from orchestrator.resolving.sourcing import Sourcing
from orchestrator.resolving.toolchains import Toolchains
from orchestrator.resolving.world import World
from orchestrator.sources.index import Index
from orchestrator.store.entries import Store
from orchestrator.toolchains.pip import OWN_PIP, NoWheelError, run_pip, taught
from orchestrator.toolchains.wheel_index import TODAY, Chosen, WheelIndex, read_survey, read_wheel


@contextlib.contextmanager
def open_world_elsewhere(
    probes: Probes, request: Request, site: Site, python: str, machine: Machine
) -> Iterator[tuple[World, Path]]:
    """Yield the world, and the folder that gets every wheel which is chosen in it."""
    home = probes.home
    with tempfile.TemporaryDirectory(prefix="hpcbuild-") as name, ThreadPoolExecutor(1) as background:
        scratch = Path(name)
        env = EnvFacts(
            python=f"{scratch}/env/bin/python",
            prefix=f"{scratch}/env",
            site_packages=f"{scratch}/env/lib",
            version=python,
            abi="",
            is_private=True,
            libstdcxx="",
            torch=Torch(version="99", cuda="99", folder="", identity=""),  # Any, since a bundle holds none.
            packages={},
        )
        facts = Facts(run="", time=0, env=env, machine=machine, store=f"{scratch}/store")
        index = _ForeignIndex(
            home, site.network, env, options=request.pip_options, scratch=scratch / "downloads"
        )
        index.machine = machine
        index.folder.mkdir()
        world = World(
            request=request,
            site=site,
            facts=facts,
            may_download=False,
            store=Store(scratch / "store"),
            toolchains=_NoToolchains(probes, request, site, facts, background),
            backends=_NoBackends(home, site, env, scratch, False, lambda _: index, probes.say),
            sourcing_for=lambda package: Sourcing(home, site.network, package, python, scratch / "copies"),
            index_for=lambda _: index,
            find_prebuilt=lambda *_: (None, []),
            known_fixes=list,
            find_hazards=lambda *_: [],
        )
        yield world, index.folder


class _NoBackends(Backends):
    def ask(self, question: Question) -> None:
        """Only a package's files tell what it needs."""


class _NoToolchains(Toolchains):
    def gpus(self, projects: Sequence[Project]) -> tuple[list[Gpu], list[Finding]]:
        return [], []

    def likeliest(self, recipe: Recipe, uses_torch: bool) -> None:
        return None

    def choose(self, *_: object, **__: object) -> tuple[None, list[Finding], None]:
        return None, [], None

    def start_probing_torch(self) -> None:
        pass


class _ForeignIndex(WheelIndex):
    """pip would fetch torch, and evaluate markers for this machine. So it is asked without dependencies."""

    machine: Machine

    @property
    def folder(self) -> Path:
        assert self.scratch
        return self.scratch

    def place_of(self, pin: Pin) -> Path:
        return self.folder / pin.file_name

    def take(self, address: str) -> tuple[Chosen, Path]:
        return read_wheel(address, self.network, self.options, self.folder)

    def resolve(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str],
        provided: Mapping[str, str],
        dating: Dating = TODAY,
    ) -> list[Chosen]:
        """Take the release of the day that suits all that has been asked of a package so far."""
        wanted: dict[str, Requirement] = {}
        chosen: dict[str, Chosen] = {}
        waiting = applicable(requirements, self.env.version)
        while waiting:
            changed = set()
            for requirement in without_torch(waiting):
                name = canonicalize_name(requirement.name)
                if name not in provided and _add(wanted, name, requirement):
                    changed.add(name)
            unmet = [
                name
                for name in changed
                if name not in chosen or not accepts(wanted[name], chosen[name].pin.version)
            ]
            chosen.update(self._download_each({name: wanted[name] for name in sorted(unmet)}, dating))
            waiting = []
            for name in sorted(changed):
                waiting += applicable(chosen[name].requires, self.env.version, wanted[name].extras)
        return list(chosen.values())

    def _download_each(self, wanted: Mapping[str, Requirement], dating: Dating) -> dict[str, Chosen]:
        question = repr([sorted(map(str, wanted.values())), dating])
        if wanted and question not in self._answers:
            with tempfile.TemporaryDirectory() as scratch:
                self._run_pip(wanted, Path(scratch), dating)
                days = read_survey(scratch).days
                kept = [
                    shutil.move(str(wheel), self.folder / wheel.name) for wheel in Path(scratch).glob("*.whl")
                ]
            self._answers[question] = [self.take(str(wheel))[0] for wheel in kept]
            for pin, _ in self._answers[question]:
                self._days[pin.name, pin.version] = days.get(pin.name, {}).get(pin.version)
        return {each.pin.name: each for each in self._answers.get(question, [])}

    def _run_pip(self, wanted: Mapping[str, Requirement], folder: Path, dating: Dating) -> None:
        options = ["--no-deps", "--only-binary=:all:", "-d", str(folder)]
        options += ["--python-version", short(self.env.version)]
        options += [f"--platform={platform}" for platform in manylinux_platforms(self.machine)]
        typed_json.write(folder / "question.json", PipQuestion(dating, requirements=[]))
        pip = taught(OWN_PIP.env, folder=str(folder))
        try:
            run_pip(pip, ["download", *self.options, *options, *map(str, wanted.values())], self.network)
        except HpcbuildError as failure:
            named = re.search(r"satisfies the requirement ([\w.-]+)", failure.message)
            if named is None or isinstance(failure, UnreachableError):
                raise
            lacking = wanted[canonicalize_name(named[1])]
            day = dating.own_days.get(canonicalize_name(lacking.name), dating.day)
            index = Index(self.network, self.options)
            source = index.find(lacking, self.env.version, datetime.date.fromisoformat(day) if day else None)
            raise NoWheelError(lacking.name, str(source.version)) from None


def _add(wanted: dict[str, Requirement], name: str, requirement: Requirement) -> bool:
    """Join the requirement to what is wanted of its package, and return whether that has changed."""
    before = str(wanted.get(name))
    joined = wanted.setdefault(name, Requirement(name))
    joined.extras |= requirement.extras
    joined.url = joined.url or requirement.url
    if not joined.url:
        joined.specifier &= requirement.specifier
    return str(joined) != before
