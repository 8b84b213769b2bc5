"""Turning a built wheel into one that works with the user's checkout: editable, or as if it were built in place.

The binaries stay in the wheel. So nothing is written into the checkout, each env has its own build of it, and a
rollback brings the last one back.
"""

from __future__ import annotations

import os
import pkgutil
import re
import zipfile
from pathlib import Path
from typing import Iterator

from ..base import wheels
from ..base.failure import StepError
from ..records.job import Job
from ..records.spec import BuildSpec, PackageSpec


def wheel_to_install(job: Job, package: PackageSpec, scratch: Path) -> Path:
    """Return the package's wheel, or one that is made from it in `scratch`."""
    build, wheel = package.build, job.wheel(package)
    if package.served_by:
        return wheels.without_files(wheel, scratch / f"metadata-{package.number}")
    if build is None or (build.editable_root is None and build.script_checksum is None):
        return wheel
    entry = job.entry(package)
    assert entry
    libraries = entry.record.libraries
    if build.editable_root:
        checkout, observed = Path(build.editable_root), entry.observed()
        read = [checkout / name for name in observed.modules_read] if observed else []
        wheel = make_editable(wheel, libraries, checkout, read, scratch / f"editable-{package.number}")
    if build.script_checksum and libraries:
        wheel = _as_if_in_place(wheel, libraries, build, scratch / f"in-place-{package.number}")
    return wheel


def _as_if_in_place(wheel: Path, libraries: list[str], build: BuildSpec, scratch: Path) -> Path:
    tree = scratch / "tree"
    dist_info = wheels.extract(wheel, tree)
    extensions = {}
    for name in sorted(libraries):
        if (tree / name).is_file() and _is_extension(tree / name):
            # If the top of the source has an __init__.py, Cython takes the job's folder for a package.
            extensions[re.sub(r"^wheel\.", "", _module_name(tree, tree / name))] = name
    if not extensions:
        return wheel
    folder = None
    if build.editable_root:
        folder = os.path.realpath(os.path.join(build.editable_root, build.checkout.subdirectory))
    call = f"install({extensions!a}, {build.checkout.script!a}, {build.script_checksum!a}, {folder!a})"
    _add_finder(tree, dist_info, "in_place_finder.py", "hpcbuild_in_place", call)
    wheels.pack(tree, scratch / wheel.name, zipfile.ZIP_STORED)
    return scratch / wheel.name


def make_editable(wheel: Path, libraries: list[str], checkout: Path, read: list[Path], scratch: Path) -> Path:
    """`libraries` are the binaries that the build linked, and `read` the checkout's Python files that it read.

    The same inputs give the same bytes.
    """
    if not checkout.is_dir():
        message = f"{os.uname().nodename} has no folder {checkout}, from which an editable install imports"
        raise StepError("input-missing", message)
    tree = scratch / "tree"
    dist_info = wheels.extract(wheel, tree)
    own = {tree / name for name in libraries}
    extensions = set(filter(_is_extension, own))
    sources = {}
    in_checkout: list[Path] = []
    built: list[Path] = []
    for place in _outermost(tree):
        source = _find_source(place, read)
        if source is None:
            print(f"hpcbuild: warning: {place.name} is not in {checkout}, so it is installed as a copy")
            continue
        sources[_module_name(tree, place)] = str(source.parent / _stem(source) if place.is_file() else source)
        for path in wheels.files_below(place) if place.is_dir() else [place]:
            is_source = path not in own and (source / path.relative_to(place)).exists()
            (in_checkout if is_source else built).append(path)

    # Python cannot import such a file, so the package must look for it beside its own.
    loads_by_path = any(
        path.suffix not in (".py", ".pyi") and path not in extensions for path in {*built, *own}
    )
    for path in in_checkout:
        if path.suffix == ".py" or not loads_by_path:
            path.unlink()
    for folder in {path.parent for path in in_checkout} - {tree}:
        (folder / ".editable").touch()  # A wheel holds no empty folder, and paths may lead through this one.
    names = sorted(_module_name(tree, path) for path in extensions)
    call = f"install({sources!a}, {names!a}, loads_by_path={loads_by_path})"
    _add_finder(tree, dist_info, "editable_finder.py", "hpcbuild", call)
    wheels.pack(tree, scratch / wheel.name, zipfile.ZIP_STORED)
    return scratch / wheel.name


def _is_extension(library: Path) -> bool:
    return b"PyInit_" + os.fsencode(_stem(library)) in library.read_bytes()


def _stem(path: Path) -> str:
    return path.name.partition(".")[0]


def _module_name(tree: Path, path: Path) -> str:
    return ".".join([*path.parent.relative_to(tree).parts, _stem(path)])


def _outermost(folder: Path) -> Iterator[Path]:
    """Yield the packages and modules that lie in no other package, apart from a namespace."""
    for path in sorted(folder.iterdir()):
        if path.suffix == ".py" or (path / "__init__.py").exists():
            yield path
        elif path.is_dir() and path.name.isidentifier():
            yield from _outermost(path)


def _find_source(place: Path, read: list[Path]) -> Path | None:
    """Return where the checkout has the wheel's package or module `place`.

    Each backend has its own way to say so, and may rename a package. But each must read the files that it packs.
    """
    modules = [path.relative_to(place) for path in place.rglob("*.py")] if place.is_dir() else [Path()]
    if place.is_dir():
        candidates = {folder for path in read for folder in path.parents}
    else:
        candidates = {path for path in read if path.name == place.name}
    existing = set(filter(os.path.isfile, read))
    scores = {}
    for source in sorted(candidates):
        present = [name for name in modules if source / name in existing]
        same = sum((source / name).read_bytes() == (place / name).read_bytes() for name in present)
        is_named = source.name == place.name
        # Under another name, only a package that is nearly all the same.
        if present and (is_named or 2 * same > len(modules)):
            scores[source] = (same, len(present), is_named)
    best = [source for source, score in scores.items() if score == max(scores.values())]
    if len({source.resolve() for source in best}) > 1:
        message = (
            f"the build read {place.name} from both {best[0]} and {best[1]}. Remove one, or leave out -e"
        )
        raise StepError("editable-not-decided", message)
    return best[0] if best else None


def _add_finder(tree: Path, dist_info: Path, file: str, suffix: str, last_line: str) -> None:
    name = "__editable___" + re.sub(r"\W", "_", dist_info.name.partition("-")[0]) + f"_{suffix}"
    text = pkgutil.get_data(__name__.rpartition(".")[0], file)
    assert text
    (tree / f"{name}.py").write_bytes(text + f"\n\n{last_line}\n".encode())
    (tree / f"{name}.pth").write_text(f"import {name}\n")
