"""Telling whether somebody else's wheel works in this env and on these GPUs. Nothing in it is run."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from orchestrator.env import HOST, Env
from orchestrator.gpus import listed, runs_on
from orchestrator.model.facts import EnvFacts, Gpu, Machine, Torch
from orchestrator.payload.base import fatbin, pre_releases, wheels
from orchestrator.planning import compatibility
from orchestrator.planning.compatibility import release, short
from orchestrator.planning.requirements import accepts, allows_python, applicable
from orchestrator.resolving.prebuilt import binaries
from orchestrator.resolving.prebuilt.binaries import Linkage

# The GLIBCXX version of the first libstdc++ with each recent CXXABI version.
_CXXABI = {"1.3.10": "3.4.22", "1.3.11": "3.4.23", "1.3.12": "3.4.26", "1.3.13": "3.4.29", "1.3.14": "3.4.31"}
_NEWER_CXXABI = "3.4.33"
_TORCH_CXX_SYMBOL = re.compile(r"_Z[A-Z]*(3c10|2at|5torch|6caffe2)")
_TORCH_C_SYMBOL = re.compile(r"aoti_torch_|torch_|THP")
# As in pt28cu128, cu12torch2.8cxx11abiTRUE, cu.12.8.torch.2.8 and torch280cu128.
_TORCH_LABELS = (r"pt(\d)(\d+)", r"torch\.?(\d+)\.(\d+)", r"torch(\d)(\d+)\d")


class UnfitError(Exception):
    """The wheel must not be used. `reason` is a sentence without its subject."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
        self.reason = reason


class Inspected(NamedTuple):
    libraries: list[str]
    """The wheel's own, unlike those that it brings along."""
    archs: list[int]
    uses_torch: bool


