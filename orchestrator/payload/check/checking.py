"""Trying all the wheels of a run together, from a staging folder, before the env is touched."""

from __future__ import annotations

import ctypes
import glob
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Dict, List, Optional

from ..base import environment, startup_hook, typed_json, wheels
from ..base.driver_stub import provide_driver_stub
from ..base.failure import StepError
from ..install import changes, editable, installed
from ..install.staging import stage
from ..records.entry import Check
from ..records.job import Job
from ..records.spec import PackageSpec
from . import env_libraries, launches, modules
from .exercising import Results
from .starts import step as starting
from .startup import StagedEnv, Subject


@dataclass(frozen=True)
class Passed:
    """What one check of this run showed. The install step reads it."""

    arch: Optional[int]
    checks: Dict[str, Check]
    wheels: List[str]
    needs_environment: bool
    """The packages work only with the libraries that the job's modules and variables add."""


def passed_checks(job: Job) -> list[Passed]:
    """Return this run's checks of the wheels that it has now."""
    found = (typed_json.read_if_sound(path, Passed) for path in sorted(job.folder.glob("checked-*.json")))
    return [passed for passed in found if passed and passed.wheels == _wheels_of(job)]


def _wheels_of(job: Job) -> list[str]:
    return [str(job.wheel(package)) for package in job.spec.packages if package.install]


def check(job: Job) -> None:
    started = time.monotonic()
    packages = [each for each in job.spec.packages if each.install and (each.requested or each.build)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        env = _stage(job, packages, folder)
        variables = _variables(job, env, folder)
        # First as in a job of the user's that loads no module.
        bare = _without_library_path(variables)
        results = _exercise(folder, bare)
        needs_environment = results.cause is not None and bare != variables
        if needs_environment:
            results = _exercise(folder, variables)
        if results.cause:
            print(results.output, end="", file=sys.stderr)
            raise StepError(results.cause, results.message)
        print(results.output, end="", flush=True)
        ways = [variables] if needs_environment or bare == variables else [bare, variables]
        needs_environment |= starting.prove(job, env, folder, ways) is not ways[0]
        if job.spec.check_command:
            _run_command(job.spec.check_command, job.spec.check_folder, folder, variables)
        kernels = (folder / "launches").read_bytes().split() if (folder / "launches").exists() else []
        checks = {}
        for package, subject in zip(packages, env.subjects):
            entry = job.entry(package)
            checks[package.name] = result = Check(
                gpu=results.gpu,
                arch=results.arch,
                kernel_ran=_has_launched(package, subject, kernels),
                imported=subject.name in results.imported,
                check=package.build.check_digest if package.build else "",
                sha256=entry.record.sha256 if entry else "",
                is_compiled=bool(subject.libraries),
                gpu_code_loaded=subject.name in results.gpu_code_loaded,
                tested=bool(job.spec.check_command or (subject.script and env.on_gpu)),
                strays=results.strays.get(subject.name, {}),
                seconds=round(time.monotonic() - started, 1),
                time=time.time(),
            )
            if entry:
                entry.mark_checked(result)
    passed = Passed(results.arch, checks, _wheels_of(job), needs_environment)
    typed_json.write(job.folder / f"checked-{results.arch or 'no-gpu'}.json", passed)
    print(f"hpcbuild: the check passed {'on ' + results.gpu if results.gpu else 'without a GPU'}")


def _stage(job: Job, packages: list[PackageSpec], folder: Path) -> StagedEnv:
    """Lay the wheels out in `folder`, with all that the check's processes need to know."""
    layout = job.spec.layout
    staged = layout.staged_site_packages(folder / "env")
    (folder / "empty").mkdir()
    arriving = [
        each
        for each in job.spec.packages
        if each.install and changes.is_due(layout, each.name, each.replaces)
    ]
    are_all_due = len(arriving) == sum(each.install for each in job.spec.packages)
    if not (are_all_due and starting.take_over_tree(job, folder / "env")):
        staged.mkdir(parents=True)
        for package in arriving:
            stage(editable.wheel_to_install(job, package, folder), layout, folder / "env")
    names = [wheels.metadata(job.wheel(package))["Name"] for package in arriving]
    _refuse_missing_requirements(job, packages, names)
    leaving = [str(path) for path in installed.owned_paths(layout, *names)]
    env_libraries.lend(folder / "env", layout, leaving)
    env = StagedEnv(
        site_packages=layout.site_packages,
        staged=str(staged),
        leaving=leaving,
        subjects=[_subject(job, package, staged, folder) for package in packages],
        on_gpu=job.spec.check_on_gpu,
        cupti=_find_cupti(job) if job.spec.check_on_gpu else None,
    )
    typed_json.write(folder / "staged.json", env)
    startup_hook.install(folder / "hook", job.folder / "payload", "check.startup", str(folder))
    return env


def _refuse_missing_requirements(job: Job, packages: list[PackageSpec], arriving: list[str]) -> None:
    """Hold the built wheels' own requirements against the env. The plan had the backend's word at best."""
    present = {name for folder in sys.path for name in environment.distributions(folder)}
    present.update(map(environment.canonical, arriving))
    for package in packages:
        entry = job.entry(package)
        for requirement in entry.record.requires if entry else []:
            name = re.match(r"[\w.-]*", requirement.strip())
            if name and ";" not in requirement and environment.canonical(name[0]) not in {*present, "torch"}:
                raise StepError(
                    "dependency-missing", f"{package.name} requires {requirement}, which the env lacks"
                )


def _subject(job: Job, package: PackageSpec, staged: Path, folder: Path) -> Subject:
    build, entry = package.build, job.entry(package)
    observed = entry.observed() if entry else None
    script = None
    if build and build.check_script:
        script = folder / f"check-{package.number}.py"
        script.write_text(build.check_script, "utf-8", "surrogateescape")
    libraries = [staged / name for name in entry.record.libraries] if entry else []
    was_built_with_torch = bool(observed and observed.torch) or bool(entry and entry.key.uses_torch)
    wheel = job.wheel(package)
    names, extensions = modules.outermost_modules(wheel), modules.top_level_extensions(wheel, staged)
    proof = starting.proof_of(job) if package.how == "editable" else None
    if proof:  # Importing a script would run it.
        scripts = {Path(entry.script).stem for entry in proof.entries}
        names = [name for name in names if name not in scripts]
    links_torch = any(b"libc10.so\0" in Path(file).read_bytes() for file in extensions.values())
    listed = build.imports if build else None
    if listed is not None:
        names, extensions = listed, {}
    return Subject(
        name=package.name,
        modules=names,
        extensions=extensions,
        has_listed_imports=listed is not None,
        libraries=[str(library) for library in libraries if library.exists()],
        script=str(script) if script else None,
        uses_torch=links_torch or (was_built_with_torch and bool(libraries)),
        imports_without_gpu=build.imports_without_gpu if build else True,
        checkout=build.editable_root if build else None,
        is_without_files=package.served_by is not None,
    )


def _find_cupti(job: Job) -> str | None:
    """Prefer torch's own copy: two releases of CUPTI do not work in one process."""
    torch = environment.torch_build()
    folders = []
    if torch:
        nvidia = glob.escape(os.path.join(os.path.dirname(torch.folder), "nvidia"))
        folders += [
            f"{torch.folder}/lib",
            *glob.glob(f"{nvidia}/cuda_cupti/lib"),
            *glob.glob(f"{nvidia}/cu[0-9]*/lib"),
        ]
    folders.append(f"{job.spec.layout.prefix}/lib")
    if job.spec.tools:
        root = Path(job.spec.tools.nvcc).parent.parent
        folders += [*job.spec.tools.library_dirs, str(root / "extras/CUPTI/lib64")]
    return launches.find_cupti(folders)


def _variables(job: Job, env: StagedEnv, folder: Path) -> dict[str, str]:
    variables = dict(os.environ)

    def prepend(name: str, *folders: object) -> None:
        variables[name] = os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))

    prepend("PYTHONPATH", folder / "hook")
    prepend("PATH", folder / "env/bin", f"{job.spec.layout.prefix}/bin")
    # A package that compiles on first use must not find, or leave, an older build.
    variables["TORCH_EXTENSIONS_DIR"] = str(folder / "extensions")
    tools = job.spec.tools
    if not env.on_gpu and tools and _needs_a_driver(env) and not _has_driver():
        provide_driver_stub(folder / "driver/libcuda.so.1", tools)
        prepend("LD_LIBRARY_PATH", folder / "driver")
    return variables


