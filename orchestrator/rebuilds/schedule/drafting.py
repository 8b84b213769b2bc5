"""From a request to the lines for the table and the script that they call."""

from __future__ import annotations

import fnmatch
import math
import os
import re
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config import catalog
from orchestrator.config.site import Site
from orchestrator.errors import HpcbuildError, InputError, UnreachableError
from orchestrator.home import Home, require_usable_in_jobs
from orchestrator.images.runtime import program_on
from orchestrator.rebuilds.schedule import entries, timing
from orchestrator.rebuilds.schedule.records import Folder, Schedule
from orchestrator.rebuilds.schedule.tables import CRONTAB, METHODS, SCRONTAB, Table
from orchestrator.rendering import render
from orchestrator.schedulers.resources import probe_accounts
from orchestrator.text import has_control_characters, without_credentials

LOG_BYTES = 1 << 20
# These decide which files hpcbuild sees, so the script sets or unsets each as it is now.
_FOLDER_VARIABLES = ("HPCBUILD_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
# These the login shell may set, unless they are set now.
_OPTIONAL_VARIABLES = ("PYTHONPATH", "PYTHONUSERBASE", "SLURM_CONF", "REQUESTS_CA_BUNDLE")


@dataclass(frozen=True)
class ScheduleRequest:
    name: str = "sync"
    when: str = timing.DEFAULT
    manifest: Path | None = None
    site: str | None = None
    """As the user gave it."""
    method: str | None = None
    account: str | None = None
    notify: str | None = None
    mail: str | None = None


@dataclass(frozen=True)
class Draft:
    schedule: Schedule
    folder: Folder
    block: str
    script: str


def site_for(home: Home, request: ScheduleRequest) -> Site:
    """The site that runs the schedule: the user's choice, else the manifest's, else this machine's."""
    named = catalog.read_manifest(request.manifest).site if request.manifest else None
    if request.manifest and named and catalog.is_path(named):
        named = str(request.manifest.absolute().parent / os.path.expanduser(named))
    return catalog.choose_site(home, request.site or named)


def draft(home: Home, site: Site, request: ScheduleRequest) -> Draft:
    """Changes nothing."""
    entries.require_valid_name(request.name)
    require_usable_in_jobs(home.state, "hpcbuild's state folder")
    folder = Folder.of(home, request.name)
    when = timing.expression(request.when)
    timing.zone(site.scheduling.timezone)
    manifest = _manifest(request.manifest)
    script = render(
        home,
        "scheduled-sync.sh.j2",
        name=request.name,
        folder=folder,
        variables=_variables(home),
        slurm_folder=os.path.dirname(shutil.which("sbatch") or ""),
        apptainer_folder=os.path.dirname(program_on(None) or ""),
        python=sys.executable,
        arguments=[*([manifest] if manifest else []), *_sync_options(home, request)],
        log_bytes=LOG_BYTES,
    )
    table = _table(site, request.method, folder.schedule_if_sound())
    slurm = table.method == SCRONTAB
    block = render(
        home,
        "crontab-entry.j2",
        name=request.name,
        when=when,
        options=_slurm_options(site, request) if slurm else [],
        command=entries.command_for(folder.script),
    )
    if request.name not in entries.find(block) or entries.replaced(block, request.name, ""):
        raise InputError(
            "crontab-entry.j2 gives lines that hpcbuild could not find again",
            fix="Keep the marks in your copy of the template, or remove it.",
        )
    schedule = Schedule(
        name=request.name,
        method="scrontab" if slurm else "crontab",
        holder=table.holder(),
        when=when,
        timezone=site.scheduling.timezone,
        manifest=manifest,
        added=time.time(),
    )
    return Draft(schedule, folder, block.rstrip("\n") + "\n", script)


def _manifest(path: Path | None) -> str | None:
    if path is None:
        return None
    catalog.read_manifest(path)  # A mistake should show now, not in tonight's log.
    return str(path.absolute())


def _sync_options(home: Home, request: ScheduleRequest) -> list[str]:
    if request.notify and without_credentials(request.notify) != request.notify:
        raise InputError(
            "--notify holds a URL with credentials, which hpcbuild does not write down",
            fix="Put the command in a script that only you can read, and give that script's path.",
        )
    if request.notify and request.notify.lstrip().startswith(("./", "../")):
        raise InputError(
            "--notify starts with a relative path, but the schedule does not run in this folder",
            fix="Give the absolute path.",
        )
    if request.mail and (has_control_characters(request.mail) or {"\\", "$"} & set(request.mail)):
        raise InputError(f"--mail {request.mail!r} is not an address", fix="Check its spelling.")
    options = {"--site": _site_word(home, request.site), "--notify": request.notify, "--mail": request.mail}
    return [word for option, value in options.items() if value for word in (option, value)]


def _site_word(home: Home, given: str | None) -> str | None:
    """A name stays a name, and so follows hpcbuild's upgrades; a file's path becomes absolute."""
    if not given or given in catalog.names(home, "site-configs"):
        return given
    return os.path.abspath(os.path.expanduser(given))


def _variables(home: Home) -> dict[str, str | None]:
    """Paths are made absolute, because the script runs in another folder. None means unset."""

    def absolute(name: str) -> str | None:
        value = os.environ.get(name, "")
        paths = value.split(os.pathsep) if name.endswith("PATH") else [os.path.expanduser(value)]
        return os.pathsep.join(os.path.abspath(path) for path in paths if path) or None

    variables = {name: absolute(name) for name in (*_FOLDER_VARIABLES, "HPCBUILD_PATH")}
    variables.update({name: absolute(name) for name in _OPTIONAL_VARIABLES if absolute(name)})
    variables["HPCBUILD_SITE"] = _site_word(home, os.environ.get("HPCBUILD_SITE"))
    return variables


def _table(site: Site, asked: str | None, existing: Schedule | None) -> Table:
    method = asked or site.scheduling.method
    if method == "none" and not asked:
        raise InputError(
            f"site {site.name} offers neither cron nor scrontab",
            fix="Run `hpcbuild sync` yourself. If the site file is out of date, give --method.",
        )
    if method == "unknown" and not asked:
        return Table(existing.method) if existing else _probe(site)
    if method == SCRONTAB and not site.jobs_can_submit:
        raise InputError(
            f"jobs on {site.name} cannot submit jobs, so scrontab could not start a build",
            fix="Use --method crontab.",
        )
    return Table(method)


def _probe(site: Site) -> Table:
    """scrontab comes first: it does not depend on one login node."""
    refusals = []
    for table in map(Table, METHODS if site.scheduler == "slurm" and site.jobs_can_submit else [CRONTAB]):
        try:
            table.read()
        except UnreachableError:
            raise
        except HpcbuildError as error:
            refusals.append(error.message)
        else:
            return table
    raise HpcbuildError(
        "\n".join(["nothing here can run a schedule:", *refusals]),
        fix="Ask the site's staff for cron or scrontab, or run `hpcbuild sync` yourself.",
    )


def _site_account(site: Site) -> str | None:
    mine = probe_accounts() if site.accounts.cpu_pattern and not site.accounts.cpu else []
    matching = fnmatch.filter(mine, site.accounts.cpu_pattern or "")
    return site.accounts.cpu or next(iter(matching), site.accounts.gpu)


def _slurm_options(site: Site, request: ScheduleRequest) -> list[str]:
    """Of two equal options the later wins: the site's over our defaults, and the user's over the site's."""
    account = request.account or _site_account(site)
    # Unlike sbatch, scrontab splits at every space and knows no quotes.
    if account and not re.fullmatch(r"[\w@+.:-]+", account, flags=re.ASCII):
        raise InputError(f"scrontab cannot take the account {account!r}", fix="Check its spelling.")
    for option in site.scheduling.options:
        if re.search(r"""[\s"'#]""", option):
            raise InputError(
                f"{site.origin}: scrontab cannot take the option {option!r}",
                fix="Remove spaces, quotes and # from scheduling.options.",
            )
    charge = [f"--account={account}"] if account else []
    return [
        f"--time={math.ceil(site.scheduling.time / 60)}",
        "--output=/dev/null",  # The script keeps its own, bounded log.
        *([] if request.account else charge),
        *site.scheduling.options,
        *(charge if request.account else []),
        f"--job-name={entries.job_name(request.name)}",
    ]
