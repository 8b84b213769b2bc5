"""From what install files list to what one env is to get."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import ValidationError

from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error, routine, warning
from orchestrator.planning.compatibility import release, short
from orchestrator.planning.requirements import accepts, accepts_in, applicable
from orchestrator.projects import additions, names
from orchestrator.projects.listing import CondaSpec, Listed, Listing

_CREATE = "`hpcbuild setup --create ENV` makes an env with the project's own."


def fit(listing: Listing, env: EnvFacts) -> tuple[list[Listed], list[Finding]]:
    """Return one requirement for each package. torch and Python stay as the env has them."""
    findings = [*listing.findings, *additions.without_source(listing, env)]
    for_pip = merged(for_python(additions.for_env(listing.requirements, env), env.version))
    wanted = [*for_pip, *_of_conda(listing, env, {each.name for each in for_pip}, findings)]
    python = listing.python
    if python and not suits_python(python.specifier, env.version):
        found = f"{_asks(python)}, and the env has Python {short(env.version)}"
        findings.append(
            warning("other-torch-pinned", found, fix=f"hpcbuild goes on with the env's. {_CREATE}")
        )
    torch = next((each for each in wanted if each.name == "torch"), None)
    if torch is None:
        return wanted, findings
    wanted.remove(torch)
    if env.torch is None:
        fix = f"hpcbuild adds no torch to an env that exists. Install it yourself. Or: {_CREATE}"
        findings.append(error("torch-missing", f"{_asks(torch)}, and {env.name} has none", "", fix))
        return wanted, findings
    if torch.source or not accepts_in(env, Requirement(torch.what), env.torch.version):
        tied = [each for each in wanted if names.is_tied_to_torch(each.name)]
        wanted = [each for each in wanted if each not in tied]
        wanted += [Listed(each.place, each.name) for each in tied if not names.comes_with_torch(each.name)]
        found = f"{_asks(torch)}, and the env has torch {env.torch.version}"
        fix = "hpcbuild never changes torch, and goes on with the env's"
        if pinned := [each.name for each in tied if each.specifier or each.source]:
            fix += f", without the pins of {', '.join(pinned)}"
        findings.append(warning("other-torch-pinned", found, fix=f"{fix}. {_CREATE}"))
    return [Listed(torch.place, "torch"), *wanted], findings


def for_any_env(listing: Listing, python: str) -> list[Listed]:
    """Return all that some env with this Python could get from the files, with their constraints applied."""
    for_pip = merged(for_python(listing.requirements, python))
    known = {each.name for each in for_pip}
    of_conda = [
        _as_release(spec) for spec in listing.conda if names.on_index(spec.name) not in {None, *known}
    ]
    wanted = [each for each in (*for_pip, *of_conda) if each.name != "torch"]
    known = {each.name for each in wanted}
    return merged(
        [*wanted, *(each for each in for_python(listing.constraints, python) if each.name in known)]
    )


def _as_release(spec: CondaSpec) -> Listed:
    name = names.on_index(spec.name) or ""
    # On the index, the releases of these are numbered otherwise.
    is_renumbered = "opencv" in name or name in ("torchvision", "torchaudio")
    return Listed(spec.place, name, "" if is_renumbered else spec.specifier)


def constraints(listing: Listing, env: EnvFacts) -> list[Listed]:
    """Return the limits on versions, apart from those that the env's torch decides."""
    limits = for_python(listing.constraints, env.version)
    limits = [each for each in limits if each.specifier and not names.is_tied_to_torch(each.name)]
    is_numpy_open = "numpy" not in env.packages and not any(
        each.name == "numpy" and each.specifier for each in (*listing.requirements, *limits)
    )
    if listing.files and env.torch and release(env.torch.version) < (2, 3) and is_numpy_open:
        limits.append(Listed(f"torch {env.torch.version}", "numpy", "<2"))  # It cannot use numpy 2.
    return limits


def request_for(listed: Listed, request: Request) -> Request:
    """Return the request for one line alone. The command line's build settings apply to all that is built."""
    if listed.source.partition("#")[0].endswith(".whl"):
        return request.for_package(listed.what, set={}, config_settings={}, build_options=(), patches=())
    settings = {
        "set": {**listed.variables, **request.set},
        "config_settings": {**listed.config_settings, **request.config_settings},
    }
    try:
        Request.model_validate(settings)
    except ValidationError as problem:
        reason = problem.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"{listed.place}: a build setting: {reason}", fix="Correct it.") from None
    return request.for_package(listed.what, editable=listed.editable, **settings)


