"""Showing a run: live while it goes on, and in full once it has ended."""

from __future__ import annotations

import contextlib
import os
import shlex
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from orchestrator.cli.output import Output, command, help_page
from orchestrator.cli.starts import show_starts, starts_json
from orchestrator.home import active_env
from orchestrator.model.run import Outcome, PlannedPackage
from orchestrator.payload.records.entry import Entry, module_file_of
from orchestrator.payload.records.fixes import PATCH_FILE
from orchestrator.payload.records.images import record_file
from orchestrator.payload.records.spec import Installed, InstalledPackage
from orchestrator.runs.folder import Run
from orchestrator.runs.following import follow
from orchestrator.runs.lifecycle import Status, Tracker
from orchestrator.runs.progress import Progress, read_progress
from orchestrator.text import counted, printable
from orchestrator.units import about, elapsed

if TYPE_CHECKING:
    from orchestrator.diagnosis.explain import Explanation

_BAR_WIDTH = 20
_PLAIN_INTERVAL_SECONDS = 30
_MOST_NAMED = 3
_IMPORTS = "it imports"
_NOT_IMPORTED = "NOT imported: it has no module, or needs a GPU"


def _requested(done: Installed | None) -> list[InstalledPackage]:
    packages = done.packages if done else []
    return [package for package in packages if package.requested] or packages


def packages_json(packages: Iterable[PlannedPackage | InstalledPackage]) -> list[dict[str, str]]:
    return [{"name": each.name, "version": each.version, "how": each.how} for each in packages]


def run_json(status: Status, in_full: bool = True) -> dict[str, object]:
    record = status.record
    done = status.run.installed() if status.state == "installed" else None
    checks = [
        [check for check in package.checks if check.gpu] for package in _requested(done) if package.entry
    ]
    checks = checks or [[check for package in _requested(done) for check in package.checks if check.gpu]]
    present = [package for package in record.packages if package.how == "present"]
    document = {
        "run": status.run.id,
        "state": status.state,
        "jobs": [*record.earlier_jobs, *(job.id for job in record.confirmed_jobs)],
        "cached": record.cached,
        "gpu_checked": any(checks),
        "kernel_ran": all(any(check.kernel_ran for check in of_package) for of_package in checks),
        "cause": status.cause,
        "packages": packages_json([*done.packages, *present] if done else record.packages),
        "env": record.env,
        "site": record.site,
        "created": record.created,
    }
    if not in_full:
        return document
    helpers = record.helpers.job if record.helpers else None
    progress, outcome = read_progress(status.run, record), record.outcome if status.cause else None
    return {
        **document,
        "summary": outcome.summary if outcome else None,
        "evidence": [vars(each) for each in outcome.evidence] if outcome else None,
        "fix": outcome.fix if outcome else None,
        "reason": status.verdict.job.reason if status.verdict and status.verdict.job else None,
        "files": {"done": progress.compiled, "total": progress.total, "from_cache": progress.cache_hits},
        "seconds_left": _seconds_left(status, progress),
        "helpers": [helpers.id] if helpers and helpers.id else [],
        "ways": progress.ways,
        "notes": record.notes,
        "adds": [vars(addition) for addition in record.adds],
        "fixed": {each.name: each.fixed for each in done.packages if each.fixed} if done else {},
        "starts": starts_json(status.run.starts()),
        "run_time": done.run_time if done else [],
        "folder": str(status.run.folder),
    }


def _seconds_left(status: Status, progress: Progress) -> int | None:
    if status.state != "running":
        return None
    return progress.seconds_left(status.record.compile_seconds, time.time())


def _time_left(status: Status, progress: Progress) -> str:
    seconds = _seconds_left(status, progress)
    return "" if seconds is None else f", about {about(seconds)} left"


def describe_job(status: Status) -> str:
    verdict = status.verdict
    if verdict is None or not verdict.stage.job:
        return status.state
    where = f" on {verdict.stage.queue_name}" if verdict.stage.queue_name else ""
    text = f"{verdict.stage.job.id}{where}: {status.state if verdict.job else 'waiting for its result'}"
    if verdict.job and status.state == "pending":
        text += f" ({verdict.job.reason})" if verdict.job.reason else ""
        start = verdict.job.expected_start[:16].replace(time.strftime("%Y-%m-%dT"), "").replace("T", " ")
        text += f", expected {start}" if start else ""
    return text


def describe_build(progress: Progress, with_bar: bool) -> str:
    if not progress.total:
        return "starting"
    if progress.compiled > progress.planned:  # A backend that runs cmake does not say how many files it has.
        return counted(progress.compiled, "file")
    filled = _BAR_WIDTH * progress.compiled // progress.total
    bar = "━" * filled + "─" * (_BAR_WIDTH - filled) + "  " if with_bar else ""
    return f"{bar}{progress.compiled}/{progress.total} files"


