"""`hpcbuild exec`."""

import os
import signal
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.output import warn

_TAKE_A_VALUE = ("--host", "--site", "--env", "--image", "--arch", "--stack")


def execute(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="A program and its arguments.")],
    site: options.SiteOption = None,
    env: options.EnvOption = None,
    image: options.ImageOption = None,
    arch: options.ArchOption = None,
    stack: options.StackOption = None,
) -> None:
    """Run a command in the env, as your jobs should: in its image if it has one, and with the lines of `env`."""
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.probe.probes import Probes
    from orchestrator.resolving.executing import command_line
    from orchestrator.resolving.outside import open_world

    probes = Probes(Home.from_environment(), warn)
    request = request_from({"site": site, "env": env, "image": image, "arch": arch, "stack": stack})
    probes.use_todays_cluster(probes.site(site)[0])
    with open_world(probes, request, may_download=False) as world:
        words = command_line(probes, world, command)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would too.
        signal.signal(number, signal.SIG_DFL)
    os.execvp(words[0], words)


def with_command_apart(arguments: list[str]) -> list[str]:
    """Put `--` before the command of `exec`, so that none of its words is taken for an option of hpcbuild's."""
    index, is_exec = 0, False
    while index < len(arguments) and arguments[index] != "--":
        word = arguments[index]
        if not word.startswith("-"):
            if is_exec:
                return [*arguments[:index], "--", *arguments[index:]]
            if word != "exec":
                break
            is_exec = True
        index += 2 if word in _TAKE_A_VALUE else 1
    return arguments
