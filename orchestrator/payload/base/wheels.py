"""Reading, unpacking and merging wheels."""

from __future__ import annotations

import base64
import contextlib
import csv
import filecmp
import re
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

from . import files
from .environment import canonical
from .failure import StepError

if TYPE_CHECKING:
    from email.message import Message

MAX_UNPACKED_BYTES = 20 << 30
MAX_MEMBERS = 500_000


def stays_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in name.split("/") and not re.search(r"[\0\n\r\\]", name)


@contextlib.contextmanager
def opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    """Open a wheel, and refuse one that is damaged, too large or would write outside its folder."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
                raise StepError(
                    "wheel-invalid", f"{wheel.name} unpacks to over 20 GiB or {MAX_MEMBERS} files"
                )
            for member in members:
                if not stays_inside(member.filename):
                    raise StepError("wheel-invalid", f"{wheel.name} would write outside: {member.filename!r}")
            yield archive
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise StepError("wheel-invalid", f"{wheel.name} has a file where a folder must be: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, UnicodeError) as error:
        raise StepError("wheel-invalid", f"{wheel} is damaged: {error}") from None


def dist_info_of(archive: zipfile.ZipFile) -> str:
    found = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
    if len(found) != 1:
        raise StepError("wheel-invalid", f"{archive.filename} does not hold exactly one .dist-info folder")
    return found[0].partition("/")[0]


def metadata(wheel: Path) -> Message:
    import email.parser  # It is slow to import, and most of a job's processes do without.

    with opened(wheel) as archive:
        dist_info = dist_info_of(archive)
        text = archive.read(f"{dist_info}/METADATA").decode(errors="replace")
    fields = email.parser.HeaderParser().parsestr(text)
    if not re.fullmatch(r"\w[\w.-]*", fields.get("Name", "")) or not fields.get("Version"):
        raise StepError("wheel-invalid", f"{wheel.name} does not give a valid name and version")
    if not canonical(dist_info).startswith(canonical(fields["Name"]) + "-"):
        raise StepError("wheel-invalid", f"{wheel.name} holds {fields['Name']} under the name {dist_info}")
    return fields


def members(wheel: Path) -> list[str]:
    with opened(wheel) as archive:
        return [name for name in archive.namelist() if not name.endswith("/")]


def listing(wheel: Path) -> str:
    """Return the text of the wheel's RECORD."""
    with opened(wheel) as archive:
        return archive.read(f"{dist_info_of(archive)}/RECORD").decode(errors="replace")


def extract(wheel: Path, folder: Path) -> Path:
    """Unpack as it is, and return the .dist-info folder. Only plain files are made, never links."""
    with opened(wheel) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                target = folder / member.filename
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, open(target, "wb") as stream:
                    shutil.copyfileobj(source, stream, 1 << 20)
                if member.external_attr >> 16 & 0o111:
                    make_executable(target)
        return folder / dist_info_of(archive)


def make_executable(path: Path) -> None:
    mode = path.stat().st_mode
    path.chmod(mode | (mode & 0o444) >> 2)


def files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())


def record_checksum(path: Path) -> str:
    """Return the file's checksum as RECORD writes it."""
    return "sha256=" + base64.urlsafe_b64encode(bytes.fromhex(files.sha256(path))).rstrip(b"=").decode()


def merge(wheels: list[Path], scratch: Path, target: Path) -> Path:
    """Write one wheel with the files of all, and return the folder that holds it unpacked."""
    merged = scratch / "merged"
    dist_info = extract(wheels[0], merged)
    if len(wheels) == 1:
        shutil.copyfile(wheels[0], target)
        return merged
    for index, wheel in enumerate(wheels[1:]):
        if wheel.name != wheels[0].name:
            raise StepError("wheel-invalid", f"{wheel.name} and {wheels[0].name} cannot be merged")
        _absorb(extract(wheel, scratch / str(index)).parent, merged, dist_info)
    pack(merged, target)
    return merged


def pack(folder: Path, wheel: Path, compression: int = zipfile.ZIP_DEFLATED) -> None:
    """Write a wheel that is unpacked in `folder`, with a new RECORD. The same files give the same bytes."""
    record = next(folder.glob("*.dist-info")) / "RECORD"
    paths = [path for path in files_below(folder) if path != record]
    with open(record, "w", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        for path in paths:
            writer.writerow([path.relative_to(folder), record_checksum(path), path.stat().st_size])
        writer.writerow([record.relative_to(folder), "", ""])
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in [*paths, record]:
            member = zipfile.ZipInfo(str(path.relative_to(folder)))
            member.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
            archive.writestr(member, path.read_bytes(), compression, compresslevel=1)


def without_files(wheel: Path, scratch: Path) -> Path:
    """Return a wheel in `scratch` that has only the metadata by which this one meets a requirement."""
    with opened(wheel) as archive:
        dist_info = scratch / "tree" / dist_info_of(archive)
        dist_info.mkdir(parents=True, exist_ok=True)
        for name in ("METADATA", "WHEEL"):
            (dist_info / name).write_bytes(archive.read(f"{dist_info.name}/{name}"))
    pack(dist_info.parent, scratch / wheel.name)
    return scratch / wheel.name


def _absorb(part: Path, merged: Path, dist_info: Path) -> None:
    for path in files_below(part):
        merged_path = merged / path.relative_to(part)
        if not merged_path.exists():
            merged_path.parent.mkdir(parents=True, exist_ok=True)
            path.rename(merged_path)
        elif merged_path == dist_info / "top_level.txt":
            merged_path.write_text(
                "\n".join(sorted({*merged_path.read_text().split(), *path.read_text().split()})) + "\n"
            )
        elif merged_path != dist_info / "RECORD" and not filecmp.cmp(path, merged_path, shallow=False):
            raise StepError(
                "wheel-invalid",
                f"two architectures gave different files named {path.relative_to(part)}; "
                "the package may have swapped one architecture for another",
            )
