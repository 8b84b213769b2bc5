"""Fetching on this machine what the cluster said it cannot."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator import process
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.remote.arguments import CommandLine

_CLUSTER_MAY_CHOOSE = ("--ref", "--python", "--cpu", "--glibc")
_OF_PROJECT = ("--extra", "--skip", "--as-of", "--entry")


def request(typed: CommandLine, asked: Sequence[str]) -> list[str]:
    """Arguments for `bundle`. Other people run the cluster, so only the user says what is fetched."""
    own = []
    for each in typed.arguments:
        if each.role == "project":
            own.append(each._replace(option="--project"))
        elif each.role == "what" and typed.of_role("requirements"):
            own.append(each._replace(option="--with"))
        elif (
            each.role not in (None, "site", "patch")
            or each.option in _OF_PROJECT
            or each.text == "--no-cmake"
        ):
            own.append(each)
    theirs = CommandLine.parse(["bundle", *asked]).arguments
    chosen = [each for each in theirs if each.option in _CLUSTER_MAY_CHOOSE]
    return list(CommandLine("bundle", (*own, *chosen)).words())


def make(host: str, arguments: Sequence[str], folder: Path) -> Path:
    bundle = folder / "bundle.tar.gz"
    done = process.run([sys.executable, "-m", "orchestrator", "bundle", "--output", bundle, *arguments])
    if done.ok:
        return bundle
    said = done.stderr.rpartition("hpcbuild: error: ")[2].partition("\n")[0] or done.complaint()
    message = f"{host} cannot fetch the sources or build tools, and this machine could not either: {said}"
    if done.status != UnreachableError.exit_status:
        raise HpcbuildError(
            message, fix="A source or recipe that this machine is to bundle must be here too."
        )
    raise UnreachableError(
        message,
        fix="Check the address. Or run `hpcbuild bundle` elsewhere, and give its file to --source.",
        cause="no-network",
    )
