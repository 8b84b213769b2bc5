"""Laying wheels out as an env would hold them, in a folder of our own."""

from __future__ import annotations

import configparser
import filecmp
import io
import os
import zipfile
from pathlib import Path
from typing import BinaryIO, Callable, Iterable, Mapping

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry
from installer.scripts import Script
from installer.sources import WheelFile
from installer.utils import Scheme

from ..base import files, wheels
from ..base.failure import StepError
from ..records.spec import INSTALL_RECORD, Layout
from .installed import is_stray

LeaveOut = Callable[[Path, Path], bool]


def stage(
    wheel: Path,
    layout: Layout,
    tree: Path,
    metadata: Mapping[str, bytes] | None = None,
    leave_out: LeaveOut = lambda file, place_in_env: False,
) -> None:
    """Add `wheel` to `tree`, which mirrors the env's prefix. `metadata` holds more files for its .dist-info."""
    name = wheels.metadata(wheel)["Name"]
    with wheels.opened(wheel) as archive:
        dist_info = wheels.dist_info_of(archive)
        destination = _Destination(wheel, name, dist_info, layout, tree, leave_out)
        try:
            installer.install(
                _Source(archive, dist_info), destination, {"INSTALLER": b"hpcbuild\n", **(metadata or {})}
            )
        # installer 0.7 asserts that entry points are well formed.
        except (InstallerError, InvalidRecordEntry, configparser.Error, ValueError, AssertionError) as error:
            raise StepError("wheel-invalid", f"{wheel.name} cannot be installed: {error!r}") from None


class _Source(WheelFile):
    """Takes the names of the metadata and data folders from the wheel's contents, not from its file name."""

    def __init__(self, archive: zipfile.ZipFile, dist_info: str) -> None:
        super().__init__(archive)
        self._dist_info = dist_info
        for name in archive.namelist():
            # installer 0.7 would loop for ever on such a name.
            if name.startswith(self.data_dir) and not name.startswith(f"{self.data_dir}/"):
                raise ValueError(f"{name} is named like the data folder")

    @property
    def dist_info_dir(self) -> str:
        return self._dist_info

    @property
    def data_dir(self) -> str:
        return self._dist_info[: -len("dist-info")] + "data"


class _Destination(SchemeDictionaryDestination):
    """Writes below `tree`, and refuses what would harm another package."""

    def __init__(
        self, wheel: Path, name: str, dist_info: str, layout: Layout, tree: Path, leave_out: LeaveOut
    ):
        self._site = layout.staged_site_packages(tree)
        folders = {
            "purelib": self._site,
            "platlib": self._site,
            "scripts": tree / "bin",
            "headers": tree / "include" / name,
            "data": tree,
        }
        super().__init__({kind: str(folder) for kind, folder in folders.items()}, layout.python, "posix")
        self._wheel = wheel
        self._dist_info = self._site / dist_info
        self._prefix = Path(layout.prefix)
        self._tree = tree
        self._leave_out = leave_out
        self._left_out: set[tuple[str, str]] = set()

    def write_file(
        self, scheme: Scheme, path: str | os.PathLike[str], stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        if scheme == "scripts":
            text = stream.read()
            if text.startswith(b"#!python"):
                text = self._start_of_script() + text.partition(b"\n")[2]
            stream, is_executable = io.BytesIO(text), True
        return self.write_to_fs(scheme, os.fspath(path), stream, is_executable)

    def _start_of_script(self) -> bytes:
        """Return installer's own first lines for entry points, which allow for spaces in the env's path."""
        script = Script("name", "module", "function", "console").generate(self.interpreter, "posix")[1]
        return script.partition(b"# -*- coding")[0]

    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        if not path or not wheels.stays_inside(path):
            raise StepError("wheel-invalid", f"{self._wheel.name} would write outside: {path!r}")
        target = Path(self.scheme_dict[scheme], path)
        self._refuse_protected(target)
        earlier = files.aside(target) if target.is_file() else None
        if earlier:
            target.rename(earlier)
        record = super().write_to_fs(scheme, path, stream, is_executable)
        if earlier:
            # An installer's own files replace those of the same name in the wheel.
            if target.parent != self._dist_info and not filecmp.cmp(earlier, target, shallow=False):
                if is_stray(target):
                    earlier.replace(target)
                    self._left_out.add((scheme, path))
                    return record
                name = target.relative_to(self._tree)
                raise StepError(
                    "install-conflict", f"{self._wheel.name} has {name}, which clashes with another new file"
                )
            earlier.unlink()
        if self._leave_out(target, self._prefix / target.relative_to(self._tree)):
            target.unlink()
            self._left_out.add((scheme, path))
        return record

    def _refuse_protected(self, target: Path) -> None:
        top = self._site / target.relative_to(self._site).parts[0] if self._site in target.parents else None
        is_foreign_metadata = top is not None and top.suffix == ".dist-info" and top != self._dist_info
        inner = target.relative_to(self._tree)
        if (
            is_foreign_metadata
            or top == self._site / "torch"
            or inner.parts[0] in (".hpcbuild", "conda-meta")
        ):
            raise StepError("install-conflict", f"{self._wheel.name} would write to {inner}")

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        written = {
            (kind, record.path): record
            for kind, record in records
            if (kind, record.path) not in self._left_out
        }
        listed = [
            # hpcbuild's own record is rewritten in place, so it is listed without a checksum.
            (kind, RecordEntry(path, None, None) if path.endswith(f".dist-info/{INSTALL_RECORD}") else record)
            for (kind, path), record in written.items()
        ]
        super().finalize_installation(scheme, record_file_path, listed)
