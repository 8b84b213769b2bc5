"""The build tools of a source's own time."""

from __future__ import annotations

import datetime
import re
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.model.facts import EnvFacts
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.records.spec import Answer
from orchestrator.planning.compatibility import release
from orchestrator.planning.requirements import applicable
from orchestrator.sources import git

_CYTHON_3 = datetime.date(2023, 7, 17)
# The last of its series. A project's own pin may be too old for the env's Python.
_CYTHON_BEFORE_3 = "Cython==0.29.37"
# The last tools before each change that broke many a setup.py, with the newest Python on which they run.
_OLDER_SETUPTOOLS = (
    (("setuptools<70", "wheel<0.45"), (3, 99)),  # It has pkg_resources.packaging, and the `test` command.
    (("setuptools<66", "wheel<0.39"), (3, 11)),  # They take versions and requirements in any form.
    (("setuptools<58", "wheel<0.38"), (3, 11)),  # It has use_2to3.
)
_OF_SETUPTOOLS = re.compile(
    r"error in .* setup command|^(Import|ModuleNotFound|Attribute)Error: .*(setuptools|distutils|pkg_resources|wheel)",
    re.MULTILINE,
)
_FRAME = re.compile(r'^  File "([^"]*)"', re.MULTILINE)


def cython_of_its_time(project: Project, day: datetime.date | None, env: EnvFacts) -> list[str]:
    """Cython 3 changed the language, and its errors would show only in the job. `day` is the request's."""
    text = project.source.build_file("setup.py") + " ".join(project.all_build_requires)
    if "cython" not in text.lower() or release(env.version) >= (3, 13):
        return []
    days = list(filter(None, [_day_of(project.source), day]))
    if days and min(days) < _CYTHON_3 and _allows(project, _CYTHON_BEFORE_3, env):
        return [_CYTHON_BEFORE_3]
    return []


def _day_of(source: Source) -> datetime.date | None:
    mirror, commit = source.mirror, source.identity
    if source.history_mirror and source.commit:
        mirror, commit = source.history_mirror, source.commit
    day = source.released
    if mirror:
        log = ["log", "-1", "--date=short", "--format=%cd", commit]
        day = git.run_git("--git-dir", mirror, *log, timeout=60).stdout.strip()
    return datetime.date.fromisoformat(day) if day else None


def older_setuptools(project: Project, env: EnvFacts) -> list[tuple[str, ...]]:
    """Return the tools to try, the newest first."""
    steps: list[tuple[str, ...]] = []
    for tools, newest_python in _OLDER_SETUPTOOLS:
        if release(env.version)[:2] <= newest_python and all(_allows(project, each, env) for each in tools):
            steps.append(tools)
    if re.search(r"(?m)^\[project\]", project.source.build_file("pyproject.toml")):
        return steps[:1]  # It is newer than the others, and the oldest would pass over that table in silence.
    return steps


def is_refused_by_setuptools(answer: Answer | None) -> bool:
    """Return whether the error is setuptools' own, and not one that setup.py raises or that any build would have."""
    if answer is None or answer.error is None:
        return False
    frames = _FRAME.findall(answer.error)
    if frames and not {"setuptools", "pkg_resources", "wheel", "packaging"}.isdisjoint(
        Path(frames[-1]).parts
    ):
        return not re.search(r"(?m)^(FileNotFound|Permission|OS)Error", answer.error)
    return bool(_OF_SETUPTOOLS.search(answer.error))


def _allows(project: Project, tool: str, env: EnvFacts) -> bool:
    wanted = Requirement(tool)
    for declared in applicable(project.all_build_requires, env.version):
        if canonicalize_name(declared.name) == canonicalize_name(wanted.name):
            wanted.specifier &= declared.specifier
    return not wanted.specifier.is_unsatisfiable()
