"""The submodules that a checkout of the user's lacks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator import process
from orchestrator.config.site import Network
from orchestrator.sources import git
from orchestrator.sources.network import environment, trusting_bundle
from orchestrator.text import is_url


class Missing(NamedTuple):
    checkout: Path
    path: str
    url: str
    commit: str

    @property
    def folder(self) -> Path:
        return self.checkout / self.path

    def address(self, inner: str = ".") -> str:
        """Return the submodule, or a folder in it, as `submit` takes it."""
        url = self.url if is_url(self.url) else Path(self.url).absolute().as_uri()
        return f"git+{url}@{self.commit}" + ("" if inner == "." else f"#subdirectory={inner}")


def missing(checkout: Path) -> list[Missing]:
    """Return the submodules whose folders are empty, also those inside submodules that are there."""
    if not (checkout / ".gitmodules").is_file():
        return []
    declared = git.run_git("config", "-z", "-f", checkout / ".gitmodules", "--list").stdout
    own = git.settings_in(git.run_git("-C", checkout, "config", "-z", "--local", "--list").stdout)
    found = []
    for name, path, url in git.submodules_in(declared):
        url = own.get(f"submodule.{name}.url") or url
        folder = checkout / path
        link = git.run_git("-C", checkout, "ls-files", "-s", "--", path).stdout.split()
        if not url or link[:1] != ["160000"]:
            continue
        if (folder / ".git").exists():
            found += missing(folder)
        elif not folder.exists() or not os.listdir(folder):
            url = git.resolve_relative(url, own.get("remote.origin.url") or str(checkout))
            found.append(Missing(checkout, path.rstrip("/"), url, link[1]))
    return found


def fetch(submodule: Missing, network: Network) -> None:
    """Check the submodule out with all that is inside it, through the site's proxy and rewrites."""
    rewrites = [(f"url.{new}.insteadOf", old) for old, new in network.rewrites.items()]
    command = ("-C", submodule.checkout, "submodule", "update", "--init", "--recursive", "--", submodule.path)
    variables = git.with_settings(environment(network), rewrites)

    def update(env: Mapping[str, str]) -> process.Result:
        return git.run_git(*command, env=env)

    git.reach(submodule.url, network, lambda: trusting_bundle(update, variables))
