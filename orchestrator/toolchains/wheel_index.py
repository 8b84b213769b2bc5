"""Wheels for an env, chosen by pip and kept under their hashes. Nothing here builds one, or installs it."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.cache import Cache
from orchestrator.config.site import Network
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError, InputError, UnreachableError
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base import files, ownership, typed_json, wheels
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.records.choosing import Dating, PipQuestion, Survey
from orchestrator.payload.records.pins import Pin, file_name_in
from orchestrator.planning.compatibility import short
from orchestrator.planning.requirements import is_met
from orchestrator.secrecy import public_document
from orchestrator.sources.index import Index
from orchestrator.sources.index_memory import IndexMemory, local_path
from orchestrator.toolchains.pip import OWN_PIP, NoWheelError, Pip, PipError, run_pip, taught

_DAY = 86400
# An older pip may be sent pages without upload times. The payload reaches into pip,
# so each new year's releases are tried first.
KNOWN_PIP = Requirement("pip>=23,<27")
TODAY = Dating()


class Chosen(NamedTuple):
    pin: Pin
    requires: Sequence[str]


@dataclass
class WheelIndex:
    home: Home
    network: Network
    env: EnvFacts
    offline: str | None = None
    """A folder of wheels to use instead of any index."""
    options: Sequence[str] = ()
    """pip's, which say where else releases come from."""
    afresh: bool = False
    """Ask the index even what it has answered today."""
    scratch: Path | None = None
    """For a dry run: where the wheels that it must read go, so that it keeps none."""
    _answers: dict[str, list[Chosen]] = field(default_factory=dict)
    _verified: set[Pin] = field(default_factory=set)
    _days: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def pip(self, question_folder: str = "") -> Pip:
        """Return a pip that runs under the env's Python, which in a uv venv has none."""
        if is_met(KNOWN_PIP, self.env):
            return taught(Env.of(self.env), "", question_folder)
        folder = self.home.tools / "wheels" / self.env.abi / "pip"
        if not any(folder.glob("*.whl")):
            options = ["--python-version", short(self.env.version), str(KNOWN_PIP)]
            with tempfile.TemporaryDirectory() as scratch:
                (wheel,) = self._download(OWN_PIP, options, Path(scratch))
                keep(wheel, folder / wheel.name)
        os.utime(folder)  # Pruning takes the least recently used.
        return taught(Env.of(self.env), str(max(folder.glob("*.whl"))), question_folder)

    def resolve(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str],
        provided: Mapping[str, str],
        dating: Dating = TODAY,
    ) -> list[Chosen]:
        """Return what must be added or replaced for `requirements` to hold.

        `provided` gives the versions of packages that come from elsewhere, and that pip must take as given.
        """
        if not requirements:
            return []
        question = self._question(requirements, constraints, provided, asdict(dating))
        if question not in self._answers:
            known = None if self.afresh else self._memory.recall(question, _DAY)
            chosen = self._if_all_kept(known)
            if chosen is None:
                chosen = self._ask_pip(requirements, constraints, provided, dating)
                answer = public_document(
                    [[asdict(pin), needs, self.day_of(pin.name, pin.version)] for pin, needs in chosen]
                )
                self._memory.remember(question, answer, [each.pin.url for each in chosen])
            self._answers[question] = chosen
        return self._answers[question]

    def release(self, name: str, version: str) -> Chosen:
        """Return the wheel of one release, also if the env has that."""
        alone = ["--ignore-installed", "--no-deps", "--only-binary", name]
        (chosen,) = self._ask_pip([f"{name}==={version}"], [], {}, TODAY, alone)
        return chosen

    def day_of(self, name: str, version: str) -> str | None:
        """Return the day on which a chosen release came out, if its index says."""
        return self._days.get((name, version))

    def resolve_tools(self, requirements: Sequence[str], provided: Mapping[str, str]) -> list[Pin]:
        """Return the wheels of a build's tools. While the index is out of reach, its last answer stands."""
        constraints = []
        if "torch" in self.env.packages:
            constraints.append(f"torch=={self.env.packages['torch']}")
        try:
            return [each.pin for each in self.resolve(requirements, constraints, provided)]
        except UnreachableError:
            question = self._question(requirements, constraints, provided, asdict(TODAY))
            chosen = self._if_all_kept(self._memory.last_answer(question))
            if chosen is None:
                raise
            self._answers[question] = chosen
            return [each.pin for each in chosen]

    @property
    def _memory(self) -> IndexMemory:
        return IndexMemory(Cache(self.home.cache), self.options, self.env.prefix)

    def _question(self, *asked: object) -> str:
        image = [self.env.image.identity] if self.env.image else []
        return files.digest([*asked, self.env.packages, self.env.abi, self.offline, *image])

    def _if_all_kept(self, answer: Any) -> list[Chosen] | None:
        if answer is None:
            return None
        chosen = []
        for pin, requires, day in answer:
            chosen.append(Chosen(Pin(**pin), requires))
            self._days[pin["name"], pin["version"]] = day
        if all(self.place_of(each.pin).exists() for each in chosen):
            return chosen
        return None

    def _ask_pip(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str],
        provided: Mapping[str, str],
        dating: Dating,
        more_options: Sequence[str] = (),
    ) -> list[Chosen]:
        with tempfile.TemporaryDirectory() as scratch:
            limits, report = Path(scratch, "constraints.txt"), Path(scratch, "report.json")
            lines = list(constraints)
            for name, version in provided.items():
                lines.append(f"{name}=={version}")
                _write_placeholder(Path(scratch), name, version)
            limits.write_text("".join(f"{line}\n" for line in lines))
            options = ["--dry-run", "--prefer-binary", "--no-build-isolation", "--find-links", scratch]
            options += [*self.options, *more_options, "--report", str(report), "-c", str(limits)]
            typed_json.write(Path(scratch, "question.json"), PipQuestion(dating, list(requirements)))
            try:
                run_pip(self.pip(scratch), ["install", *options, *requirements], self.network, self.offline)
            except PipError as refusal:
                refusal.survey = read_survey(scratch)
                raise
            days = read_survey(scratch).days
            items = json.loads(report.read_bytes())["install"]
        chosen = []
        for item in items:
            name = canonicalize_name(item["metadata"]["name"])
            if name == "torch":
                raise _brings_torch(items, requirements, item["metadata"]["version"])
            version = item["metadata"]["version"]
            stays = name in dating.reconsidered and version == self.env.packages.get(name)
            if name not in provided and not stays:
                chosen.append(self._of_report(name, item))
                self._days[name, version] = days.get(name, {}).get(version.partition("+")[0])
        return chosen

    def _of_report(self, name: str, item: Mapping[str, Any]) -> Chosen:
        version, url = item["metadata"]["version"], item["download_info"]["url"]
        if not file_name_in(url).endswith(".whl"):
            raise NoWheelError(name, version)
        is_direct = bool(item.get("is_direct"))
        algorithm, _, sha256 = item["download_info"].get("archive_info", {}).get("hash", "").partition("=")
        if algorithm != "sha256":  # The index gave another hash or none, so the file must tell.
            with tempfile.TemporaryDirectory() as scratch:
                (wheel,) = self._download(
                    self.pip(), [url if is_direct else f"{name}=={version}"], Path(scratch)
                )
                sha256 = files.sha256(wheel)
                if self.scratch is None:
                    keep(wheel, self.place_of(Pin(name, version, url, sha256)))
        return Chosen(Pin(name, version, url, sha256, is_direct), item["metadata"].get("requires_dist", []))

    def place_of(self, pin: Pin) -> Path:
        return self.home.tools / "wheels" / self.env.abi / pin.sha256[:32] / pin.file_name

    def fetch(self, pins: Sequence[Pin]) -> list[Path]:
        """Return the wheels. Those not kept from before come in one call, since pip takes a second to start."""
        missing = {pin.name: pin for pin in pins if not self._is_kept(pin)}
        from_servers = []
        for pin in missing.values():
            if pin.url.startswith("file:"):
                self._keep_verified(local_path(pin.url), pin)
            elif pin.is_direct:
                from_servers.append(f"{pin.name} @ {pin.url} --hash=sha256:{pin.sha256}\n")
            else:
                from_servers.append(f"{pin.name}=={pin.version} --hash=sha256:{pin.sha256}\n")
        if from_servers:
            with tempfile.TemporaryDirectory() as scratch:
                listing = Path(scratch, "requirements.txt")
                listing.write_text("".join(from_servers), "utf-8")
                for wheel in self._download(self.pip(), ["-r", str(listing)], Path(scratch)):
                    self._keep_verified(wheel, missing[canonicalize_name(wheel.name.partition("-")[0])])
        places = [self.place_of(pin) for pin in pins]
        for place in places:
            os.utime(place.parent)  # Pruning takes the least recently used.
        return places

    def _is_kept(self, pin: Pin) -> bool:
        place = self.place_of(pin)
        if pin not in self._verified and place.exists() and files.sha256(place) == pin.sha256:
            self._verified.add(pin)
        return pin in self._verified

    def _keep_verified(self, wheel: Path, pin: Pin) -> None:
        if not wheel.is_file() or files.sha256(wheel) != pin.sha256:
            message = f"{pin.url} is not the file that its index lists: its SHA-256 hash differs"
            raise HpcbuildError(
                message, fix="Try again, or tell those who keep the index.", cause="wheel-invalid"
            )
        keep(wheel, self.place_of(pin))
        self._verified.add(pin)

    def _download(self, pip: Pip, wanted: Sequence[str], folder: Path) -> list[Path]:
        words = ["download", "--no-deps", "--only-binary=:all:", *self.options, "-d", str(folder), *wanted]
        run_pip(pip, words, self.network, self.offline)
        return sorted(folder.glob("*.whl"))

    def take(self, address: str) -> tuple[Chosen, Path]:
        """Return a wheel that the user named, and a copy of it, since the original may change while a job queues."""
        with tempfile.TemporaryDirectory() as scratch:
            chosen, wheel = read_wheel(address, self.network, self.options, Path(scratch))
            self._refuse_other_platforms(wheel)
            place = self.place_of(chosen.pin)
            if self.scratch:
                place = self.scratch / place.parent.name / place.name
            keep(wheel, place)
        return chosen, place

    def _refuse_other_platforms(self, wheel: Path) -> None:
        if not wheel.name.endswith("-py3-none-any.whl"):
            run_pip(
                self.pip(), ["install", "--dry-run", "--no-deps", "--ignore-installed", wheel], self.network
            )