def _needs_a_driver(env: StagedEnv) -> bool:
    libraries = (Path(library) for subject in env.subjects for library in subject.libraries)
    return any(b"libcuda.so.1\0" in library.read_bytes() for library in libraries)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _without_library_path(variables: dict[str, str]) -> dict[str, str]:
    """Return `variables` with only the driver's folders left on LD_LIBRARY_PATH."""
    if "LD_LIBRARY_PATH" not in variables:
        return variables
    folders = variables["LD_LIBRARY_PATH"].split(":")
    kept = [folder for folder in folders if os.path.exists(f"{folder}/libcuda.so.1")]
    return {**variables, "LD_LIBRARY_PATH": ":".join(kept)}


def _exercise(folder: Path, variables: dict[str, str]) -> Results:
    command = [sys.executable, str(folder / "hook" / startup_hook.PACKAGE), "exercise", str(folder)]
    done = subprocess.run(command, env=variables, cwd=folder / "empty", stderr=subprocess.PIPE)
    results = typed_json.read(folder / "results.json", Results) if done.returncode == 0 else None
    if results is None:
        message = f"the check ended with exit status {done.returncode}"
        return Results(cause="check-failed", message=message, output=done.stderr.decode(errors="replace"))
    return results


def _run_command(command: str, cwd: str | None, folder: Path, variables: dict[str, str]) -> None:
    print(f"hpcbuild: running {command}", flush=True)
    variables = {**variables, "HPCBUILD_LAUNCH_LOG": str(folder / "launches")}
    place = cwd if cwd and os.path.isdir(cwd) else folder / "empty"
    status = subprocess.call(["bash", "-c", command], env=variables, cwd=place, stdin=subprocess.DEVNULL)
    if status:
        raise StepError("check-failed", f"your --check command ended with exit status {status}")


def _has_launched(package: PackageSpec, subject: Subject, kernels: list[bytes]) -> bool:
    """Return whether one of the launched `kernels` is the package's own. A library holds its kernels' names."""
    if not kernels:
        return False
    if package.build and package.build.compiles_at_run_time:
        return True
    contents = (Path(library).read_bytes() for library in subject.libraries)
    return any(kernel + b"\0" in content for content in contents for kernel in kernels)
