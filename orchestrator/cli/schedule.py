"""`hpcbuild schedule add|list|remove`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Optional

import typer

from orchestrator.cli.options import JsonOption, MailOption, SiteOption
from orchestrator.cli.output import Output, warn

if TYPE_CHECKING:
    from orchestrator.rebuilds.schedule.health import Report
    from orchestrator.rebuilds.schedule.records import Firing

app = typer.Typer(help="Have cron or scrontab run `hpcbuild sync`.", no_args_is_help=True)

_TERMINATED = 143


@app.command()
def add(
    manifest: Annotated[
        Optional[Path], typer.Argument(help="A manifest for `sync`. Default: all that hpcbuild installed.")
    ] = None,
    when: Annotated[str, typer.Option(help="hourly, daily, weekly or a cron expression.")] = "daily",
    name: Annotated[str, typer.Option(help="Adding a name again replaces that schedule.")] = "sync",
    site: SiteOption = None,
    method: Annotated[
        Optional[str], typer.Option(metavar="crontab|scrontab", help="Default: whichever the site has.")
    ] = None,
    account: Annotated[Optional[str], typer.Option(help="The account for scrontab's own job.")] = None,
    notify: Annotated[
        Optional[str], typer.Option(metavar="COMMAND", help="Run this after a rebuild or a failure.")
    ] = None,
    mail: MailOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the entry and its script only.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Add or replace a schedule, or enable one that Slurm disabled."""
    from orchestrator.home import Home
    from orchestrator.rebuilds.schedule import drafting, editing, timing

    home, output = Home.from_environment(), Output(as_json)
    request = drafting.ScheduleRequest(name, when, manifest, site, method, account, notify, mail)
    draft = drafting.draft(home, drafting.site_for(home, request), request)
    schedule = draft.schedule
    if account and schedule.method == "crontab":
        warn("--account is for scrontab's own job, so crontab ignores it; builds use the site's account")
    if not dry_run:
        home.keep_private()
    change = None if dry_run else editing.add(home, draft)
    next_run = timing.next_run(schedule.when, schedule.added, timing.zone(schedule.timezone))

    action = "dry run" if change is None else "replaced" if change.existed else "added"
    output.field(action, f"schedule {name} in your {schedule.method} on {schedule.holder}")
    output.field("when", _when(schedule.when, next_run))
    output.field("log", str(draft.folder.log))
    if change is None:
        output.line(f"\n{draft.block}\n--- {draft.folder.script}\n{draft.script.rstrip()}")
    elif change.backup:
        output.field("backup", str(change.backup))
    output.document(
        {
            "name": name,
            "dry_run": dry_run,
            "replaced": bool(change and change.existed),
            "method": schedule.method,
            "holder": schedule.holder,
            "when": schedule.when,
            "next_run": next_run and next_run.isoformat(),
            "entry": draft.block,
            "script": str(draft.folder.script),
            "log": str(draft.folder.log),
            "backup": str(change.backup) if change and change.backup else None,
        }
    )


@app.command("list")
def list_schedules(as_json: JsonOption = False) -> None:
    """Show each schedule's state, last result and next run."""
    from orchestrator.home import Home
    from orchestrator.rebuilds.schedule import health

    output, reports = Output(as_json), health.reports(Home.from_environment())
    if as_json:
        output.document({"schedules": [_as_json(report) for report in reports]})
        return
    if not reports:
        output.line("There is no schedule. `hpcbuild schedule add` makes one.")
    for position, report in enumerate(reports):
        if position:
            output.line()
        _show(output, report)


@app.command()
def remove(
    name: Annotated[Optional[str], typer.Argument(help="Default: the only schedule.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Forget the schedule even if its table is out of reach.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Take a schedule out of its table. Its log stays."""
    from orchestrator.home import Home
    from orchestrator.rebuilds.schedule import editing

    output, change = Output(as_json), editing.remove(Home.from_environment(), name, force)
    output.field("removed", f"schedule {change.name}" + ("" if change.backup else "; no table was changed"))
    if change.backup:
        output.field("backup", str(change.backup))
    output.document({"name": change.name, "backup": str(change.backup) if change.backup else None})


def _show(output: Output, report: "Report") -> None:
    place = f", in your {report.method} on {report.holder}" if report.method else ""
    output.field("schedule", f"{report.name}{place}")
    output.field("state", f"{report.state}. {report.detail}" if report.detail else report.state)
    if report.when:
        output.field("when", _when(report.when, report.next_run))
    if report.log:
        output.field("syncs", report.manifest or "all that hpcbuild installed")
        output.field("last", _result(report.last, report.state == "running") if report.last else "no run yet")
        if report.last_failure and report.last_failure != report.last:
            output.field("earlier", _result(report.last_failure, running=False))
        output.field("log", report.log)


def _when(fields: str, next_run: Optional[datetime]) -> str:
    return f"{fields}; next at {next_run:%Y-%m-%d %H:%M %Z}" if next_run else fields


def _result(firing: "Firing", running: bool) -> str:
    start = f"{_local(firing.started):%Y-%m-%d %H:%M %Z}"
    if firing.ended is None:
        return f"{start}: {'still running' if running else 'started, and has recorded no end'}"
    outcomes = {0: "succeeded", _TERMINATED: "was cancelled or reached its time limit"}
    outcome = outcomes.get(firing.status or 0, f"failed with exit status {firing.status}")
    return f"{start}: {outcome} after {firing.ended - firing.started:.0f} s"


def _local(moment: float) -> datetime:
    return datetime.fromtimestamp(int(moment)).astimezone()


def _as_json(report: "Report") -> dict[str, Any]:
    def firing(run: Optional["Firing"]) -> Optional[dict[str, Any]]:
        if run is None:
            return None
        ended = None if run.ended is None else _local(run.ended).isoformat()
        return {"started": _local(run.started).isoformat(), "ended": ended, "status": run.status}

    return {
        **vars(report),
        "next_run": report.next_run and report.next_run.isoformat(),
        "last": firing(report.last),
        "last_failure": firing(report.last_failure),
    }