def read_survey(folder: str) -> Survey:
    return typed_json.read(Path(folder, "survey.json"), Survey) or Survey()


def read_wheel(address: str, network: Network, options: Sequence[str], folder: Path) -> tuple[Chosen, Path]:
    """Return the wheel at a path or a URL. A download goes into `folder`."""
    if "://" in address:
        url, wheel = address.partition("#")[0], folder / file_name_in(address)
        Index(network, options).download(address, wheel)
    else:
        url, wheel = Path(address).as_uri(), Path(address)
    try:
        fields = wheels.metadata(wheel)
    except StepError as refusal:
        raise InputError(refusal.message, fix="Use another wheel.", cause=refusal.cause) from None
    pin = Pin(canonicalize_name(fields["Name"]), fields["Version"], url, files.sha256(wheel), is_direct=True)
    return Chosen(pin, fields.get_all("Requires-Dist", [])), wheel


def keep(wheel: Path, place: Path) -> None:
    with files.replacing(place) as draft:
        shutil.copyfile(wheel, draft)
    ownership.claim(place.parent, [place])


def _brings_torch(
    items: Sequence[Mapping[str, Any]], requirements: Sequence[str], version: str
) -> HpcbuildError:
    users = []
    for item in items:
        requires = item["metadata"].get("requires_dist", ())
        if any(re.match(r"torch(?![\w.-])(?!.*extra)", text) for text in requires):
            users.append(item["metadata"]["name"])
    message = f"{', '.join(users or requirements)} would bring torch {version} into the env"
    fix = "hpcbuild never adds or changes torch; install it yourself."
    return HpcbuildError(message, fix=fix, cause="dependency-conflict")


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
