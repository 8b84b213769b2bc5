"""Finding on the index the file from which another tool installed a package. pip keeps no note of it."""

from __future__ import annotations

import email.parser
import hashlib
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from orchestrator.cache import Cache
from orchestrator.config.site import Network
from orchestrator.locks.contents import hashes_in, installed_hashes, record_hash
from orchestrator.payload.base import files, wheels
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.records.pins import Pin, file_name_in
from orchestrator.projects.new_env import PYTORCH_INDEX
from orchestrator.secrecy import public_text
from orchestrator.sources import archives
from orchestrator.sources.index import Index
from orchestrator.sources.network import rewritten

# A wheel's table of contents and its RECORD come last. torch's take 2 MiB.
_END_OF_WHEEL = 4 << 20


class UnknownOriginError(Exception):
    """Where a package came from cannot be told. The message is the reason."""


class ReleaseFinder:
    def __init__(self, network: Network, pip_options: Sequence[str], cache: Cache) -> None:
        self._network = network
        self._options = tuple(pip_options)
        self._index = Index(network, pip_options)
        self._cache = cache

    def find(self, name: str, version: str, metadata: Path) -> Pin:
        """Return the wheel that has the installed files, or else the source distribution that they came from."""
        installed = installed_hashes(metadata)
        if not (metadata / "RECORD").is_file():
            raise UnknownOriginError("it has no list of its files, so its release cannot be recognised")
        key = [name, version, installed, sorted(map(str, _tags_of(metadata))), self._options]
        if known := self._cache.get("releases", key):
            return Pin(**known)
        pin = self._search(name, version, installed, _tags_of(metadata))
        self._cache.put("releases", key, vars(pin))
        return pin

    def _search(self, name: str, version: str, installed: dict[str, str], tags: set[Tag]) -> Pin:
        try:
            urls = self._index_for(version).files(name, Version(version))
        except InvalidVersion:
            urls = []
        if not urls:
            raise UnknownOriginError("no package index that pip is set to use has this version")
        # Some makers rename a wheel after they build it, so other tags only put it later.
        candidates = [url for url in urls if _may_be(url, tags)]
        for url in sorted(candidates, key=lambda url: parse_wheel_filename(file_name_in(url))[3] != tags):
            if sha256 := self._if_same_wheel(url, installed):
                return _pin(name, version, url, sha256)
        for url in urls:
            if not file_name_in(url).endswith(".whl") and (sha256 := self._if_its_source(url, installed)):
                return _pin(name, version, url, sha256)
        raise UnknownOriginError("its files are not those of the package index's release of this version")

    def _index_for(self, version: str) -> Index:
        variant = re.search(r"\+(cu\d+|cpu)$", version)
        if variant is None:
            return self._index
        of_pytorch = rewritten(self._network, PYTORCH_INDEX + variant[1])
        return Index(self._network, [*self._options, f"--extra-index-url={of_pytorch}"])

    def _if_same_wheel(self, url: str, installed: dict[str, str]) -> str | None:
        """Return the wheel's hash if it has these files. Where the index lists the hash, its end is enough."""
        listed = re.search("#sha256=([0-9a-f]{64})", url)
        with tempfile.TemporaryDirectory() as scratch:
            wheel = Path(scratch, file_name_in(url))
            if listed:
                self._index.download_end(url, wheel, _END_OF_WHEEL)
                if (offered := _hashes_of(wheel)) is not None:
                    return listed[1] if offered == installed else None
            self._index.download(url, wheel)
            return files.sha256(wheel) if _hashes_of(wheel) == installed else None

    def _if_its_source(self, url: str, installed: dict[str, str]) -> str | None:
        """Return the archive's hash if it has the installed modules, apart from those that a build writes."""
        with tempfile.TemporaryDirectory() as scratch:
            archive, offered = Path(scratch, file_name_in(url)), {}
            self._index.download(url, archive)
            with archives.listing(archive, url) as members:
                for member in members:
                    stream = member.open() if member.open and member.name.endswith(".py") else None
                    if stream:
                        offered[member.name] = record_hash(hashlib.sha256(stream.read()).hexdigest())
            modules = [checksum for name, checksum in installed.items() if name.endswith(".py")]
            lacking = [checksum for checksum in modules if checksum not in offered.values()]
            return files.sha256(archive) if 2 * len(lacking) <= len(modules) else None


def _pin(name: str, version: str, url: str, sha256: str) -> Pin:
    return Pin(name, version, public_text(url.partition("#")[0]), sha256)


def _tags_of(metadata: Path) -> set[Tag]:
    tags: set[Tag] = set()
    if (metadata / "WHEEL").is_file():
        fields = email.parser.BytesHeaderParser().parsebytes((metadata / "WHEEL").read_bytes())
        for text in fields.get_all("Tag", []):
            if text.count("-") == 2:
                tags.update(parse_tag(text.strip()))
    return tags


def _may_be(url: str, tags: set[Tag]) -> bool:
    """Return whether this is a wheel for the installed one's ABI and CPU."""
    try:
        offered = parse_wheel_filename(file_name_in(url))[3]
    except InvalidWheelFilename:
        return False
    return not {_kind_of(tag) for tag in tags}.isdisjoint(map(_kind_of, offered))


def _kind_of(tag: Tag) -> tuple[str, str]:
    return tag.abi, re.sub(r"^manylinux(\d+|_\d+_\d+)", "linux", tag.platform)


def _hashes_of(wheel: Path) -> dict[str, str] | None:
    """Return None if the file does not hold the wheel's RECORD, as its end alone may not."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            record = archive.read(f"{wheels.dist_info_of(archive)}/RECORD")
    except (zipfile.BadZipFile, StepError, KeyError, OSError, ValueError):
        return None
    return hashes_in(record.decode(errors="replace"))
