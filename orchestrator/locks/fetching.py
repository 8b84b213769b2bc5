"""Getting the very files that a lock names."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError
from orchestrator.payload.base import files
from orchestrator.payload.records.pins import Pin, file_name_in
from orchestrator.secrecy import HIDDEN_IN_URL, public_text
from orchestrator.sources.index import Index
from orchestrator.sources.index_memory import local_path
from orchestrator.sources.network import rewritten
from orchestrator.toolchains.wheel_index import keep

_DOWNLOADS_AT_ONCE = 8


@dataclass
class LockedFiles:
    network: Network
    bundle: Path | None = None
    """A bundle's folder, which has the files by name."""

    @functools.cached_property
    def _index(self) -> Index:
        return Index(self.network)

    def fetch_all(self, wanted: Sequence[tuple[Pin, Path]]) -> None:
        if any(not (place.exists() or self._on_disk(pin)) for pin, place in wanted):
            _ = self._index  # Once, and not in each thread.
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(lambda each: self.fetch(*each), dict.fromkeys(wanted)))

    def fetch(self, pin: Pin, place: Path) -> None:
        """Put the file at `place`. If its address fails, a file with its hash from the user's own indexes serves."""
        if place.exists() and files.sha256(place) == pin.sha256:
            os.utime(place.parent)  # Pruning takes the least recently used.
            return
        failures = []
        with tempfile.TemporaryDirectory() as scratch:
            for address in self._addresses(pin):
                try:
                    keep(self._verified(address, pin, Path(scratch, "download")), place)
                    return
                except HpcbuildError as failure:
                    failures.append(failure)
        raise failures[0]

    def _on_disk(self, pin: Pin) -> Path | None:
        if self.bundle and (self.bundle / bundled_name(pin)).is_file():
            return self.bundle / bundled_name(pin)
        if pin.url.startswith("file:") and os.path.isfile(local_path(pin.url)):
            return local_path(pin.url)
        return None

    def _addresses(self, pin: Pin) -> Iterator[str]:
        on_disk = self._on_disk(pin)
        yield on_disk.as_uri() if on_disk else rewritten(self.network, pin.url)
        try:
            offered = self._index.files(pin.name, Version(pin.version))
        except (HpcbuildError, InvalidVersion):
            return  # The failure of its own address is the one to report.
        for url in offered:
            if file_name_in(url) == pin.file_name and url.partition("#")[0] != pin.url:
                yield url.partition("#")[0]

    def _verified(self, address: str, pin: Pin, draft: Path) -> Path:
        if HIDDEN_IN_URL in address or "${" in address:
            raise HpcbuildError(
                f"the lock has no token for {address}, and your package indexes lack that file",
                fix="Export the variable that it names, or add its index to pip's configuration.",
                cause="source-not-found",
            )
        if address.startswith("file:") and os.path.isfile(local_path(address)):
            draft = local_path(address)
        else:
            self._index.download(address, draft)
        if (actual := files.sha256(draft)) != pin.sha256:
            raise HpcbuildError(
                f"{public_text(address)} has the SHA-256 hash {actual}, and the lock asks for {pin.sha256}",
                fix="Ask whoever wrote the lock for the file, or for a new lock.",
                cause="lock-mismatch",
            )
        return draft


def bundled_name(pin: Pin) -> str:
    """Return the file's name in a bundle. Archives of two packages can both be called main.zip."""
    if pin.file_name.endswith(".whl"):
        return pin.file_name
    return f"{pin.sha256}.source"
