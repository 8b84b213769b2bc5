"""`hpcbuild doctor`."""

from typing import TYPE_CHECKING

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, warn

if TYPE_CHECKING:
    from orchestrator.submit import Prepared


@options.with_request_options
def doctor(
    what: options.PackagesArgument = None,
    project: options.ProjectOption = None,
    entries: options.EntryOption = None,
    no_start_check: options.NoStartCheckOption = False,
    as_json: options.JsonOption = False,
    **given: object,
) -> None:
    """Make the checks that submit or setup makes, without submitting."""
    from orchestrator.cli import plans, starts
    from orchestrator.cli.progress import showing_progress
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.probe.probes import Probes
    from orchestrator.submit import prepare
    from orchestrator.text import counted

    output, probes = Output(as_json), Probes(Home.from_environment(), warn)
    given.update(entries=entries, no_start_check=no_start_check)
    request = request_from({**given, "what": what, "project": project})
    progress = showing_progress("reading the request, the env and the site")
    with progress, prepare(probes, request, may_download=False) as prepared:
        versions = _versions(prepared)
    plans.show_summary(output, prepared, names_all=False)
    output.line()
    output.table([("", "version", "GPUs", "what matters"), *versions])
    output.line()
    plans.show_findings(output, prepared.findings, with_routine=True)
    starts.show_proof(output, prepared.plan.proof)
    output.field("result", counted(len(prepared.errors), "error") if prepared.errors else "ready to submit")
    table = {name: {"version": version, "gpus": gpus} for name, version, gpus, _ in versions}
    output.document(
        {
            "findings": plans.findings_json(prepared.findings),
            "starts": starts.proof_json(prepared.plan.proof),
            "versions": table,
            "site": prepared.plan.site.name,
        }
    )
    raise typer.Exit(plans.exit_status(prepared))


def _versions(prepared: "Prepared") -> list[tuple[str, str, str, str]]:
    """Return the four CUDA versions that people confuse."""
    from orchestrator.planning import compatibility

    torch, toolkit = prepared.plan.env.torch, prepared.resolved.toolkit
    torch_gpus = prepared.resolved.facts.torch_gpus
    cuda = torch.cuda if torch else None
    floor = compatibility.driver_floor(cuda) if cuda else None
    drivers = sorted({gpu.driver for gpu in prepared.plan.gpus if gpu.driver})
    return [
        (
            "torch",
            f"CUDA {cuda}" if cuda else "no CUDA" if torch else "not installed",
            " ".join(map(str, torch_gpus.machine_code)) if torch_gpus else "",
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
            " ".join(str(gpu.arch) for gpu in prepared.plan.gpus),
            "torch and the toolkit must both cover them",
        ),
    ]
