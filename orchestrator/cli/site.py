"""`hpcbuild site list|show|check|init`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from orchestrator.cli import completion
from orchestrator.cli.options import JsonOption
from orchestrator.cli.output import Output, refuse_to_replace, warn
from orchestrator.errors import InputError

app = typer.Typer(help="List, show, check or write site files.", no_args_is_help=True)


@app.command("list")
def list_sites(as_json: JsonOption = False) -> None:
    """List the known sites."""
    from orchestrator.config import catalog
    from orchestrator.home import Home

    home, output, sites = Home.from_environment(), Output(as_json), []
    for name in catalog.names(home, "site-configs"):
        try:
            site = catalog.find_site(home, name)
            sites.append({"name": name, "description": site.description, "file": site.origin})
        except InputError as error:
            warn(error.message)
    output.table([("SITE", "DESCRIPTION"), *((site["name"], site["description"]) for site in sites)])
    output.document({"sites": sites})


@app.command()
def show(
    site: Annotated[
        Optional[str],
        typer.Argument(help="A name or a file. Default: this host's.", autocompletion=completion.sites),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show a site with all that it extends and your user.yaml merged in."""
    import yaml

    from orchestrator.config import catalog
    from orchestrator.config.validation import without_nulls
    from orchestrator.home import Home

    home, output = Home.from_environment(), Output(as_json)
    chosen = catalog.choose_site(home, site)
    _, document = catalog.site_document(home, site or chosen.origin)
    if as_json:
        return output.document(chosen.model_dump(mode="json"))
    for file in dict.fromkeys(place.file for place in document.places.values()):
        output.line(f"# from {file}")
    limits = chosen.staff_limits
    if limits.origin:
        output.line(f"# limits from {limits.origin} apply too")
    values = {"name": chosen.name, **without_nulls({**document.values, "extends": None})}

    class TextDumper(yaml.SafeDumper):
        yaml_implicit_resolvers = {}  # Every scalar is text, so numbers need no quotes.

    return output.line(
        yaml.dump(values, Dumper=TextDumper, sort_keys=False, allow_unicode=True, width=1000).rstrip()
    )


@app.command()
def check(file: Annotated[str, typer.Argument(help="A site file.")], as_json: JsonOption = False) -> None:
    """Validate a site file. `doctor` tries it against the cluster."""
    from orchestrator.config.catalog import find_site
    from orchestrator.home import Home
    from orchestrator.text import counted

    site, output = find_site(Home.from_environment(), file), Output(as_json)
    output.line(
        f"{site.origin} is valid: {counted(len(site.stacks), 'stack')}, {counted(len(site.queues), 'queue')}."
    )
    output.document({"valid": True, "site": site.name})


@app.command()
def init(
    file: Annotated[
        Optional[Path], typer.Option("--output", metavar="FILE", help="Write it here instead of printing it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Probe this cluster and make a site file for it."""
    from orchestrator.home import Home
    from orchestrator.payload.base import files
    from orchestrator.probe.survey import survey
    from orchestrator.rendering import render
    from orchestrator.units import slurm_time

    if file:
        refuse_to_replace(file)
    home, output = Home.from_environment(), Output(as_json)
    text = render(home, "site.yaml.j2", slurm_time=slurm_time, **survey(home))
    if file:
        files.write_text(file.absolute(), text)
        is_found = file.absolute().parent in [folder / "site-configs" for folder in home.config]
        output.line(f"Wrote {file}. Try it: hpcbuild doctor" + ("" if is_found else f" --site {file}"))
    elif not as_json:
        output.line(text.rstrip())
    output.document({"file": file and str(file), "text": text})