@contextlib.contextmanager
def _live_line(output: Output) -> Iterator[Callable[[str], None] | None]:
    """A function that redraws the last line, or None where there is no terminal."""
    relayed = os.environ.get("HPCBUILD_RELAY_TTY", "")
    if not (relayed or output.stream.isatty()) or os.environ.get("TERM") == "dumb":
        yield None
        return
    shown = [""]

    def draw(text: str) -> None:
        width = int(relayed) if relayed.isdecimal() else os.get_terminal_size(output.stream.fileno()).columns
        if text != shown[0]:
            print(
                "\r\x1b[K" + printable(text, keep="")[: (width or 80) - 1],
                end="",
                file=output.stream,
                flush=True,
            )
            shown[0] = text

    try:
        yield draw
    finally:
        draw("")


def wait_for(output: Output, tracker: Tracker, run: Run) -> int:
    """Follow `run` to its end, show the result, and return the exit status."""
    status = Status(run, run.read(), "pending")
    said: set[str] = set()
    counted_at = time.monotonic()
    try:
        with _live_line(output) as draw:
            for status in follow(tracker, run):
                progress, job = read_progress(run, status.record), describe_job(status)
                news = [("note", note) for note in status.record.notes]
                if status.verdict and status.verdict.job and not (draw and status.state == "pending"):
                    news.append(("job", job))
                is_due = time.monotonic() - counted_at > _PLAIN_INTERVAL_SECONDS
                if not draw and is_due and progress.step == "build" and progress.total:
                    news.append(
                        ("build", describe_build(progress, with_bar=False) + _time_left(status, progress))
                    )
                    counted_at = time.monotonic()
                for label, text in news:
                    if text not in said:
                        said.add(text)
                        if draw:
                            draw("")
                        output.field(label, text)
                if draw:
                    draw(_live_text(status, progress, job))
    except KeyboardInterrupt:
        show_how_to_return(output, run)
        output.document(run_json(status))
        return 130
    show_run(output, status)
    output.document(run_json(status))
    return 0 if status.state == "installed" else 1


def _live_text(status: Status, progress: Progress, job: str) -> str:
    label, text = progress.step or "job", "" if progress.step else job
    if status.state == "pending":
        label, text = "job", job
    elif progress.step == "build":
        text = describe_build(progress, with_bar=True) + _time_left(status, progress)
    return f"{label:<8} {text}  {elapsed(time.time() - status.record.created)}"


def show_how_to_return(output: Output, run: Run) -> None:
    output.field(
        "run", f"{run.id} goes on without you. Come back with: {command('status', run.id, '--wait')}"
    )


def show_run(output: Output, status: Status) -> None:
    run, record = status.run, status.record
    progress = read_progress(run, record)
    if not status.is_final:
        output.field("job", describe_job(status))
    if progress.compiled:
        rate = (
            f"{progress.cache_hits} ({progress.cache_hits / progress.compiled:.0%}) from the compiler cache"
        )
        done = (
            counted(progress.compiled, "file")
            if status.state == "installed"
            else describe_build(progress, False)
        )
        output.field("build", f"{done}, {rate}{_time_left(status, progress)}")
    elif left := _time_left(status, progress):
        output.field("build", describe_build(progress, False) + left)
    if status.state == "installed":
        _show_install(output, status)
    elif status.is_final:
        show_starts(output, run.starts())
        if record.outcome:
            show_explanation(output, record.outcome)
        output.field(status.state, f"run {run.id}; {Path(record.env).name} is unchanged")
        if run.logs(record.stages):
            output.field("log", command("logs", run.id))
        if status.state == "failed" and (run.folder / "shell.sh").exists():
            output.field("shell", shlex.join(["bash", str(run.folder / "shell.sh")]))
    elif status.cause:
        output.field("held", f"this job will not start by itself; see {help_page(status.cause)}")
        show_how_to_return(output, run)


def describe_check(package: InstalledPackage) -> str:
    """Return what the package's checks showed, and no more."""
    on_gpus = [check for check in package.checks if check.gpu]
    is_imported = any(check.imported for check in package.checks)
    if not is_imported and not any(check.is_compiled or check.tested for check in package.checks):
        return _NOT_IMPORTED
    shown = _IMPORTS if is_imported else "its libraries load"
    if not on_gpus:
        return f"NOT checked on a GPU: no kernel was run, though {shown}"
    gpus = ", ".join(sorted({str(check.gpu) for check in on_gpus}))
    if any(check.kernel_ran for check in on_gpus):
        return f"its kernels ran on {gpus}"
    if any(check.gpu_code_loaded for check in on_gpus):
        shown += " and its GPU code loads"
    if any(check.tested for check in on_gpus):
        return f"{shown} on {gpus}, and the test passed, but none of its kernels was seen to run"
    return f"{shown} on {gpus}, but none of its kernels was run; --check COMMAND adds a test"