def _asks(listed: Listed) -> str:
    return f"{listed.place} asks for {listed.what.removesuffix('.*')}"


def suits_python(specifier: str, version: str) -> bool:
    """Return whether any release of the env's Python series would do. A patch release changes no build."""
    limits = SpecifierSet(specifier)
    return any(limits.contains(f"{short(version)}.{patch}") for patch in range(30))


def for_python(requirements: Sequence[Listed], python: str) -> list[Listed]:
    """Return those whose markers hold on Linux with this Python."""
    kept = []
    for listed in requirements:
        try:
            if not listed.marker or applicable([f"name; {listed.marker}"], python):
                kept.append(listed)
        except (UndefinedComparison, UndefinedEnvironmentName) as problem:
            raise InputError(f"{listed.place}: {problem}", fix="Correct the marker after the ';'.") from None
    return kept


def merged(requirements: Sequence[Listed]) -> list[Listed]:
    """Join the lines that are about one package. A source wins over a release from the index."""
    by_package: dict[str, Listed] = {}
    for listed in requirements:
        first = by_package.setdefault(listed.name or listed.source, listed)
        if first is listed:
            continue
        if first.source and listed.source and first.source != listed.source:
            raise InputError(
                f"{listed.place}: {listed.name} comes from {listed.source} here, "
                f"and from {first.source} in {first.place}",
                fix="An env holds one package of a name. Remove one, or leave a folder out with --skip.",
                cause="same-name-other-package",
            )
        main, other = (listed, first) if listed.source and not first.source else (first, listed)
        place = f"{first.place} and {listed.place}"
        is_cure_of_same_line = listed.place.startswith(f"{first.place} ")
        if main.source or not other.specifier or (is_cure_of_same_line and main.asked_by == "import"):
            place = main.place
        by_package[listed.name or listed.source] = replace(
            main,
            place=place,
            specifier=str(SpecifierSet(first.specifier) & SpecifierSet(listed.specifier)),
            extras=tuple(sorted({*first.extras, *listed.extras})),
            editable=first.editable or listed.editable,
            hashes=main.hashes or other.hashes,
        )
    return list(by_package.values())


def _of_conda(
    listing: Listing, env: EnvFacts, named_for_pip: set[str], findings: list[Finding]
) -> list[Listed]:
    """Return the conda packages that the index can supply. What is lacking beyond those is added to `findings`."""
    installed = {path.name.rsplit("-", 2)[0] for path in Path(env.prefix).glob("conda-meta/*.json")}
    wanted, lacking, toolchain = [], [], []
    for spec in listing.conda:
        name = names.on_index(spec.name)
        if names.is_toolchain(spec.name):
            toolchain.append(spec.name)
        elif (name or canonicalize_name(spec.name)) in named_for_pip or names.is_base(spec.name):
            continue
        elif spec.name in installed and name != "torch":
            version = env.packages.get(name or "")
            if version and not accepts(Requirement(f"{name}{spec.specifier}"), version):
                lacking.append(spec)  # conda owns it, so only conda can change it.
            elif name and version:
                wanted.append(Listed(spec.place, name))
        elif name:
            wanted.append(_as_release(spec))
        else:
            lacking.append(spec)
    if toolchain:
        found = f"conda's {', '.join(toolchain)} are not installed"
        findings.append(routine("not-in-install-file", found, "hpcbuild chooses a toolchain to suit torch."))
    if lacking:
        found = f"{lacking[0].place}: only conda can install {', '.join(spec.text for spec in lacking)}"
        fix = "If the project needs them, use `hpcbuild setup --create ENV`."
        if installed:
            channels = [word for channel in listing.channels for word in ("-c", channel)]
            words = ["conda", "install", "-p", env.prefix, *channels, *(spec.text for spec in lacking)]
            fix = f"If the project needs them: {shlex.join(words)}"
        findings.append(warning("not-in-install-file", found, fix=fix))
    return merged(wanted)
