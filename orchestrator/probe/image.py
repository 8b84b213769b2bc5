"""An env on an image, as its own Python finds it there."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from urllib.parse import unquote

from orchestrator.env import ImageEnv
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.model.image import Image
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.spec import INSTALL_RECORD, InstallRecord
from orchestrator.probe.env import describe


def own_git_folder(home: Home) -> Path:
    return home.tools / f"git-{os.uname().machine}"


def probe_env_on(image: Image, python: Path, home: Home) -> EnvFacts:
    """Refuse an env that does not get its Python and its torch from the image."""
    prefix = python.parent.parent.resolve()
    anew = f"Make a venv on this image: hpcbuild setup --create ENV --image {image.path}"
    settings = prefix / "pyvenv.cfg"
    if not settings.is_file():
        raise InputError(f"{prefix} is no venv, so it cannot live on an image", fix=anew)
    if not re.search(rb"(?im)^include-system-site-packages *= *true", settings.read_bytes()):
        raise InputError(
            f"{prefix} hides the packages of the image {image.path}",
            fix=f"Set `include-system-site-packages = true` in {settings}.",
        )
    env = ImageEnv(str(prefix / "bin" / python.name), _with_own_git(image, home))
    # Any of them may be a link to another file system.
    own = (home.runs, home.store, home.mirrors, home.snapshots, home.tools, home.compiler_cache)
    env = env.seeing(*own, tempfile.gettempdir(), *_checkouts(prefix))
    try:
        facts = describe(env)
    except HpcbuildError as error:
        raise InputError(
            f"{python} does not run in the image {image.path}: {error.message}", fix=anew
        ) from None
    if not os.path.isdir(facts.site_packages):
        raise InputError(f"{prefix} was made for another Python than the image's {facts.version}", fix=anew)
    return facts.model_copy(update={"image": env.image})


def site_of_an_install(prefix: Path) -> str | None:
    """Return the site that was named for one of the env's packages."""
    for file in sorted(prefix.glob(f"lib/python*/site-packages/*.dist-info/{INSTALL_RECORD}")):
        record = typed_json.read_if_sound(file, InstallRecord)
        if record and record.request.get("site"):
            return str(record.request["site"])
    return None


def _with_own_git(image: Image, home: Home) -> Image:
    """Put hpcbuild's git last on PATH. The folder is there only once an image without git has needed it."""
    *before, program = image.launcher
    folder = own_git_folder(home) / "libexec/git-core"
    settings = [f"{name}ENV_APPEND_PATH={folder}" for name in ("APPTAINER", "SINGULARITY")]
    return image.model_copy(update={"launcher": (*before, *settings, program)})


def _checkouts(prefix: Path) -> list[str]:
    """Return the folders of the env's editable installs, from which its Python imports."""
    folders = []
    for file in sorted(prefix.glob("lib/python*/site-packages/*.dist-info/direct_url.json")):
        record = file.read_text("utf-8", "replace")
        url = re.search(r'"url":\s*"file://(/[^"]*)"', record)
        if url and re.search(r'"editable":\s*true', record):
            folders.append(unquote(url[1]))
    return folders
