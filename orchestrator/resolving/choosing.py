"""Putting the question to pip, within the limits that the env's other packages set."""

from __future__ import annotations

import shlex

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.model.findings import warning
from orchestrator.payload.install.installed import pip_words
from orchestrator.planning.requirements import accepts, is_met
from orchestrator.planning.torch_releases import series_of_followers
from orchestrator.resolving import dating, env_requirements
from orchestrator.resolving.env_requirements import HeldRequirement
from orchestrator.resolving.work import Resolution
from orchestrator.toolchains.pip import NoWheelError, PipError
from orchestrator.toolchains.wheel_index import Chosen


def choose(resolution: Resolution, asked: list[Requirement]) -> list[Chosen]:
    """Return the wheels that meet `asked`, and all that the run's packages need."""
    env = resolution.world.facts.env
    implied = [each.requirement for each in resolution.implied.values()]
    open_questions = [each for each in asked if each.extras or not is_met(each, env)]
    open_questions += [*resolution.unmet, *implied]
    question = _Question(resolution, asked, open_questions)
    if not open_questions and not question.dating.reconsidered:
        return []

    new, changing = [*asked, *implied], []
    for requirement in resolution.unmet:
        if _name(requirement) in env.packages and not is_met(requirement, env):
            changing.append(requirement)
        else:
            new.append(requirement)
    try:
        chosen = question.answer([*new, *changing])
    except (NoWheelError, UnreachableError):
        raise
    except HpcbuildError:
        if not changing:
            raise
        chosen = question.answer(new)
        for requirement in changing:
            _warn_left_alone(resolution, requirement)

    for holder, requirement in question.broken_by(chosen):
        version = question.versions(chosen)[requirement.name]
        found = f"{holder} in the env requires {requirement}, and you asked for {version}"
        fix = "`hpcbuild rollback` undoes the change."
        resolution.about_dependencies.append(warning("dependency-conflict", found, fix=fix))
    return chosen


def _warn_left_alone(resolution: Resolution, requirement: Requirement) -> None:
    env = resolution.world.facts.env
    version = env.packages[_name(requirement)]
    found = (
        f"the env has {requirement.name} {version}, which hpcbuild leaves alone: no other version suits all"
    )
    fix = "If the check fails: " + shlex.join([*pip_words(env.layout), "install", str(requirement)])
    resolution.about_dependencies.append(warning("dependency-conflict", found, str(requirement), fix))


class _Question:
    def __init__(self, resolution: Resolution, asked: list[Requirement], unmet: list[Requirement]) -> None:
        self._resolution, self._env = resolution, resolution.world.facts.env
        self._own = own = resolution.own
        self.dating = dating.for_pip(resolution, asked)
        # What the user names may break another package's limit. A date alone may not.
        self._named = {_name(each) for each in asked} - {*self.dating.reconsidered, *resolution.implied}
        self._limits: list[HeldRequirement] = []
        if unmet or self.dating.reconsidered:
            self._limits = env_requirements.limits(self._env, leaving=[*own, *map(_name, unmet)])
        self._provided = {
            name: each.node.version for name, each in own.items() if each.node and each.node.version
        }

    def answer(self, requirements: list[Requirement]) -> list[Chosen]:
        try:
            return self._ask(requirements, waived=set())
        except NoWheelError:
            raise
        except PipError as refusal:
            if refusal.survey.missing:
                raise
            chosen = self._ask_with_moves(requirements)
            if chosen is None:
                raise
            return chosen

    def _ask_with_moves(self, requirements: list[Requirement]) -> list[Chosen] | None:
        """Ask without the limits of the env's packages, since one that is replaced has none.

        If one that stays then objects, it moves too, provided that hpcbuild installed it. If not, its limits hold.
        """
        waived = {limit.holder for limit in self._limits if self._binds(limit)} - {"torch"}
        moved: list[Requirement] = []
        while waived:
            try:
                chosen = self._ask([*requirements, *moved], waived)
            except NoWheelError:
                raise
            except PipError:
                return None
            objecting = {limit.holder for limit in self.broken_by(chosen) if self._binds(limit)}
            if not objecting:
                return chosen
            for holder in objecting:
                first_asked = env_requirements.as_first_asked(self._env, holder)
                if first_asked is None or first_asked in moved:
                    waived.remove(holder)
                else:
                    moved.append(first_asked)
        return None

    def _ask(self, requirements: list[Requirement], waived: set[str]) -> list[Chosen]:
        resolution, own = self._resolution, self._own
        binding = set()
        for limit in self._limits:
            is_own_pin = limit.holder == limit.requirement.name  # The package cannot be replaced.
            if self._binds(limit) and (is_own_pin or limit.holder not in waived):
                binding.add(str(limit.requirement))
        constraints = sorted(binding)
        constraints += [each.what for each in resolution.requirements.constraints if each.name not in own]
        if "torch" in self._env.packages:
            constraints.append(f"torch==={self._env.packages['torch']}")
            for name, series in series_of_followers(self._env.packages.get("torch", "0")).items():
                if name not in own and name not in self._env.packages:
                    constraints.append(f"{name}{series}")
        texts = list(map(str, sorted(set(requirements), key=_narrowest_first)))
        return resolution.index.resolve(texts, constraints, self._provided, self.dating)

    def _binds(self, limit: HeldRequirement) -> bool:
        name = limit.requirement.name
        return name not in self._own and (limit.holder == "torch" or name not in self._named)

    def versions(self, chosen: list[Chosen]) -> dict[str, str]:
        return {**self._provided, **{each.pin.name: each.pin.version for each in chosen}}

    def broken_by(self, chosen: list[Chosen]) -> list[HeldRequirement]:
        """Return the limits that would no longer hold, of the packages that stay."""
        versions, broken = self.versions(chosen), []
        for limit in self._limits:
            version = versions.get(limit.requirement.name)
            if version and limit.holder not in versions and not accepts(limit.requirement, version):
                broken.append(limit)
        return broken


def _narrowest_first(requirement: Requirement) -> tuple[str, bool, bool, str]:
    """pip opens a release for a package's first line before it reads the next, and stops there if that is a source."""
    operators = {clause.operator for clause in requirement.specifier}
    is_pinned, has_ceiling = bool(operators & {"==", "==="}), bool(operators & {"<", "<=", "~="})
    return _name(requirement), not is_pinned, not has_ceiling, str(requirement)


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)
