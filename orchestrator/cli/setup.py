"""`hpcbuild setup`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, warn
from orchestrator.errors import HpcbuildError, InputError

if TYPE_CHECKING:
    from orchestrator.config.request import Request
    from orchestrator.probe.probes import Probes
    from orchestrator.projects.new_env import Wishes


@options.with_request_options
def setup(
    folder: Annotated[str, typer.Argument(help="The project.")] = ".",
    more: options.WithOption = None,
    create: Annotated[
        Optional[str], typer.Option(metavar="ENV", help="Make a new env first: a conda name, or a path.")
    ] = None,
    torch: Annotated[
        Optional[str], typer.Option(metavar="VERSION", help="The new env's torch, in place of the project's.")
    ] = None,
    python: Annotated[
        Optional[str],
        typer.Option(metavar="VERSION", help="The new env's Python, in place of the project's."),
    ] = None,
    entries: options.EntryOption = None,
    no_start_check: options.NoStartCheckOption = False,
    dry_run: options.DryRunOption = False,
    scripts: options.ScriptsOption = False,
    detach: options.DetachOption = False,
    as_json: options.JsonOption = False,
    **given: object,
) -> None:
    """Install a project: what its install file lists, its extensions and itself, as one change to the env."""
    from orchestrator.cli import submit
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home, active_env
    from orchestrator.probe.probes import Probes

    dry_run = dry_run or scripts
    given.update(entries=entries, no_start_check=no_start_check)
    request = request_from({**given, "what": more, "project": folder})
    for name, version in (("torch", torch), ("Python", python)):
        if version is not None and create is None:
            message = f"--{name.lower()} is for a new env: hpcbuild never changes an env's {name}"
            raise InputError(message, fix="Add --create ENV.")
    if create is not None and (request.env or not create):
        raise InputError(
            "--create needs the new env's name, and no --env", fix="Write it like --create paper."
        )
    if not request.requirements:
        request = request.model_copy(update={"requirements": ask_which_file(Path(str(request.project)))})
    output, probes = Output(as_json), Probes(Home.from_environment(), warn)
    if create:
        from orchestrator.projects.new_env import Wishes

        wishes = Wishes(create, torch, python)
        raise typer.Exit(_into_new_env(output, probes, request, wishes, dry_run, detach))
    if not (request.env or active_env()):
        own = (os.path.join(folder, name) for name in (".venv", ".pixi/envs/default"))
        env = next((path for path in own if os.path.exists(f"{path}/bin/python")), None)
        if env is None:
            fix = "Activate the env to install into, name it with --env, or make one with --create ENV."
            raise InputError("no env is active", fix=fix)
        request = request.model_copy(update={"env": env})
    run = submit.plan_and_start(output, probes, request, dry_run, with_scripts=scripts)
    raise typer.Exit(submit.follow(output, probes, run, detach) if run else 0)


def ask_which_file(folder: Path) -> tuple[str, ...]:
    """Return the user's choice if the project has several install files and there is somebody to ask."""
    from orchestrator.projects.finding import install_files
    from orchestrator.projects.listing import shown

    files = install_files(folder) if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else []
    if len(files) < 2:
        return ()
    choices = {str(number): file for number, file in enumerate(files, 1)}
    warn(
        "\n".join(
            ["the project has several install files", *(f"  {n}  {shown(f)}" for n, f in choices.items())]
        )
    )
    while True:
        answer = typer.prompt("Which? Give one number, or several", err=True).replace(",", " ").split()
        if answer and set(answer) <= set(choices):
            return tuple(str(choices[number]) for number in answer)


def _into_new_env(
    output: Output,
    probes: "Probes",
    request: "Request",
    wishes: "Wishes",
    dry_run: bool,
    detach: bool,
) -> int:
    from orchestrator.cli import plans, submit
    from orchestrator.cli.progress import showing_progress
    from orchestrator.model.findings import has_error
    from orchestrator.submit import make_env, plan_new_env

    with showing_progress("choosing the new env's Python and torch"):
        new, findings = plan_new_env(probes, request, wishes, may_download=not dry_run)
    kind = f"{'a venv' if new.interpreter else 'a conda env'} with Python {new.python}"
    if new.image:
        kind += f" on the image {new.image.path}"
    output.field("create", f"{new.prefix}: {', '.join([kind, *new.torch])}")
    if others := new.conda_specs[2:]:
        output.field("conda", f"{', '.join(others)} from {', '.join(new.channels)}")
    plans.show_findings(output, findings, with_routine=False)
    document = {**submit.NO_RUN, "env": str(new.prefix), "findings": plans.findings_json(findings)}
    if has_error(findings):
        output.field("stopped", "nothing was downloaded, and no env was made")
        output.document({**document, "cause": next(each.cause for each in findings if each.level == "error")})
        return 1
    if dry_run:
        output.field("note", "the packages are planned once the env is there")
        output.document({**document, "state": "planned", "cause": None})
        return 0

    request, discard_env = make_env(probes, request, new)

    def remove_env() -> None:
        if discard_env():
            output.field("removed", f"{new.prefix}; what was compiled stays in the store")
        else:
            output.field("kept", f"{new.prefix}, since files were added to it or changed meanwhile")

    try:
        run = submit.plan_and_start(output, probes, request, dry_run=False, new_env=new.prefix)
    except BaseException as failure:
        if isinstance(failure, HpcbuildError):
            failure.fix = submit.fix_without_env(failure.fix, new.prefix)
        remove_env()
        raise
    status = submit.follow(output, probes, run, detach) if run else 0
    if status == 1 and run and run.read().outcome:
        remove_env()
    elif not new.image or detach:  # A finished run on an image has said how to use it.
        output.field("use", plans.activation(new))
    return status
