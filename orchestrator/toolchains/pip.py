"""Wheels for an env, chosen by pip. Nothing here installs into the env."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Callable, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator import process
from orchestrator.cache import Cache
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, UnreachableError
from orchestrator.home import Home
from orchestrator.model.facts import Env
from orchestrator.payload.base import files, ownership, wheels
from orchestrator.planning.compatibility import release, short
from orchestrator.planning.requirements import OLDEST_PIP, applicable, without_torch
from orchestrator.sources import network as net

OWN_PIP = (sys.executable, "-m", "pip")
_NETWORK_FAULT = re.compile(
    "NewConnectionError|ProxyError|ConnectTimeout|ReadTimeout|SSLError|Max retries|no answer"
)
# pip would run an sdist's setup.py here, without the toolchain. This stops it, and hpcbuild builds that sdist.
_NO_BUILDS = "import os\nif os.getcwd() != '/':\n    os._exit(1)\n"
_SDIST = re.compile(r"([\w.-]+?)-(\d[^\s/-]*)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)\b")


class NoWheelError(HpcbuildError):
    """pip chose a release that has only a source distribution."""

    def __init__(self, name: str, version: str) -> None:
        message = f"{name} {version} has no wheel for this env"
        super().__init__(
            message, fix=f"Build it first: hpcbuild submit {name}=={version}", cause="dependency-conflict"
        )
        self.name = canonicalize_name(name)
        self.version = version


def run_pip(
    pip: Sequence[str],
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
    with tempfile.TemporaryDirectory() as guard:
        Path(guard, "sitecustomize.py").write_text(_NO_BUILDS)
        # The user's PYTHONPATH is no part of the env, so its packages meet no requirement.
        variables["PYTHONPATH"] = guard
        words = _without_urls(words, variables, Path(guard, "urls.txt"))
        answer = process.run([*pip, *words, "--no-cache-dir", *where], env=variables, cwd="/", timeout=3600)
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
    raise HpcbuildError(f"pip failed: {said}", fix=fix, cause="dependency-conflict")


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


class Pin(NamedTuple):
    name: str
    version: str
    url: str | None = None
    """Set if a requirement named the wheel itself."""


class WheelIndex:
    """Chooses and downloads wheels for one env. It never builds one."""

    def __init__(
        self, home: Home, network: Network, env: Env, offline: str | None, options: Sequence[str] = ()
    ) -> None:
        """`options` are pip's, and say where else releases come from."""
        self._options = list(options)
        self._folder = home.tools / "wheels" / env.abi
        self._cache = Cache(home.cache)
        self._network = network
        self._env = env
        self._offline = offline

    def pip(self) -> list[str]:
        """Return a pip that runs under the env's Python, which in a uv venv has none."""
        if release(self._env.packages.get("pip", "0")) >= release(OLDEST_PIP):
            return [self._env.python, "-m", "pip"]
        options = [*self._options, "--python-version", short(self._env.version)]
        (wheel,) = self._download([Pin("pip", "")], OWN_PIP, options)
        return [self._env.python, f"{wheel}/pip"]

    def resolve(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str],
        provided: Mapping[str, str] | None = None,
    ) -> list[Pin]:
        """Return what must be added or replaced for `requirements` to hold.

        `provided` gives the versions of packages that come from elsewhere, and that pip must take as given.
        """
        provided = provided or {}
        if not requirements:
            return []
        key = [requirements, constraints, provided, self._env.packages, self._env.abi, self._offline]
        key.append(self._options)
        known = [Pin(*pin) for pin in self._cache.get("wheels", key, max_age=86400) or []]
        if known and all(map(self._kept, known)):
            return known
        with tempfile.TemporaryDirectory() as scratch:
            limits, report = Path(scratch, "constraints.txt"), Path(scratch, "report.json")
            lines = [*constraints, *(f"{name}=={version}" for name, version in provided.items())]
            limits.write_text("".join(f"{line}\n" for line in lines))
            for name, version in provided.items():
                _write_placeholder(Path(scratch), name, version)
            options = ["--dry-run", "--prefer-binary", "--no-build-isolation", "--find-links", scratch]
            options += [*self._options, "--report", str(report), "-c", str(limits)]
            words = ["install", *options, *requirements]
            run_pip(self.pip(), words, self._network, self._offline)
            chosen = json.loads(report.read_bytes())["install"]
        pins = []
        for item in chosen:
            name, version = canonicalize_name(item["metadata"]["name"]), item["metadata"]["version"]
            url = item["download_info"]["url"]
            if name == "torch":
                users = [each["metadata"]["name"] for each in chosen if _requires_torch(each["metadata"])]
                message = f"{', '.join(users or requirements)} would bring torch {version} into the env"
                fix = "hpcbuild never adds or changes torch; install it yourself."
                raise HpcbuildError(message, fix=fix, cause="dependency-conflict")
            if name not in provided and not url.partition("?")[0].endswith(".whl"):
                raise NoWheelError(name, version)
            if name not in provided:
                pins.append(Pin(name, version, url if item.get("is_direct") else None))
        self._cache.put("wheels", key, pins)
        return pins

    def fetch(self, pins: Sequence[Pin]) -> list[Path]:
        return self._download(pins, self.pip(), self._options) if pins else []

    def refuse_other_platforms(self, wheel: Path) -> None:
        """Raise unless the wheel's tags suit the env's Python and this machine."""
        if not wheel.name.endswith("-py3-none-any.whl"):
            run_pip(
                self.pip(), ["install", "--dry-run", "--no-deps", "--ignore-installed", wheel], self._network
            )

    def keep(self, wheel: Path) -> Path:
        """Return a copy of the user's own wheel file, since the original may change while the job queues."""
        copy = self._folder / files.sha256(wheel)[:32] / wheel.name
        if not copy.exists():
            _keep_copy(wheel, copy)
        return copy

    def _place(self, pin: Pin) -> Path:
        # Makers' indexes hold wheels of one name and version for different torches.
        origin = files.digest(pin.url or self._options)[:12] if pin.url or self._options else ""
        return self._folder / "-".join(filter(None, [pin.name, pin.version, origin]))

    def _kept(self, pin: Pin) -> Path | None:
        return next(self._place(pin).glob("*.whl"), None)

    def _download(self, pins: Sequence[Pin], pip: Sequence[str], options: list[str]) -> list[Path]:
        """Return the wheels. Those not kept from before come in one call, since pip takes a second to start."""
        missing = {pin.name: pin for pin in pins if not self._kept(pin)}
        if missing:
            with tempfile.TemporaryDirectory() as scratch:
                wanted = [
                    pin.url or "==".join(filter(None, [pin.name, pin.version])) for pin in missing.values()
                ]
                words = ["download", "--no-deps", "--only-binary=:all:", *options, "-d", scratch, *wanted]
                run_pip(pip, words, self._network, self._offline)
                for wheel in Path(scratch).glob("*.whl"):
                    pin = missing[canonicalize_name(wheel.name.partition("-")[0])]
                    _keep_copy(wheel, self._place(pin) / wheel.name)
        for pin in pins:
            os.utime(self._place(pin))  # Pruning takes the least recently used.
        return [next(self._place(pin).glob("*.whl")) for pin in pins]


