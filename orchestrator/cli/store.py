"""`hpcbuild store list|export|prune`."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Optional

import typer

from orchestrator.cli.options import EnvOption, ImageOption, JsonOption, SiteOption
from orchestrator.cli.output import Output, warn
from orchestrator.errors import InputError
from orchestrator.text import counted
from orchestrator.units import parse_size, readable_bytes

if TYPE_CHECKING:
    from orchestrator.config.site import Site
    from orchestrator.home import Home
    from orchestrator.inventory.disk import DiskUsage
    from orchestrator.payload.records.entry import Entry
    from orchestrator.store.entries import Store

app = typer.Typer(help="List, export or prune the built wheels.", no_args_is_help=True)


def _open(site: Optional[str]) -> tuple["Home", "Site", "Store"]:
    from orchestrator.config.catalog import NoSiteError, choose_site, find_site
    from orchestrator.config.site import expand_path
    from orchestrator.home import Home
    from orchestrator.store.entries import Store

    home = Home.from_environment()
    try:
        chosen = choose_site(home, site)
    except NoSiteError:
        chosen = find_site(home, "local")  # Without a site file the store is in its usual place.
    home = home.with_large_files_in(expand_path(chosen.storage.large))
    return home, chosen, Store.of(home, chosen)


def _checked_on(entry: "Entry") -> list[str]:
    return sorted({check.gpu for check in entry.checks() if check.gpu})


def _described(entry: "Entry") -> dict[str, object]:
    from orchestrator.store.entries import last_used, size_of

    recorded = {name: value for name, value in asdict(entry.record).items() if name != "sizes"}
    return {
        **recorded,
        "folder": str(entry.folder),
        "bytes": size_of(entry),
        "used": last_used(entry),
        "checked_on": _checked_on(entry),
    }


@app.command("list")
def list_entries(site: SiteOption = None, as_json: JsonOption = False) -> None:
    """List the built wheels, and the disk and the number of files that hpcbuild uses."""
    from orchestrator.inventory.disk import usage_by_kind
    from orchestrator.store.entries import last_used, size_of

    output, (home, _, store) = Output(as_json), _open(site)
    entries = store.entries()
    rows = [
        (
            f"{entry.record.distribution} {entry.record.version}",
            entry.record.revision,
            entry.record.parts.get("torch", "none").split()[0],
            " ".join(map(str, entry.record.archs)) or "-",
            ", ".join(_checked_on(entry)) or "no GPU",
            readable_bytes(size_of(entry)),
            time.strftime("%Y-%m-%d", time.localtime(last_used(entry))),
        )
        for entry in entries
    ]
    if rows:
        output.table([("PACKAGE", "SOURCE", "TORCH", "GPUS", "CHECKED ON", "SIZE", "USED"), *rows])
    else:
        output.line(f"The store {store.folder} is empty.")
    usages = usage_by_kind(home, store)
    output.line()
    _show_usage(output, usages)
    output.document(
        {
            "store": str(store.folder),
            "entries": list(map(_described, entries)),
            "usage": list(map(asdict, usages)),
        }
    )


def _show_usage(output: Output, usages: list["DiskUsage"]) -> None:
    rows = [("KIND", "SIZE", "FILES", "FOLDER")]
    for usage in usages:
        if usage.files:
            rows.append((usage.kind, readable_bytes(usage.bytes), str(usage.files), ", ".join(usage.folders)))
    total_bytes, total_files = sum(each.bytes for each in usages), sum(each.files for each in usages)
    output.table([*rows, ("total", readable_bytes(total_bytes), str(total_files), "")])


@app.command()
def export(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Where the wheels go. It is created.")],
    packages: Annotated[
        Optional[list[str]],
        typer.Argument(metavar="[PACKAGE]...", help="Default: all of the env that came from the store."),
    ] = None,
    env: EnvOption = None,
    image: ImageOption = None,
    site: SiteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the wheels that an env has from the store to a folder that `pip --find-links` reads."""
    import shlex
    from pathlib import Path

    from orchestrator.home import Home
    from orchestrator.probe.probes import Probes
    from orchestrator.runs.exporting import export_wheels
    from orchestrator.sources.target import absolute

    output, target = Output(as_json), Path(absolute(folder))
    found = Probes(Home.from_environment(), warn).env(env, image, site)
    entries = export_wheels(found.layout, packages or [], target)
    for entry in entries:
        torch, archs = entry.record.parts["torch"].split()[0], entry.record.archs
        needs = [*([f"torch {torch}"] if torch != "none" else []), *(f"sm_{arch}" for arch in archs)]
        output.field("wheel", entry.wheel.name + (f" (only for {', '.join(needs)})" if needs else ""))
    pins = [f"{entry.record.distribution}=={entry.record.version}" for entry in entries]
    output.field("use", shlex.join(["pip", "install", "--no-index", "--no-deps", "-f", str(target), *pins]))
    output.document({"wheels": [str(target / entry.wheel.name) for entry in entries]})


@app.command()
def prune(
    max_size: Annotated[
        Optional[str],
        typer.Option(metavar="SIZE", help="Like 2G, or 0 for all. Default: the site's store_size."),
    ] = None,
    site: SiteOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove the least recently used wheels, snapshots, mirrors and tools. What an env or a run needs stays."""
    from orchestrator.runs import pruning
    from orchestrator.store.entries import size_of

    output, (home, chosen, store) = Output(as_json), _open(site)
    limit = chosen.storage.store_size
    try:
        if max_size is not None:
            limit = 0 if max_size == "0" else parse_size(max_size)
    except ValueError as error:
        raise InputError(f"--max-size: {error}") from None
    builds, downloads = pruning.prune(home, store, limit << 20, dry_run)
    freed, freed_otherwise = sum(map(size_of, builds)), sum(each.size for each in downloads)
    folders, paths = [str(entry.folder) for entry in builds], [str(each.path) for each in downloads]
    for path in [*folders, *paths]:
        output.line(path)
    output.line(
        f"{'Would remove' if dry_run else 'Removed'} {counted(len(builds), 'build')}, {readable_bytes(freed)}, "
        f"and {counted(len(downloads), 'download')}, {readable_bytes(freed_otherwise)}."
    )
    output.document(
        {"removed": folders, "bytes": freed, "downloads": paths, "download_bytes": freed_otherwise}
    )
