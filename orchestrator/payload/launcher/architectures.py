"""Replacing the GPU architectures of an nvcc command with those of the plan."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from typing import Iterable, NamedTuple

from ..records.settings import Settings
from . import flags

PART_VARIABLE = "HPCBUILD_PART"
_OPTIONS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code")
_OPTION_FILES = ("-optf", "--options-file")
_FOR_ANOTHER_TOOL = re.compile(r"-X\w+|--[\w-]+-options")
_NAME = re.compile(r"(?:sm|compute|lto)_(\d+)([af]?)")
# nvcc makes each of these for a single architecture.
_SINGLE_OUTPUTS = {"-ptx", "--ptx", "-cubin", "--cubin", "-optix-ir", "--optix-ir", "-E", "--preprocess"}
_LINK_TIME_OPTIMIZATION = {"-dlto", "--dlink-time-opt"}


class Target(NamedTuple):
    number: int
    suffix: str = ""
    """`a` for the features of this GPU alone, `f` for those of its family."""
    ptx: bool = False

    @classmethod
    def parse(cls, text: str) -> Target:
        """Return the target written like 86, 90a or 86+PTX."""
        name, plus, _ = text.partition("+")
        number = name.rstrip("af")
        return cls(int(number), name[len(number) :], bool(plus))

    @property
    def name(self) -> str:
        return f"{self.number}{self.suffix}"


def planned(settings: Settings) -> list[Target]:
    """Return the plan's targets, or only its own in a part that builds one architecture."""
    targets = [Target.parse(text) for text in settings.targets]
    part = os.environ.get(PART_VARIABLE)
    own = [target for target in targets if part == f"sm_{target.number}"]
    return own or targets


def listed(targets: Iterable[Target]) -> str:
    return ", ".join(f"sm_{target.name}" for target in sorted(targets))


def options_for(targets: Iterable[Target], code: str = "sm") -> list[str]:
    options = []
    for target in targets:
        options.append(f"-gencode=arch=compute_{target.name},code={code}_{target.name}")
        if target.ptx:
            options.append(f"-gencode=arch=compute_{target.name},code=compute_{target.name}")
    return options


class Command:
    """An nvcc command, split into the architectures that it names and all the rest."""

    def __init__(self, nvcc: str, arguments: list[str]) -> None:
        self._nvcc = nvcc
        self._rest, values = _split(_with_option_files_read(arguments))
        text = " ".join(values)
        self._holds_lto_code = "lto_" in text
        self.named = sorted({Target(int(number), suffix) for number, suffix in _NAME.findall(text)})

    def arguments(self, targets: list[Target]) -> list[str]:
        """Return the command's arguments, with `targets` as its only architectures."""
        if not _SINGLE_OUTPUTS.isdisjoint(self._rest):
            return [*self._rest, f"-arch=sm_{targets[0].name}"]
        wants_lto = self._holds_lto_code or not _LINK_TIME_OPTIMIZATION.isdisjoint(self._rest)
        if wants_lto and flags.compiled_source(self._rest):
            # When it compiles, nvcc refuses -dlto beside -gencode.
            rest = [word for word in self._rest if word not in _LINK_TIME_OPTIMIZATION]
            return [*rest, *options_for(targets, "lto"), *options_for(targets)]
        return [*self._rest, *options_for(targets)]

    def targets(self, wanted: list[Target]) -> list[Target]:
        """Return what to compile for: `wanted`, unless the command is tied to its own architectures."""
        with_suffixes = [self._with_needed_suffix(target) for target in wanted]
        if not _SINGLE_OUTPUTS.isdisjoint(self._rest):
            # A build that makes one such file for each architecture goes by their names.
            return self._supported(self.named) or with_suffixes
        if self.named and all(target.suffix for target in self.named):
            # For any other GPU, such a file often compiles to kernels with empty bodies.
            served = [target for target in with_suffixes if self._suffixes_for(target)]
            return served or self._supported(self.named) or with_suffixes
        return with_suffixes

    def without_older(self, targets: list[Target]) -> list[Target]:
        """Return what to try if `targets` fail: nothing older than the oldest that the command names."""
        if not self.named or min(targets).number >= self.named[0].number:
            return []
        newer = [target for target in targets if target.number >= self.named[0].number]
        return newer or self._supported(self.named[:1])

    def _suffixes_for(self, target: Target) -> set[str]:
        """Return the suffixes of the named architectures whose code runs on the target's GPU."""
        suffixes = set()
        for named in self.named:
            is_of_family = named.number // 10 == target.number // 10 and named.number <= target.number
            if named.number == target.number or (named.suffix == "f" and is_of_family):
                suffixes.add(named.suffix)
        return suffixes

    def _with_needed_suffix(self, target: Target) -> Target:
        suffixes = {target.suffix, *self._suffixes_for(target)}
        for suffix in ("a", "f"):  # The first has all the features of the second.
            if suffix in suffixes:
                return target._replace(suffix=suffix)
        return target

    def _supported(self, targets: list[Target]) -> list[Target]:
        if not targets:
            return []
        said = subprocess.run([self._nvcc, "--help"], capture_output=True).stdout.decode(errors="replace")
        return [target for target in targets if f"'sm_{target.name}'" in said]


def drop_from_variables() -> None:
    """Remove architectures from the variables through which nvcc takes more options."""
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        rest, values = _split(os.environ.get(name, "").split())
        if values:
            os.environ[name] = " ".join(rest)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the arguments that name no architecture, and the values of the options that do."""
    rest, values = [], []
    words = iter(arguments)
    for word in words:
        option = re.split("[= ]", word)[0]
        if _FOR_ANOTHER_TOOL.fullmatch(word):
            rest += [word, next(words, "")]
        elif word in _OPTIONS:
            values.append(next(words, ""))
        elif option in _OPTIONS:
            values.append(word[len(option) + 1 :])
        else:
            rest.append(word)
    return rest, values


def _with_option_files_read(arguments: list[str]) -> list[str]:
    """Put the contents of each options file that names architectures in its place."""
    expanded = []
    words = iter(arguments)
    for word in words:
        option, equals, path = word.partition("=")
        if option not in _OPTION_FILES:
            expanded.append(word)
            continue
        if not equals:
            path = next(words, "")
        try:
            with open(path) as stream:
                inner = shlex.split(stream.read())
        except (OSError, ValueError):
            inner = []
        expanded += inner if _split(inner)[1] else [option, path]
    return expanded
