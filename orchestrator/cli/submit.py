"""`hpcbuild submit`."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, tell_relay, warn
from orchestrator.errors import UnreachableError

if TYPE_CHECKING:
    from orchestrator.config.request import Request
    from orchestrator.submission.preflight import Report
    from orchestrator.submission.situation import Situation

NO_RUN: dict[str, Any] = {"run": None, "state": "failed", "jobs": [], "cached": False, "gpu_checked": False}


def submit(
    context: typer.Context,
    what: options.WhatArgument = "tiny-cuda-nn",
    site: options.SiteOption = None,
    env: options.EnvOption = None,
    ref: options.RefOption = None,
    source: options.SourceOption = None,
    recipe: options.RecipeOption = None,
    arch: options.ArchOption = None,
    account: options.AccountOption = None,
    partition: options.PartitionOption = None,
    stack: options.StackOption = None,
    placement: options.PlacementOption = None,
    no_gpu_check: options.NoGpuCheckOption = False,
    no_cmake: options.NoCmakeOption = False,
    no_fetch: options.NoFetchOption = False,
    force: Annotated[bool, typer.Option("--force", help="Build even if the store has the wheel.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and the scripts only.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return once the jobs are queued.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Build, check and install. Ctrl-C detaches."""
    from orchestrator.cli import plans
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.submission.preflight import Preflight
    from orchestrator.submission.situation import Situation

    request = request_from(context.params)
    output, situation = Output(as_json), Situation(Home.from_environment(), warn)
    report = Preflight(situation, request, may_download=not dry_run).run()
    if not dry_run and any(finding.cause == "no-network" for finding in report.errors):
        _ask_for_bundle(request, report)
    plans.show_summary(output, report)
    plans.show_findings(output, report.findings, with_routine=False)
    if report.errors:
        output.field("stopped", "nothing was submitted, and the env is unchanged")
        output.document({**NO_RUN, "cause": report.errors[0].cause, "findings": plans.findings_json(report)})
        raise typer.Exit(plans.exit_status(report))
    if dry_run:
        _show_scripts(output, situation, report)
    else:
        raise typer.Exit(_run(output, situation, request, report, detach))


def _show_scripts(output: Output, situation: "Situation", report: "Report") -> None:
    from orchestrator.cli import plans
    from orchestrator.runs.record import Run
    from orchestrator.runs.scripts import job_script

    plan, home = report.plan, situation.home
    assert plan
    scripts = {stage.name: job_script(home, Run(home.runs / "RUN"), plan, stage) for stage in plan.stages}
    plans.show_jobs(output, plan)
    for name, script in {} if output.as_json else scripts.items():
        output.line(f"\n# ---- {name}.sbatch\n{script.rstrip()}")
    planned = {"state": "planned", "cached": plan.cached, "cause": None, "scripts": scripts}
    details = {
        "key": plan.key.model_dump(),
        "charge": plans.total_charge(plan),
        "source": plan.source.identity,
    }
    output.document({**NO_RUN, **planned, **details, "findings": plans.findings_json(report)})


def _run(output: Output, situation: "Situation", request: "Request", report: "Report", detach: bool) -> int:
    from orchestrator.cli import runs
    from orchestrator.runs.record import Run
    from orchestrator.runs.tracking import Status, Tracker
    from orchestrator.submission.preparation import start

    assert report.plan
    run, tracker = Run.new(situation.home), Tracker(situation.home, warn)
    try:
        start(situation, report.site, report.plan, run)
    except UnreachableError as failure:
        if failure.cause == "no-network":
            _ask_for_bundle(request, report)
        raise
    except KeyboardInterrupt:
        if run.folder.exists():
            warn(f"interrupted while submitting; `hpcbuild status {run.id}` tells what was queued")
        raise
    tell_relay(run=run.id)
    record = run.read()
    if not detach or not record.jobs:
        output.field("run", run.id)
        return runs.wait_for(output, tracker, run)
    for note in record.notes:
        output.field("note", note)
    output.field("job", ", ".join(job.id for job in record.jobs))
    runs.show_how_to_return(output, run)
    output.document(runs.run_json(Status(run, record, "pending")))
    return 0


def _ask_for_bundle(request: "Request", report: "Report") -> None:
    """Over --host, leave it to the laptop to fetch what this machine cannot."""
    from orchestrator.probe.env import probe_machine

    if os.environ.get("HPCBUILD_RELAY_BUNDLED"):
        return
    machine = probe_machine()
    chosen = {
        "--ref": request.ref or report.suggested_ref,
        "--source": request.source,
        "--recipe": request.recipe,
        "--python": report.env.version,
        "--cpu": machine.cpu,
        "--glibc": machine.glibc,
    }
    words = [word for name, value in chosen.items() if value for word in (name, value)]
    if tell_relay(needs_bundle=[request.what, *words, *([] if request.cmake else ["--no-cmake"])]):
        raise typer.Exit(3)
