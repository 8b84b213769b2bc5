"""A git of hpcbuild's own, for an image that has none. Jobs clone and patch inside the image."""

from __future__ import annotations

import os
import shutil
from typing import Callable

from orchestrator.config.site import Network
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.model.project import Project
from orchestrator.probe.image import own_git_folder
from orchestrator.toolchains.conda import create_prefix
from orchestrator.toolchains.provision import is_provided, provide

_FIX = "Take an image that has git."


def needs_own_git(home: Home, env: EnvFacts, project: Project) -> bool:
    if not (env.image and (project.source.mirror or project.source.history_mirror or project.patches)):
        return False
    git = Env.of(env).call(shutil.which, "git")
    return git is None or git.startswith(f"{own_git_folder(home)}{os.sep}")


def provide_git(home: Home, network: Network, may_fetch: bool, say: Callable[[str], None]) -> None:
    folder = own_git_folder(home)
    if not is_provided(folder):
        if not may_fetch:
            fix = f"{_FIX} Or let hpcbuild fetch one; the site file or --no-fetch forbids that."
            raise HpcbuildError("the image has no git", fix=fix, cause="toolchain-broken")
        say(f"fetching git from conda-forge, since the image has none, into {folder}")
    provide(folder, lambda: create_prefix(home, network, folder, ["git"], fix=_FIX))
