"""The packages that a project's texts tell the reader to install. `unlisted.py` decides which are added."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.projects import import_names, names, texts
from orchestrator.projects.commands import Clone, Command, is_for_other_platform, repository_name
from orchestrator.projects.conda import add_spec
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.reading import read_install_files
from orchestrator.projects.requirements import parse_requirement
from orchestrator.sources.metadata import distribution_in
from orchestrator.sources.target import split_extras
from orchestrator.text import is_url

_CONDAS = ("conda", "mamba", "micromamba")
_ADDRESS_OPTIONS = {
    "-i": "PIP_INDEX_URL",
    "--index-url": "PIP_INDEX_URL",
    "--index": "PIP_EXTRA_INDEX_URL",
    "--extra-index-url": "PIP_EXTRA_INDEX_URL",
    "-f": "PIP_FIND_LINKS",
    "--find-links": "PIP_FIND_LINKS",
}
# Every other option is taken to have a value, so that no value is ever mistaken for a package.
_SWITCH = re.compile(
    r"-[UIvqye]+|--(no-(?!binary)[\w-]+|upgrade|user|pre|force(-reinstall)?|quiet|verbose|yes|editable|system"
    r"|ignore-[\w-]+|use-pep517|break-system-packages|prefer-binary|disable-[\w-]+|override-channels|compile)"
)
_PLACEHOLDER = re.compile(r"[$`{}]|^<|\.\.\.|^-")
_SSH_OF_PUBLIC_HOST = re.compile(r"(?:ssh://git@|git@|git://)(github\.com|gitlab\.com|bitbucket\.org)[:/]")
# Like "timm", "timm==0.4.5" or "TensorFlow v1.14".
_NAMED_IN_PROSE = re.compile(
    r"(?P<name>[a-z][\w.-]*\w)"
    rf"(?: ?== ?(?P<pin>\d[\d.]*\d)| v?(?P<series>\d+(?:\.\d+)+)(?![\w~-]|\.\w|{texts.OR_LATER}))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Proposal:
    listed: Listed
    is_step: bool = False
    """It is a step of the install instructions. Any other counts only where an import needs it."""
    addresses: dict[str, str] = field(default_factory=dict)
    """Where its line has pip look for it, by the variable that tells pip the same."""
    is_in_file: bool = False
    """It is a line of a requirements file that a command names, such as a demo's."""
    is_mention: bool = False
    """A list of the requirements names it, with no command."""
    is_unusable: bool = False
    """Only conda has it, or its word is no requirement. `listed.name` is then that word."""

    @property
    def label(self) -> str:
        return name_of(self.listed)


def name_of(listed: Listed) -> str:
    """Return the package's name, or else that of its folder or repository."""
    if listed.name:
        return listed.name
    address = listed.source.partition("#")[0].partition("/archive/")[0]
    host, _, path = address.rpartition("://")[2].partition("/")
    return canonicalize_name(repository_name(path.partition("@")[0] or host))


def proposals(project: Path, commands: Sequence[Command], has_install_file: bool) -> list[Proposal]:
    """Return the install steps first, and each kind in the order of the texts."""
    found: list[Proposal] = []
    scripts: set[Path | None] = set()
    has_steps = has_install_file
    standing: dict[Path, dict[str, str]] = {}
    for command in commands:
        if command.is_for_other_platform:
            continue
        variables = standing.setdefault(command.file, {})
        variables.update(_addresses_set_by(command.words))
        of_command = list(_of_command(replace(command, variables={**variables, **command.variables})))
        if command.is_install_step and command.words[0] in ("sh", "bash", "source", "."):
            scripts.update(map(command.path, command.words[1:2]))
        elif command.is_install_step:
            scripts.add(command.path(command.words[0]))
        if of_command and not has_steps and not texts.is_prose(command.file):
            scripts.add(command.file)  # Nothing else says what to install.
        is_unconditional = not command.headings and not command.is_optional
        is_step = command.is_install_step or (command.file in scripts and is_unconditional)
        has_steps = has_steps or (is_step and bool(of_command))
        for proposal in of_command:
            found.append(replace(proposal, is_step=is_step and not proposal.is_in_file))
    found += sorted(_mentions(project), key=lambda proposal: not proposal.listed.specifier)
    return sorted(found, key=lambda proposal: not proposal.is_step)


def of_other_files(project: Path, files: Sequence[Path]) -> Iterator[Proposal]:
    """Yield the lines of install files that were not chosen. Well-known packages need none, nor their pins."""
    for file in files:
        for proposal in _of_file(file, project, {}):
            if not import_names.same_import(proposal.listed.name):
                yield proposal


