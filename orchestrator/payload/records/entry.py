"""One entry of the store: a wheel, its inputs, the checks it passed, and any cmake outputs."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Dict, List, Optional

from ..base import files, ownership, typed_json, wheels
from ..base.lock import Lock
from .fixes import PATCH_FILE
from .inputs import Key, Observed
from .pins import Pin

MODULE_FILE = "modulefile"

_CONFIRMED = "checks/inputs-confirmed.json"


@dataclass(frozen=True)
class Provenance:
    """`entry.json`."""

    key: str
    parts: Dict[str, str]
    archs: List[int]
    cmake: bool
    run: str
    recipe: str = ""
    origin: str = ""
    revision: str = ""
    modules: List[str] = field(default_factory=list)
    variables: Dict[str, str] = field(default_factory=dict)
    """Those of the recipe."""
    hpcbuild: str = ""
    distribution: str = ""
    version: str = ""
    requires: List[str] = field(default_factory=list)
    build_requires: List[str] = field(default_factory=list)
    """What the backend asked for, beyond the source's own list."""
    tools: List[Pin] = field(default_factory=list)
    """The build tools that were fetched for it."""
    libraries: List[str] = field(default_factory=list)
    """The wheel's binaries that this build linked, unlike those that it only copied."""
    tool_folders: List[str] = field(default_factory=list)
    """The toolchain's folders in which those look for their libraries."""
    fixed: List[str] = field(default_factory=list)
    """What the job had to fix, in words."""
    fixes: Dict[str, str] = field(default_factory=dict)
    """From the name of each fix that it applied to that fix's digest."""
    prebuilt: str = ""
    """The index that the wheel came from, if it was not built here."""
    outline: str = ""
    """For an editable install: all that stays the same when only kernels are edited."""
    private: bool = False
    """Whether the build was given a secret. Its wheel may hold that, so no group gets to read the entry."""
    wheel: str = ""
    sha256: str = ""
    sizes: Dict[str, int] = field(default_factory=dict)
    built: float = 0

    @property
    def build_key(self) -> Key:
        """The key of which `key` is the digest."""
        return Key(self.parts, self.archs, self.cmake)


@dataclass(frozen=True)
class Check:
    """What one passed check showed of one wheel."""

    gpu: Optional[str]
    arch: Optional[int]
    kernel_ran: bool
    imported: bool
    check: str = ""
    """A digest of the check's script, and of the C++ library that it ran with."""
    sha256: str = ""
    is_compiled: bool = True
    gpu_code_loaded: bool = False
    tested: bool = False
    """A recipe's script or the user's command passed too."""
    strays: Dict[str, str] = field(default_factory=dict)
    """The error of each module that is in the wheel by mistake, and does not import."""
    seconds: float = 0
    time: float = 0


@dataclass(frozen=True)
class _Confirmed:
    time: float


@dataclass(frozen=True)
class Entry:
    folder: Path
    record: Provenance

    @classmethod
    def read(cls, folder: Path) -> Entry | None:
        record = typed_json.read_if_sound(folder / "entry.json", Provenance)
        return cls(folder, record) if record and record.wheel else None

    @property
    def wheel(self) -> Path:
        return self.folder / Path(self.record.wheel).name

    @property
    def key(self) -> Key:
        return self.record.build_key

    @property
    def module_file(self) -> Path:
        return module_file_of(self.folder)

    def observed(self) -> Observed | None:
        """Return what the build read. Entries of hpcbuild 0.1 do not say, and so serve no request."""
        observed = typed_json.read_if_sound(self.folder / "inputs.json", Observed)
        confirmed = typed_json.read_if_sound(self.folder / _CONFIRMED, _Confirmed)
        if observed and confirmed:
            observed.time = confirmed.time
        return observed

    def confirm_inputs(self) -> None:
        """Note that a job finds the inputs unchanged, so that a login node which differs need not ask again."""
        with contextlib.suppress(OSError):
            typed_json.write(self.folder / _CONFIRMED, _Confirmed(time.time()))
            share_like(self.folder, self.folder / _CONFIRMED)

    def is_whole(self) -> bool:
        """Return whether all its files are intact. Purges take files one by one, and disks do rot."""
        try:
            sizes = all((self.folder / n).stat().st_size == size for n, size in self.record.sizes.items())
            return sizes and files.sha256(self.wheel) == self.record.sha256
        except OSError:
            return False

    def checks(self, check_digest: str | None = None) -> list[Check]:
        marks = (typed_json.read_if_sound(path, Check) for path in sorted(self.folder.glob("checks/*.json")))
        return [
            mark
            for mark in marks
            if mark and mark.sha256 == self.record.sha256 and check_digest in (None, mark.check)
        ]

    def mark_checked(self, check: Check) -> None:
        name = re.sub(r"\W+", "-", check.gpu or "no-gpu")
        mark = self.folder / "checks" / f"{name}-{check.check[:8]}.json"
        typed_json.write(mark, check)
        share_like(self.folder, mark)


