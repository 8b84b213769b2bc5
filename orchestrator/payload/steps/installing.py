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
from ..records.entry import Check, Entry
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
    entries = [job.entry(package) for package in packages]
    checks = [_checks_of(job, package, entry, passed) for package, entry in zip(packages, entries)]
    with tempfile.TemporaryDirectory() as scratch:
        incoming = []
        for package, entry, results in zip(packages, entries, checks):
            record = package.record
            if record:
                folder = str(entry.folder) if entry else None
                record = replace(record, checks=results, run_time=run_time, entry=folder)
            wheel = editable.wheel_to_install(job, package, Path(scratch))
            incoming.append(
                changes.IncomingWheel(wheel, record, package.requested, package.replaces, package.direct_url)
            )
        outcomes = changes.install(spec.layout, incoming)
    if spec.shell.image:
        with rights.like_the_env(Path(spec.layout.prefix), images.record_file(spec.layout.prefix).parent):
            images.write_record(spec.layout.prefix, spec.shell.image.path)
    done = [
        InstalledPackage(
            name=outcome.name,
            version=outcome.version,
            how=_how(job, package, entry),
            requested=package.requested,
            unchanged=outcome.unchanged,
            replaced=outcome.replaced,
            modules=_modules(job, package),
            entry=each.record.entry if each.record else None,
            checks=results,
            fixed=entry.record.fixed if entry else [],
        )
        for package, entry, each, outcome, results in zip(packages, entries, incoming, outcomes, checks)
    ]
    typed_json.write(job.folder / "installed.json", Installed(done, run_time, time.time()))
    for outcome in outcomes:
        print(f"hpcbuild: installed {outcome.name} {outcome.version} into {spec.layout.prefix}")


def _how(job: Job, package: PackageSpec, entry: Entry | None) -> str:
    is_of_another_run = entry and entry.record.run != job.spec.run
    return "store" if package.how == "built" and is_of_another_run else package.how


def _modules(job: Job, package: PackageSpec) -> list[str]:
    """Return the modules that a folder of the same name would hide. An editable install's cannot be."""
    return outermost_modules(job.wheel(package)) if package.requested and package.how != "editable" else []


def _checks_of(
    job: Job, package: PackageSpec, entry: Entry | None, passed: list[checking.Passed]
) -> list[Check]:
    """Return this run's checks of `package`, or else also the stored wheel's earlier checks on GPUs."""
    ours = [each.checks[package.name] for each in passed if package.name in each.checks]
    if entry is None or package.build is None or job.spec.check_on_gpu:
        return ours
    # A GPU with code of its own in the wheel has not tried the code for those that this run asks for.
    not_asked_for = set(entry.record.archs) - set(package.build.provenance.archs or entry.record.archs)
    earlier = entry.checks(package.build.check_digest)
    return ours + [check for check in earlier if check.gpu and check.arch not in not_asked_for]
