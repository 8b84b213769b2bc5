"""`hpcbuild sync`."""

import contextlib
from pathlib import Path
from typing import Annotated, Optional

import typer

from orchestrator.cli.options import JsonOption, MailOption, SiteOption
from orchestrator.cli.output import Output, warn
from orchestrator.errors import InputError


def sync(
    manifest: Annotated[
        Optional[Path],
        typer.Argument(help="Packages and envs to keep. Default: all that hpcbuild installed."),
    ] = None,
    site: SiteOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what is out of date, and why.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Try builds that failed or were rolled back.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Do not wait; the next sync reports.")] = False,
    notify: Annotated[
        Optional[str], typer.Option(metavar="COMMAND", help="Give each rebuild or failure to this on stdin.")
    ] = None,
    mail: MailOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rebuild whatever is out of date. With nothing to do, it prints nothing."""
    from dataclasses import asdict
    from itertools import chain

    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.payload.base.lock import Lock, LockBusyError
    from orchestrator.probe.probes import Probes
    from orchestrator.rebuilds import notifying, tracked
    from orchestrator.rebuilds.editables import stale_editables
    from orchestrator.rebuilds.sync import Sync, SyncOptions, advance_other_runs
    from orchestrator.runs import pruning
    from orchestrator.store import envs

    output, probes = Output(as_json), Probes(Home.from_environment(), warn)
    home, events = probes.home, []
    settings = SyncOptions(dry_run, force, wait=not detach, mail=request_from({"mail": mail}).mail)
    with contextlib.ExitStack() as held:
        try:
            if not dry_run:
                held.enter_context(Lock(home.state / "sync.lock", patience=0, outwait_silence=True))
        except LockBusyError:
            return output.document({"events": [], "busy": True})  # The other sync does this one's work.
        finished = [] if dry_run else list(advance_other_runs(probes))
        wanted = tracked.from_manifest(probes, manifest, site) if manifest else tracked.from_envs(home, site)
        pythons = [str(each.request.env) for each in wanted]
        if not manifest:
            pythons = [layout.python for layout in envs.known(home)]
        editables = stale_editables(probes, pythons, dry_run)
        for event in chain(finished, Sync(probes, settings).run(wanted), editables):
            events.append(event)
            run = f" (run {event.run})" if event.run else ""
            output.field(event.kind, f"{event.subject}{run}: {event.detail}")
            if notify and event.notify and (problem := notifying.notify(notify, event)):
                warn(f"the --notify command failed: {problem}")
        if not dry_run:
            with contextlib.suppress(InputError):  # With no site there is no age limit to apply.
                chosen = probes.site(site or next((each.request.site for each in wanted), None))[0]
                pruning.prune_runs(probes.home_at(chosen), chosen.storage.keep_runs)
    output.document({"events": [asdict(event) for event in events], "busy": False})
    raise typer.Exit(int(any(event.kind == "failed" for event in events)))
