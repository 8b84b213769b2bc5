"""What an env holds of a package, and which files are that package's alone."""

from __future__ import annotations

import csv
import os
import re
import shlex
from pathlib import Path
from typing import Iterable

from ..base import files, ownership, typed_json, wheels
from ..base.environment import canonical
from ..base.failure import StepError
from ..records.images import record_file
from ..records.spec import INSTALL_RECORD, InstallRecord, Layout
from . import rights

KEPT = "kept"
"""The folder in ENV/.hpcbuild for files that have left the env and may be the user's. Nothing empties it."""
_METADATA = re.compile(r"(.+?)(?:-\d[^-]*(?:-.*)?)?\.(?:dist-info|egg-info|egg|egg-link)")
_STRAY = re.compile(
    r".*/site-packages/((tests?|docs?|examples|benchmarks)/.*|conftest\.py|(README|LICENSE)(\.(md|rst|txt))?)"
)


def is_stray(path: Path) -> bool:
    """Return whether this is a top-level file that wheels hold by mistake, and that nothing imports."""
    return _STRAY.fullmatch(str(path)) is not None


def name_of(copy: Path) -> str:
    """Return the canonical name of the package whose metadata this is, or "" if it is something else."""
    match = _METADATA.fullmatch(copy.name)
    return canonical(match[1]) if match else ""


def copies(layout: Layout, package: str) -> list[Path]:
    """Return the package's metadata folders. A damaged env may have several."""
    site = Path(layout.site_packages)
    children = sorted(site.iterdir()) if site.is_dir() else []
    return [child for child in children if name_of(child) == canonical(package)]


def install_record(layout: Layout, package: str) -> InstallRecord | None:
    """Return what hpcbuild noted when it installed the present copy, if it did."""
    found = copies(layout, package)
    return typed_json.read_if_sound(found[0] / INSTALL_RECORD, InstallRecord) if len(found) == 1 else None


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""


def installer(copy: Path) -> str:
    return _text(copy / "INSTALLER").strip()


def direct_url(copy: Path) -> str | None:
    return _text(copy / "direct_url.json") or None


def _command(*words: str) -> str:
    return " ".join(map(shlex.quote, words))


def pip_words(layout: Layout) -> list[str]:
    """Return the words with which the user runs the env's pip."""
    if os.path.exists(record_file(layout.prefix)):
        return ["hpcbuild", "exec", "--env", layout.prefix, "pip"]
    return [layout.python, "-m", "pip"]


def why_not_replaceable(layout: Layout, package: str) -> tuple[str, str] | None:
    """Return the reason, and the command that removes the obstacle."""
    uninstall = _command(*pip_words(layout), "uninstall", package)
    for copy in copies(layout, package):
        owner = _conda_owner(layout, copy)
        if owner:
            return f"conda owns {copy.name}", _command(
                "conda", "remove", "--force", "--prefix", layout.prefix, owner
            )
        is_editable = copy.suffix == ".egg-link" or re.search(r'"editable":\s*true', direct_url(copy) or "")
        # hpcbuild's own editable installs list all their files.
        if is_editable and installer(copy) != "hpcbuild":
            return f"{copy.name} is an editable install", uninstall
        if not _recorded(layout, copy):
            return f"{copy.name} has no list of its files", uninstall
    return None


def _conda_owner(layout: Layout, copy: Path) -> str | None:
    """Return conda's name for the package if conda owns it. It may differ: tiny-cuda-nn holds tinycudann."""
    if installer(copy) == "hpcbuild":
        return None
    for listing in Path(layout.prefix).glob("conda-meta/*.json"):
        if f"site-packages/{copy.name}" in _text(listing):
            return listing.name.rsplit("-", 2)[0]
    return None


def _rows(copy: Path) -> list[list[str]]:
    """Return the rows of RECORD, or none if it cannot be parsed."""
    text = _text(copy / "RECORD")
    try:
        return [] if "\0" in text else [row for row in csv.reader(text.splitlines()) if row]
    except csv.Error:
        return []


def listed(copy: Path, site: Path | None = None) -> set[Path]:
    """Return the paths that the metadata lists. `site` is where it was installed, if it has been moved since."""
    site = site or copy.parent
    names = [site / row[0] for row in _rows(copy)]
    names += [site / copy.name / line for line in _text(copy / "installed-files.txt").splitlines() if line]
    return {Path(os.path.normpath(name)) for name in names}


def _recorded(layout: Layout, copy: Path) -> set[Path]:
    if copy.suffix == ".egg":
        return {copy}
    paths = listed(copy)
    paths = {path for path in paths if Path(layout.prefix) in path.parents}
    files.refresh_ways_to(paths, Path(layout.prefix))
    paths = {path for path in paths if os.path.islink(path) or not os.path.isdir(path)}
    return paths | {copy} if paths else set()


def files_of_all(layout: Layout) -> set[Path]:
    """Return the files of the env that its packages list."""
    paths = {path for copy in Path(layout.site_packages).glob("*-info") for path in listed(copy)}
    return {path for path in paths if str(path).startswith(layout.prefix + os.sep)}


