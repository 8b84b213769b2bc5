"""From a request to all its packages, each after those that its build needs."""

from __future__ import annotations

import graphlib
import json
import re
import shlex
import tempfile
import urllib.parse
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError, InputError, UnreachableError
from orchestrator.model.findings import Finding, error, has_error, warning
from orchestrator.model.package import Package
from orchestrator.payload.base import files, wheels
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.install import installed
from orchestrator.planning.requirements import accepts, applicable, is_met
from orchestrator.planning.targets import no_cuda_torch, offered_gpus, wanted_gpus
from orchestrator.resolving import env_requirements, identity
from orchestrator.resolving.context import Context
from orchestrator.resolving.install_files import fitting
from orchestrator.resolving.install_files.listing import Listed
from orchestrator.resolving.projects import ProjectResolver, mentions_torch
from orchestrator.secrecy import public_text
from orchestrator.sources.index import Index
from orchestrator.toolchains.pip import NoWheelError, Pin, WheelIndex
from orchestrator.toolchains.selection import Option

_MOST_ROUNDS = 50


@dataclass
class _Wanted:
    """A package that hpcbuild obtains itself, or a requirement of the user's that is left to pip."""

    resolver: ProjectResolver
    request: Request
    install: bool = True
    is_for_pip: bool = False
    lacks_wheel: bool = False
    not_found: InputError | None = None
    """Why the index has no source for it."""
    extras: set[str] = field(default_factory=set)
    built_tools: set[str] = field(default_factory=set)
    package: Package | None = None
    listed: Listed | None = None
    """The line of an install file that asks for it."""

    def at_its_place(self, message: str) -> str:
        return f"{self.listed.place}: {message}" if self.listed else message