def entries_in(folder: Path) -> list[Entry]:
    """Return one package's entries, the newest first."""
    files.refresh(folder)
    found = filter(None, map(Entry.read, folder.glob("[!.]*")))
    return sorted(found, key=lambda entry: -entry.record.built)


def inventory_of(folder: Path) -> ownership.Inventory:
    """Return what hpcbuild has written in an entry's folder."""
    inventory, entry = ownership.read(folder), Entry.read(folder)
    if entry and not inventory:  # Earlier releases noted each file's size and the wheel's checksum.
        for name, size in entry.record.sizes.items():
            if name == entry.wheel.name:
                inventory[name] = ownership.Fingerprint(size, sha256=entry.record.sha256)
            elif (folder / name).is_file() and (folder / name).stat().st_size == size:
                inventory.update(ownership.take_older(folder, [folder / name], folder / "entry.json"))
    records = [path for path in folder.glob("checks/*.json") if typed_json.read_if_sound(path, Check)]
    if typed_json.read_if_sound(folder / _CONFIRMED, _Confirmed):
        records.append(folder / _CONFIRMED)
    return {**inventory, **ownership.take(folder, [folder / "entry.json", *records], checksums=False)}


def module_file_of(folder: Path) -> Path:
    return folder.parent.parent / "modulefiles" / folder.parent.name / folder.name


def share_like(model: Path, path: Path) -> None:
    """Give the group the rights on `path` that it has on the folder `model`, whatever the umask."""
    rights = model.stat().st_mode & 0o070
    status = path.lstat()
    if status.st_uid == os.getuid() and not stat.S_ISLNK(status.st_mode):
        if rights and status.st_gid != model.stat().st_gid:
            try:
                os.chown(path, -1, model.stat().st_gid)
            except OSError:  # The user is not in that group, so no other group gets its rights.
                rights = 0
        allowed = 0o070 if status.st_mode & 0o100 else 0o060
        path.chmod(stat.S_IMODE(status.st_mode) & ~0o072 | rights & allowed)


def make_shared_folder(store: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for path in [folder, *folder.parents][: len(folder.relative_to(store).parts)]:
        share_like(store, path)
    return folder


def publish(
    folder: Path,
    wheel: Path,
    record: Provenance,
    observed: Observed,
    prefix: Path | None = None,
    module_file: str | None = None,
    patch: str = "",
) -> None:
    """Make the entry appear whole or not at all. Its folder belongs to one run, so no other run loses one."""
    store = folder.parent.parent
    make_shared_folder(store, folder.parent)
    draft = files.aside(folder)
    try:
        draft.mkdir(mode=0o700 if record.private else 0o777)
        (draft / "checks").mkdir()
        shutil.copyfile(wheel, draft / wheel.name)
        typed_json.write(draft / "inputs.json", observed)
        if patch:
            files.write_text(draft / PATCH_FILE, patch)
        if prefix:
            shutil.copytree(prefix, draft / "prefix")
        fields = wheels.metadata(wheel)
        record = replace(
            record,
            distribution=fields["Name"],
            version=fields["Version"],
            requires=fields.get_all("Requires-Dist", []),
            wheel=wheel.name,
            sha256=files.sha256(wheel),
            sizes={str(path.relative_to(draft)): path.stat().st_size for path in wheels.files_below(draft)},
            built=time.time(),
        )
        typed_json.write(draft / "entry.json", record)
        if module_file:
            files.write_text(draft / MODULE_FILE, module_file)
        ownership.claim(draft, ownership.contents(draft))
        if not record.private:
            for path in [draft, *draft.rglob("*")]:
                share_like(store, path)
        with Lock(folder.with_name(f".{folder.name}.lock")):
            ownership.make_way(folder, inventory_of(folder))
            files.rename(draft, folder)
    finally:
        files.remove(draft)
    if module_file:
        make_shared_folder(store, module_file_of(folder).parent)
        files.write_text(module_file_of(folder), module_file)
        share_like(store, module_file_of(folder))
