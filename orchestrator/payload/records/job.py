"""A run as its jobs see it: the spec, and the wheel that each package has so far."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ..base import environment, typed_json
from ..base.compilers import gcc_version, nvcc_version
from ..base.failure import StepError
from . import images
from .entry import Entry, entries_in
from .inputs import Surroundings
from .serving import Demand, objections
from .spec import BuildSpec, PackageSpec, Spec


@dataclass(frozen=True)
class _Found:
    """Names the entry of another run that this one uses instead of building."""

    entry: str


@dataclass(frozen=True)
class Job:
    folder: Path
    spec: Spec

    @classmethod
    def read(cls, folder: Path) -> Job:
        spec = typed_json.read(folder / "job.json", Spec)
        if spec is None:
            raise StepError("input-missing", f"{folder / 'job.json'} does not exist")
        if spec.shell.image and os.environ.get("HPCBUILD_IMAGE") != spec.shell.image.identity:
            fix = "your own copy of setup.sh.j2 must include image.sh.j2"
            raise StepError("env-changed", f"this step does not run in the env's image; {fix}")
        return cls(folder, spec)

    def selected(self) -> list[PackageSpec]:
        """Return the package that this part of the script builds, or else all that are to be compiled."""
        if "HPCBUILD_BUILD" in os.environ:
            return [self.spec.packages[int(os.environ["HPCBUILD_BUILD"])]]
        return self.spec.to_compile

    def verify(self, compilers: bool) -> None:
        """Stop if what the wheels are meant for has changed since the run was planned."""
        image = self.spec.shell.image
        if image and images.stamp(image.path) != image.stamp:
            raise StepError("env-changed", f"the image {image.path} has changed since the run was planned")
        found = {"python": environment.python_abi(), "torch": _torch_identity()}
        if compilers and self.spec.tools:
            found["nvcc"] = nvcc_version(self.spec.tools.nvcc) or "missing"
            found["gcc"] = gcc_version(self.spec.tools.cxx) or "missing"
        for name, value in found.items():
            planned = self.spec.expected.get(name, value)
            if value != planned:
                raise StepError(
                    "env-changed", f"{name} was {planned} when the run was planned, and is now {value}"
                )

    def surroundings(self, build: BuildSpec) -> Surroundings:
        """Return what `build` would find here. Call it outside the build's own environment."""
        tools = self.spec.tools
        needed = [self.spec.packages[number] for number in build.needs]
        return Surroundings(
            variables=dict(os.environ),
            prefix=self.spec.layout.prefix,
            python_path=self.spec.python_path,
            torch=_torch_identity(),
            history=build.checkout.history,
            toolchain_folders=[*tools.include_dirs, *tools.library_dirs] if tools else [],
            declared_variables=[*build.declared_variables, *self.spec.shell.flags],
            overlay_names=build.overlay_names,
            incoming={environment.canonical(package.name): str(self.wheel(package)) for package in needed},
            compiler=tools.cxx if tools else None,
            devices=build.devices,
            cache_folder=self.spec.ccache_dir,
            compilers=[tools.nvcc, tools.cc, tools.cxx] if tools else [],
            extras=build.checkout.extras,
        )

    def entry(self, package: PackageSpec) -> Entry | None:
        """Return the sound entry that this run has built or found for `package`."""
        if package.build is None:
            return None
        found = typed_json.read_if_sound(self._note_of(package), _Found)
        for folder in [package.build.entry, *([found.entry] if found else [])]:
            entry = Entry.read(Path(folder))
            if entry and entry.is_whole():
                return entry
        return None

    def find_entry(self, package: PackageSpec) -> Entry | None:
        """Like `entry`, but also take one that an identical build has stored while this run queued."""
        build, own = package.build, self.entry(package)
        if own or build is None or build.force:
            return own
        planned = build.provenance
        demand = Demand(planned.build_key, self.surroundings(build), self.spec.fixes, planned.tools)
        for entry in entries_in(Path(build.entry).parent):
            if not objections(entry, demand):
                entry.confirm_inputs()
                typed_json.write(self._note_of(package), _Found(str(entry.folder)))
                return entry
        return None

    def wheel(self, package: PackageSpec) -> Path:
        if package.wheel:
            if not os.path.exists(package.wheel):
                raise StepError("input-missing", f"{package.wheel} is gone")
            return Path(package.wheel)
        # Slurm starts a dependent job even if its parent failed, once the parent has been forgotten.
        entry = self.entry(package)
        if entry is None:
            raise StepError("input-missing", f"the store has no sound wheel of {package.name} for this run")
        return entry.wheel

    def _note_of(self, package: PackageSpec) -> Path:
        return self.folder / f"found-{package.number}.json"


def _torch_identity() -> str:
    torch = environment.torch_build()
    return torch.identity if torch else "none"
