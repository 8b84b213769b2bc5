"""The command line that runs a user's command in the env: the work of `hpcbuild exec`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.config.site import Site, expand_path
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.images import runtime
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.spec import INSTALL_RECORD, InstallRecord
from orchestrator.probe.probes import Probes
from orchestrator.rendering import render, shell_word
from orchestrator.resolving.first_use import shell_lines
from orchestrator.resolving.world import World

# A login shell may print a banner and change the folder. Neither is to reach the command.
_IN_A_LOGIN_SHELL = 'exec {out}>&1 >&2; exec bash -l -c "exec >&$out $out>&-; $1" "$0" "${@:2}"'


def command_line(probes: Probes, world: World, words: Sequence[str]) -> list[str]:
    env, home = world.facts.env, probes.home_at(world.site)
    lines = [*_lines_for_compiling(probes, home, world), *_lines_of_packages(env)]
    is_venv = Path(env.prefix, "pyvenv.cfg").exists()
    script = render(home, "exec.sh.j2", env=env, is_venv=is_venv, lines=lines)
    if env.image:
        folders = _folders_for(world.site, words)
        inside = runtime.command_prefix(env.image, folders, gpus=True, cwd=_current_folder())
        return [*inside, "bash", "-c", script, "hpcbuild", *words]
    if any(line.startswith("module ") for line in lines) and "BASH_FUNC_module%%" not in os.environ:
        script = f"cd -- {shell_word(_current_folder())} || exit\n{script}"
        return ["bash", "-c", _IN_A_LOGIN_SHELL, "hpcbuild", script, *words]
    return ["bash", "-c", script, "hpcbuild", *words]


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise InputError("the current folder was deleted", fix="Change to another.") from None


def _lines_for_compiling(probes: Probes, home: Home, world: World) -> list[str]:
    """Return what `hpcbuild env` prints. Most commands compile nothing, so they also run without."""
    try:
        return shell_lines(home, world)[0]
    except HpcbuildError as failure:
        if isinstance(failure, InputError) or world.request.arch or world.request.stack:
            raise
        probes.say(f"the command gets no CUDA toolchain: {failure.message}")
        return []


def _lines_of_packages(env: EnvFacts) -> list[str]:
    """Return the lines after which the installed packages were checked, for those that need any."""
    blocks = []
    for file in sorted(Path(env.site_packages).glob(f"*.dist-info/{INSTALL_RECORD}")):
        record = typed_json.read_if_sound(file, InstallRecord)
        if record and record.run_time not in blocks:
            blocks.append(record.run_time)
    return [line for block in blocks for line in block]


def _folders_for(site: Site, words: Sequence[str]) -> list[str]:
    """Return the job's own folders, and for each path among the words the nearest folder that exists."""
    paths = [os.environ.get("SLURM_SUBMIT_DIR"), *map(expand_path, site.storage.node_local)]
    for word in words:
        text = re.sub(r"^[\w.+-]+=", "", word)
        if os.sep in text or os.path.lexists(text):
            path = Path(os.path.abspath(text))
            paths.append(next(each for each in (path, *path.parents) if os.path.isdir(each)))
            paths.append(os.path.dirname(os.path.realpath(path)) if os.path.islink(path) else None)
    return [str(path) for path in paths if path and not runtime.is_of_the_system(str(path))]
