"""Having every Python that is started with a folder on PYTHONPATH run some of the payload first."""

from __future__ import annotations

import os
import sys
import zipfile
from pathlib import Path

PACKAGE = "hpcbuild_payload"
_SITECUSTOMIZE = """\
import sys

if sys.version_info >= (3, 7):
    import gc
    import importlib.machinery
    import importlib.util

    gc.set_threshold(100_000)  # Importing torch makes many objects, and keeps them.
    from {package}.{module} import start

    # This file hides the env's own sitecustomize, so run that too.
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", [p for p in sys.path if p != {folder!a}])
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
    try:
        start({argument!a})
    except Exception as error:  # Python would only warn, and go on without it.
        raise SystemExit("hpcbuild: cannot start watching: " + repr(error))
"""


def command_line(work: str, command: str) -> list[str]:
    """Return the words that run one of the payload's commands, from its copy in a build's work folder."""
    return [sys.executable, "-I", "-S", f"{work}/hook/{PACKAGE}", command, work]


def install(folder: Path, payload: Path, module: str, argument: str) -> Path:
    """Fill `folder`, so that `module.start(argument)` is called. Returns the payload's unpacked copy."""
    copy = folder / PACKAGE
    with zipfile.ZipFile(payload) as archive:
        places = {name: _place(name) for name in archive.namelist() if not name.startswith("libraries/")}
        for inner in {os.path.dirname(place) for place in places.values()}:
            os.makedirs(copy / inner, exist_ok=True)
        for name, place in places.items():
            with open(f"{copy}/{place}", "wb") as stream:
                stream.write(archive.read(name))
    text = _SITECUSTOMIZE.format(package=PACKAGE, module=module, folder=str(folder), argument=argument)
    (folder / "sitecustomize.py").write_text(text)
    return copy


def _place(member: str) -> str:
    """Return where a member of the zip file belongs. In a folder, byte code has a place of its own."""
    if not member.endswith(".pyc"):
        return member
    folder, name = os.path.split(member)
    return os.path.join(folder, "__pycache__", f"{name[:-4]}.{sys.implementation.cache_tag}.pyc")
