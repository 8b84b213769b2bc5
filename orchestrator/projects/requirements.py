"""pip's requirements format. pip splits the lines and parses their options; includes and paths are followed here."""

from __future__ import annotations

import os
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from optparse import Values
from pathlib import Path
from typing import Callable

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

# pip has no public parser. These names are the same in all the releases that pyproject.toml allows.
from pip._internal.req import req_file

from orchestrator.errors import InputError
from orchestrator.model.findings import warning
from orchestrator.projects import dumps
from orchestrator.projects.listing import Listed, Listing, is_package, shown
from orchestrator.secrecy import note_variables_in
from orchestrator.sources.target import absolute, names_a_file, split_extras
from orchestrator.text import did_you_mean, has_control_characters, is_url

_LARGEST_FILE = 4 << 20
_LONGEST_LINE = 100_000
_MOST_NESTED = 20
_MANY_BLANKS = re.compile(r"\s{100,}")
_OPTIONS_READ = """
    --requirement --constraint --editable --index-url --pypi-url --extra-index-url --no-index --find-links
    --trusted-host --pre --prefer-binary --no-binary --only-binary --require-hashes --hash --config-settings
""".split()
_VERSION_CONTROL = re.compile(r"(hg|svn|bzr)\+")


def read_text(file: Path, named_at: str = "") -> str:
    """Return the file's text, decoded as pip does it. `named_at` is the place that includes it."""
    start = f"{named_at}: " if named_at else ""
    if not os.path.isfile(file):
        near = [path.name for path in file.parent.glob("*.*")] if os.path.isdir(file.parent) else []
        fix = did_you_mean(file.name, near, otherwise="Check the path.")
        if os.path.isdir(file):
            fix = "It is a folder. Name a file in it, or use `hpcbuild setup FOLDER`."
        raise InputError(f"{start}there is no file {shown(file)}", fix=fix, cause="source-not-found")
    if file.stat().st_size > _LARGEST_FILE:
        message = f"{start}{shown(file)} is larger than the limit of 4 MiB"
        raise InputError(message, fix="Check that this is the right file.")
    if not os.access(file, os.R_OK):
        raise InputError(f"{start}you may not read {shown(file)}", fix="Check its permissions.")
    try:
        return req_file.get_file_content(str(file), None)[1]  # type: ignore[arg-type]
    except (UnicodeError, LookupError) as error:
        line = error.object.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise InputError(f"{shown(file)}:{line}: not UTF-8 text", fix="Save the file as UTF-8.") from None


def logical_lines(text: str, label: str, first_line: int = 1) -> Iterable[tuple[int, str]]:
    """Return the numbered lines as pip sees them: joined, without comments, and with ${NAME} expanded."""
    for number, line in enumerate(text.splitlines(), first_line):
        if len(line) > _LONGEST_LINE:
            raise InputError(
                f"{label}:{number}: the line is too long", fix="Check that this is the right file."
            )
    note_variables_in(text)
    # pip's search for comments takes quadratic time in a run of blanks, which may span continued lines.
    lines = req_file.join_lines(enumerate(text.splitlines(), first_line))
    shortened = ((number, _MANY_BLANKS.sub(" ", line)) for number, line in lines)
    return req_file.expand_env_variables(req_file.ignore_comments(shortened))


def parse_requirement(text: str, place: str, bases: Sequence[Path]) -> Listed:
    """Parse a requirement, a URL or a path. A relative path starts at the first of `bases` that has it."""
    if has_control_characters(text.replace("\t", " ")):
        raise InputError(f"{place}: the line holds a control character", fix="Save the file as plain UTF-8.")
    is_named = re.match(r"[\w.-]+\s*(\[[^\]]*\])?\s*@\s*([\w+]+:/|\.|/)", text)
    address = re.split(r";\s" if is_url(text) else ";", text)[0].strip()
    marker = text[len(address) :].strip().removeprefix(";").strip()
    try:
        if marker:
            Marker(marker)
        if not is_named and (is_url(address) or address.startswith("file:") or _is_path(address)):
            return replace(_of_address(address, place, bases), marker=marker)
        requirement = Requirement(address)
    except (InvalidRequirement, InvalidMarker) as error:
        reason = str(error).splitlines()[0]
        message = f"{place}: '{text[:100]}' is not a requirement: {reason[0].lower()}{reason[1:]}"
        raise InputError(message, fix=_advice(text)) from None
    listed = Listed(place, specifier=str(requirement.specifier))
    if requirement.url:
        listed = _of_address(requirement.url, place, bases)
    extras = tuple(sorted(requirement.extras)) or listed.extras
    return replace(listed, name=canonicalize_name(requirement.name), extras=extras, marker=marker)


