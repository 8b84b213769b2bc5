"""conda's environment files, and the lists that `conda list` writes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from orchestrator.config.document import read_document
from orchestrator.errors import InputError
from orchestrator.model.findings import warning
from orchestrator.projects.listing import CondaSpec, Listed, Listing, shown
from orchestrator.projects.requirements import RequirementsReader, logical_lines, parse_requirement, read_text
from orchestrator.text import did_you_mean, has_control_characters

_SPEC = re.compile(r"(?:\S+::)?(\w[\w.+-]*)(?![\w.+-])\s*((?:[\d=<>!~*\[].*)?)", re.ASCII)
_CLAUSE = re.compile(r"(==|>=|<=|!=|~=|[=<>]?)(\d[\w.!+]*?)(\.?\*)?")
_KEYS = ("name", "prefix", "channels", "dependencies", "variables")
_LIST = re.compile(
    r"(?m)^(@EXPLICIT|# packages in environment at |# \$ conda create |[\w.-]+=[\w.!+]+=\w+\s*$)"
)
_PACKAGE_URL = re.compile(r"(\S+)/[\w-]+/([\w.+-]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#\S*)?")


def read_environment(file: Path, listing: Listing, reader: RequirementsReader) -> None:
    document = read_document(Path(shown(file)))
    values = document.values
    listing.files.append(file)

    def list_at(value: Any, *path: str | int) -> list[Any]:
        if value is not None and not isinstance(value, list):
            message = f"{document.place(path)}: '{path[-1]}' must be a list"
            raise InputError(message, fix="Start each of its lines with a dash and a space.")
        return value or []

    if "dependencies" not in values:
        near = did_you_mean("dependencies", values, otherwise="")
        fix = "List the packages under `dependencies:`." + (" Check its spelling." if near else "")
        raise InputError(f"{shown(file)}:1: this is no conda environment file", fix=fix)
    channels = list_at(values.get("channels"), "channels")
    listing.channels += [name for name in channels if isinstance(name, str) and name != "nodefaults"]
    for index, item in enumerate(list_at(values["dependencies"], "dependencies")):
        path = ("dependencies", index)
        if isinstance(item, dict) and list(item) == ["pip"]:
            for number, line in enumerate(list_at(item["pip"], *path, "pip")):
                place = document.place((*path, "pip", number))
                if not isinstance(line, (str, type(None))):
                    raise InputError(f"{place}: expected a requirement", fix="Put the line in quotes.")
                lines = logical_lines(line or "", shown(file), place.line)
                reader.read_lines(file, [(place.line, text) for _, text in lines])
        elif isinstance(item, str):
            add_spec(listing, item, str(document.place(path)))
        elif item is not None:
            fix = "Write it like `- numpy=1.24`. Only `- pip:` has a list below it."
            raise InputError(f"{document.place(path)}: expected a conda package", fix=fix)
    for key in values:
        if key not in _KEYS:
            found = f"{document.place((key,))}: '{key}' is not read, and has no effect"
            listing.findings.append(warning("not-in-install-file", found))
    if values.get("variables"):
        found = f"{document.place(('variables',))}: these variables are not set"
        fix = "Give those that a build needs with --set NAME=VALUE."
        listing.findings.append(warning("not-in-install-file", found, fix=fix))


def is_conda_list(file: Path) -> bool:
    return bool(_LIST.search(read_text(file)))


def read_list(file: Path, listing: Listing) -> None:
    """Read what `conda list` writes: its table, or with --export or --explicit its lines."""
    listing.files.append(file)
    text = read_text(file)
    is_table = "# packages in environment at " in text
    for number, line in logical_lines(text, shown(file)):
        place, fields = f"{shown(file)}:{number}", line.split("=")
        if line == "@EXPLICIT":
            continue
        if url := _PACKAGE_URL.fullmatch(line):
            channel, *fields = url.groups()
            if channel not in listing.channels:
                listing.channels.append(channel)
        elif is_table:
            fields = line.split()[:3]
        if len(fields) != 3 or not all(fields):
            add_spec(listing, line, place)
        elif fields[2] in ("pypi_0", "<pip>", "dev_0"):
            listing.add(parse_requirement(f"{fields[0]}=={fields[1]}", place, []))
        else:
            add_spec(listing, "=".join(fields), place)


def add_spec(listing: Listing, text: str, place: str) -> None:
    """Note a conda package. Its text goes to conda as it is; only its name and version are read here."""
    parts = _SPEC.fullmatch(text)
    if not parts or has_control_characters(text):
        fix = "Write it like numpy=1.24. pip's requirements go in a list below `- pip:`."
        raise InputError(f"{place}: '{text[:100]}' is not a conda package", fix=fix)
    name, specifier = parts[1].lower(), _as_specifier(parts[2])
    if name == "python":
        listing.python = Listed(place, name, specifier)
    else:
        listing.conda.append(CondaSpec(place, name, specifier, text))


def _as_specifier(version: str) -> str:
    """Translate the version of a spec, in which =1.2 means 1.2.* and a build string may follow."""
    if bracket := re.search(r"""\[.*\bversion *= *(?:'([^']*)'|"([^"]*)"|([^,\]]*))""", version):
        version = "".join(filter(None, bracket.groups()))
    version = re.sub(r"(?<=[=<>,|])\s+|\s+(?=[,|])", "", version)
    version = re.split(r"[\s\[]|(?<=[\w*])=", version)[0]
    # pip has no "or". Any of the alternatives will do, and the last is the newest.
    version = version.rpartition("|")[2]
    clauses = []
    for text in version.split(","):
        clause = _CLAUSE.fullmatch(text)
        if not clause:
            return ""
        operator, number, star = clause.groups()
        if operator in ("", "=", "==", "!="):
            is_prefix = (star or operator == "=") and re.fullmatch(r"[\d.]+", number)
            clauses.append(f"{'!=' if operator == '!=' else '=='}{number}{'.*' if is_prefix else ''}")
        else:
            clauses.append(operator + number)
    try:
        return str(SpecifierSet(",".join(clauses)))
    except InvalidSpecifier:
        return ""
