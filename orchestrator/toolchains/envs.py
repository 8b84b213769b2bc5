"""Making a new conda env or venv, whole or not at all."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from orchestrator import process
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home, require_usable_in_jobs
from orchestrator.payload.base import files
from orchestrator.payload.base.lock import Lock
from orchestrator.probe.env import probe_env
from orchestrator.toolchains.conda import create_prefix
from orchestrator.toolchains.pip import WheelIndex, run_pip


@dataclass(frozen=True)
class NewEnv:
    prefix: Path
    python: str
    """Its series, like 3.11."""
    interpreter: str | None
    """The Python to make a venv from. None for a conda env."""
    conda_specs: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    """The requirements for torch and for the packages that must match its build."""
    pip_options: tuple[str, ...] = ()


def is_conda_name(text: str) -> bool:
    return os.sep not in text and not text.startswith((".", "~"))


def free_prefix(text: str) -> Path:
    """Return the folder for a new env with this conda name or path."""
    prefix = Path(os.path.abspath(os.path.expanduser(text)))
    if is_conda_name(text):
        if not re.fullmatch(r"\w[\w.+-]*", text) or text == "base":
            raise InputError(f"--create: '{text}' is no name for an env", fix="Use letters, digits, - and _.")
        prefix = _folder_of_named_envs() / text
    require_usable_in_jobs(prefix, "the env")
    if os.path.lexists(prefix) and not _unfinished_mark(prefix).exists():
        fix = "Choose another name."
        if os.path.exists(prefix / "bin/python"):
            fix += f" Or install into that env with --env {prefix}"
        raise InputError(f"--create: {prefix} exists already", fix=fix)
    return prefix


def _folder_of_named_envs() -> Path:
    """Return a folder of the user's own in which their conda looks for envs by name."""
    if listed := os.environ.get("CONDA_ENVS_PATH", "").partition(":")[0]:
        return Path(listed).absolute()
    has_conda = os.environ.get("CONDA_EXE") or shutil.which("conda")
    if not has_conda and (os.environ.get("MAMBA_ROOT_PREFIX") or shutil.which("micromamba")):
        return Path(os.environ.get("MAMBA_ROOT_PREFIX") or Path.home() / "micromamba", "envs").absolute()
    return Path.home() / ".conda/envs"


def interpreters() -> dict[str, str]:
    """Return the Pythons of this machine by series, hpcbuild's own first."""
    own = os.path.realpath(sys.executable)
    found = {f"3.{sys.version_info.minor}": own}
    for series in (f"3.{minor}" for minor in range(15, 6, -1)):
        path = None if series in found else shutil.which(f"python{series}")
        if path and process.run([path, "-c", "import venv"], timeout=60).ok:  # pyenv has shims for all.
            found[series] = path
    return found


def _unfinished_mark(prefix: Path) -> Path:
    """It lies beside the env, since conda wants to make that folder itself."""
    return prefix.with_name(f".{prefix.name}.hpcbuild-unfinished")


def create_env(home: Home, network: Network, new: NewEnv, say: Callable[[str], None]) -> None:
    """Make the env. What a killed attempt has left is removed first."""
    prefix, mark = new.prefix, _unfinished_mark(new.prefix)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (
        Lock(prefix.with_name(f".{prefix.name}.lock"), patience=0, outwait_silence=True),
        _unwinding_on_signals(),
    ):
        free_prefix(str(prefix))
        mark.touch()
        try:
            files.remove(prefix)
            _fill(home, network, new, say)
        except BaseException:
            files.remove(prefix)
            mark.unlink()
            raise
        mark.unlink()


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let a closed terminal or a `kill` run the clean-up too. Under nohup, SIGHUP stays ignored."""
    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _fill(home: Home, network: Network, new: NewEnv, say: Callable[[str], None]) -> None:
    if new.interpreter:
        made = process.run([new.interpreter, "-m", "venv", "--without-pip", new.prefix])
        if not made.ok:
            raise HpcbuildError(f"cannot make {new.prefix}: {made.complaint(1)}", fix="Choose another path.")
    else:
        say(f"fetching Python {new.python} and the conda packages from {', '.join(new.channels)}")
        fix = "Correct the install file, or leave a package out with --skip NAME."
        create_prefix(home, network, new.prefix, new.conda_specs, *new.channels, fix=fix)
    env = probe_env(new.prefix / "bin/python")
    if env.torch and new.torch:
        raise HpcbuildError(
            f"a conda package brought torch {env.torch.version}, in place of {new.torch[0]}",
            fix="Leave that package out with --skip NAME, and add it from the index with --with NAME.",
            cause="dependency-conflict",
        )
    wanted = [*new.torch, *([] if "pip" in env.packages else ["pip"])]
    if new.torch:
        say(f"fetching {', '.join(new.torch)}")
    if wanted:
        pip = WheelIndex(home, network, env, None, new.pip_options).pip()
        words = ["install", *new.pip_options, "--only-binary=:all:", "--no-warn-script-location", *wanted]
        run_pip(pip, words, network, fix="Choose another torch with --torch VERSION.")
