"""`hpcbuild bundle`."""

import re
from pathlib import Path
from typing import Annotated, Optional

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, refuse_to_replace, warn
from orchestrator.errors import InputError


def bundle(
    context: typer.Context,
    file: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The bundle to write.")],
    what: options.WhatArgument = None,
    project: options.ProjectOption = None,
    requirements: options.RequirementsOption = None,
    more: options.WithOption = None,
    extras: options.ExtraOption = None,
    skip: options.SkipOption = None,
    as_of: options.AsOfOption = None,
    entries: options.EntryOption = None,
    ref: options.RefOption = None,
    source: options.SourceOption = None,
    recipe: options.RecipeOption = None,
    site: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="Use this site's proxy and rewrites.")
    ] = "local",
    python: Annotated[
        Optional[str], typer.Option(metavar="X.Y", help="The target env's Python. Default: this one's.")
    ] = None,
    cpu: Annotated[str, typer.Option(help="The cluster's CPU: x86_64 or aarch64.")] = "x86_64",
    glibc: Annotated[str, typer.Option(metavar="X.Y", help="The cluster's C library.")] = "2.28",
    no_cmake: options.NoCmakeOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Write a source, its submodules and its build tools, or all that a project fetches, to one file for --source."""
    import platform
    import shlex

    from orchestrator.bundling import make_bundle
    from orchestrator.cli.requests import request_from
    from orchestrator.config.catalog import SUFFIXES, find_site
    from orchestrator.home import Home
    from orchestrator.model.facts import Machine
    from orchestrator.probe.probes import Probes
    from orchestrator.sources.target import names_a_file
    from orchestrator.text import counted
    from orchestrator.units import readable_bytes

    python = python or platform.python_version()
    for name, version in (("--python", python), ("--glibc", glibc)):
        if not re.fullmatch(r"\d\.\d\d?(\.\d+)?", version):
            raise InputError(f"{name}: '{version}' is not a version", fix="Write it like 3.11 or 2.28.")
    if cpu not in ("x86_64", "aarch64", "ppc64le"):
        raise InputError(
            f"--cpu: '{cpu}' is not a CPU that CUDA runs on", fix="Write x86_64, aarch64 or ppc64le."
        )
    refuse_to_replace(file)
    home, output = Home.from_environment(), Output(as_json)
    home.keep_private()
    named = [text for text in (what, *(more or ())) if text is not None]
    request, machine = request_from({**context.params, "what": named}), Machine(cpu=cpu, glibc=glibc)
    if source and request.has_install_files:
        raise InputError("--source is for one package", fix="Leave it out.")
    if more and not request.has_install_files:
        raise InputError("--with is for a project", fix="Add --project FOLDER or -r FILE.")
    made, sources, wheels = make_bundle(
        Probes(home, warn), find_site(home, site), request, python, machine, file.absolute()
    )
    size, what = readable_bytes(file.stat().st_size), request.what
    if made is None:
        output.field("bundle", f"{file} ({size}): {counted(sources, 'source')}, {counted(wheels, 'wheel')}")
        command = "hpcbuild setup" if project else "hpcbuild submit"
        where = "the project's folder" if project else "the install file, with what it names here,"
        output.field(
            "use", f"copy it and {where} to the cluster, and give `{command}` there --source {file.name}"
        )
        output.document({"bundle": str(file), "source": None, "wheels": wheels})
        return
    output.field("bundle", f"{file} ({size}): {made.origin} at {made.revision}, {counted(wheels, 'wheel')}")
    # The cluster does not have this machine's folders, so the bundle takes the place of one.
    is_local = names_a_file(what) and not what.endswith(SUFFIXES)
    words = [f"./{file.name}"] if is_local else [what, "--source", f"./{file.name}"]
    if recipe:
        words += ["--recipe", recipe]
    if no_cmake:
        words.append("--no-cmake")
    output.field("use", shlex.join(["hpcbuild", "submit", *words]))
    output.document({"bundle": str(file), "source": made.identity, "wheels": wheels})
