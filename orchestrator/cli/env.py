"""`hpcbuild env`."""

from orchestrator.cli import options
from orchestrator.cli.output import Output, warn


def env(
    site: options.SiteOption = None,
    env: options.EnvOption = None,
    image: options.ImageOption = None,
    arch: options.ArchOption = None,
    stack: options.StackOption = None,
    no_fetch: options.NoFetchOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Print shell lines for a job that compiles at first use: eval "$(hpcbuild env)"."""
    from orchestrator.cli.requests import request_from
    from orchestrator.home import Home
    from orchestrator.probe.probes import Probes
    from orchestrator.resolving.first_use import shell_lines
    from orchestrator.resolving.outside import open_world

    output, probes = Output(as_json), Probes(Home.from_environment(), warn)
    given = {"site": site, "env": env, "image": image, "arch": arch, "stack": stack, "no_fetch": no_fetch}
    try:
        with open_world(probes, request_from(given), may_download=True) as world:
            lines, warnings = shell_lines(probes.home_at(world.site), world)
    except Exception:
        if not as_json:
            output.line("false")  # eval ignores this command's exit status, and takes that of its last line.
        raise
    if world.facts.env.image:
        warn("these lines are for a shell inside the env's image. `hpcbuild exec COMMAND` runs them there")
    for finding in warnings:
        warn(finding.found)
    if not as_json:
        output.line("\n".join(lines))
    output.document({"lines": lines})
