"""Installing a run's checked wheels into the env, and recording what became of each."""

from __future__ import annotations

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from ..base import typed_json
from ..base.failure import StepError
from ..check import checking
from ..check.modules import outermost_modules
from ..install import changes, editable, rights
from ..records import images
from ..records.entry import Check
from ..records.job import Job
from ..records.spec import Installed, InstalledPackage, PackageSpec


def install(job: Job) -> None:
    spec = job.spec
    passed = checking.passed_checks(job)
    archs = {each.arch for each in passed}
    if not passed or not set(spec.check_archs) <= archs or (spec.check_on_gpu and archs == {None}):
        raise StepError(
            "input-missing", "the wheels have not passed their check on every GPU type of this run"
        )
    job.verify(compilers=False)
    packages = [package for package in spec.packages if package.install]
    compiles_later = any(package.build and package.build.compiles_at_run_time for package in packages)
    run_time = spec.run_time if compiles_later or any(each.needs_environment for each in passed) else []
    checks = [_checks_of(job, package, passed) for package in packages]
    with tempfile.TemporaryDirectory() as scratch:
        incoming = [
            _incoming(job, package, results, run_time, Path(scratch))
            for package, results in zip(packages, checks)
        ]
        outcomes = changes.install(spec.layout, incoming)
    if spec.shell.image:
        with rights.like_the_env(Path(spec.layout.prefix), images.record_file(spec.layout.prefix).parent):
            images.write_record(spec.layout.prefix, spec.shell.image.path)
    done = [
        InstalledPackage(
            name=outcome.name,
            version=outcome.version,
            how=_how(job, package),
            requested=package.requested,
            unchanged=outcome.unchanged,
            replaced=outcome.replaced,
            modules=_modules(job, package),
            entry=each.record.entry if each.record else None,
            checks=results,
            fixed=_fixed(job, package),
        )
        for package, each, outcome, results in zip(packages, incoming, outcomes, checks)
    ]
    typed_json.write(job.folder / "installed.json", Installed(done, run_time, time.time()))
    for outcome in outcomes:
        print(f"hpcbuild: installed {outcome.name} {outcome.version} into {spec.layout.prefix}")


def _how(job: Job, package: PackageSpec) -> str:
    entry = job.entry(package)
    is_of_another_run = entry and entry.record.run != job.spec.run
    return "store" if package.how == "built" and is_of_another_run else package.how


def _modules(job: Job, package: PackageSpec) -> list[str]:
    """Return the modules that a folder of the same name would hide. An editable install's cannot be."""
    return outermost_modules(job.wheel(package)) if package.requested and package.how != "editable" else []


def _fixed(job: Job, package: PackageSpec) -> list[str]:
    entry = job.entry(package)
    return entry.record.fixed if entry else []


def _checks_of(job: Job, package: PackageSpec, passed: list[checking.Passed]) -> list[Check]:
    """Return this run's checks of `package`, or else also the stored wheel's earlier checks on GPUs."""
    ours = [each.checks[package.name] for each in passed if package.name in each.checks]
    entry = job.entry(package)
    if entry is None or package.build is None or job.spec.check_on_gpu:
        return ours
    # A GPU with code of its own in the wheel has not tried the code for those that this run asks for.
    not_asked_for = set(entry.record.archs) - set(package.build.provenance.archs or entry.record.archs)
    earlier = entry.checks(package.build.check_digest)
    return ours + [check for check in earlier if check.gpu and check.arch not in not_asked_for]


def _incoming(
    job: Job, package: PackageSpec, checks: list[Check], run_time: list[str], scratch: Path
) -> changes.IncomingWheel:
    record, entry = package.record, job.entry(package)
    if record:
        record = replace(record, checks=checks, run_time=run_time, entry=str(entry.folder) if entry else None)
    wheel = editable.wheel_to_install(job, package, scratch)
    return changes.IncomingWheel(wheel, record, package.requested, package.replaces, package.direct_url)
