"""What an env's own files say about containers: that it needs one, and which folders it imports from."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
from pathlib import Path

from orchestrator import process
from orchestrator.errors import InputError
from orchestrator.images.runtime import program_on
from orchestrator.payload.base.environment import ANSWER_MARK

_SQUASHFS = (".sqfs", ".sqsh", ".squashfs")
_WHERE_AM_I = f"""
import json, os, site, sys
def mount_of(path):
    return path if os.path.ismount(path) else mount_of(os.path.dirname(path))
print({ANSWER_MARK!r} + json.dumps({{
    "image": os.environ.get("APPTAINER_CONTAINER") or os.environ.get("SINGULARITY_CONTAINER"),
    "mounts": {{prefix: mount_of(prefix) for prefix in (sys.prefix, sys.base_prefix)}},
    "python": os.readlink("/proc/self/exe"),
    "venv": site.getsitepackages()[0] if sys.prefix != sys.base_prefix else None,
}}))
"""


def refuse_if_it_needs_an_image(prefix: Path) -> None:
    """Raise an InputError for a venv that was made in an image, and for a wrapper that starts a container."""
    python = prefix / "bin/python"
    if _is_script(python):
        _refuse_wrapper(python)
    elif misfit := _misfit_of_venv(prefix, python):
        raise InputError(
            f"{prefix} {misfit}",
            fix="If it was made in a container image, name that with --image FILE. Otherwise make the venv again.",
        )


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""


def _is_script(program: Path) -> bool:
    with contextlib.suppress(OSError), open(program, "rb") as stream:
        return stream.read(2) == b"#!"
    return False


def _misfit_of_venv(prefix: Path, python: Path) -> str | None:
    made_with = re.search(r"^version(?:_info)? *= *(3\.\d+)", _text(prefix / "pyvenv.cfg"), re.MULTILINE)
    if not made_with or not python.is_symlink():
        return None
    target = os.path.realpath(python)
    if not os.path.exists(target):
        return f"is a venv of {target}, which this machine lacks"
    here = re.match(r"python(3\.\d+)", os.path.basename(target))
    # After a distribution's upgrade, pip may have filled the new Python's folder.
    if here and here[1] != made_with[1] and not any(prefix.glob(f"lib/python{here[1]}*")):
        return f"is a venv of Python {made_with[1]}, but on this machine its bin/python is {here[1]}"
    return None


def _refuse_wrapper(python: Path) -> None:
    answer = process.run([python, "-c", _WHERE_AM_I], cwd="/", timeout=300)
    if ANSWER_MARK not in answer.stdout:
        return
    inside = json.loads(answer.stdout.partition(ANSWER_MARK)[2].partition("\n")[0])
    if inside["image"] in (
        None,
        os.environ.get("APPTAINER_CONTAINER"),
        os.environ.get("SINGULARITY_CONTAINER"),
    ):
        return
    image = os.path.normpath(inside["image"])
    binds = _binds_of_wrapper(python, inside["mounts"])
    program = os.path.basename(program_on(None) or "apptainer")
    options = [word for bind in binds for word in ("--bind", bind)]
    venv = [inside["python"], "-m", "venv", "--system-site-packages", "--without-pip", "ENV"]
    steps = [shlex.join([program, "exec", *options, image, *venv])]
    if inside["venv"] and not os.path.exists(inside["venv"]):  # A venv does not see another's packages.
        steps.append(f"(cd ENV/lib/python3*/site-packages && echo {shlex.quote(inside['venv'])} > base.pth)")
    fix = "Put a venv of your own on top:\n" + "".join(f"  {step}\n" for step in steps)
    if binds:
        fix += f"Add this to ~/.config/hpcbuild/user.yaml:\n  containers: {{binds: {json.dumps(binds)}}}\n"
    fix += f"Then give hpcbuild:\n  {shlex.join(['--env', './ENV', '--image', image])}"
    raise InputError(
        f"{python} is a wrapper that starts the read-only container {image}, so nothing can be installed there",
        fix=fix,
        cause="env-not-writable",
    )


def _binds_of_wrapper(python: Path, mounts: dict[str, str]) -> list[str]:
    """Return the binds that put the wrapped env in place. Tykky keeps it in a SquashFS file beside `bin`."""
    beside = python.resolve().parents[1].iterdir()
    file = next((str(each) for each in sorted(beside) if each.suffix in _SQUASHFS), "ITS-SQUASHFS-FILE")
    needed = {mount for prefix, mount in mounts.items() if mount != "/" and not os.path.exists(prefix)}
    return [f"{file}:{mount}:image-src=/" for mount in sorted(needed)]


def outside_folders(prefix: Path) -> list[str]:
    """Return the folders that the env's .pth files name."""
    folders = []
    for file in prefix.glob("lib/python3*/site-packages/*.pth"):
        folders += [line.rstrip() for line in _text(file).splitlines() if line.startswith("/")]
    return folders