def as_installed(tree: Path) -> ownership.Inventory:
    """Return the inventory of those files in `tree`, which mirrors an env, that still are what RECORD says."""
    intact: list[Path] = []
    for copy in tree.glob("lib*/python*/site-packages/*.dist-info"):
        for name, checksum, _ in (row for row in _rows(copy) if len(row) == 3):
            path = Path(os.path.normpath(copy.parent / name))
            # Installers list what they write themselves, and byte code, without a checksum.
            is_the_installers = not checksum and (path.parent == copy or path.suffix == ".pyc")
            if tree in path.parents and (is_the_installers or _has_checksum(path, checksum)):
                intact.append(path)
    return ownership.take(tree, intact, checksums=False)


def _has_checksum(path: Path, recorded: str) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    return recorded.rstrip("=") == wheels.record_checksum(path)


def closed_folders(layout: Layout, package: str) -> list[Path]:
    """Return the outermost folders of the package that another user has left closed to this one."""
    recorded = (path for copy in copies(layout, package) for path in _recorded(layout, copy))
    folders = {folder for path in recorded for folder in path.parents}
    folders -= set(Path(layout.site_packages).parents)
    closed = {folder for folder in folders if folder.name != "__pycache__" and rights.is_closed(folder)}
    return sorted(folder for folder in closed if closed.isdisjoint(folder.parents))


def is_whole(layout: Layout, package: str) -> bool:
    """Whether every file that the copy lists is there, at its listed size."""
    for copy in copies(layout, package):
        for name, _, size in (row for row in _rows(copy) if len(row) == 3):
            path = copy.parent / name
            if not os.path.exists(path) or size not in ("", str(path.stat().st_size)):
                return False
    return True


def lost_files(copy: Path) -> list[Path]:
    """Return the package's files in site-packages that are gone, apart from byte code and metadata."""
    listings: dict[Path, set[str]] = {}  # Asking for each file is slow on a shared file system.
    lost = []
    for path in listed(copy):
        folder = path.parent
        if folder not in listings:
            is_readable = os.access(folder, os.R_OK) and os.path.isdir(folder)
            listings[folder] = set(os.listdir(folder)) if is_readable else set()
        if path.name not in listings[folder] and path.suffix != ".pyc" and not is_stray(path):
            lost.append(path)
    return sorted(path for path in lost if copy.parent in path.parents and copy not in path.parents)


def shared_files(layout: Layout, *packages: str) -> list[Path]:
    """Return the files of the packages that another package lists too."""
    metadata = [copy for package in packages for copy in copies(layout, package)]
    recorded = {path for copy in metadata for path in _recorded(layout, copy) if os.path.lexists(path)}
    shared = recorded & _listed_by_others(layout, metadata, {path.name for path in recorded})
    return sorted(path for path in shared if path.suffix != ".pyc")


def owned_paths(layout: Layout, *packages: str, staying: Iterable[Path] = ()) -> list[Path]:
    """Return the fewest paths that take the packages away, metadata first.

    Files that they never listed are left, and so are those `staying` and those that another package lists too.
    """
    for package in packages:
        obstacle = why_not_replaceable(layout, package)
        if obstacle:
            raise StepError("install-conflict", f"{obstacle[0]}; remove it first: {obstacle[1]}")
    metadata = [copy for package in packages for copy in copies(layout, package)]
    recorded = {path for copy in metadata for path in _recorded(layout, copy) if os.path.lexists(path)}
    recorded -= _listed_by_others(layout, metadata, {path.name for path in recorded})
    recorded -= set(staying)
    recorded = {path for path in recorded if not rights.is_closed_cache(path.parent)}
    for module in [path for path in recorded if path.suffix == ".py"]:
        caches = module.parent / "__pycache__"
        if caches.is_dir() and not rights.is_closed_cache(caches):
            recorded.update(cache for cache in caches.iterdir() if cache.name.startswith(f"{module.stem}."))
    site = Path(layout.site_packages)
    skeleton = {site, *site.parents, Path(layout.prefix, "include")}
    folders = {folder for path in recorded for folder in path.parents} - skeleton
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        if all(child in recorded or rights.is_closed_cache(child) for child in folder.iterdir()):
            recorded.add(folder)
    outermost = (path for path in recorded if recorded.isdisjoint(path.parents))
    return sorted(outermost, key=lambda path: (path not in metadata, path))


def _listed_by_others(layout: Layout, ours: list[Path], file_names: set[str]) -> set[Path]:
    others = set(Path(layout.site_packages).glob("*-info")) - set(ours) if file_names else set()
    paths = set()
    for other in others:
        if other.suffix == ".egg-info":
            paths |= listed(other)
        for row in _rows(other):
            if row[0].rpartition("/")[2] in file_names:
                paths.add(Path(os.path.normpath(other.parent / row[0])))
    return paths


def requirements(metadata_folder: Path) -> set[str]:
    """Return the names that a package always needs."""
    lines = re.findall(r"^Requires-Dist: *([\w.-]+)(.*)", _text(metadata_folder / "METADATA"), re.MULTILINE)
    return {canonical(name) for name, rest in lines if "extra" not in rest.partition(";")[2]}
