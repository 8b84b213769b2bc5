"""Which of a project's install files are for this machine: its texts say so, or the files themselves."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.projects import texts
from orchestrator.projects.commands import Command, common_commands
from orchestrator.projects.proposals import arguments
from orchestrator.projects.requirements import read_text

_OTHER_PLATFORM_IN_NAME = re.compile(
    r"(?<![a-z])(win|windows|mac|macos|osx|darwin|mps|rocm|amd(?!64)|cpu|colab)(?![a-z])"
)
_EXPORTED_ELSEWHERE = re.compile(
    r"(?m)^(prefix: *([A-Za-z]:\\|/Users/)|# platform: (win|osx)|[ -]*(vs20\d\d_runtime|vc14_runtime|ucrt|libcxx)=)"
)
_ALTERNATIVE = re.compile(r"\b(or|alternativ\w+|instead|otherwise|option|if|for)\b", re.IGNORECASE)
_FOR_DEVELOPERS = re.compile(
    r"(?<![a-z])(dev|develop|docs?|tests?|testing|lint|ci|optional|extras?)(?![a-z])"
)
_FILES_OF_TOOLS = {
    ("poetry", "install"): "pyproject.toml",
    ("pdm", "install"): "pyproject.toml",
    ("uv", "sync"): "pyproject.toml",
    ("pixi", "install"): "pixi.toml",
    ("pixi", "shell"): "pixi.toml",
}


def narrowed(project: Path, candidates: list[Path]) -> list[Path]:
    """Return the one file that the project means, or else those among which only the user can choose."""
    suiting = list(filter(_is_for_this_platform, candidates)) or candidates
    if len(suiting) == 1:
        return suiting
    installed = list(_installed(project))
    for command, file in installed:
        is_offered = file in suiting or (file not in candidates and file.suffix != ".toml")
        if is_offered and command.is_install_step:
            return [file]
    for _, file in installed:
        if file in suiting:
            return [file]
    return _mentioned(project, suiting) or suiting


def installed_with(project: Path, chosen: Path) -> list[Path]:
    """Return the other files that the same instructions install, as further steps and not in its place."""
    steps = [(command, file) for command, file in _installed(project) if command.is_install_step]
    own = next((command for command, file in steps if file == chosen), None)
    others: list[Path] = []
    for command, file in steps:
        if own is None or file == chosen or (command.file, command.headings) != (own.file, own.headings):
            continue
        remarks = set(command.context) ^ set(own.context)
        is_variant = _without_numbers(file) in map(_without_numbers, [chosen, *others])
        is_alternative = is_variant or command.is_inline or any(map(_ALTERNATIVE.search, remarks))
        if command.words[0] == "pip" and not is_alternative and not is_for_developers(file.stem):
            others.append(file)
    return others


def _without_numbers(file: Path) -> str:
    return re.sub(r"\d", "", str(file))


def is_for_developers(name: str) -> bool:
    return bool(_FOR_DEVELOPERS.search(name.lower()))


def _is_for_this_platform(file: Path) -> bool:
    if _OTHER_PLATFORM_IN_NAME.search(file.stem.lower()):
        return False
    with contextlib.suppress(InputError):  # Reported if that file is chosen.
        return not _EXPORTED_ELSEWHERE.search(read_text(file))
    return True


def _installed(project: Path) -> Iterator[tuple[Command, Path]]:
    """Yield the project's files that its commands install."""
    for command in common_commands(project):
        for name in _files_named(command.words):
            file = command.path(name)
            if file and file.is_file() and _is_for_this_platform(file):
                yield command, file


def _files_named(words: tuple[str, ...]) -> list[str]:
    options = arguments(words[1:])[1]
    if words[0] == "pip" and "install" in words:
        return [value for option, value in options if option in ("-r", "--requirement")]
    if words[0] in ("conda", "mamba", "micromamba") and {"create", "update", "install"}.intersection(words):
        named = [value for option, value in options if option in ("-f", "--file")]
        return named or (["environment.yml"] if words[1] == "env" else [])
    return [name for start, name in _FILES_OF_TOOLS.items() if words[:2] == start]


def _mentioned(project: Path, files: list[Path]) -> list[Path]:
    """Return the files whose names the README, the guides or setup.py have."""
    lines = []
    for text in [*filter(texts.is_prose, texts.texts(project)), project / "setup.py"]:
        lines += [line.text for line in texts.lines_of(text)]
    words = set(re.findall(r"[\w.-]*\w", "\n".join(lines)))
    return [file for file in files if file.name in words]