def arguments(words: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Split the words after `install` into the packages and the options with their values."""
    packages, options = [], []
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("-"):
            packages.append(word)
        elif word.startswith("--") and "=" in word:
            option, _, value = word.partition("=")
            options.append((option, value))
        elif not _SWITCH.fullmatch(word):
            is_joined = len(word) > 2 and word[1] != "-"
            options.append((word[:2], word[2:]) if is_joined else (word, next(remaining, "")))
    return packages, options


def _addresses_set_by(words: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield the addresses that a command sets for the commands after it."""
    if words[:3] == ("pip", "config", "set") and words[4:]:
        yield _ADDRESS_OPTIONS.get("--" + words[-2].rpartition(".")[2], ""), words[-1]
    elif words[0] == "export":
        for word in words[1:]:
            name, _, value = word.partition("=")
            yield name, value


def _of_command(command: Command) -> Iterator[Proposal]:
    words = command.words
    if words[0] in ("pip", "mim") and "install" in words[1:3]:
        yield from _of_pip(command, words[words.index("install") + 1 :])
    elif words[0] in _CONDAS and words[1:2] in (("install",), ("create",)):
        yield from _of_conda(command)
    elif words[0] == "python" and words[1:] and words[1].endswith("setup.py"):
        if {"install", "develop"}.intersection(words) and command.locate(words[1]):
            yield from _of_pip(command, [words[1].removesuffix("setup.py") or "."], are_folders=True)
    elif len(words) == 1 and not command.is_inline and "`pip install`" in command.lead:
        yield from _of_pip(command, words)  # "Install these with `pip install`:", and then a list.


def _of_pip(command: Command, words: Sequence[str], are_folders: bool = False) -> Iterator[Proposal]:
    packages, options = arguments(words)
    addresses = _addresses([*options, *command.variables.items()])
    for option, value in options:
        if option in ("-r", "--requirement") and (file := command.path(value)):
            yield from _of_file(file, command.project, addresses)
    # name @ URL, written without quotes.
    for word in re.sub("\n@\n", " @ ", "\n".join(packages)).splitlines():
        is_folder = are_folders or f"-e {word}" in " ".join(words)
        try:
            listed = _requirement(word, command, is_folder)
        except InputError:
            listed = None
        if listed is None:
            yield Proposal(Listed(command.place, word), is_unusable=True)
            continue
        file_name = listed.source.partition("#")[0].rpartition("/")[2]
        if file_name.endswith(".whl"):
            listed = replace(listed, name=canonicalize_name(file_name.partition("-")[0]))
            # Such a wheel is often for one Python and one torch.
            if import_names.same_import(listed.name):
                listed = replace(listed, source="")
        yield Proposal(listed, addresses=addresses)


def _of_file(file: Path, project: Path, addresses: dict[str, str]) -> Iterator[Proposal]:
    """Yield the lines of a requirements file. The project's install files are read before, and win."""
    listing = Listing()
    with contextlib.suppress(InputError):
        read_install_files([file], listing, project)
    addresses = {**addresses, **_addresses(arguments(listing.pip_options)[1])}
    for listed in listing.requirements:
        if not listed.path:
            yield Proposal(listed, addresses=addresses, is_in_file=True)


def _addresses(options: Sequence[tuple[str, str]]) -> dict[str, str]:
    addresses = {}
    for name, value in options:
        if name in _ADDRESS_OPTIONS or name in _ADDRESS_OPTIONS.values():
            addresses[_ADDRESS_OPTIONS.get(name, name)] = value
    return addresses


def _requirement(word: str, command: Command, is_folder: bool) -> Listed | None:
    """Return what one word asks for. A folder must be the project's, or in a repository that the text clones."""
    path, extras = split_extras(word)
    is_path = is_folder or "/" in path or path.startswith(".") or path.endswith((".whl", ".gz", ".zip"))
    if is_path and not is_url(word):
        folder = command.locate(path)
        if isinstance(folder, Path) and os.path.isdir(folder):
            is_editable = not {"-e", "--editable", "develop"}.isdisjoint(command.words)
            name = distribution_in(folder)
            return Listed(command.place, name, source=str(folder), extras=extras, editable=is_editable)
        if not isinstance(folder, Clone) or path.endswith((".whl", ".gz", ".zip")):
            return None
        word = f"git+{folder.url}"
        if folder.ref:
            word += f"@{folder.ref}"
        if folder.subdirectory:
            word += f"#subdirectory={folder.subdirectory}"
    if _PLACEHOLDER.search(word):
        return None
    # Those addresses need a key, or no longer work.
    listed = parse_requirement(
        _SSH_OF_PUBLIC_HOST.sub(r"https://\1/", word), command.place, [command.project]
    )
    if listed.path or "file:" in listed.source:
        return None
    return replace(listed, extras=listed.extras or extras)


def _of_conda(command: Command) -> Iterator[Proposal]:
    """Yield its packages. Only those that are known on the index are ever looked up there."""
    listing = Listing()
    for word in arguments(command.words[2:])[0]:
        with contextlib.suppress(InputError):
            add_spec(listing, word, command.place)
    for spec in listing.conda:
        name = names.on_index(spec.name)
        if name:
            specifier = "" if "opencv" in name else spec.specifier
            yield Proposal(Listed(spec.place, name, specifier))
        elif not (names.is_toolchain(spec.name) or names.is_base(spec.name)):
            yield Proposal(Listed(spec.place, spec.name), is_unusable=True)


def _mentions(project: Path) -> Iterator[Proposal]:
    """Yield the well-known packages that the prose of the install instructions names, or any sentence pins."""
    for file in filter(texts.is_prose, texts.texts(project)):
        for line in texts.lines_of(file):
            context = (*line.context, line.text)
            if line.is_inline or " install " in line.text or is_for_other_platform(context):
                continue
            is_about_installing = texts.is_about_installing(file, line.context[:-1])
            for word in _NAMED_IN_PROSE.finditer(line.text):
                name, specifier = canonicalize_name(word["name"]), ""
                if word["pin"]:
                    specifier = f"=={word['pin']}"
                elif word["series"] and is_about_installing:
                    specifier = f"=={word['series']}.*"
                is_set_off = word.start() == 0 or line.text[word.start() - 1] in "`["
                if (specifier or (is_set_off and is_about_installing)) and import_names.same_import(name):
                    yield Proposal(Listed(f"{shown(file)}:{line.number}", name, specifier), is_mention=True)
