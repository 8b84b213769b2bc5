"""The shell that a job gets: the same preamble, run here."""

from __future__ import annotations

import re

from orchestrator import process
from orchestrator.config.site import Site, Stack
from orchestrator.home import Home
from orchestrator.rendering import render
from orchestrator.schedulers.environment import slurm_environment

_MARK = "\0hpcbuild\0"


class ModuleError(Exception):
    """A stack does not load."""


def _after_modules(home: Home, site: Site, stack: Stack, command: str, with_modules: bool) -> str:
    preamble = render(home, "modules.sh.j2", site=site, stack=stack, with_modules=with_modules)
    script = f"{{\n{preamble}\nprintf '\\0hpcbuild\\0'\n{command}\n}} </dev/null\n"
    shell = ["bash", "-l", "-s"] if with_modules else ["bash", "-s"]
    answer = process.run(shell, env=slurm_environment(), cwd="/", stdin=script, timeout=180)
    if _MARK not in answer.stdout:
        said = " ".join(answer.stderr.split())
        unknown = re.search(
            r'module\(s\) (?:are unknown|exist but)[^"]*"[^"]*"|Unable to locate a modulefile for \S+', said
        )
        raise ModuleError(unknown[0] if unknown else answer.complaint(2))
    return answer.stdout.partition(_MARK)[2]


def job_environment(home: Home, site: Site, stack: Stack) -> dict[str, str]:
    listing = _after_modules(home, site, stack, "env -0", bool(stack.modules))
    return dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)


def available_modules(home: Home, site: Site) -> list[str]:
    """Works with Lmod and Environment Modules. Empty without either."""
    try:
        return parse_module_list(_after_modules(home, site, Stack(name="any"), "module -t avail 2>&1", True))
    except ModuleError:
        return []


def parse_module_list(text: str) -> list[str]:
    names = (re.match(r"[\w.+-]+(?:/[\w.+-]+)+(?=$|[\s(<])", line.strip()) for line in text.splitlines())
    return list(dict.fromkeys(name[0] for name in names if name))