def _describe_checks(packages: list[InstalledPackage], requested: int) -> list[str]:
    """Return a line for each package, or with many, for each result."""
    names: dict[str, list[str]] = {}
    for package in packages:
        is_plain = all(check.imported and not check.is_compiled for check in package.checks)
        was_on_gpu = any(check.gpu for check in package.checks)
        is_brief = is_plain and (not was_on_gpu or (requested > _MOST_NAMED and not package.entry))
        names.setdefault(_IMPORTS if is_brief else describe_check(package), []).append(package.name)
    if requested == 1:
        return list(names)
    if requested <= _MOST_NAMED:
        return [f"{name}: {result}" for result, group in names.items() for name in group]
    plain = len(names.pop(_IMPORTS, []))
    lines = [f"{', '.join(group)}: {result}" for result, group in names.items()]
    if plain:
        lines.append(f"{counted(plain, 'other package' if lines else 'package')} can be imported")
    return lines


def _describe_fixes(package: InstalledPackage) -> str:
    text = f"{package.name}: {'; '.join(package.fixed)}"
    if package.entry and (patch := Path(package.entry, PATCH_FILE)).exists():
        text += f"      patch: {patch}"
    return text


def _escape_of(package: InstalledPackage) -> str | None:
    """Return why a new build may have read more than was seen."""
    entry = Entry.read(Path(package.entry)) if package.entry and package.how != "store" else None
    observed = entry.observed() if entry else None
    return observed.escapes[0] if observed and observed.escapes else None


def _show_install(output: Output, status: Status) -> None:
    done, record = status.run.installed(), status.record
    if done is None:
        return
    requested, env = _requested(done), Path(record.env).name
    for package in done.packages:
        if package.fixed:
            output.field("fixed", _describe_fixes(package))
        if escape := _escape_of(package):
            output.field("note", f"this build of {package.name} will not be reused, since {escape}")
    for line in _describe_checks([package for package in requested if package.checks], len(requested)):
        output.field("check", line)
    for package in requested:
        strays = {module: error for check in package.checks for module, error in check.strays.items()}
        for stray, error in strays.items():
            output.field("note", f"{package.name} also installs {stray}, which does not import: {error}")
    show_starts(output, status.run.starts())
    changed = [package for package in done.packages if not package.unchanged]
    names = ", ".join(f"{package.name} {package.version}" for package in requested) or record.package
    if len(requested) > _MOST_NAMED:
        names = counted(len(changed or requested), "package")
    active, has_image = active_env(), os.path.exists(record_file(record.env))
    which = [] if active and os.path.realpath(active) == record.env else ["--env", record.env]
    if changed:
        others = [package.name for package in changed if package not in requested]
        added = f", with {', '.join(others)}" if others and len(requested) <= _MOST_NAMED else ""
        output.field("install", f"{names} into {env}{added}      undo: {command('rollback', *which)}")
    else:
        output.field("install", f"{names} {'were' if len(requested) > 1 else 'was'} already in {env}")
    for package in requested:
        if package.entry and (module := module_file_of(Path(package.entry))).exists():
            folder, name = shlex.quote(str(module.parent.parent)), f"{module.parent.name}/{module.name}"
            use = f"module use {folder}; module load {name}"
            output.field("cmake", f"{package.entry}/prefix, for use in the image" if has_image else use)
        for top in package.modules:
            if os.path.exists(f"{top}/__init__.py") or os.path.exists(f"{top}.py"):
                output.field(
                    "note", f"in this folder Python imports {top} from {os.getcwd()}, and not from {env}"
                )
    if has_image:
        output.field("jobs", f"run your own in the image: {command('exec', *which)} COMMAND")
    elif done.run_time:
        output.field("jobs", "\n".join(["start your own jobs with:", *done.run_time]))


def show_explanation(output: Output, explanation: Explanation | Outcome) -> None:
    cause = explanation.cause or "unknown"
    output.field("cause", f"{cause}: {explanation.summary}")
    for evidence in explanation.evidence:
        output.field("", f"{Path(evidence.file).name or 'line'}:{evidence.line}: {evidence.text}")
    if cause != "none":
        output.field("fix", f"{explanation.fix}\nsee {help_page(cause)}".strip())
