"""Running the payload's trial compile in the job's environment."""

from __future__ import annotations

import io
import json
import os
import sys
import tempfile
from dataclasses import asdict

from orchestrator.cache import Cache
from orchestrator.config.site import Site, Stack
from orchestrator.env import PAYLOAD, Env
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, error
from orchestrator.payload.records.spec import Tools
from orchestrator.payload.records.variables import SEARCH_PATHS
from orchestrator.probe.shell import ModuleError, job_environment


def trial_compile(
    home: Home, site: Site, stack: Stack, env: EnvFacts, tools: Tools, **needs: list[str] | list[int]
) -> Finding | None:
    """`needs` are the headers, libraries and archs. Only a success is remembered."""
    request = json.dumps({"tools": asdict(tools), **needs})
    searched = [os.environ.get(name) for name in SEARCH_PATHS if name not in ("PATH", "LD_LIBRARY_PATH")]
    cache = Cache(home.cache)
    key = [request, stack.model_dump(), os.path.realpath(env.python), env.abi, env.libstdcxx, searched]
    key.append([env.image.identity] if env.image else [])
    if cache.get("trials", key, max_age=7 * 86400):
        return None
    try:
        variables = job_environment(home, site, stack)
    except ModuleError as failure:
        return error("module-not-found", str(failure), "the stack's modules", "Correct the site file.")
    with tempfile.TemporaryDirectory(prefix="hpcbuild-trial-", dir=_folder_for_programs(home)) as work:
        arguments = [str(PAYLOAD), "trial", work, request]
        answer = Env.of(env).run_python(
            arguments, variables={**variables, "TMPDIR": work}, cwd=work, timeout=600
        )
    if answer.ok:
        cache.put("trials", key, True, [tools.nvcc, tools.cxx, *tools.include_dirs, *tools.library_dirs])
        return None
    return _explained(answer.stdout + answer.stderr, tools)


def _folder_for_programs(home: Home) -> str:
    """Return a temporary folder from which a library can be loaded. Centres often mount /tmp noexec."""
    for folder in (tempfile.gettempdir(), "/var/tmp"):
        if os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
            return folder
    home.cache.mkdir(parents=True, exist_ok=True)
    return str(home.cache)


def _explained(output: str, tools: Tools) -> Finding:
    from orchestrator.diagnosis.explain import explain_stream

    explanation = explain_stream(io.BytesIO(output.encode(sys.getfilesystemencoding(), "replace")))
    said = explanation.evidence[0].text if explanation.evidence else output.strip().rpartition("\n")[2]
    known = explanation.cause not in ("none", "unknown")
    return error(
        explanation.cause if known else "toolchain-broken",
        f"a trial compile failed: {said}",
        f"{tools.nvcc} and {os.path.basename(tools.cxx)} to compile, link and load a small extension",
        explanation.fix
        if known
        else "Choose another stack with --stack, or show this to the cluster's staff.",
    )
