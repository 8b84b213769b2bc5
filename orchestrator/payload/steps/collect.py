"""From what the builds left to one verified entry in the store."""

from __future__ import annotations

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from ..base import fatbin, wheels
from ..base.failure import StepError
from ..launcher.fixes import fixing
from ..records import entry, events
from ..records.events import Binary, Events
from ..records.job import Job
from ..records.spec import BuildSpec, PackageSpec
from . import costs, observing, relocating, workspace


def keep_cmake_outputs(build: BuildSpec, tree: Path, prefix: Path) -> None:
    """Copy what the recipe lists into `prefix`. tiny-cuda-nn has no install target."""
    prefix.mkdir(parents=True, exist_ok=True)
    for name, patterns in build.cmake_keep.items():
        for path in (path for pattern in patterns for path in sorted(tree.glob(pattern))):
            for file in wheels.files_below(path) if path.is_dir() else [path]:
                target = prefix / name / file.relative_to(path.parent)
                target.parent.mkdir(parents=True, exist_ok=True)
                if file.is_file():
                    shutil.copy2(file, target)
    if build.cmake_keep and not wheels.files_below(prefix):
        raise StepError("input-missing", "the cmake build made none of the files that the recipe keeps")


def collect(job: Job, package: PackageSpec, outputs: Path, parts: list[str]) -> None:
    build, logs = package.build, workspace.event_logs(job, package)
    assert build
    for part in parts:
        if not (outputs / f"{part}.done").exists():
            raise StepError(
                "input-missing", f"the part '{part}' of the build of {package.name} left no result"
            )
    built = sorted(outputs.glob("*/*.whl"))
    if not built or not logs:
        raise StepError("input-missing", f"the build of {package.name} left no wheel")
    seen = events.read(logs)
    _refuse_ignored_errors(seen)
    with tempfile.TemporaryDirectory() as scratch:
        wheel = Path(scratch, built[0].name)
        unpacked = wheels.merge(built, Path(scratch), wheel)
        if relocating.relocate(unpacked, job.spec.layout):
            wheels.pack(unpacked, wheel)
        own = _own_binaries(unpacked, seen.binaries)
        confirm_gpu_code(
            build, wheels.members(wheel), {arch for path in own for arch in fatbin.architectures(path)}
        )
        record = replace(
            build.provenance,
            libraries=[str(path.relative_to(unpacked)) for path in own],
            tool_folders=sorted({folder for folder in seen.library_folders if os.path.isabs(folder)}),
            fixed=fixing.summary(seen.changes),
            fixes={fix.name: fix.digest for fix in seen.used_fixes},
        )
        observed = observing.observed_inputs(seen, job.surroundings(build), build.overlay, parts)
        prefix = outputs / "cmake" if "cmake" in parts else None
        observed.only_for_env = relocating.env_named_in([unpacked, *filter(None, [prefix])], job.spec.layout)
        last_patches = {each.file: each.text for each in seen.patches}
        patch = "".join(text for _, text in sorted(last_patches.items()))
        entry.publish(Path(build.entry), wheel, record, observed, prefix, build.module_file, patch)
    costs.keep(job.spec, build, seen.costs)
    for log in logs:
        log.unlink()
    print(f"hpcbuild: stored {wheel.name} in {build.entry}")


def _refuse_ignored_errors(seen: Events) -> None:
    """Fail if a file of the package did not compile. The small programs that test a compiler may."""
    last = {result.output: result for result in seen.results}
    extension_sources = {*seen.extension_sources, *seen.failed_cuda_sources}
    for output, result in last.items():
        is_extension = output.endswith(".so") and "/build/lib" in output
        is_own_source = any(source in extension_sources for source in result.sources)
        if result.error and (is_extension or is_own_source):
            name = os.path.basename(result.sources[0] if result.sources else output)
            raise StepError(
                "compile-error-ignored", f"the package went on without {name}, which failed: {result.error}"
            )


def _own_binaries(unpacked: Path, linked: list[Binary]) -> list[Path]:
    """Return the binaries that this build made, by their GPU code or, if they have none, by name."""
    checksums = {binary.gpu_code for binary in linked if binary.gpu_code}
    names = {binary.name for binary in linked}
    own = []
    for path in wheels.files_below(unpacked):
        if {".so", ".fatbin"} & set(path.suffixes):
            checksum = fatbin.checksum(path)
            if checksum in checksums or (checksum is None and path.name in names):
                own.append(path)
    return own


def confirm_gpu_code(build: BuildSpec, members: list[str], held: set[int]) -> None:
    """Fail unless the architectures `held` by the wheel's own binaries serve those that were asked for."""
    if not held:
        ships_sources = build.may_compile_at_first_use and any(name.endswith(".cu") for name in members)
        if build.must_hold_gpu_code and not ships_sources:
            raise StepError("built-without-cuda", "the wheel holds no GPU machine code of its own")
        return
    names = ", ".join(f"sm_{arch}" for arch in sorted(held))
    print(f"hpcbuild: the wheel holds {names}")
    for wanted in sorted(set(build.provenance.archs) - held):
        if build.exact_archs or not any(arch // 10 == wanted // 10 and arch < wanted for arch in held):
            raise StepError("built-for-other-gpu", f"sm_{wanted} was asked for, but the wheel holds {names}")
        print(f"hpcbuild: warning: the package left out sm_{wanted}; its older code runs on that GPU")