def _is_path(text: str) -> bool:
    """A name like ruamel.yaml is a package here, though on the command line it would be a recipe file."""
    path = split_extras(text)[0]
    return (
        names_a_file(path)
        and ("/" in path or not path.endswith((".yaml", ".yml")))
        and " install " not in path
    )


def _advice(text: str) -> str:
    if variable := re.search(r"\$\{(\w+)\}", text):
        return f"Set the variable {variable[1]}."
    if re.match(r"[\w.-]+=\d", text):
        return "pip needs == before a version. A list from conda belongs in an environment.yml."
    if re.search(r"\b(pip3?|conda) install\b", text):
        return "Leave out the command, and write one requirement on each line."
    if text.startswith("```"):
        return "Remove the ``` lines."
    if not text.isascii():
        return "Type it in plain ASCII, without curly quotes, long dashes or special spaces."
    return "Write one on each line, like numpy>=1.24, git+https://host/repo@ref or ./folder."


def _of_address(text: str, place: str, bases: Sequence[Path]) -> Listed:
    if _VERSION_CONTROL.match(text):
        raise InputError(
            f"{place}: only git repositories are fetched", fix="Check it out, and list its folder."
        )
    address, extras = split_extras(text)
    egg = re.search(r"[#&]egg=([\w.-]+)(?:\[([\w.,-]*)\])?", address)
    name = canonicalize_name(egg[1]) if egg else ""
    if egg and egg[2]:
        extras = tuple(sorted(egg[2].split(",")))
    if is_url(address) and not address.startswith("file:"):
        url, _, fragment = address.partition("#")
        kept = "&".join(part for part in fragment.split("&") if part and not part.startswith("egg="))
        return Listed(place, name, source=f"{url}#{kept}" if kept else url, extras=extras)
    subdirectory = re.search("[#&]subdirectory=([^&]+)", address)
    path = re.sub("#(egg|subdirectory|sha256)=.*", "", address)
    if path.startswith("file:"):
        path = urllib.parse.unquote(re.sub("^file:(//)?", "", path))
    choices = [absolute(path, base) for base in bases]
    source = next((each for each in choices if is_package(Path(each)) or os.path.isfile(each)), None)
    # The empty folder of a submodule that is yet to be fetched.
    source = source or next((each for each in choices if _is_in_empty_folder(Path(each))), choices[0])
    if subdirectory:
        source += f"#subdirectory={subdirectory[1]}" if os.path.isfile(source) else f"/{subdirectory[1]}"
    return Listed(place, name, source=source, extras=extras)


def _is_in_empty_folder(path: Path) -> bool:
    folder = next(each for each in (path, *path.parents) if os.path.exists(each))
    return os.path.isdir(folder) and os.access(folder, os.R_OK) and not os.listdir(folder)


