"""Making a new conda env or venv, whole or not at all."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from orchestrator import process
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home, require_usable_in_jobs
from orchestrator.images import record, runtime
from orchestrator.model.facts import EnvFacts
from orchestrator.model.image import Image
from orchestrator.payload.base import files, ownership, typed_json
from orchestrator.payload.base.environment import ANSWER_MARK
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.install import installed
from orchestrator.payload.records.choosing import Dating, PipQuestion
from orchestrator.probe.env import probe_env
from orchestrator.toolchains.conda import create_prefix
from orchestrator.toolchains.pip import run_pip
from orchestrator.toolchains.wheel_index import WheelIndex

_ASK_THE_PYTHON = 'exec "$(command -v python3 || echo python)" -c "$1"'
_ABOUT_ITSELF = f"""
import json, sys, sysconfig, venv
own = sysconfig.get_path("platlib") if sys.prefix != sys.base_prefix else None
print({ANSWER_MARK!r} + json.dumps(["3.%d" % sys.version_info[1], sys.executable, own]))
"""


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
    install_torch: Callable[[EnvFacts], None] | None = None
    """For a lock: installs its very files, in place of pip's choice."""
    day: datetime.date | None = None
    """What torch brings with it is as of this day."""
    image: Image | None = None
    """The image that has `interpreter` and the torch."""
    base_packages: str | None = None
    """The site-packages of `interpreter`, if that is a venv's. A venv on top would not see them by itself."""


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
    if os.path.lexists(prefix):
        _refuse_unless_left_by_a_killed_attempt(prefix)
    return prefix


def _refuse_unless_left_by_a_killed_attempt(prefix: Path) -> None:
    """An env holds an inventory only while hpcbuild is making it."""
    inventory = ownership.read(prefix)
    if not inventory:
        fix = "Choose another name."
        if os.path.exists(prefix / "bin/python"):
            fix += f" Or install into that env with --env {prefix}"
        raise InputError(f"--create: {prefix} exists already", fix=fix)
    if others := ownership.foreign(prefix, inventory):
        raise InputError(
            f"--create: {prefix} exists already: hpcbuild began it, but {others[0]} may be yours",
            fix="Delete the folder if nothing in it is, or choose another name.",
        )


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


def env_on_image(name: str, image: Image) -> NewEnv:
    """Return a venv of the Python that the image has first on its PATH. A bare name is a folder here."""
    prefix = free_prefix(f"./{name}" if is_conda_name(name) else name)
    ask = [*runtime.command_prefix(image), "sh", "-c", _ASK_THE_PYTHON, "sh", _ABOUT_ITSELF]
    answer = process.run(ask, cwd="/", timeout=600)
    if not answer.ok or ANSWER_MARK not in answer.stdout:
        raise InputError(
            f"the image {image.path} has no Python that can make a venv: {answer.complaint(1)}",
            fix="Choose an image with Python 3.7 or later on its PATH.",
        )
    series, interpreter, base_packages = json.loads(
        answer.stdout.partition(ANSWER_MARK)[2].partition("\n")[0]
    )
    return NewEnv(prefix, series, interpreter, image=image, base_packages=base_packages)


def create_env(home: Home, network: Network, new: NewEnv, say: Callable[[str], None]) -> ownership.Inventory:
    """Make the env, and return its inventory. What a killed attempt has left is removed first."""
    prefix = new.prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (
        Lock(prefix.with_name(f".{prefix.name}.lock"), patience=0, outwait_silence=True),
        _unwinding_on_signals(),
    ):
        ownership.discard(prefix, ownership.read(free_prefix(str(prefix))))
        try:
            _fill(home, network, new, say)
        except BaseException:
            if not ownership.discard(prefix, ownership.read(prefix)):
                say(f"{prefix} is unfinished. It stays, since some of its files may be yours")
            raise
        inventory = ownership.read(prefix)
        files.remove(prefix / ownership.INVENTORY_FILE)
    return inventory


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


def _make_venv(interpreter: str, new: NewEnv) -> None:
    """Make the venv aside, so that it appears together with its inventory."""
    prefix = new.prefix
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".venv-") as scratch:
        draft = Path(scratch, prefix.name)
        command = [interpreter, "-m", "venv", "--without-pip", str(draft)]
        if new.image:
            command = [*runtime.command_prefix(new.image, [scratch]), *command, "--system-site-packages"]
        made = process.run(command, cwd="/")
        if not made.ok:
            raise HpcbuildError(f"cannot make {prefix}: {made.complaint(1)}", fix="Choose another path.")
        detour = os.fsencode(f"/{draft.parent.name}/")
        for path in ownership.contents(draft):
            if not path.is_symlink():  # The activation scripts name the env's folder.
                path.write_bytes(path.read_bytes().replace(detour, b"/"))
        if new.image:
            record.remember(draft, new.image.path)
        if new.base_packages:
            line = f"import site; site.addsitedir({new.base_packages!a})\n"
            (next(draft.glob("lib/python3*/site-packages")) / "image.pth").write_text(line)
        ownership.claim(draft, ownership.contents(draft))
        files.rename(draft, prefix)


def _make_conda_env(home: Home, network: Network, new: NewEnv) -> None:
    fix = "Correct the install file, or leave a package out with --skip NAME."
    try:
        create_prefix(home, network, new.prefix, new.conda_specs, *new.channels, fix=fix)
    except BaseException:
        history = new.prefix / "conda-meta/history"
        if history.exists():
            ownership.claim(new.prefix, [history])
        raise
    ownership.claim(new.prefix, ownership.contents(new.prefix), checksums=False)


def _fill(home: Home, network: Network, new: NewEnv, say: Callable[[str], None]) -> None:
    if new.interpreter:
        _make_venv(new.interpreter, new)
    else:
        say(f"fetching Python {new.python} and the conda packages from {', '.join(new.channels)}")
        _make_conda_env(home, network, new)
    if new.image:
        return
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
    if new.install_torch:
        new.install_torch(env)
        ownership.claim(new.prefix, installed.files_of_all(env.layout), checksums=False)
    elif wanted:
        words = ["install", *new.pip_options, "--only-binary=:all:", "--no-warn-script-location", *wanted]
        dating = Dating(new.day.isoformat() if new.day else None, own_days={"pip": None})
        with tempfile.TemporaryDirectory() as scratch:
            typed_json.write(Path(scratch, "question.json"), PipQuestion(dating, requirements=[]))
            pip = WheelIndex(home, network, env, None, new.pip_options).pip(scratch)
            run_pip(pip, words, network, fix="Choose another torch with --torch VERSION.")
        ownership.claim(new.prefix, installed.files_of_all(env.layout), checksums=False)
