"""A run as one text for a help desk."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from orchestrator import __version__, process
from orchestrator.diagnosis.explain import Explanation
from orchestrator.payload.base import files
from orchestrator.runs.lifecycle import Status
from orchestrator.runs.redaction import Redactor
from orchestrator.schedulers.environment import slurm_environment
from orchestrator.secrecy import HIDDEN

_LOG_LINES = 200
_LOG_BYTES = 64 * 1024
_SETTINGS = ("set", "config_settings", "secret_variables")


def report_text(status: Status, explanation: Explanation) -> str:
    """Return the run's cause, versions, logs, scripts and plan, with no secret in them."""
    folder = status.run.folder
    # As it was written, since an earlier release may have made the run.
    plan = files.read_json_if_sound(folder / "plan.json") or {}
    # Only the job's own file has the values that the plan hides, and a build may have printed them.
    redactor = Redactor(_user_settings([plan, files.read_json_if_sound(folder / "job.json")]))
    sections = {
        "run": _aligned(_about_the_run(status)),
        "cause": _cause(explanation),
        "versions": _aligned(_versions(plan, status.record.scheduler)),
    }
    for log in [*sorted(status.run.first_try.glob("*.log")), *status.run.logs(status.record.stages)]:
        sections[f"the end of {log.relative_to(folder)}"] = _end_of(log)
    for script in (status.run.script(stage.name) for stage in status.record.stages):
        sections[script.name] = script.read_text(errors="replace") if script.exists() else "It is gone."
    sections = {title: redactor.text(text) for title, text in sections.items()}
    sections["plan"] = yaml.safe_dump(redactor.document(plan), sort_keys=False) if plan else "It is gone."
    heading = f"hpcbuild report of run {status.run.id}. What could be a secret is replaced by {HIDDEN}.\n"
    return heading + "".join(f"\n==> {title} <==\n{text.rstrip()}\n" for title, text in sections.items())


def _user_settings(value: object) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each --set and -C, wherever `value` holds them."""
    if isinstance(value, list):
        for item in value:
            yield from _user_settings(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _SETTINGS and isinstance(item, dict):
                for name, given in item.items():
                    yield from ((name, text) for text in ([given] if isinstance(given, str) else given))
            else:
                yield from _user_settings(item)


def _aligned(fields: dict[str, str | None]) -> str:
    return "".join(f"{label:<10} {text}\n" for label, text in fields.items() if text)


def _about_the_run(status: Status) -> dict[str, str | None]:
    record, job = status.record, status.verdict.job if status.verdict else None
    return {
        "packages": record.package,
        "state": f"{status.state} ({job.label} {job.reason})".replace(" )", ")") if job else status.state,
        "submitted": time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(record.created)),
        "site": record.site,
        "jobs": ", ".join([*record.earlier_jobs, *(job.id for job in record.confirmed_jobs)]),
        "notes": "; ".join(record.notes),
        "env": record.env,
        "folder": str(status.run.folder),
    }


def _cause(explanation: Explanation) -> str:
    lines = [f"{explanation.cause}: {explanation.summary}"]
    lines += [f"  {Path(each.file).name or 'line'}:{each.line}: {each.text}" for each in explanation.evidence]
    if explanation.cause != "none":
        lines.append(f"Advice given: {explanation.fix}")
    return "\n".join(lines)


def _versions(plan: dict[str, Any], scheduler: str) -> dict[str, str | None]:
    system = os.uname()
    versions: dict[str, str | None] = {
        "hpcbuild": f"{__version__}, on Python {platform.python_version()}",
        "host": f"{system.nodename}: Linux {system.release} {system.machine}, {' '.join(platform.libc_ver())}",
    }
    if scheduler == "slurm":
        versions["Slurm"] = process.run(["sbatch", "-V"], env=slurm_environment(), timeout=20).complaint(1)
    if env := plan.get("env"):
        versions["Python"] = f"{env['version']} ({env['python']})"
        if torch := env.get("torch"):
            versions["torch"] = f"{torch['version']}, built with CUDA {torch.get('cuda') or 'off'}"
    if toolchain := plan.get("toolchain"):
        versions["CUDA"] = f"{toolchain['toolkit']['version']} ({toolchain['toolkit']['nvcc']})"
        versions["GCC"] = f"{toolchain['compiler']['version']} ({toolchain['compiler']['cxx']})"
        versions["modules"] = "; ".join(toolchain["stack"].get("modules", []))
    versions["GPUs"] = ", ".join(gpu["name"] for gpu in plan.get("gpus", []))
    return versions


def _end_of(log: Path) -> str:
    with open(log, "rb") as stream:
        start = stream.seek(max(0, log.stat().st_size - _LOG_BYTES))
        lines = stream.read(_LOG_BYTES).decode(errors="replace").splitlines()
    # A line that starts in the middle may start in the middle of a secret.
    return "\n".join(lines[1 if start else 0 :][-_LOG_LINES:])
