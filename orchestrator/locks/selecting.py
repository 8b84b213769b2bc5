"""Which of a lock's packages and files are for an env, and whether that env can take the lock at all."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import NamedTuple, Union, cast

from packaging import markers, pylock, tags

from orchestrator.config.lock import PackageTable
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.locks.contents import conda_packages
from orchestrator.locks.writing import torch_of
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error, has_error, warning
from orchestrator.payload.records.pins import Pin, file_name_in
from orchestrator.planning.compatibility import manylinux_platforms, release, short
from orchestrator.probe.env import probe_machine
from orchestrator.projects.listing import Listing
from orchestrator.projects.pylock import LockFile
from orchestrator.secrecy import note_variables_in
from orchestrator.text import first_few

File = Union[pylock.PackageWheel, pylock.PackageSdist, pylock.PackageArchive]
_CREATE = "`hpcbuild setup --create ENV` makes an env with the lock's Python, conda packages and torch."
# Distributions patch the copies that they put into each new venv, so those are on no index.
_INSTALLERS = ("pip", "setuptools", "wheel")


class Selected(NamedTuple):
    package: pylock.Package
    source: File | pylock.PackageVcs | pylock.PackageDirectory
    own: PackageTable
    place: str
    pin: Pin | None
    """Its file, unless it is a source tree."""

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def version(self) -> str:
        return self.pin.version if self.pin else self.own.version or str(self.package.version or "")

    @property
    def is_wheel(self) -> bool:
        return self.pin is not None and self.pin.file_name.endswith(".whl")


def tags_of(env: EnvFacts) -> list[tags.Tag]:
    """Return the tags that the env's Python accepts. Unless it has an image, it runs beside hpcbuild's own."""
    abi = "cp" + env.abi.split("-")[1]
    if env.image:
        platforms = [*manylinux_platforms(probe_machine(Env.of(env))), f"linux_{env.cpu}"]
        return tags_for(env.version, [abi], platforms)
    return tags_for(env.version, [abi], list(tags.platform_tags()))


def tags_for(python: str, abis: list[str] | None, platforms: list[str]) -> list[tags.Tag]:
    series = release(python)[:2]
    interpreter = f"cp{series[0]}{series[1]}"
    return [
        *tags.cpython_tags(series, abis, platforms),
        *tags.compatible_tags(series, interpreter, platforms),
    ]


def select(
    listing: Listing, extras: Collection[str], python: str, cpu: str, accepted: list[tags.Tag]
) -> list[Selected]:
    """Return the packages for this Python, apart from those that the user skips."""
    lock = listing.lock
    assert lock
    values = {
        "python_version": short(python),
        "python_full_version": python,
        "implementation_version": python,
    }
    values.update(sys_platform="linux", platform_system="Linux", os_name="posix", platform_machine=cpu)
    groups = [name for name in extras if name not in (lock.standard.extras or ())]
    choices = lock.standard.select(
        environment=cast(markers.Environment, {**markers.default_environment(), **values}),
        tags=accepted,
        extras=[name for name in extras if name not in groups],
        dependency_groups=[*(lock.standard.default_groups or ()), *groups],
    )
    wanted, selected = {line.name for line in listing.requirements}, []
    try:
        for package, source in choices:
            if package.name in wanted:
                pin = _pin_of(lock, package, source)
                selected.append(
                    Selected(package, source, lock.table_of(package), lock.places[package.name], pin)
                )
    except (
        pylock.PylockSelectError,
        markers.UndefinedEnvironmentName,
        markers.UndefinedComparison,
    ) as misfit:
        message = f"{lock.label} is not for Python {python} on {cpu}: {misfit}"
        raise HpcbuildError(message, fix=_CREATE, cause="lock-mismatch") from None
    return selected


def _pin_of(lock: LockFile, package: pylock.Package, source: object) -> Pin | None:
    if not isinstance(source, (pylock.PackageWheel, pylock.PackageSdist, pylock.PackageArchive)):
        return None
    sha256 = source.hashes.get("sha256", "").lower()
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        message = f"{lock.places[package.name]}: {package.name} has no SHA-256 hash"
        raise InputError(message, fix="Write the lock again, with such hashes.")
    url = lock.path_of(source.path).as_uri() if source.path else with_variables(source.url or "")
    version = str(package.version or "")
    if not version and file_name_in(url).endswith(".whl"):
        version = file_name_in(url).partition("-")[2].partition("-")[0]
    return Pin(package.name, version, url, sha256, is_direct=True)


def with_variables(url: str) -> str:
    """Put in the values of `${NAME}`, which stands for a token, as it does in a requirements file."""
    note_variables_in(url)
    return re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], name[0]), url)


def about_env(listing: Listing, selected: list[Selected], env: EnvFacts) -> list[Finding]:
    """Return what the env lacks and a replay cannot give it."""
    assert listing.lock
    lock, wanted = listing.lock, {line.name for line in listing.requirements}
    findings = _about_image(lock, env, wanted)
    if not has_error(findings):
        findings += _about_torch(lock, selected, env) + _about_conda(lock, env, wanted)
    for gap in lock.own.not_reproducible:
        found = f"{lock.label}: {gap.package} {gap.version}: {gap.reason}"
        is_lacking = gap.left_out and env.packages.get(gap.package) != gap.version
        if is_lacking and gap.package in wanted and gap.package not in (*_INSTALLERS, "torch"):
            fix = f"Install that version into the env yourself, or go without it: --skip {gap.package}"
            findings.append(error("not-reproducible", found, "", fix))
        else:
            findings.append(warning("not-reproducible", found))
    return findings


def _about_image(lock: LockFile, env: EnvFacts, wanted: Collection[str]) -> list[Finding]:
    """Another image serves if it has the same packages. Two pulls of one tag never give the same file."""
    locked = lock.own.image
    if locked is None or (env.image and env.image.identity == locked.identity):
        return []
    found = f"{lock.label} was written on the image {locked.path}, and the env "
    found += f"is on another, {env.image.path}" if env.image else "is on none"
    lacking = []
    for name, version in locked.provides.items():
        if name in wanted and name not in _INSTALLERS and env.packages.get(name, "") != version:
            lacking.append(f"{name} {version}")
    if not lacking:
        return [warning("lock-mismatch", found, fix="It has the same Python packages.")]
    fix = "Make an env on that image with `hpcbuild setup --create ENV --image FILE`, or go without one: --skip NAME"
    return [error("lock-mismatch", f"{found}, without {first_few(lacking, 5)}", "", fix)]


def _about_torch(lock: LockFile, selected: list[Selected], env: EnvFacts) -> list[Finding]:
    locked, present = lock.own.torch, torch_of(env)
    if locked and present and (locked.version, locked.cuda) == (present.version, present.cuda):
        if locked.build in ("", present.build):
            return []
        found = f"{lock.label} is for another build of {locked} than the env's"
        return [warning("lock-mismatch", found, fix=_CREATE)]
    if locked:
        wanted = str(locked)
    else:
        version = next((each.version for each in selected if each.name == "torch"), None)
        if version is None or version == env.packages.get("torch"):
            return []
        wanted = f"torch {version}"
    found = f"{lock.label} is for {wanted}, and the env has {present or 'no torch'}"
    return [error("lock-mismatch", found, "", f"hpcbuild never changes an env's torch. {_CREATE}")]


def _about_conda(lock: LockFile, env: EnvFacts, wanted: Collection[str]) -> list[Finding]:
    if not lock.own.conda:
        return []
    present = {package.name: package for package in conda_packages(env)}
    lacking, different = [], []
    for package in lock.own.conda:
        copy = present.get(package.name)
        if copy and copy.spec == package.spec and copy.sha256 in (None, package.sha256 or copy.sha256):
            continue
        different.append(package.spec)
        for name, version in package.provides.items():
            is_needed = name in wanted and name not in lock.places and name not in _INSTALLERS
            if is_needed and env.packages.get(name) != version:
                lacking.append(f"{name} {version}")
    if lacking:
        found = f"{lock.label} has {', '.join(lacking)} from conda, which the env lacks"
        return [error("lock-mismatch", found, "", f"{_CREATE} Or go without one: --skip NAME")]
    if different:
        found = f"the env does not have these conda packages of {lock.label}: {', '.join(different)}"
        return [warning("lock-mismatch", found, fix=_CREATE)]
    return []
