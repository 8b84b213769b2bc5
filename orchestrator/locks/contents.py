"""What an env's packages hold, read from the env itself."""

from __future__ import annotations

import base64
import csv
import json
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.config.lock import CondaPackage
from orchestrator.env import Env
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base import files
from orchestrator.payload.base.environment import canonical
from orchestrator.planning.requirements import applicable
from orchestrator.secrecy import public_text

_IN_SITE_PACKAGES = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_ELSEWHERE = re.compile(r"\.\./|[^/]+\.(?:data|dist-info)/")
_METADATA = re.compile(
    r"(?:lib/python[^/]*/)?site-packages/([^/-]+)-(\d[^/-]*)(?:-[^/]*)?\.(?:dist|egg)-info\b"
)


def metadata_folders(env: EnvFacts) -> dict[str, Path]:
    """Return the metadata of each package that the env's Python imports, by name."""
    folders: dict[str, Path] = {}
    for place in env.path:
        for name, distribution in Env.of(env).distributions([place]).items():
            folders.setdefault(name, distribution.metadata)
        for link in Env.of(env).glob(place, "*.egg-link"):
            folders.setdefault(canonical(link.stem), link)
    return folders


def needs_among(
    packages: Collection[str], roots: Iterable[str], declared_by: Callable[[str], Iterable[str]], python: str
) -> dict[str, set[str]]:
    """Return those of `packages` that the roots lead to, each with what it needs for the extras asked of it."""
    needs: dict[str, set[str]] = {}
    waiting = [(name, "") for name in roots]
    seen = set(waiting)
    while waiting:
        name, extra = waiting.pop()
        needs.setdefault(name, set())
        for requirement in applicable(declared_by(name), python, [extra]):
            needed = str(canonicalize_name(requirement.name))
            if needed in packages:
                needs[name].add(needed)
                more = {(needed, each) for each in ("", *requirement.extras)} - seen
                seen |= more
                waiting += more
    return {name: needed - {name} for name, needed in needs.items()}


def is_of_the_image(env: EnvFacts, metadata: Path) -> bool:
    return env.image is not None and not metadata.is_relative_to(env.prefix)


def hashes_in(record: str) -> dict[str, str]:
    """Return the hashes in a RECORD, for the files that are the same whichever installer unpacks the wheel."""
    hashes = {}
    for row in csv.reader(record.splitlines()):
        if len(row) != 3:
            continue
        name = _IN_SITE_PACKAGES.sub("", row[0])
        if not _ELSEWHERE.match(name) and not name.endswith((".pyc", "/")):
            hashes[name] = row[1].rstrip("=")
    return hashes


def record_hash(sha256: str) -> str:
    """Return a hash as RECORD writes it."""
    return "sha256=" + base64.urlsafe_b64encode(bytes.fromhex(sha256)).decode().rstrip("=")


def installed_hashes(metadata: Path) -> dict[str, str]:
    """Return the hashes of a package's files as they were installed."""
    if not (metadata / "RECORD").is_file():
        return {}
    return hashes_in((metadata / "RECORD").read_text("utf-8", "replace"))


def files_digest(metadata: Path) -> str:
    return files.digest(sorted(installed_hashes(metadata).items()))[:16]


def changed_files(metadata: Path) -> list[str]:
    """Return the files that were edited or removed since the install. Only those written later are read."""
    changed = []
    hashes = installed_hashes(metadata)
    installed_at = (metadata / "RECORD").stat().st_mtime if hashes else 0
    for name, recorded in hashes.items():
        path = metadata.parent / name
        if not path.is_file() or _was_edited(path, recorded, installed_at):
            changed.append(name)
    return changed


def _was_edited(path: Path, recorded: str, installed_at: float) -> bool:
    if not recorded.startswith("sha256=") or path.stat().st_mtime <= installed_at:
        return False
    return record_hash(files.sha256(path)) != recorded


def conda_packages(env: EnvFacts) -> list[CondaPackage]:
    packages = []
    for path in sorted(Path(env.prefix).glob("conda-meta/*.json")):
        try:
            record = json.loads(path.read_bytes())
            package = CondaPackage(
                name=record["name"],
                version=record["version"],
                build=record["build"],
                url=public_text(record.get("url") or ""),
                sha256=record.get("sha256") or None,
                provides=_python_packages(record.get("files", ())),
            )
        except (ValueError, KeyError, TypeError):
            raise files.DamagedFileError(path, "is not a conda package's record") from None
        packages.append(package)
    return packages


def _python_packages(paths: Iterable[str]) -> dict[str, str]:
    versions = {}
    for path in paths:
        if match := _METADATA.match(path):
            versions[canonical(match[1])] = match[2]
    return versions