class RequirementsReader:
    """Adds what it reads to `listing`. `provide` is called with an included file that is missing."""

    def __init__(self, listing: Listing, bases: Sequence[Path], provide: Callable[[Path], None]) -> None:
        self._listing = listing
        self._bases = bases
        self._provide = provide
        self._open: list[Path] = []
        self._done: set[tuple[Path, bool]] = set()
        self._hashes_required_at = ""

    def read_file(self, file: Path, named_at: str = "", is_constraint: bool = False) -> None:
        real = Path(os.path.realpath(file))
        if real in self._open:
            loop = " includes ".join(map(shown, [*self._open[self._open.index(real) :], real]))
            raise InputError(f"{named_at}: a loop of includes: {loop}", fix="Remove this line.")
        if len(self._open) >= _MOST_NESTED:
            message = f"{named_at}: includes are nested deeper than the limit of {_MOST_NESTED}"
            raise InputError(message, fix="Merge some of the files.")
        if (real, is_constraint) in self._done:
            return
        self._done.add((real, is_constraint))
        if not os.path.exists(file):
            self._provide(file)
        text = read_text(file, named_at)
        self._listing.files.append(file)
        self._open.append(real)
        self.read_lines(file, logical_lines(text, shown(file)), is_constraint)
        self._open.pop()

    def read_lines(self, file: Path, lines: Iterable[tuple[int, str]], is_constraint: bool = False) -> None:
        label, parse = shown(file), req_file.get_line_parser(None)
        for number, line in lines:
            place = f"{label}:{number}"
            if len(line) > _LONGEST_LINE:
                raise InputError(f"{place}: the line is too long", fix="Check that this is the right file.")
            try:
                text, options = parse(line.replace("\t", " "))
            except Exception as error:  # Which kinds pip raises differs between its releases.
                raise _bad_option(place, error) from None
            for option in re.findall(r"(?:^|\s)(--[a-z-]+)", line):
                if not any(known.startswith(option) for known in _OPTIONS_READ):
                    found = f"{place}: {option} is not read, and has no effect"
                    self._listing.findings.append(warning("not-in-install-file", found))
            if text or options.editables:
                listed = parse_requirement(text or options.editables[0], place, [file.parent, *self._bases])
                self._add(listed, options, is_constraint)
            else:
                self._apply(file, place, options, is_constraint)

    def _add(self, listed: Listed, options: Values, is_constraint: bool) -> None:
        listed = dumps.without_conda_path(listed, self._listing)
        settings = getattr(options, "config_settings", None) or {}
        listed = replace(
            listed,
            editable=bool(options.editables) and listed.path is not None,
            hashes=_hashes(options),
            config_settings={
                key: (value,) if isinstance(value, str) else tuple(value) for key, value in settings.items()
            },
        )
        self._listing.add(listed, is_constraint)

    def _apply(self, file: Path, place: str, options: Values, is_constraint: bool) -> None:
        for name in options.requirements:
            self.read_file(_included(name, file, place), place, is_constraint)
        for name in options.constraints:
            self.read_file(_included(name, file, place), place, is_constraint=True)
        given = {
            "index-url": [options.index_url] if options.index_url else [],
            "extra-index-url": options.extra_index_urls,
            "find-links": [self._link(link, file) for link in options.find_links],
            "trusted-host": options.trusted_hosts,
            "only-binary": sorted(options.format_control.only_binary),
        }
        words = self._listing.pip_options
        for name, values in given.items():
            words += [f"--{name}={value}" for value in values]
        words += [word for word, is_on in (("--no-index", options.no_index), ("--pre", options.pre)) if is_on]
        self._listing.from_source |= options.format_control.no_binary
        if options.require_hashes:
            self._hashes_required_at = place

    def _link(self, link: str, file: Path) -> str:
        """As for pip, a path that is not beside the file starts at the project's folder."""
        if "://" in link:
            return link
        choices = [absolute(link, base) for base in (file.parent, *self._bases)]
        return Path(next(filter(os.path.exists, choices), choices[0])).as_uri()

    def check_hashes(self) -> None:
        """Refuse what pip refuses under --require-hashes."""
        for listed in self._listing.requirements if self._hashes_required_at else []:
            if not listed.hashes and "#sha256=" not in listed.source:
                raise InputError(
                    f"{listed.place}: there is no --hash, which {self._hashes_required_at} requires",
                    fix="Add the hashes, or remove --require-hashes.",
                )


def _included(name: str, file: Path, place: str) -> Path:
    if re.match("https?:", name):
        raise InputError(f"{place}: includes a URL", fix="Download that file, and include the copy.")
    return Path(absolute(re.sub("^file:(//)?", "", name), file.parent))


def _hashes(options: Values) -> tuple[str, ...]:
    hashes = []
    for algorithm, values in (options.hashes or {}).items():
        prefix = "" if algorithm == "sha256" else f"{algorithm}:"
        hashes += [prefix + value.lower() for value in values]
    return tuple(hashes)


def _bad_option(place: str, error: Exception) -> InputError:
    said = str(getattr(error, "msg", error)).strip().splitlines()[-1].rpartition("error: ")[2]
    fix = "Write the line as pip's requirements format has it."
    if unknown := re.match(r"no such option: (\S+)", said):
        known = [str(option()).rpartition("/")[2] for option in req_file.SUPPORTED_OPTIONS]
        said, fix = f"unknown option {unknown[1]}", did_you_mean(unknown[1], known)
        if unknown[1] == "--no-build-isolation":
            fix = "Remove it. hpcbuild always builds against the env's own packages."
        elif unknown[1] in ("--install-option", "--global-option", "--no-deps", "--upgrade", "-U"):
            fix = "Remove it. To give setup.py an argument, use --build-option with `hpcbuild submit`."
    return InputError(f"{place}: {said}", fix=fix)
