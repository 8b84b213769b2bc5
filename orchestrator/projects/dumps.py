"""Lists of all that somebody's env held, from `conda list`, `conda env export` and `pip freeze`."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from orchestrator.model.findings import mended
from orchestrator.projects.listing import Listed, Listing

_BUILT_FOR_CONDA = re.compile(r"_\d{10,}/(work|dist)(/|$)|/(croot|conda-bld|feedstock_root)/")
# conda itself, what only its channels have, and Python packages of Debian, Ubuntu and Windows.
_MACHINES_OWN = re.compile(
    r"conda|conda-(build|content-trust|libmamba-solver|package-\w+|index|env|token|verify|repo-cli|anaconda-\w+)"
    r"|anaconda-(client|navigator|project|anon-usage)|navigator-updater|mamba|libmambapy|menuinst|pycosat"
    r"|ruamel-yaml-conda|mkl-(service|fft|random)|pkg-resources|python-apt|distro-info|command-not-found"
    r"|cloud-init|ufw|ubuntu-(advantage-tools|drivers-common|pro-client)|unattended-upgrades|pywin32|pywinpty"
)


def without_conda_path(listed: Listed, listing: Listing) -> Listed:
    """`pip freeze` in a conda env writes lines like numpy @ file:///croot/numpy_1682520569166/work."""
    if not (listed.name and listed.path and _BUILT_FOR_CONDA.search(listed.source)):
        return listed
    if os.path.exists(listed.path):
        return listed
    try:
        specifier = f"=={parse_wheel_filename(listed.path.name)[1].public}"
    except InvalidWheelFilename:
        specifier = ""
    found = f"{listed.place}: {listed.name} names a folder of the machine that built it for conda"
    fix = f"{listed.name}{specifier} comes from the index."
    listing.findings.append(mended("source-not-found", found, "", fix))
    return replace(listed, source="", specifier=specifier)


def leave_out_machines_own(listing: Listing) -> None:
    """Drop what belongs to the conda or the operating system of whoever wrote the list."""
    kept, left_out = [], []
    for listed in listing.requirements:
        is_frozen = not listed.source and not listed.marker and listed.specifier[:2] in ("", "==")
        if is_frozen and _MACHINES_OWN.fullmatch(listed.name):
            left_out.append(listed)
        else:
            kept.append(listed)
    if left_out:
        listing.requirements = kept
        found = f"{left_out[0].place}: {', '.join(each.name for each in left_out)}"
        found += " came with the conda or the operating system of the file's author"
        listing.findings.append(mended("not-in-install-file", found, "", "They are left out."))
