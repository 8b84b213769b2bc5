"""Running pip so that it builds nothing, and reading why it failed."""

from __future__ import annotations

import importlib.util
import os
import re
import shlex
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from orchestrator.config.site import Network
from orchestrator.env import HOST, PAYLOAD, Env, ImageEnv
from orchestrator.errors import HpcbuildError
from orchestrator.payload.base import pre_releases
from orchestrator.payload.records import index_rules
from orchestrator.payload.records.choosing import Survey
from orchestrator.sources import network as net
from orchestrator.sources.index_memory import local_path, pip_config_files

_NETWORK_FAULT = re.compile(
    "NewConnectionError|ProxyError|ConnectTimeout|ReadTimeout|SSLError|Max retries|no answer"
)
# pip would run an sdist's setup.py here, without the toolchain. This stops it, and hpcbuild builds that sdist.
_NO_BUILDS = "import os\nif os.getcwd() != '/':\n    os._exit(1)\n"
_SDIST = re.compile(r"([\w.-]+?)-(\d[^\s/-]*)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)\b")


class Pip(NamedTuple):
    env: Env
    start: tuple[str, ...] = ("-m", "pip")
    """The arguments with which that env's Python runs it."""


def taught(env: Env, wheel: str = "", folder: str = "") -> Pip:
    """Return the env's pip, or the one in `wheel`, as the payload's `in_pip` runs it."""
    return Pip(env, start=(str(PAYLOAD), "pip", wheel, folder))


OWN_PIP = Pip(HOST)


def own_pip_under(env: Env, scratch: Path) -> Pip:
    """Return hpcbuild's own pip as another Python runs it. That sees it by a link, and nothing that lies beside it."""
    package = importlib.util.find_spec("pip")
    assert package and package.origin
    (scratch / "pip").symlink_to(Path(package.origin).parent)
    return Pip(env, start=(str(scratch / "pip"),))


class PipError(HpcbuildError):
    """pip could not meet the requirements with wheels."""

    survey = Survey()


class NoWheelError(PipError):
    """pip chose a release that has only a source distribution."""

    def __init__(self, name: str, version: str) -> None:
        message = f"{name} {version} has no wheel for this env"
        super().__init__(
            message, fix=f"Build it first: hpcbuild submit {name}=={version}", cause="dependency-conflict"
        )
        self.name = canonicalize_name(name)
        self.version = version


def run_pip(
    pip: Pip,
    words: Sequence[str | Path],
    network: Network,
    offline: str | None = None,
    fix: str = "Install it into the env yourself.",
) -> str:
    """Run pip, and return what it printed. `offline` is a folder of wheels to use instead of any index."""
    variables = net.environment(network)
    variables.update(
        PIP_USER="0", PIP_REQUIRE_VIRTUALENV="0", PIP_DISABLE_PIP_VERSION_CHECK="1", PIP_NO_INPUT="1"
    )
    variables["PIP_QUIET"] = "0"
    where = ["--no-index", "--find-links", offline] if offline else ["--retries", "2"]
    rules = [str(word) for word in words if index_rules.is_rule(str(word))]
    words = [word for word in words if word not in rules]
    variables[index_rules.VARIABLE] = "" if offline else "\n".join(rules)
    with tempfile.TemporaryDirectory() as guard:
        Path(guard, "sitecustomize.py").write_text(_NO_BUILDS)
        # The user's PYTHONPATH is no part of the env, so its packages meet no requirement.
        variables["PYTHONPATH"] = guard
        words = _without_urls(words, variables, Path(guard, "urls.txt"))
        arguments = [*pip.start, *words, "--no-cache-dir", *where]
        env = pip.env
        if isinstance(env, ImageEnv):
            variables.update(_variables_in(env, guard))
            env = env.seeing(*_files_named(env, [*arguments, *rules], variables))
        answer = env.run_python(arguments, variables=variables, timeout=3600)
    if answer.ok:
        return answer.stdout
    errors = re.findall(r"(?m)^ERROR(?!: Ignored the following).*", answer.stderr)
    said = errors[0].removeprefix("ERROR: ") if errors else answer.complaint(2)
    if _NETWORK_FAULT.search(answer.stderr):
        raise net.unreachable("the package index", said)
    if "No space left" in answer.stderr or "quota exceeded" in answer.stderr:
        raise HpcbuildError(f"pip failed: {said}", fix="Free some space.", cause="disk-full")
    if sdists := _SDIST.findall(answer.stdout):
        raise NoWheelError(*sdists[-1])
    said = re.sub(r"\(from versions: (?:[^,)]*, )+((?:[^,)]*, ){5}[^,)]*)\)", r"(the newest are \1)", said)
    if causes := re.search(r"The conflict is caused by:\n((?: +\S.*\n){1,8})", answer.stdout):
        said += "\n" + textwrap.dedent(causes[1]).rstrip()
    if offline:
        fix = "Make the bundle again with --python for this env."
    raise PipError(f"pip failed: {said}", fix=fix, cause="dependency-conflict")


def _variables_in(env: ImageEnv, guard: str) -> dict[str, str]:
    """The image's PYTHONPATH is part of the env. Its constraints hold beside the user's, unless those are empty."""
    of_image, of_user = env.variables(), os.environ.get("PIP_CONSTRAINT")
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [guard, of_image.get("PYTHONPATH")])),
        pre_releases.VARIABLE: "1",
    }
    if of_user is not None:
        # With the space it differs from the user's own, and so replaces the image's.
        variables["PIP_CONSTRAINT"] = f"{of_image.get('PIP_CONSTRAINT', '') if of_user else ''} {of_user}"
    return variables


def _files_named(env: Env, words: Sequence[str | Path], variables: Mapping[str, str]) -> list[Path]:
    """Return pip's settings on this machine, and the certificates, wheels and indexes that they or `words` name."""
    files = pip_config_files(str(Path(env.python).parents[1]))
    settings = [HOST.read(file).decode(errors="replace") for file in files]
    settings += [
        value for name, value in variables.items() if re.match(r"PIP_|SSL_CERT_|.*_CA_BUNDLE$", name)
    ]
    for word in [*map(str, words), *re.split(r"[\s=]+", " ".join(settings))]:
        for url in re.findall(r"file:/\S+", word):
            files += [local_path(url), local_path(url).parent]  # An index links to files beside it.
        path = word.partition("=")[2] if word.startswith("--") else word
        if path.startswith("/"):
            files.append(Path(path))
    return files


def _without_urls(words: Sequence[str | Path], variables: dict[str, str], file: Path) -> list[str | Path]:
    """Move the URLs among pip's arguments to `variables` and `file`, since all users can read command lines."""
    kept, lines = [], []
    for word in words:
        option, _, value = str(word).partition("=")
        if not re.search(r"(?<!file)://", str(word)):
            kept.append(word)
        elif option == "--index-url":
            variables["PIP_INDEX_URL"] = value  # In a file it would drop the user's extra indexes.
        elif option.startswith("--"):
            lines.append(f"{option} {shlex.quote(value)}\n")
        else:
            lines.append(f"{word}\n")
    if lines:
        file.write_text("".join(lines), "utf-8")
        kept += ["-r", file]
    return kept
