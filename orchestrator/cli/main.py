"""The `hpcbuild` command: its subcommands, `--host`, and how failures end."""

import atexit
import errno
import gc
import os
import sys
import warnings
from typing import Annotated, Any, Optional

import typer

from orchestrator import __version__
from orchestrator.cli import (
    bundle,
    cancel,
    doctor,
    env,
    explain,
    lock,
    logs,
    report,
    rollback,
    schedule,
    setup,
    site,
    status,
    store,
    submit,
    sync,
    why,
)
from orchestrator.cli.exec import execute, with_command_apart
from orchestrator.cli.list import list_packages
from orchestrator.cli.output import Output, help_page, warn
from orchestrator.cli.process_title import hide_secret_arguments
from orchestrator.errors import HpcbuildError, InputError, InputWarning

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in (
    submit.submit,
    setup.setup,
    doctor.doctor,
    status.status,
    logs.logs,
    cancel.cancel,
    rollback.rollback,
    explain.explain,
    sync.sync,
    lock.lock,
    bundle.bundle,
    env.env,
    why.why,
    report.report,
):
    app.command()(_command)
app.command("exec")(execute)
app.command("list")(list_packages)
app.add_typer(site.app, name="site")
app.add_typer(store.app, name="store")
app.add_typer(schedule.app, name="schedule")


def _show_version(wanted: bool) -> None:
    if wanted:
        Output().line(f"hpcbuild {__version__}")
        raise typer.Exit


@app.callback()
def before_every_command(
    host: Annotated[
        Optional[str], typer.Option(metavar="SSH-HOST", help="Run any command on this login node, over SSH.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Build CUDA extensions on a Slurm cluster and install them into your own env, without root."""
    from orchestrator.home import Home
    from orchestrator.store.envs import recover_all

    recover_all(Home.from_environment(), warn)


def split_host(arguments: list[str]) -> tuple[Optional[str], list[str]]:
    """--host may stand anywhere before a `--`."""
    for index, word in enumerate(arguments):
        if word == "--":
            break
        name, equals, value = word.partition("=")
        if name == "--host":
            end = index + (1 if equals else 2)
            host = value if equals else "".join(arguments[index + 1 : end])
            if not host or host.startswith("-"):
                raise InputError("--host needs a host", fix="Write it like --host user@login.example.org.")
            return host, arguments[:index] + arguments[end:]
    return None, arguments


def _options_among(arguments: list[str]) -> list[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _as_failure(error: Exception) -> Optional[HpcbuildError]:
    """None for a bug, which gets its traceback."""
    from orchestrator.payload.base.failure import StepError
    from orchestrator.payload.base.files import DamagedFileError
    from orchestrator.payload.base.lock import LockBusyError

    if isinstance(error, HpcbuildError):
        return error
    if isinstance(error, StepError):
        return HpcbuildError(error.message, cause=error.cause)
    if isinstance(error, LockBusyError):
        return HpcbuildError(str(error), fix="Try again when it has finished.", cause="lock-busy")
    if isinstance(error, DamagedFileError):
        return HpcbuildError(str(error), fix="Restore it, or move its folder away. Nothing else is affected.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return HpcbuildError(
            str(error), fix="Free some space, or set HPCBUILD_HOME elsewhere.", cause="disk-full"
        )
    if isinstance(error, OSError) and error.filename:
        return HpcbuildError(f"{error.filename}: {error.strerror}", fix="Check the path and its permissions.")
    return None


def _report(failure: HpcbuildError, arguments: list[str]) -> None:
    lines = [f"error: {failure.message}", failure.fix, failure.cause and f"See {help_page(failure.cause)}"]
    warn("\n".join(filter(None, lines)))
    document = {"error": failure.message, "fix": failure.fix, "cause": failure.cause}
    Output("--json" in _options_among(arguments)).document(
        {**submit.NO_RUN, **document} if arguments[:1] in (["submit"], ["setup"]) else document
    )


def _show_input_warnings_plainly() -> None:
    """Print each once, although a command may read a file many times."""
    show_others, shown = warnings.showwarning, set()

    def show(message: Any, category: type[Warning], *where: Any) -> None:
        if category is not InputWarning:
            show_others(message, category, *where)
        elif str(message) not in shown:
            shown.add(str(message))
            warn(f"warning: {message}")

    warnings.showwarning = show  # type: ignore[assignment]
    warnings.simplefilter("always", InputWarning)


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects, and keep them.
    atexit.register(gc.freeze)  # Or else Python goes through them all, several times, as it ends.
    arguments = sys.argv[1:]
    hide_secret_arguments(arguments)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # Cron's locale is ASCII.
    _show_input_warnings_plainly()
    arguments = with_command_apart(arguments)
    try:
        host, arguments = split_host(arguments)
        if host and "--help" not in _options_among(arguments):
            from orchestrator.cli.relay import relay

            sys.exit(relay(host, arguments))
        app(args=arguments, prog_name="hpcbuild")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Exception as error:
        failure = _as_failure(error)
        if failure is None:
            raise
        _report(failure, arguments)
        sys.exit(failure.exit_status)