@dataclass(frozen=True)
class Inspector:
    """Holds wheels against one release, one env and its GPUs."""

    name: str
    version: str
    env: EnvFacts
    machine: Machine
    gpus: Sequence[Gpu]
    must_hold_gpu_code: bool

    def is_candidate(self, file_name: str) -> bool:
        """Return whether the name is that of the release, for this Python and CPU."""
        try:
            name, version, _, its_tags = parse_wheel_filename(file_name)
        except ValueError:
            return False
        python = release(self.env.version)[:2]
        abi = "cp" + self.env.abi.split("-")[1]
        usable = {*tags.cpython_tags(python, [abi], ["any"]), *tags.compatible_tags(python, None, ["any"])}
        return self._is_the_release(name, version.public) and any(
            tags.Tag(tag.interpreter, tag.abi, "any") in usable
            and re.fullmatch(rf"(many)?linux\w*_{self.machine.cpu}", tag.platform)
            for tag in its_tags
        )

    def _is_the_release(self, name: str, version: str) -> bool:
        is_the_version = accepts(Requirement(f"{self.name}=={self.version}"), version)
        return canonicalize_name(name) == self.name and is_the_version

    def refuse_by_name(self, file_name: str) -> bool:
        """Raise if the name rules the wheel out, which saves a download. Returns whether it names a torch."""
        return self._refuse_by_label(file_name.split("-")[1])

    def _refuse_by_label(self, version: str) -> bool:
        label, torch = version.lower().partition("+")[2], self.env.torch
        named = next(filter(None, (re.search(pattern, label) for pattern in _TORCH_LABELS)), None)
        if named is None:
            return False
        if torch is None or short(torch.version) != f"{named[1]}.{named[2]}":
            has = f"torch {torch.version}" if torch else "none"
            raise UnfitError(
                "torch-abi-mismatch", f"is for torch {named[1]}.{named[2]}, and the env has {has}"
            )
        if cuda := re.search(r"cu\.?(\d\d)", label):
            _refuse_other_cuda(cuda[1], torch)
        abi = re.search("cxx11abi(true|false)", label)
        if abi and (abi[1] == "true") != has_cxx11_abi(self.env, torch):
            raise UnfitError("torch-abi-mismatch", "is for a torch with the other C++ ABI")
        return True

    def inspect(self, wheel: Path, folder: Path, is_listed_for_torch: bool) -> Inspected:
        """Unpack the wheel in `folder`, and raise UnfitError unless it is right.

        `is_listed_for_torch` says that its index offers it for the env's torch.
        """
        claims = [is_listed_for_torch, self.refuse_by_name(wheel.name), self._refuse_by_metadata(wheel)]
        wheels.extract(wheel, folder)
        try:
            found = [
                binaries.read_binary(path) for path in wheels.files_below(folder) if binaries.is_binary(path)
            ]
            self._refuse_other_system(found)
            uses_torch = self._refuse_other_torch(found, names_its_torch=any(claims))
        except ELFError as error:
            raise UnfitError("wheel-invalid", f"holds a damaged binary: {error}") from None
        self._refuse_missing_libraries(found, folder, uses_torch)
        own = [
            each.path for each in found if ".so" in each.path.suffixes and each.path.parent.suffix != ".libs"
        ]
        held = {arch for path in own for arch in fatbin.architectures(path)}
        self._refuse_other_gpus(held)
        return Inspected([str(path.relative_to(folder)) for path in own], sorted(held), uses_torch)

    def _refuse_by_metadata(self, wheel: Path) -> bool:
        """Returns whether the metadata ties the wheel to one release of torch."""
        fields, env = wheels.metadata(wheel), self.env
        if not self._is_the_release(fields["Name"], fields["Version"]):
            raise UnfitError("wheel-invalid", f"holds {fields['Name']} {fields['Version']}")
        if not allows_python(fields.get("Requires-Python", ""), env.version):
            raise UnfitError("mixed-pythons", f"requires Python {fields['Requires-Python']}")
        names_its_torch = self._refuse_by_label(fields["Version"])
        for requirement in applicable(fields.get_all("Requires-Dist", []), env.version):
            if env.torch and canonicalize_name(requirement.name) == "torch":
                if not accepts(requirement, env.torch.version):
                    reason = f"requires {requirement}, and the env has torch {env.torch.version}"
                    raise UnfitError("torch-abi-mismatch", reason)
                major, minor = release(env.torch.version)[:2]
                older = f"{major}.{minor - 1}.0" if minor else f"{major - 1}.13.0"
                if not (accepts(requirement, older) or accepts(requirement, f"{major}.{minor + 1}.0")):
                    names_its_torch = True
        return names_its_torch

    def _refuse_other_system(self, found: list[Linkage]) -> None:
        if other := {each.cpu for each in found} - {self.machine.cpu}:
            raise UnfitError("wheel-invalid", f"is for {min(other)}, and this machine is {self.machine.cpu}")
        needed = [version for each in found for version in each.versions]
        glibc = _newest("GLIBC", needed)
        if release(glibc) > release(self.machine.glibc):
            raise UnfitError(
                "glibc-too-old", f"needs glibc {glibc}, and this machine has {self.machine.glibc}"
            )
        libstdcxx, cxxabi = _newest("GLIBCXX", needed), _newest("CXXABI", needed)
        if release(cxxabi) >= (1, 3, 10):
            libstdcxx = max(libstdcxx, _CXXABI.get(cxxabi, _NEWER_CXXABI), key=release)
        if release(libstdcxx) > release(self.env.libstdcxx):
            reason = f"needs a libstdc++ with GLIBCXX_{libstdcxx}, and the env's has {self.env.libstdcxx}"
            raise UnfitError("libstdcxx-too-old", reason)

    def _refuse_other_torch(self, found: list[Linkage], names_its_torch: bool) -> bool:
        """Returns whether the binaries use torch."""
        undefined = {symbol for each in found for symbol in each.undefined}
        of_torch = {
            name for name in undefined if _TORCH_CXX_SYMBOL.match(name) or _TORCH_C_SYMBOL.match(name)
        }
        of_torch = binaries.not_defined_in(HOST, [each.path for each in found], of_torch)
        torch = self.env.torch
        if not of_torch:
            return False
        if torch is None:
            raise UnfitError("torch-missing", "needs torch, which the env lacks")
        env = Env.of(self.env)
        libraries = [*env.glob(torch.folder, "lib/libc10*.so"), *env.glob(torch.folder, "lib/libtorch*.so")]
        if missing := binaries.not_defined_in(env, libraries, of_torch):
            reason = f"was built for another torch or C++ ABI: torch {torch.version} lacks {min(missing)}"
            raise UnfitError("torch-abi-mismatch", reason)
        # Two releases can have the same C++ symbols and lay their objects out differently. The C ones are stable.
        if any(map(_TORCH_CXX_SYMBOL.match, of_torch)):
            if self.env.image and pre_releases.release_of(torch.version):
                reason = f"is not for the image's own build of torch, {torch.version}"
                raise UnfitError("torch-abi-mismatch", reason)
            if not names_its_torch:
                raise UnfitError("torch-abi-mismatch", "does not say which torch it was built for")
        return True

    def _refuse_missing_libraries(self, found: list[Linkage], folder: Path, uses_torch: bool) -> None:
        env = self.env
        folders = [Path(env.prefix, "lib")]
        if env.torch and uses_torch:
            torch = Path(env.torch.folder)
            folders += [torch / "lib", *Env.of(env).glob(torch.parent, "nvidia/*/lib")]
        present = {
            "libcuda.so.1",
            *binaries.system_libraries(Env.of(env)),
            *(each.path.name for each in found),
        }
        for binary in found:
            origin = str(Path(env.site_packages, binary.path.parent.relative_to(folder)))
            own = [
                os.path.normpath(Template(each).safe_substitute(ORIGIN=origin)) for each in binary.search_path
            ]
            for name in binary.libraries:
                if runtime := re.match(r"libcudart[\w-]*\.so\.(\d+)", name):
                    self._refuse_other_runtime(runtime[1], uses_torch)
                if name not in present and not any(
                    Env.of(env).exists(f"{each}/{name}") for each in [*own, *folders]
                ):
                    raise UnfitError("dependency-missing", f"needs {name}, which the env lacks")

    def _refuse_other_runtime(self, cuda: str, uses_torch: bool) -> None:
        if self.env.torch and uses_torch:
            _refuse_other_cuda(cuda, self.env.torch)
        for gpu in self.gpus:
            if not compatibility.driver_runs(gpu.driver, cuda):
                raise UnfitError(
                    "driver-too-old", f"is for CUDA {cuda}, which driver {gpu.driver} cannot run"
                )

    def _refuse_other_gpus(self, held: set[int]) -> None:
        if self.must_hold_gpu_code and not held:
            raise UnfitError("built-without-cuda", "holds no GPU machine code")
        lacking = [gpu for gpu in self.gpus if not any(runs_on(arch, gpu.arch) for arch in held)]
        if held and lacking:
            reason = f"has code for {listed(held)}, and none for {', '.join(map(str, lacking))}"
            raise UnfitError("built-for-other-gpu", reason)


def has_cxx11_abi(env: EnvFacts, torch: Torch) -> bool:
    return b"__cxx11" in Env.of(env).read(f"{torch.folder}/lib/libc10.so")


def _refuse_other_cuda(major: str, torch: Torch) -> None:
    if int(major) != release(torch.cuda or "0")[0]:
        raise UnfitError("torch-cuda-mismatch", f"is for CUDA {major}, and torch has CUDA {torch.cuda}")


def _newest(prefix: str, versions: list[str]) -> str:
    numbers = [each.partition("_")[2] for each in versions if re.fullmatch(rf"{prefix}_[\d.]+", each)]
    return max(numbers, key=release, default="0")
