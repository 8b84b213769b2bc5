"""Replacing the GPU architectures of an nvcc command with those of the plan."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Iterable, NamedTuple

from ..records.settings import Settings
from .command import CompilerCommand

PART_VARIABLE = "HPCBUILD_PART"
_OPTIONS = ("-gencode", "-arch", "-code")
_NAME = re.compile(r"(?:sm|compute|lto)_(\d+)([af]?)")
# nvcc makes each of these for a single architecture.
_SINGLE_OUTPUTS = ("-ptx", "-cubin", "-optix-ir", "-E")


class GpuTarget(NamedTuple):
    number: int
    suffix: str = ""
    """`a` for the features of this GPU alone, `f` for those of its family."""
    ptx: bool = False
    virtual: int = 0
    """The older architecture that the source is compiled as, if not its own. `__CUDA_ARCH__` follows it."""

    @classmethod
    def parse(cls, text: str) -> GpuTarget:
        """Return the target written like 86, 90a or 86+PTX."""
        name, plus, _ = text.partition("+")
        number = name.rstrip("af")
        return cls(int(number), name[len(number) :], bool(plus))

    @property
    def name(self) -> str:
        return f"{self.number}{self.suffix}"


def planned(settings: Settings) -> list[GpuTarget]:
    """Return the plan's targets, or only its own in a part that builds one architecture."""
    targets = [GpuTarget.parse(text) for text in settings.targets]
    part = os.environ.get(PART_VARIABLE)
    own = [target for target in targets if part == f"sm_{target.number}"]
    return own or targets


def listed(targets: Iterable[GpuTarget]) -> str:
    return ", ".join(f"sm_{target.name}" for target in sorted(targets))


def options_for(targets: Iterable[GpuTarget]) -> list[str]:
    options = []
    for target in targets:
        virtual = f"compute_{target.virtual or target.name}"
        options.append(f"-gencode=arch={virtual},code=sm_{target.name}")
        if target.ptx:
            options.append(f"-gencode=arch={virtual},code={virtual}")
    return options


class CommandArchitectures:
    """The architectures that an nvcc command names, and those that it should get."""

    def __init__(self, command: CompilerCommand) -> None:
        self._rest = command.without(*_OPTIONS)
        text = " ".join(command.values(*_OPTIONS))
        self._holds_lto_code = "lto_" in text
        self.named = sorted({GpuTarget(int(number), suffix) for number, suffix in _NAME.findall(text)})
        self.virtual: set[int] = set()
        """The numbers that `__CUDA_ARCH__` would stand for."""
        self._ptx: list[str] = []
        pairs = [value.partition("code=")[::2] for value in command.values("-gencode")]
        for arch in command.values("-arch"):
            # With no -code, nvcc keeps PTX unless it is to look at this machine's GPU.
            implied = "" if arch == "native" else f"compute_{arch.rpartition('_')[2]}"
            pairs.append((arch, " ".join(command.values("-code")) or implied))
        for arch, code in pairs:
            self.virtual.update(int(number) for number, _ in _NAME.findall(arch))
            self._ptx += re.findall(r"compute_(\d*)", code)

    def command_for(self, targets: list[GpuTarget]) -> CompilerCommand:
        """Return the command, with `targets` as its only architectures."""
        rest, targets = self._rest, self._with_ptx(targets)
        if rest.has(*_SINGLE_OUTPUTS):
            return rest.adding(f"-arch=sm_{targets[0].virtual or targets[0].name}")
        if rest.source and (self._holds_lto_code or rest.has("-dlto")):
            # When it compiles, nvcc refuses -dlto beside -gencode.
            rest = rest.without("-dlto")
            for name in dict.fromkeys(target.virtual or target.name for target in targets):
                rest = rest.adding(f"-gencode=arch=compute_{name},code=lto_{name}")
        return rest.adding(*options_for(targets))

    def targets(self, wanted: list[GpuTarget]) -> list[GpuTarget]:
        """Return what to compile for: `wanted`, unless the command is tied to its own architectures."""
        with_suffixes = [self._with_needed_suffix(target) for target in wanted]
        if self._rest.has(*_SINGLE_OUTPUTS):
            # A build that makes one such file for each architecture goes by their names.
            return self.supported(self.named) or with_suffixes
        if self.named and all(target.suffix for target in self.named):
            # For any other GPU, such a file often compiles to kernels with empty bodies.
            served = [target for target in with_suffixes if self._suffixes_for(target)]
            return served or self.supported(self.named) or with_suffixes
        return with_suffixes

    def _with_ptx(self, targets: list[GpuTarget]) -> list[GpuTarget]:
        """Keep the PTX that the command asks for: that of the newest target serves the GPUs to come."""
        if not self._ptx:
            return targets
        numbers = {*self._ptx, str(max(targets).number)}
        return [target._replace(ptx=target.ptx or str(target.number) in numbers) for target in targets]

    def without_older(self, targets: list[GpuTarget]) -> list[GpuTarget]:
        """Return what to try if `targets` fail: nothing older than the oldest that the command names."""
        if not self.named or min(targets).number >= self.named[0].number:
            return []
        newer = [target for target in targets if target.number >= self.named[0].number]
        return newer or self.supported(self.named[:1])

    def _suffixes_for(self, target: GpuTarget) -> set[str]:
        """Return the suffixes of the named architectures whose code runs on the target's GPU."""
        suffixes = set()
        for named in self.named:
            is_of_family = named.number // 10 == target.number // 10 and named.number <= target.number
            if named.number == target.number or (named.suffix == "f" and is_of_family):
                suffixes.add(named.suffix)
        return suffixes

    def _with_needed_suffix(self, target: GpuTarget) -> GpuTarget:
        suffixes = {target.suffix, *self._suffixes_for(target)}
        for suffix in ("a", "f"):  # The first has all the features of the second.
            if suffix in suffixes:
                return target._replace(suffix=suffix)
        return target

    def supported(self, targets: list[GpuTarget]) -> list[GpuTarget]:
        """Return those that this nvcc knows."""
        if not targets:
            return []
        said = os.fsdecode(subprocess.run([self._rest.program, "--help"], capture_output=True).stdout)
        return [target for target in targets if f"'sm_{target.name}'" in said]


def with_one_architecture(command: CompilerCommand, target: GpuTarget | None = None) -> CompilerCommand:
    """Return the command for `target` alone, or else for the first that it names. nvcc's `-E` takes no more."""
    targets = [target] if target else CommandArchitectures(command).named
    if not command.is_nvcc or not targets:
        return command
    return command.without(*_OPTIONS, "-dlto").adding(f"-arch=sm_{targets[0].name}")


def taking_from_variables(command: CompilerCommand) -> CompilerCommand:
    """Move architectures into the command, out of the variables through which nvcc takes more options."""
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        more = CompilerCommand.parse("nvcc", ["nvcc", *os.environ.get(name, "").split()])
        if more.has(*_OPTIONS):
            os.environ[name] = " ".join(more.without(*_OPTIONS).words)
            named = [argument for argument in more.arguments if argument.name in _OPTIONS]
            command = command.with_arguments([*command.arguments, *named])
    return command


def parallel_passes(command: CompilerCommand, planned: int = 0) -> int:
    """How many architectures nvcc could compile at once; 1 if the package has set that itself."""
    if command.has("-t"):
        return 1
    return max(1, planned or len(CommandArchitectures(command).named))
