"""What preflight has to say."""

from collections.abc import Iterable
from typing import Literal

from orchestrator.config.values import Model
from orchestrator.errors import HpcbuildError, UnreachableError


class Finding(Model):
    cause: str
    level: Literal["mended", "warning", "error"]
    found: str
    needed: str = ""
    fix: str = ""
    """For an error or a warning, what the user can do; for a mended one, what hpcbuild does."""
    routine: bool = False
    """Nearly every build has it, so only `doctor` shows it."""


def error(cause: str, found: str, needed: str, fix: str) -> Finding:
    return Finding(cause=cause, level="error", found=found, needed=needed, fix=fix)


def warning(cause: str, found: str, needed: str = "", fix: str = "") -> Finding:
    return Finding(cause=cause, level="warning", found=found, needed=needed, fix=fix)


def mended(cause: str, found: str, needed: str, fix: str) -> Finding:
    return Finding(cause=cause, level="mended", found=found, needed=needed, fix=fix)


def routine(cause: str, found: str, fix: str) -> Finding:
    return Finding(cause=cause, level="mended", found=found, fix=fix, routine=True)


def raise_first_error(findings: Iterable[Finding]) -> None:
    """For a command that shows no plan."""
    for finding in findings:
        if finding.level == "error":
            needed = f" (needed: {finding.needed})" if finding.needed else ""
            kind = UnreachableError if finding.cause == "no-network" else HpcbuildError
            raise kind(finding.found + needed, fix=finding.fix, cause=finding.cause)


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)
