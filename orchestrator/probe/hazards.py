"""Things in and around an env that would spoil a build or its result."""

from __future__ import annotations

import os
import re
import shlex
import time
from pathlib import Path

from orchestrator.model.facts import EnvFacts, Torch
from orchestrator.model.findings import Finding, error, warning
from orchestrator.payload.install import installed, rights, transaction
from orchestrator.probe.env import cpp_extension_text
from orchestrator.units import readable_bytes

_LEAST_BYTES = 100 << 20
_LEAST_FILES = 500
_STALE_LOCK_SECONDS = 2 * 3600


def env_hazards(env: EnvFacts, packages: list[str]) -> list[Finding]:
    make_own = "Make an env of your own: python3 -m venv --system-site-packages ~/envs/NAME"
    if not env.is_private:
        return [
            error("env-not-writable", f"{env.python} is a system Python", "a venv or conda env", make_own)
        ]
    for folder in (env.prefix, env.site_packages):
        if not os.access(folder, os.W_OK):
            return [error("env-not-writable", f"you cannot write to {folder}", "an env you own", make_own)]
    if not Path(env.site_packages).is_relative_to(env.prefix):
        found = f"{env.site_packages} lies outside {env.prefix}"
        return [error("env-not-writable", found, "site-packages within the env", make_own)]
    if closed := _closed_folders(env, packages):
        found = f"another user has left {closed[0]} closed to you"
        fix = f"Ask its owner to run: {shlex.join(['chmod', '-R', 'g+rwX', *map(str, closed)])}"
        return [error("env-not-writable", found, "folders that the env's group can write to", fix)]
    obstacles = filter(None, (installed.why_not_replaceable(env.layout, package) for package in packages))
    needed = "a copy that hpcbuild can back up and replace"
    return [error("install-conflict", reason, needed, command) for reason, command in obstacles]


def _closed_folders(env: EnvFacts, packages: list[str]) -> list[Path]:
    ours = Path(env.prefix, transaction.FOLDER)
    closed = [folder for folder in (ours, ours / "backups") if rights.is_closed(folder)]
    for package in packages:
        closed += installed.closed_folders(env.layout, package)
    return closed


def space_hazards(places: dict[str, Path]) -> list[Finding]:
    findings = []
    for what, path in places.items():
        space = os.statvfs(next(folder for folder in [path, *path.parents] if os.path.exists(folder)))
        free = space.f_bavail * space.f_frsize
        if (space.f_blocks and free < _LEAST_BYTES) or (space.f_files and space.f_favail < _LEAST_FILES):
            findings.append(
                error(
                    "disk-full",
                    f"{what} ({path}) has room for {readable_bytes(free)} and {space.f_favail} files",
                    f"at least {readable_bytes(_LEAST_BYTES)} and {_LEAST_FILES} files",
                    "Free some space (`hpcbuild store prune`, `pip cache purge`), or use project storage.",
                )
            )
    return findings


def torch_hazards(env: EnvFacts, torch: Torch, packages: list[str]) -> list[Finding]:
    findings = []
    if re.search(r"command = \[['\"]ninja['\"], ['\"]--version", cpp_extension_text(env, torch)):
        file = shlex.quote(f"{torch.folder}/utils/cpp_extension.py")
        findings.append(
            error(
                "ninja-version-edit",
                "torch's cpp_extension.py was edited to run `ninja --version`, which compiles nothing",
                "`ninja -v`, as torch ships it",
                f"sed -i '/command = \\[.ninja/s/--version/-v/' {file}",
            )
        )
    if "$" in torch.folder:
        found = f"the path {torch.folder} holds a $, which torch's build files would expand"
        findings.append(error("toolchain-broken", found, "a path without one", "Make the env elsewhere."))
    for package in packages:
        record = installed.install_record(env.layout, package)
        built_for = record.build.parts.get("torch", "none") if record and record.build else "none"
        if built_for not in ("none", torch.identity):
            found = f"the installed {package} was built for another torch ({built_for.split()[0]})"
            findings.append(
                warning("torch-abi-mismatch", found, fix="`hpcbuild submit` or `sync` replaces it.")
            )
    return findings + _stale_jit_locks()


def _stale_jit_locks() -> list[Finding]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache / "torch_extensions")
    return [
        warning(
            "stale-jit-lock",
            f"{lock} is hours old; a first-use build of {lock.parent.name} would wait for it for ever",
            fix=f"Once no job of yours is building: rm {shlex.quote(str(lock))}",
        )
        for lock in [*folder.glob("*/lock"), *folder.glob("*/*/lock")]
        if time.time() - lock.lstat().st_mtime > _STALE_LOCK_SECONDS
    ]
