"""`hpcbuild submit`."""

import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, tell_relay, warn
from orchestrator.errors import UnreachableError

if TYPE_CHECKING:
    from orchestrator.config.request import Request
    from orchestrator.probe.probes import Probes
    from orchestrator.runs.folder import Run
    from orchestrator.submit import Prepared

NO_RUN: dict[str, object] = {
    "run": None,
    "state": "failed",
    "jobs": [],
    "cached": False,
    "gpu_checked": False,
}


@options.with_request_options
def submit(
    what: options.PackagesArgument = None,
    dry_run: options.DryRunOption = False,
    scripts: options.ScriptsOption = False,
    detach: options.DetachOption = False,
    as_json: options.JsonOption = False,
    **given: object,
) -> None:
    """Build, check and install, all as one change to the env. Ctrl-C detaches."""
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.probe.probes import Probes

    output, probes = Output(as_json), Probes(Home.from_environment(), warn)
    request = request_from({**given, "what": what})
    if run := plan_and_start(output, probes, request, dry_run or scripts, with_scripts=scripts):
        raise typer.Exit(follow(output, probes, run, detach))


def plan_and_start(
    output: Output,
    probes: "Probes",
    request: "Request",
    dry_run: bool,
    with_scripts: bool = False,
    new_env: Optional[Path] = None,
) -> Optional["Run"]:
    """Show the plan and queue its jobs. Return None if nothing is to run, and exit if the plan has an error.

    `new_env` is one that is then removed.
    """
    from dataclasses import replace

    from orchestrator.cli import plans, starts
    from orchestrator.cli.progress import showing_progress
    from orchestrator.submit import prepare

    with contextlib.ExitStack() as until_started:
        with showing_progress("reading the request, the env and the site"):
            prepared = until_started.enter_context(prepare(probes, request, may_download=not dry_run))
        if not dry_run and any(finding.cause == "no-network" for finding in prepared.errors):
            _ask_for_bundle(prepared)
        if new_env and prepared.errors:
            findings = []
            for each in prepared.findings:
                findings.append(each.model_copy(update={"fix": fix_without_env(each.fix, new_env)}))
            prepared = replace(prepared, findings=findings)
        plans.show_summary(output, prepared, names_all=dry_run)
        plans.show_findings(output, prepared.findings, with_routine=False)
        document = {**NO_RUN, "findings": plans.findings_json(prepared.findings)}
        document["starts"] = starts.proof_json(prepared.plan.proof)
        if prepared.errors or dry_run or not prepared.plan.graph.nodes:
            starts.show_proof(output, prepared.plan.proof)
        if prepared.errors:
            output.field("stopped", "nothing was submitted, and the env is unchanged")
            output.document({**document, "cause": prepared.errors[0].cause})
            raise typer.Exit(plans.exit_status(prepared))
        if not prepared.plan.graph.nodes:
            output.field("install", "the files list nothing for hpcbuild to add")
            output.document(
                {**document, "state": "planned" if dry_run else "installed", "cause": None, "packages": []}
            )
            return None
        if dry_run:
            _show_dry_run(output, prepared, with_scripts)
            return None
        plans.show_forecast(output, prepared.plan)
        run = _start(prepared)
    tell_relay(run=run.id)
    return run


def fix_without_env(fix: str, removed: Path) -> str:
    """Return advice that can still be followed once a new env has been removed."""
    if not re.search(rf"{re.escape(str(removed))}(?![\w.-])", fix):
        return fix
    return "Change the package's line in the install file, or leave it out with --skip NAME."


def follow(output: Output, probes: "Probes", run: "Run", detach: bool) -> int:
    """Wait for the run, or say how to come back to it. Return the exit status."""
    from orchestrator.cli import runs
    from orchestrator.runs.lifecycle import Status, Tracker

    record = run.read()
    if not detach or not (record.jobs or record.deferred):
        output.field("run", run.id)
        return runs.wait_for(output, Tracker(probes.home, warn), run)
    for note in record.notes:
        output.field("note", note)
    output.field("job", ", ".join(job.id for job in record.jobs) or "not submitted yet")
    runs.show_how_to_return(output, run)
    output.document(runs.run_json(Status(run, record, "pending")))
    return 0


def _show_dry_run(output: Output, prepared: "Prepared", with_scripts: bool) -> None:
    from orchestrator.cli import plans, runs, starts
    from orchestrator.model.graph import FromSource
    from orchestrator.planning.forecast import forecast
    from orchestrator.runs.scripts import Scripts
    from orchestrator.runs.submitting import additions, planned_packages

    plan, home = prepared.plan, prepared.home
    scripts = Scripts(home, plan, home.runs / plan.run).jobs()
    plans.show_jobs(output, plan)
    plans.show_forecast(output, plan)
    if with_scripts and not output.as_json:
        for name, script in scripts.items():
            output.line(f"\n# ---- {name}.sbatch\n{script.rstrip()}")
    elif scripts and not output.as_json:
        output.field("scripts", "add --scripts to see them")
    builds = [*plan.graph.to_compile, *filter(plan.graph.is_requested, plan.graph.of_kind(FromSource))]
    details = {
        "state": "planned",
        "cached": plan.graph.cached,
        "cause": None,
        "scripts": scripts,
        "key": vars(builds[0].key) if builds else None,
        "charge": plans.total_charge(plan),
        "expected": vars(forecast(plan)),
        "starts": starts.proof_json(plan.proof),
        "packages": runs.packages_json(planned_packages(plan)),
        "adds": [vars(addition) for addition in additions(plan)],
    }
    output.document({**NO_RUN, **details, "findings": plans.findings_json(prepared.findings)})


def _start(prepared: "Prepared") -> "Run":
    from orchestrator.submit import start

    try:
        return start(prepared)
    except UnreachableError as failure:
        if failure.cause == "no-network":
            _ask_for_bundle(prepared)
        raise
    except KeyboardInterrupt:
        if (prepared.home.runs / prepared.plan.run).exists():
            warn(f"interrupted while submitting; `hpcbuild status {prepared.plan.run}` tells what was queued")
        raise


def _ask_for_bundle(prepared: "Prepared") -> None:
    """Over --host, leave it to the laptop to fetch what this machine cannot. A bundle holds one package or project."""
    request, facts = prepared.world.request, prepared.world.facts
    if (
        os.environ.get("HPCBUILD_RELAY_BUNDLED")
        or request.editables
        or (request.also and not request.has_install_files)
    ):
        return
    chosen = {
        "--ref": None if request.has_install_files else request.ref or prepared.resolved.suggested_ref,
        "--python": facts.env.version,
        "--cpu": facts.machine.cpu,
        "--glibc": facts.machine.glibc,
    }
    words = [word for name, value in chosen.items() if value for word in (name, value)]
    if tell_relay(needs_bundle=words):
        raise typer.Exit(3)