def _keep_copy(wheel: Path, copy: Path) -> None:
    with files.replacing(copy) as draft:
        shutil.copyfile(wheel, draft)
    ownership.claim(copy.parent, [copy])


def _requires_torch(metadata: Mapping[str, Sequence[str]]) -> bool:
    return any(re.match(r"torch(?![\w.-])(?!.*extra)", text) for text in metadata.get("requires_dist", ()))


def _write_placeholder(folder: Path, name: str, version: str) -> None:
    """Write a wheel with a name and a version and nothing else."""
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )


def download_for(
    python: str,
    cpu: str,
    glibc: str,
    requirements: Sequence[str],
    network: Network,
    folder: Path,
    more_options: Sequence[str] = (),
    as_source: Callable[[Requirement], Iterable[str]] | None = None,
) -> None:
    """Download wheels for another machine, with all that they need but torch.

    `as_source` obtains a requirement that has no wheel, and returns what that one needs.
    """
    newest = release(glibc)[-1]
    platforms = [f"manylinux_2_{minor}_{cpu}" for minor in range(newest, 4, -1)]
    platforms += [f"manylinux{year}_{cpu}" for year in ("2014", "2010", "1")]
    options = ["--no-deps", "--only-binary=:all:", "--python-version", short(python), "-d", str(folder)]
    options += [f"--platform={platform}" for platform in platforms]
    waiting = without_torch(applicable(requirements, python))
    asked: set[str] = set()
    while waiting:
        # pip takes one version of a package in a call, and a bundle holds two of setuptools.
        batch: dict[str, Requirement] = {canonicalize_name(each.name): each for each in waiting}
        lacking = next((each for each in waiting if each.url and as_source), None)
        try:
            if not lacking:
                run_pip(OWN_PIP, ["download", *more_options, *options, *map(str, batch.values())], network)
        except HpcbuildError as failure:
            named = re.search(r"satisfies the requirement ([\w.-]+)", failure.message)
            if not (as_source and named) or isinstance(failure, UnreachableError):
                raise
            lacking = batch[canonicalize_name(named[1])]
        if lacking and as_source:
            asked.add(str(lacking))
            waiting += without_torch(applicable(as_source(lacking), python, lacking.extras))
        else:
            asked.update(map(str, batch.values()))
            for wheel in folder.glob("*.whl"):
                if wanted := batch.get(canonicalize_name(wheel.name.partition("-")[0])):
                    needs = wheels.metadata(wheel).get_all("Requires-Dist", [])
                    waiting += without_torch(applicable(needs, python, wanted.extras))
        waiting = [each for each in waiting if str(each) not in asked]