class Resolver:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._wanted = [self._of_request(each) for each in context.request.for_each_package()]
        self._from_index: list[Package] = []
        self._pins: dict[str, list[Pin]] = {}
        self.findings: list[Finding] = []
        self._constraints = fitting.constraints(context.listing, context.env)
        lines, self._about_request = fitting.fit(context.listing, context.env)
        # What the user names on the command line takes the place of a file's line.
        named = {_name_on_index(each) for each in self._wanted} - {None}
        self._wanted += [self._of_line(listed) for listed in lines if listed.name not in named]
        for wanted in self._wanted:
            if name := _name_on_index(wanted):
                place = wanted.listed.place if wanted.listed else ""
                self._about_request += identity.name_trap(name, place, context.env)

    def _of_request(self, request: Request) -> _Wanted:
        context = self._context
        resolver = ProjectResolver(context, request)
        if context.bundle and (source := context.bundle.source_for(resolver.sourcing.target.location)):
            request = request.model_copy(update={"source": source})
            resolver = ProjectResolver(context, request)
        return _Wanted(resolver, request)

    def _of_line(self, listed: Listed) -> _Wanted:
        """A release is left to pip unless something asks for its build, so that no source is fetched to find out."""
        context = self._context
        for limit in self._constraints:
            if limit.name == listed.name and not listed.source:
                listed = fitting.merged([listed, limit])[0]
        request = fitting.request_for(listed, context.request)
        try:
            wanted = replace(self._of_request(request), listed=listed)
        except InputError as refusal:
            refusal.message = f"{listed.place}: {refusal.message}"
            raise
        if not listed.source and not _needs_a_build(
            listed, wanted.resolver.sourcing.target.has_recipe, context
        ):
            wanted.is_for_pip = True
        return wanted

    @property
    def suggested_ref(self) -> str | None:
        return self._wanted[0].resolver.sourcing.suggested_ref if self._wanted else None

    def assumed(self, option: Option) -> bool:
        """Return whether every package that compiles was described for this toolchain."""
        projects = [(each.resolver, each.package.project) for each in self._wanted if each.package]
        options = [resolver.option for resolver, project in projects if project and project.compiles]
        return all(assumed and assumed.toolchain == option.toolchain for assumed in options)

    def resolve(self, option: Option | None) -> list[Package]:
        """Return the packages for the toolchain `option`, or for the likeliest one.

        What one package says can add another, or change what a third's build sees, so this goes round until
        nothing changes.
        """
        for _ in range(_MOST_ROUNDS):
            before = self._state()
            self.findings = list(self._about_request)
            if has_error(self.findings):
                return []
            for wanted in self._wanted:  # It grows meanwhile, by the build tools that have no wheel.
                if not wanted.is_for_pip:
                    self._describe(wanted, option)
            self._drop_namesakes()
            if not has_error(self.findings):
                self._add_dependencies()
            is_alone = len(self._wanted) == 1 and not self._from_index and self._wanted[0].package
            if is_alone or has_error(self.findings) or before == self._state():
                return _in_build_order(self._packages())
        raise HpcbuildError(
            "the dependencies do not settle",
            fix="Submit fewer packages at once.",
            cause="dependency-conflict",
        )

    def _state(self) -> object:
        return self._packages(), [each.is_for_pip for each in self._wanted]

    def _packages(self) -> list[Package]:
        return [*(each.package for each in self._wanted if each.package), *self._from_index]

    def _describe(self, wanted: _Wanted, option: Option | None) -> None:
        others = [package for package in self._packages() if package is not wanted.package]
        context, target = self._context, wanted.resolver.sourcing.target
        if target.recipe.needs_torch and not (context.env.torch and context.env.torch.cuda):
            # Said before the source is fetched, which can take minutes.
            gpus = wanted_gpus(
                offered_gpus(context.site, context.request, context.cluster), context.request.archs
            )
            self.findings.append(no_cuda_torch(context.env, gpus))
            return
        try:
            if target.location.kind == "wheel":
                wanted.package = wanted.package or self._of_wheel_file(wanted)
            elif not self._leave_to_pip(wanted):
                wanted.package = wanted.resolver.describe(option, others, wanted.built_tools)
                self.findings += wanted.resolver.findings
        except NoWheelError as lacking:
            if lacking.name in wanted.built_tools:
                raise
            wanted.built_tools.add(lacking.name)
            self._add_source(f"{lacking.name}=={lacking.version}", install=False)
        except InputError as refusal:
            refusal.message = wanted.at_its_place(refusal.message)
            raise
        except HpcbuildError as failure:
            wanted.package = None
            found = wanted.at_its_place(failure.message)
            self.findings.append(error(failure.cause or "source-not-found", found, "", failure.fix))
        if wanted.package:
            extras = tuple(sorted({*wanted.package.extras, *wanted.extras}))
            wanted.package = wanted.package.model_copy(update={"install": wanted.install, "extras": extras})
            if wanted.listed:
                self.findings += identity.replaced_fork(wanted.package, context.env)
                self.findings += fitting.unchecked_hashes(wanted.listed, wanted.package)

    def _drop_namesakes(self) -> None:
        """Keep one package of each name, now that the sources have told theirs."""
        first: dict[str, _Wanted] = {}
        for wanted in list(self._wanted):
            if wanted.package is None:
                continue
            name = wanted.package.name
            other = first.setdefault(name, wanted)
            if other is wanted:
                continue
            if not (wanted.listed or wanted.request.dependency):
                raise InputError(f"{name} is asked for twice", fix="Name each package once.")
            if other.listed and wanted.listed:
                # It raises if they name different sources.
                fitting.merged([replace(each, name=name) for each in (other.listed, wanted.listed)])
                if not other.listed.source:
                    first[name], wanted = wanted, other
            self._wanted = [each for each in self._wanted if each is not wanted]

    def _leave_to_pip(self, wanted: _Wanted) -> bool:
        """Return whether a release is taken as a wheel: one that has no CUDA or torch code, or no source at all."""
        target, request = wanted.resolver.sourcing.target, wanted.request
        if wanted.package or wanted.listed or target.location.kind != "index":
            return wanted.is_for_pip
        if wanted.lacks_wheel:
            return False
        if target.location.name.lower() == "torch":
            wanted.is_for_pip = True
        elif not (target.has_recipe or request.has_build_settings or request.dependency or request.force):
            try:
                source = wanted.resolver.sourcing.pin(None, None)
                wanted.is_for_pip = source.has_wheel and not (source.has_cuda_files or mentions_torch(source))
            except InputError as refusal:
                if refusal.cause != "source-not-found":
                    raise
                wanted.is_for_pip, wanted.not_found = True, refusal
        return wanted.is_for_pip

    def _of_wheel_file(self, wanted: _Wanted) -> Package:
        context, target = self._context, wanted.resolver.sourcing.target
        if wanted.request.has_build_settings:
            raise InputError(
                "a wheel is not built, so it takes no build settings", fix="Give its source instead."
            )
        address, path = target.location.address, Path(target.location.address)
        if "://" in address:
            name = Path(urllib.parse.unquote(urllib.parse.urlsplit(address).path)).name
            path = Path(tempfile.mkdtemp(dir=context.scratch), name)
            Index(context.site.network, context.request.pip_options).download(address, path)
        try:
            fields = wheels.metadata(path)
        except StepError as refusal:
            raise InputError(refusal.message, fix="Use another wheel.", cause=refusal.cause) from None
        url = public_text(address).partition("#")[0] if "://" in address else path.as_uri()
        self._index().refuse_other_platforms(path)
        return Package(
            name=canonicalize_name(fields["Name"]),
            version=fields["Version"],
            request=wanted.request,
            requested=not wanted.request.dependency,
            extras=target.extras,
            requires=tuple(fields.get_all("Requires-Dist", [])),
            direct_url=json.dumps({"url": url, "archive_info": {"hashes": {"sha256": files.sha256(path)}}}),
            wheel=str(self._index().keep(path) if context.may_download else path),
        )

    def _add_source(self, what: str, install: bool = True) -> None:
        """Add a dependency that hpcbuild must obtain itself. The user's build settings do not apply to it."""
        for wanted in self._wanted:
            if wanted.request.what == what:
                wanted.install = wanted.install or install
                return
        own = (
            "ref",
            "source",
            "recipe",
            "set",
            "config_settings",
            "build_options",
            "patches",
            "force",
            "check",
        )
        defaults = {name: getattr(Request(), name) for name in own}
        request = self._context.request.for_package(what, **defaults, editable=False, dependency=True)
        self._wanted.append(replace(self._of_request(request), install=install))

    def _index(self) -> WheelIndex:
        bundles = (package.project.source.wheels for package in self._packages() if package.project)
        return self._context.wheel_index(next(filter(None, bundles), None))

    def _add_dependencies(self) -> None:
        """Meet the run-time requirements of the packages so far, from the index where possible."""
        own = {each.package.name: each for each in self._wanted if each.package}
        count = len(self._wanted)
        unmet: list[Requirement] = []
        for package in (each.package for each in own.values() if each.package and each.install):
            for requirement in applicable(package.requires, self._context.env.version, package.extras):
                if not self._is_settled(package, requirement, own):
                    unmet.append(requirement)
        if len(self._wanted) > count or has_error(self.findings):
            return
        asked = []
        for wanted in self._wanted:
            release = _requirement_of(wanted)
            if release and canonicalize_name(release.name) in own:
                self._hold_against(wanted.at_its_place("the request"), release, own)
            elif release:
                asked.append(release)
        try:
            self._from_index = self._resolve_with_pip(asked, unmet, own)
        except NoWheelError as lacking:
            self._build_instead(lacking)
        except HpcbuildError as failure:
            self.findings.append(self._refusal_by_pip(failure))

    def _build_instead(self, lacking: NoWheelError) -> None:
        for wanted in self._wanted:
            if wanted.is_for_pip and _name_on_index(wanted) == lacking.name:
                if wanted.not_found:
                    raise wanted.not_found
                wanted.is_for_pip, wanted.lacks_wheel = False, True
                if wanted.listed:  # pip chose this release to suit the file's other lines.
                    release = replace(wanted.listed, specifier=f"=={lacking.version}")
                    wanted.request = fitting.request_for(release, self._context.request)
                    wanted.resolver = ProjectResolver(self._context, wanted.request)
                return
        self._add_source(f"{lacking.name}=={lacking.version}")

    def _refusal_by_pip(self, failure: HpcbuildError) -> Finding:
        """Return pip's refusal with the lines that it is about."""
        for wanted in self._wanted:
            said = (
                f"requirement {wanted.resolver.sourcing.target.location.name}" if wanted.not_found else None
            )
            if wanted.not_found and said and said.lower() in failure.message.lower():
                raise wanted.not_found from None
        words = set(map(canonicalize_name, re.findall(r"(?<![\w.-])[A-Za-z][\w.-]*\w", failure.message)))
        lines = [*(each.listed for each in self._wanted if each.listed), *self._constraints]
        places = dict.fromkeys(each.place for each in lines if each.name in words and each.name != "torch")
        if not places or failure.cause != "dependency-conflict":
            return error(failure.cause or "dependency-conflict", failure.message, "", failure.fix)
        fix = "Change the line, leave its package out with --skip NAME, or name another version on the command line."
        if "torch" in words or any(each.cause == "other-torch-pinned" for each in self.findings):
            fix += "\n`hpcbuild setup --create ENV` makes an env with the project's own Python and torch."
        return error(failure.cause, f"{', '.join(places)}: {failure.message}", "", fix)

    def _hold_against(self, holder: str, requirement: Requirement, own: dict[str, _Wanted]) -> None:
        """Meet a requirement with a package of this run."""
        other = own[canonicalize_name(requirement.name)]
        assert other.package
        other.extras.update(requirement.extras)
        other.install = True
        name, version = other.package.name, other.package.version
        if version and not accepts(requirement, version):
            found = f"{holder} requires {requirement}, and this run has {name} {version}"
            found += f" from {other.listed.place}" if other.listed else ""
            self.findings.append(
                error("dependency-conflict", found, str(requirement), "Ask for versions that agree.")
            )

    def _is_settled(self, package: Package, requirement: Requirement, own: dict[str, _Wanted]) -> bool:
        """Deal with a requirement that pip has no part in. Returns False for one that is left to pip."""
        env, name = self._context.env, canonicalize_name(requirement.name)
        if name == "torch":
            if env.torch is None:
                self.findings.append(no_cuda_torch(env, []))
            elif not accepts(requirement, env.torch.version):
                found = f"{package.name} requires {requirement}, and the env has torch {env.torch.version}"
                fix = "hpcbuild never changes torch. If the build or the check fails, use an env with that torch."
                self.findings.append(warning("dependency-conflict", found, fix=fix))
            return True
        if name in own:
            self._hold_against(package.name, requirement, own)
            return True
        if requirement.url:
            if obstacle := installed.why_not_replaceable(env.layout, name):
                found = (
                    f"{package.name} requires {requirement}, but {obstacle[0]}, which hpcbuild leaves alone"
                )
                self.findings.append(
                    warning("dependency-conflict", found, fix=f"To have it replaced: {obstacle[1]}")
                )
            else:
                self._add_source(str(requirement))
            return True
        return is_met(requirement, env) and not requirement.extras

    def _resolve_with_pip(
        self, asked: list[Requirement], unmet: list[Requirement], own: dict[str, _Wanted]
    ) -> list[Package]:
        context, env = self._context, self._context.env
        for_pip = {canonicalize_name(each.name) for each in asked}
        requests = {name: each for each in self._wanted if (name := _name_on_index(each) or "") in for_pip}
        provided = {
            name: each.package.version for name, each in own.items() if each.package and each.package.version
        }
        open_questions = [each for each in asked if each.extras or not is_met(each, env)] + unmet
        pins: list[Pin] = []
        if open_questions:
            limits = env_requirements.limits(
                env, leaving=[*own, *(canonicalize_name(each.name) for each in open_questions)]
            )
            # What the user names may break another package's limit, but not torch's.
            binding = [
                each for each in limits if each.holder == "torch" or each.requirement.name not in requests
            ]
            constraints = sorted(
                {str(each.requirement) for each in binding if each.requirement.name not in own}
            )
            constraints += [each.what for each in self._constraints if each.name not in own]
            if "torch" in env.packages:
                constraints.append(f"torch==={env.packages['torch']}")
            pins = self._resolve_or_leave_alone(asked, unmet, constraints, provided)
            self._warn_of_broken_limits(limits, {**provided, **{pin.name: pin.version for pin in pins}})
        index = self._index()
        paths = [str(path) for path in index.fetch(pins)] if context.may_download else [None] * len(pins)
        packages = [
            Package(
                name=pin.name,
                version=pin.version,
                wheel=path,
                request=requests[pin.name].request if pin.name in requests else None,
                requested=pin.name in requests,
            )
            for pin, path in zip(pins, paths)
        ]
        for package in packages:
            listed = requests[package.name].listed if package.name in requests else None
            self.findings += fitting.unchecked_hashes(listed, package) if listed else []
        for name in sorted(set(requests) - {pin.name for pin in pins}):
            packages.append(
                Package(name=name, version=env.packages.get(name, ""), requested=True, is_present=True)
            )
        return packages

    def _resolve_or_leave_alone(
        self,
        asked: list[Requirement],
        unmet: list[Requirement],
        constraints: list[str],
        provided: dict[str, str],
    ) -> list[Pin]:
        """Resolve all. If the env's other packages object to a change of version, keep that version and warn."""
        env = self._context.env
        in_env = [
            each for each in unmet if canonicalize_name(each.name) in env.packages and not is_met(each, env)
        ]
        try:
            return self._pinned([*asked, *unmet], constraints, provided)
        except (NoWheelError, UnreachableError):
            raise
        except HpcbuildError:
            if not in_env:
                raise
        pins = self._pinned([*asked, *(each for each in unmet if each not in in_env)], constraints, provided)
        for requirement in in_env:
            version = env.packages[canonicalize_name(requirement.name)]
            found = f"the env has {requirement.name} {version}, which hpcbuild leaves alone: no other version suits all"
            fix = "If the check fails: " + shlex.join([env.python, "-m", "pip", "install", str(requirement)])
            self.findings.append(warning("dependency-conflict", found, str(requirement), fix))
        return pins

    def _pinned(
        self, requirements: list[Requirement], constraints: list[str], provided: dict[str, str]
    ) -> list[Pin]:
        texts = sorted(set(map(str, requirements)))
        question = files.digest([texts, constraints, provided])
        if question not in self._pins:
            self._pins[question] = self._index().resolve(texts, constraints, provided)
        return self._pins[question]

    def _warn_of_broken_limits(
        self, limits: list[env_requirements.HeldRequirement], versions: dict[str, str]
    ) -> None:
        for holder, requirement in limits:
            version = versions.get(requirement.name)
            if version and holder != requirement.name and not accepts(requirement, version):
                found = f"{holder} in the env requires {requirement}, and you asked for {version}"
                self.findings.append(
                    warning("dependency-conflict", found, fix="`hpcbuild rollback` undoes the change.")
                )


