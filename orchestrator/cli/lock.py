"""`hpcbuild lock`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Optional

import typer

from orchestrator.cli import options
from orchestrator.cli.output import Output, command, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.locks.writing import Written

DEFAULT_FILE = "pylock.toml"
_MOST_NAMES_SHOWN = 5


def lock(
    file: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The lock to write, or - to print it.")
    ] = DEFAULT_FILE,
    env: options.EnvOption = None,
    site: options.SiteOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write the env as a pylock.toml, from which `submit -r` and `setup` make it again."""
    from orchestrator.home import Home
    from orchestrator.locks.writing import write_lock
    from orchestrator.probe.probes import Probes

    refuse_unless_free(file)
    probes = Probes(Home.from_environment(), warn)
    chosen = probes.site(site)[0]
    folder = None if file == "-" else Path(file).absolute().parent.resolve()
    written = write_lock(probes.home_at(chosen), chosen.network, probes.env(env), folder, warn)
    deliver(Output(as_json), _document_of(written), file)


def refuse_unless_free(file: str) -> None:
    """Only a lock that hpcbuild wrote is replaced."""
    from orchestrator.projects.pyproject import TomlFile

    if file == "-":
        return
    if not file.endswith(".toml"):
        raise InputError(f"-o: '{file}' does not end in .toml", fix="Write it like pylock.NAME.toml.")
    if os.path.lexists(file) and TomlFile(Path(file).absolute()).values.get("created-by") != "hpcbuild":
        message = f"{file} exists already, and hpcbuild did not write it"
        raise InputError(message, fix="Name another file with -o, or remove that one.")


def _document_of(written: "Written") -> dict[str, Any]:
    packages = []
    for package in written.packages:
        (kind,) = package.source
        packages.append({"name": package.name, "version": package.version, "source": kind.removesuffix("s")})
    for each in written.own.conda:
        packages.append({"name": each.name, "version": each.version, "source": "conda"})
    image = written.own.image
    for name, version in image.provides.items() if image else ():
        packages.append({"name": name, "version": version, "source": "image"})
    return {
        "packages": packages,
        "image": image and image.path,
        "not_reproducible": [gap.model_dump() for gap in written.own.not_reproducible],
        "on_this_machine": [package.name for package in written.packages if package.is_on_this_machine],
        "text": written.text,
    }


def deliver(output: Output, document: dict[str, Any], file: str, host: Optional[str] = None) -> None:
    """Write the lock's file, and say what it holds and lacks."""
    from packaging.pylock import is_valid_pylock_path

    from orchestrator.payload.base import files
    from orchestrator.text import counted, first_few

    if file == "-":
        # The text is public already, and scrubbing it again would misread TOML's escapes.
        print(json.dumps({**document, "file": None}) if output.as_json else document["text"].rstrip())
        return
    files.write_text(Path(file).absolute(), document["text"])
    kinds = [package["source"] for package in document["packages"]]
    built = sum(kind not in ("wheel", "conda", "image") for kind in kinds)
    parts = [counted(kinds.count("wheel"), "wheel"), f"{built} from source"]
    if "conda" in kinds:
        parts.append(f"{kinds.count('conda')} from conda")
    if document["image"]:
        parts.append(f"{kinds.count('image')} from the image {document['image']}")
    output.field("lock", f"{file}: {', '.join(parts)}")
    for gap in document["not_reproducible"]:
        verdict = "is left out" if gap["left_out"] else "is not reproducible"
        output.field("warning", f"{gap['package']} {gap['version']} {verdict}: {gap['reason']}")
    if local := document["on_this_machine"]:
        names = first_few(local, _MOST_NAMES_SHOWN)
        output.field("note", f"the addresses of {names} are paths, which another cluster may not have")
    if not is_valid_pylock_path(Path(file)):
        output.field("note", "pip and uv read it only as pylock.toml or pylock.NAME.toml")
    output.field("replay", command("submit", "-r", file, host=host))
    output.document({**{key: value for key, value in document.items() if key != "text"}, "file": file})
