"""`hpcbuild doctor`."""

from typing import TYPE_CHECKING

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, warn

if TYPE_CHECKING:
    from orchestrator.submission.preflight import Report


def doctor(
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
    as_json: options.JsonOption = False,
) -> None:
    """Make the checks that submit makes, without submitting."""
    from orchestrator.cli import plans
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.submission.preflight import Preflight
    from orchestrator.submission.situation import Situation
    from orchestrator.text import counted

    output, situation = Output(as_json), Situation(Home.from_environment(), warn)
    report = Preflight(situation, request_from(context.params), may_download=False).run()
    versions = _versions(report)
    plans.show_summary(output, report)
    output.line()
    output.table([("", "version", "GPUs", "what matters"), *versions])
    output.line()
    plans.show_findings(output, report.findings, with_routine=True)
    output.field("result", counted(len(report.errors), "error") if report.errors else "ready to submit")
    table = {name: {"version": version, "gpus": gpus} for name, version, gpus, _ in versions}
    output.document({"findings": plans.findings_json(report), "versions": table, "site": report.site.name})
    raise typer.Exit(plans.exit_status(report))


def _versions(report: "Report") -> list[tuple[str, str, str, str]]:
    """The four CUDA versions that people confuse."""
    from orchestrator.planning import compatibility

    torch, toolkit = report.env.torch, report.toolkit
    cuda = torch.cuda if torch else None
    floor = compatibility.driver_floor(cuda) if cuda else None
    drivers = sorted({gpu.driver for gpu in report.gpus if gpu.driver})
    return [
        (
            "torch",
            f"CUDA {cuda}" if cuda else "no CUDA" if torch else "not installed",
            " ".join(map(str, report.torch_gpus.machine_code)) if report.torch_gpus else "",
            "running it needs only a driver, no toolkit",
        ),
        (
            "toolkit",
            f"CUDA {compatibility.short(toolkit.version)}" if toolkit else "none found",
            f"{min(toolkit.archs)} to {max(toolkit.archs)}" if toolkit else "",
            f"building needs {compatibility.release(cuda)[0]}.x, torch's major version"
            if cuda
            else "for building",
        ),
        (
            "driver",
            ", ".join(drivers) or "not known",
            "",
            f"running needs {floor} or later" if floor else "for running",
        ),
        (
            "targets",
            "",
            " ".join(str(gpu.arch) for gpu in report.gpus),
            "torch and the toolkit must both cover them",
        ),
    ]