def _name_on_index(wanted: _Wanted) -> str | None:
    """Return the name of a package that was asked for by name."""
    if wanted.listed:
        return None if wanted.listed.source else wanted.listed.name
    location = wanted.resolver.sourcing.target.location
    return canonicalize_name(location.name) if location.kind == "index" else None


def _requirement_of(wanted: _Wanted) -> Requirement | None:
    """Return the requirement of a package that is left to pip."""
    if not wanted.is_for_pip:
        return None
    if wanted.listed:
        return Requirement(wanted.listed.what)
    target = wanted.resolver.sourcing.target
    requirement = Requirement(target.location.address)
    requirement.extras = set(target.extras)
    return requirement


def _needs_a_build(listed: Listed, has_recipe: bool, context: Context) -> bool:
    """Return whether a release that an install file lists is hpcbuild's to obtain, whatever wheels it has."""
    env, request = context.env, context.request
    if listed.name == "torch":
        return False
    if not is_met(Requirement(listed.what), env):
        from_source = context.listing.from_source & {listed.name, ":all:"}
        return bool(has_recipe or from_source or listed.config_settings or listed.variables)
    record = installed.install_record(env.layout, listed.name)
    if record is None or record.build is None:
        return False
    is_for_other_torch = record.build.parts["torch"] not in ("none", env.torch and env.torch.identity)
    return is_for_other_torch or request.force or request.has_build_settings


def _in_build_order(packages: list[Package]) -> list[Package]:
    by_name = {package.name: package for package in packages}
    needs = {name: each.project.needs if each.project else () for name, each in by_name.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as cycle:
        message = f"the builds of {' and '.join(dict.fromkeys(cycle.args[1]))} need each other"
        raise HpcbuildError(message, fix="Submit them one at a time.", cause="dependency-conflict") from None
    return [by_name[name] for name in order if name in by_name]
