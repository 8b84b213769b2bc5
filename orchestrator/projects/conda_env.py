"""What conda is asked for when `setup --create` makes a conda env."""

from __future__ import annotations

import re
from collections.abc import Sequence

from orchestrator.model.findings import Finding, mended
from orchestrator.planning.compatibility import release
from orchestrator.projects import names
from orchestrator.projects.fitting import suits_python
from orchestrator.projects.listing import CondaSpec, Listed, Listing

_WITH_BUILD = re.compile(r"([^=\s]+=[^=\s]+)=(\S+)")
_CHANNELS_OF_TORCH = ("pytorch", "nvidia")
_WHOLE_CHANNELS = ("conda-forge", "defaults", "main", "anaconda")
_OF_OTHER_SYSTEM = ("vc", "vs2015_runtime", "ucrt", "libcxx")
_ONLY_FOR_OTHER_SYSTEM = ("pywin32", "pywinpty", "win_inet_pton", "wincertstore", "win32_setctime", "appnope")


def conda_specs(
    listing: Listing, for_pip: Sequence[Listed], python: str, needs_numpy_1: bool, findings: list[Finding]
) -> list[str]:
    """Return the packages apart from Python and pip. What is changed about them is added to `findings`."""
    is_own_python = listing.python is None or suits_python(listing.python.specifier, python)
    pips = {each.name: each for each in for_pip}
    specs = []
    for spec in listing.conda:
        # One that pip is to install too stays pip's, since hpcbuild does not replace what conda owns.
        is_pips = names.needs_torch(spec.name) or names.on_index(spec.name) in pips
        if not (is_pips or names.is_toolchain(spec.name) or (names.is_base(spec.name) and not is_own_python)):
            specs.append(spec)
    texts = [spec.text for spec in specs]
    is_export = sum(bool(_WITH_BUILD.fullmatch(text)) for text in texts) > len(texts) / 2
    is_of_other_system = any(spec.name in _OF_OTHER_SYSTEM for spec in listing.conda)
    if is_export and (is_of_other_system or not is_own_python or not listing.channels):
        texts = _without_builds(specs, findings)
    # conda's packages may bring NumPy, which then cannot be changed.
    numpy = pips.get("numpy")
    if any(not names.is_base(spec.name) for spec in specs):
        if numpy and numpy.specifier and not numpy.source:
            texts.append(f"numpy{numpy.specifier}")
        elif needs_numpy_1 and release(python) >= (3, 9):
            texts = [*(text for text in texts if text != "numpy"), "numpy<2"]
    return texts


def conda_channels(listing: Listing) -> tuple[str, ...]:
    """Return the project's channels, with one that has Python. conda would add its own default."""
    channels = list(dict.fromkeys(listing.channels))
    known = (names.on_index, names.is_base, names.is_toolchain)
    if all(any(knows(spec.name) for knows in known) for spec in listing.conda):
        channels = [channel for channel in channels if channel not in _CHANNELS_OF_TORCH]
    if not any(channel.rstrip("/").endswith(_WHOLE_CHANNELS) for channel in channels):
        channels.append("conda-forge")
    return tuple(channels)


def _without_builds(specs: Sequence[CondaSpec], findings: list[Finding]) -> list[str]:
    """An export's builds exist only for its channels, system and Python. Keep the versions of its Python packages."""
    texts, left_out = [], []
    for spec in specs:
        parts = _WITH_BUILD.fullmatch(spec.text)
        if names.is_base(spec.name) or spec.name in _ONLY_FOR_OTHER_SYSTEM:
            continue
        if parts is None:
            texts.append(spec.text)
        elif "py" in parts[2] or names.on_index(spec.name):
            texts.append(parts[1])
        else:
            left_out.append(spec.name)
    found = f"{specs[0].place}: these builds are for another channel, system or Python"
    fix = "The Python packages keep their versions."
    if left_out:
        fix += f" These come only as their dependencies: {', '.join(left_out)}."
    findings.append(mended("not-in-install-file", found, "", fix))
    return texts
