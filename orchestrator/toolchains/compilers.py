"""A CUDA toolkit and GCC of hpcbuild's own, for when the site has none that suits."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.site import Network
from orchestrator.env import HOST, Env
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.home import Home
from orchestrator.model.facts import Compiler, Toolkit
from orchestrator.planning import compatibility
from orchestrator.planning.toolchain import expected_toolkit
from orchestrator.probe.tools import probe_compiler, probe_toolkit
from orchestrator.toolchains.conda import create_prefix
from orchestrator.toolchains.pip import OWN_PIP, run_pip
from orchestrator.toolchains.provision import is_provided, provide, tool_folder

_CPU = os.uname().machine
_CONDA_PLATFORM = "linux-64" if _CPU == "x86_64" else f"linux-{_CPU}"
# Rough MiB on disk, and the conda package's name. NVIDIA's wheels go by the library's own.
_LIBRARIES = {
    "nvml": (1, "cuda-nvml-dev"),
    "nvrtc": (220, "cuda-nvrtc-dev"),
    "curand": (150, "libcurand-dev"),
    "cufft": (300, "libcufft-dev"),
    "cublas": (800, "libcublas-dev"),
    "cusparse": (400, "libcusparse-dev"),
    "cusolver": (400, "libcusolver-dev"),
}


@dataclass(frozen=True)
class OwnToolkit:
    home: Home
    cuda: str
    libraries: Sequence[str]
    env: Env = HOST
    """Where it will run."""

    @property
    def _extras(self) -> list[str]:
        return sorted(set(self.libraries) & set(_LIBRARIES))

    @property
    def _from_wheels(self) -> bool:
        return compatibility.release(self.cuda) >= (13,)

    @property
    def _from_nvidias_channel(self) -> bool:
        return compatibility.release(self.cuda) < (12,)

    @property
    def folder(self) -> Path:
        return tool_folder(self.home, "-".join(["cuda", self.cuda, *self._extras, _CPU]))

    @property
    def _nvcc(self) -> Path:
        major = compatibility.release(self.cuda)[0]
        return self.folder / (f"nvidia/cu{major}/bin/nvcc" if self._from_wheels else "bin/nvcc")

    @property
    def announcement(self) -> str:
        size = 300 + sum(_LIBRARIES[name][0] for name in self._extras)
        origin = "conda-forge"
        if self._from_wheels:
            origin = "NVIDIA's wheels"
        elif self._from_nvidias_channel:
            # There the packages with the headers also hold the static libraries.
            size = 300 + 3 * (size - 300)
            origin = "NVIDIA's conda packages"
        return f"CUDA {self.cuda} from {origin}, about {size} MiB, into {self.folder}"

    def facts(self, cxx: str | None) -> Toolkit:
        """As found, or else as the tables say it will be."""
        found = probe_toolkit(str(self._nvcc), cxx, env=self.env) if is_provided(self.folder) else None
        return (found or expected_toolkit(self.cuda, str(self._nvcc))).model_copy(update={"fetched": True})

    def fetch(self, network: Network) -> None:
        if self._from_wheels:
            provide(self.folder, lambda: self._with_pip(network))
        elif self._from_nvidias_channel:
            provide(self.folder, lambda: self._with_nvidias_channel(network))
        else:
            provide(self.folder, lambda: self._with_conda(network))

    def _with_pip(self, network: Network) -> None:
        extras = ",".join(["nvcc", "cccl", "cudart", "crt", "nvvm", "profiler", *self._extras])
        words = ["install", "--only-binary=:all:", "--target", str(self.folder)]
        run_pip(OWN_PIP, [*words, f"cuda-toolkit[{extras}]=={self.cuda}.*"], network)

    def _with_nvidias_channel(self, network: Network) -> None:
        """Install CUDA 11, whose nvcc is in no wheel and not on conda-forge.

        The packages put no upper limit on each other, so the channel must be the label of one release.
        """
        names = [
            "cuda-nvcc",
            "cuda-cudart",
            "cuda-cudart-dev",
            "cuda-driver-dev",
            "cuda-cccl",
            "cuda-profiler-api",
        ]
        specs = [f"{name}={self.cuda}" for name in names]
        specs += [_LIBRARIES[name][1] for name in self._extras]
        try:
            create_prefix(self.home, network, self.folder, specs, network.cuda11_channel)
        except HpcbuildError as failure:
            fix = f"Set `network.cuda11_channel` in your user.yaml to a mirror of NVIDIA's label cuda-{self.cuda}.0"
            fix += ", or set `network.proxy`.\nOr add a stack with CUDA 11 to the site file."
            raise type(failure)(failure.message, fix=fix, cause=failure.cause) from None

    def _with_conda(self, network: Network) -> None:
        specs = ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev", "cuda-cccl", "cuda-profiler-api"]
        specs += [_LIBRARIES[name][1] for name in self._extras]
        try:
            create_prefix(self.home, network, self.folder, [f"cuda-version={self.cuda}", *specs])
        except UnreachableError:
            raise
        except HpcbuildError:
            # Any later release of the same major version suits torch too.
            create_prefix(self.home, network, self.folder, [f"cuda-version>={self.cuda},<13", *specs])


@dataclass(frozen=True)
class OwnCompiler:
    home: Home
    major: int
    env: Env = HOST
    """Where it will run."""

    @property
    def folder(self) -> Path:
        return tool_folder(self.home, f"gcc-{self.major}-{_CPU}")

    @property
    def announcement(self) -> str:
        return f"GCC {self.major} from conda-forge, about 700 MiB, into {self.folder}"

    def facts(self) -> Compiler:
        cc, cxx = (str(self.folder / f"bin/{_CPU}-conda-linux-gnu-{name}") for name in ("gcc", "g++"))
        found = probe_compiler(cxx, env=self.env) if is_provided(self.folder) else None
        return (found or Compiler(cc=cc, cxx=cxx, version=str(self.major))).model_copy(
            update={"fetched": True}
        )

    def fetch(self, network: Network) -> None:
        provide(self.folder, lambda: self._with_conda(network))

    def _with_conda(self, network: Network) -> None:
        # The oldest C library that current torch releases need, so that the result loads on any node.
        specs = [f"gxx_impl_{_CONDA_PLATFORM}={self.major}", f"sysroot_{_CONDA_PLATFORM}<=2.28"]
        create_prefix(self.home, network, self.folder, [*specs, "libxcrypt"])
        # Python.h includes crypt.h up to Python 3.8, and conda-forge's system headers leave it out.
        header = self.folder / f"{_CPU}-conda-linux-gnu/sysroot/usr/include/crypt.h"
        if not header.exists():
            shutil.copyfile(self.folder / "include/crypt.h", header)
