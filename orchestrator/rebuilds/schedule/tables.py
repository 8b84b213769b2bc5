"""Reading and writing the user's table with the `crontab` and `scrontab` programs."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from orchestrator import process
from orchestrator.config.catalog import cluster_name
from orchestrator.errors import HpcbuildError, InputError, UnreachableError
from orchestrator.payload.base import files, ownership
from orchestrator.rebuilds.schedule import entries
from orchestrator.schedulers.environment import slurm_environment
from orchestrator.text import did_you_mean

CRONTAB, SCRONTAB = "crontab", "scrontab"
METHODS = (SCRONTAB, CRONTAB)
BACKUPS_KEPT = 20
_TIMEOUT_SECONDS = 90
_ATTEMPTS = 3
_NO_TABLE = re.compile(r"^(?:\S+: )?no crontab for \S+$", re.MULTILINE)
_NO_ANSWER = re.compile(r"Unable to contact|timed out|Zero Bytes were|Communication connection failure")


@dataclass(frozen=True)
class CronJob:
    """The Slurm job behind a scrontab entry."""

    id: str
    state: str
    reason: str


@dataclass(frozen=True)
class Table:
    method: str

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"there is no method {self.method!r}", fix=did_you_mean(self.method, METHODS))

    def holder(self) -> str:
        """Whose table this is: each login node has its own crontab, and each cluster one scrontab."""
        if self.method == CRONTAB:
            return os.uname().nodename
        if cluster := cluster_name():
            return cluster
        raise UnreachableError(
            "`scontrol show config` does not name a cluster, so scrontab is out of reach",
            fix="Run this on a login node, when Slurm answers.",
        )

    def read(self) -> str:
        listing = _run(self.method, "-l")
        if listing.status == 1 and _NO_TABLE.search(f"{listing.stdout}\n{listing.stderr}"):
            return ""
        if not listing.ok:
            raise _failure(f"cannot read your {self.method}", listing)
        if self.method == CRONTAB and "\\r" in listing.stdout:
            return _with_carriage_returns(listing.stdout)
        return listing.stdout

    def put(self, name: str, block: str, backups: Path) -> Path | None:
        """Replace the lines of entry `name` by `block`, and return the backup of what the table held."""
        before = self.read()
        for _ in range(_ATTEMPTS):
            after = entries.replaced(before, name, block)
            if not block and after == before:
                return None
            backup = self._back_up(before, backups) if before else None
            # Neither program can lock out an editor, so look once more after the slow write to disk.
            latest = self.read()
            if latest == before:
                self._write(after, name)
                return backup
            before = latest
        raise HpcbuildError(f"another program keeps changing your {self.method}", fix="Try again later.")

    def jobs(self, name: str) -> list[CronJob]:
        job_name = entries.job_name(name)
        answer = _run("squeue", "-h", "-a", "-u", str(os.getuid()), "-n", job_name, "-o", "%i|%T|%r")
        if not answer.ok:
            raise _failure("cannot ask Slurm about the entry's job", answer)
        rows = re.findall(r"^(\d+)\|(\w+)\|(.*)$", answer.stdout, re.MULTILINE)
        return [CronJob(*row) for row in rows]

    def _write(self, text: str, name: str) -> None:
        answer = _run(self.method, "-", stdin=text)
        if not answer.ok:
            raise _failure(
                f"{self.method} did not accept the new table",
                answer,
                fix="Check --account and the site's scheduling.options; --dry-run shows the lines."
                if self.method == SCRONTAB
                else "--dry-run shows the lines.",
            )
        if entries.find(self.read()).get(name) != entries.find(text).get(name):
            raise HpcbuildError(
                f"{self.method} reported success but does not list the change",
                fix=f"Look at `{self.method} -l`, then try again.",
            )

    def _back_up(self, text: str, folder: Path) -> Path:
        stamp = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")
        backup = folder / f"{stamp}-{os.uname().nodename}.{self.method}"
        with ownership.claiming_changes(folder):
            files.write_text(backup, text, mode=0o600)
            own = ownership.read(folder)
            earlier = sorted(name for name in own if name.endswith(f".{self.method}"))
            for name in earlier[: 1 - BACKUPS_KEPT]:
                ownership.discard(folder / name, {".": own[name]})
        return backup


def _with_carriage_returns(listing: str) -> str:
    """Debian's `crontab -l` spells a carriage return as a backslash and r. An editor gets the true bytes."""
    shown = _run(CRONTAB, "-e", editor="cat")
    if shown.stdout.replace("\r", "\\r") != listing.replace("\r", "\\r"):
        raise HpcbuildError(
            "cannot read your crontab exactly: it may hold carriage returns, which `crontab -l` hides",
            fix="Remove each \\r with `crontab -e`, then try again.",
        )
    return shown.stdout


def _run(*command: str, stdin: str = "", editor: str = "false") -> process.Result:
    env = {**slurm_environment(), "LC_ALL": "C", "VISUAL": editor, "EDITOR": editor}
    env.pop("CRONTAB_NOHEADER", None)
    return process.run(command, env=env, stdin=stdin, timeout=_TIMEOUT_SECONDS)


def _failure(what: str, answer: process.Result, fix: str = "") -> HpcbuildError:
    # scrontab divides its complaints between the two streams.
    said = process.Result(answer.status, "", f"{answer.stderr}\n{answer.stdout}").complaint()
    if answer.status == process.TIMED_OUT or _NO_ANSWER.search(said):
        return UnreachableError(f"{what}: {said}", fix="Try again when the cluster answers.")
    return HpcbuildError(
        f"{what}: {said}", fix=fix or "Try the other --method, or ask the site's staff which one is allowed."
    )
