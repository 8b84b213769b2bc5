"""Trying a project's entry points on this machine, in the env as a graph would leave it."""

from __future__ import annotations

import atexit
import logging
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Callable

from orchestrator.env import PAYLOAD, Env
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.graph import FromSource, Graph, SourceBuild, wheel_of
from orchestrator.model.plan import Plan
from orchestrator.payload.base import typed_json
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.install import editable, installed
from orchestrator.payload.install.staging import stage
from orchestrator.payload.records.inputs import Observed
from orchestrator.payload.records.job import Job
from orchestrator.payload.records.starts import EntryPoint, Proof, Question, Start, Starts, words_of
from orchestrator.runs.job_spec import job_spec, users_folders
from orchestrator.schedulers.choice import scheduler_named
from orchestrator.sources import git, snapshot
from orchestrator.starts.advice import other_cuda

_progress = logging.getLogger(__name__)
_BUILD_FILES = (".py", ".toml", ".cfg", "CMakeLists.txt", "meson.build")
_LACKS_A_LIBRARY = re.compile("cannot open shared object|version `[^']*' not found")


class ClashError(HpcbuildError):
    """The graph's wheels cannot be installed together."""


def try_entries(home: Home, plan: Plan, entries: list[EntryPoint]) -> Proof:
    """Return the proof with what is known now. Nothing is, if the wheels cannot be laid out here."""
    proof, graph = Proof(os.path.realpath(str(plan.request.project)), entries), plan.graph
    waiting = [node for node in graph.change if wheel_of(node) is None]
    unbuilt = [node for node in waiting if isinstance(node, SourceBuild)]
    if len(unbuilt) < len(waiting):  # A dry run fetches no wheel.
        return proof
    _progress.info("trying the project's imports")
    # The check comes after the plan is started, and saves unpacking the wheels again.
    folder = Path(tempfile.mkdtemp(prefix="hpcbuild-starts-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        leaving = _lay_out(home, plan, folder)
    except (StepError, OSError) as failure:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(failure, StepError) and failure.cause == "install-conflict":
            fix = "Leave that package, or the one that asks for it, out with --skip NAME."
            raise ClashError(failure.message, fix=fix, cause=failure.cause) from None
        return proof  # The check lays them out again, and names the obstacle if it meets it too.
    words = {word for node in unbuilt for text in _texts_of(node) for word in words_of(text)}
    question = Question(
        proof.project,
        entries,
        plan.env.prefix,
        plan.env.site_packages,
        str(folder / "env"),
        leaving,
        unbuilt=sorted(words),
    )
    starts = _ask(Env.of(plan.env).seeing(folder, *users_folders(plan)), question, folder)
    may_gain_libraries = _has_binaries_from_source(graph)
    if may_gain_libraries:
        starts = Starts([_leaving_libraries_to_the_job(start, plan) for start in starts.entries])
    is_settled = not unbuilt and not may_gain_libraries
    return replace(proof, known=starts, is_settled=is_settled, tree=question.tree)


def discard(proof: Proof) -> Proof:
    """Remove the unpacked wheels."""
    if proof.tree:
        shutil.rmtree(proof.tree, ignore_errors=True)
    return replace(proof, tree="")


def _lay_out(home: Home, plan: Plan, folder: Path) -> list[str]:
    """Unpack the wheels that there are into `folder`. Returns what the install will take out of the env."""
    layout, nodes = plan.env.layout, {node.name: node for node in plan.graph.change}
    job = Job(folder, job_spec(plan, folder, scheduler_named(plan.site.scheduler, home)))
    for package in job.spec.packages:
        node = nodes.get(package.name)
        if node is None or wheel_of(node) is None:
            continue
        if isinstance(node, SourceBuild):
            wheel = _built_here(node, folder / f"editable-{package.number}")
        else:
            wheel = editable.wheel_to_install(job, package, folder)
        stage(wheel, layout, folder / "env")
    return [str(path) for path in installed.owned_paths(layout, *nodes)]


def _built_here(node: SourceBuild, scratch: Path) -> Path:
    """Return the wheel of a package with nothing to compile. The store does not have it yet."""
    wheel = Path(str(node.wheel))
    if node.project.editable is None:
        return wheel
    checkout = Path(node.project.editable.root)
    observed = typed_json.read(wheel.with_name("inputs.json"), Observed)
    assert observed
    return editable.make_editable(
        wheel, [], checkout, [checkout / name for name in observed.modules_read], scratch
    )


def _texts_of(node: SourceBuild) -> Iterator[str]:
    """Yield all that could name a module of the package: its files' names, and its build scripts."""
    source = node.project.source
    yield node.name
    if source.snapshot:
        with snapshot.reading(Path(source.snapshot)) as contents:
            yield from _names_and_scripts(contents.names(), contents.read, source.subdirectory)
        return

    def ask_git(*words: str) -> str:
        return git.run_git("--git-dir", str(source.mirror), *words).stdout

    names = ask_git("ls-tree", "-r", "-z", "--name-only", source.identity).split("\0")
    yield from _names_and_scripts(
        names, lambda name: ask_git("cat-file", "blob", f"{source.identity}:{name}"), source.subdirectory
    )


def _names_and_scripts(names: list[str], read: Callable[[str], str | None], folder: str) -> Iterator[str]:
    for name in names:
        yield name
        if posixpath.dirname(name) == folder and name.endswith(_BUILD_FILES):
            text = read(name) or ""
            if not name.endswith(".py") or "Extension" in text or "setup(" in text:
                yield text


def _ask(env: Env, question: Question, folder: Path) -> Starts:
    typed_json.write(folder / "question.json", question)
    usual = env.variables()
    programs = [f"{question.tree}/bin", f"{question.prefix}/bin", usual.get("PATH", os.defpath)]
    variables = {
        **usual,
        "PATH": os.pathsep.join(programs),
        "TORCH_EXTENSIONS_DIR": str(folder / "extensions"),
    }
    # Each import has a limit of its own.
    answer = env.run_python([PAYLOAD, "starts", folder], variables=variables, timeout=86400)
    starts = typed_json.read(folder / "starts.json", Starts) if answer.ok else None
    if starts is None:
        raise HpcbuildError(
            f"the project's imports could not be tried: {answer.complaint(2)}",
            fix="--no-start-check installs without that proof.",
            cause="check-failed",
        )
    return starts


def _has_binaries_from_source(graph: Graph) -> bool:
    return any(isinstance(node, FromSource) and node.project.compiles for node in graph.change)


def _leaving_libraries_to_the_job(start: Start, plan: Plan) -> Start:
    """The check has the toolchain's modules and libraries, which this shell may lack."""
    failures, untried = [], list(start.untried)
    for failure in start.failures:
        if _LACKS_A_LIBRARY.search(failure.error) and not other_cuda(failure, plan.env):
            untried.append(failure.module)
        else:
            failures.append(failure)
    return replace(start, failures=failures, untried=untried)
