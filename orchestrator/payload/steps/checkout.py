"""The job's copy of a source: adding its history, data, patches and edits, and tracing its lines back."""

from __future__ import annotations

import difflib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Match

from ..base import wheels
from ..base.failure import StepError
from ..base.ownership import ARCHIVE_TIME
from ..records.spec import LIST_FILTERED_FILES, Checkout, EditSpec

# As GCC, nvcc and Python write them.
_PLACE = re.compile(r"""(?<![^\s"'])([^\s"':()]+\.\w+)(?::(\d+)|\((\d+)\)(?=:)|(", line )(\d+))""")
_STARTS_OF_COMPILED_FILES = (b"\x7fELF", b"!<arch>\n")
_OLDER_THAN_ALL_SOURCE = ARCHIVE_TIME - 86400


def finish(checkout: Checkout, tree: Path) -> None:
    if checkout.edit_order is not None:
        _restore_times(tree, checkout.edit_order)
    if checkout.history_mirror and checkout.history_branch:
        _restore_history(tree, checkout.history_mirror, checkout.history_branch)
    for name, text in checkout.patches.items():
        _apply_patch(tree, checkout.subdirectory, name, text)
    for edit in checkout.edits:
        _apply_edit(tree, edit)
    if checkout.script != "setup.py":
        _use_as_setup_py(tree / checkout.subdirectory / checkout.script)
    if (tree / ".git").exists() and (tree / ".gitattributes").exists():
        _hide_filtered_files(tree)
    for name, real in checkout.leftovers.items():
        if os.path.isfile(real) and os.access(real, os.R_OK):
            shutil.copy(real, _cleared(tree / name))
            _make_outdated(tree / name)
    # Last, so that no patch or edit can write through a link into the user's own folder.
    for name, real in checkout.linked.items():
        if os.path.exists(real) and (os.path.islink(tree / name) or not os.path.isdir(tree / name)):
            _cleared(tree / name).symlink_to(real)


def _use_as_setup_py(script: Path) -> None:
    """The backend runs only setup.py, and would take the name of the folder's other package from the other files."""
    text = script.read_bytes()
    for name in ("pyproject.toml", "setup.cfg", "PKG-INFO"):
        _cleared(script.with_name(name))
    _cleared(script.with_name("setup.py")).write_bytes(text)
    print(f"hpcbuild: {script.name} is run as setup.py")


def _cleared(place: Path) -> Path:
    """Make room for a file. The commit may have a link or a Git LFS pointer there."""
    if os.path.lexists(place):
        place.unlink()
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def _make_outdated(path: Path) -> None:
    """make and setuptools go by times. So they make this file again if they can, and else use it as it is."""
    os.utime(path, (_OLDER_THAN_ALL_SOURCE, _OLDER_THAN_ALL_SOURCE))


def _restore_times(tree: Path, edit_order: dict[str, int]) -> None:
    """A snapshot gives all files one time, at which a generated file would look as new as its edited source."""
    for path in wheels.files_below(tree):
        if path.is_symlink():
            continue
        with open(path, "rb") as stream:
            is_compiled = stream.read(8).startswith(_STARTS_OF_COMPILED_FILES)
        rank = edit_order.get(str(path.relative_to(tree)))
        if is_compiled:
            _make_outdated(path)
        elif rank:
            os.utime(path, (ARCHIVE_TIME + rank, ARCHIVE_TIME + rank))


def _hide_filtered_files(tree: Path) -> None:
    """They come from the user's folder, and `git describe --dirty` would take them for changes."""
    git = ["git", "-C", str(tree)]
    names = subprocess.run([*git, "--no-literal-pathspecs", *LIST_FILTERED_FILES], capture_output=True).stdout
    subprocess.run([*git, "update-index", "--assume-unchanged", "-z", "--stdin"], input=names, check=True)


def _restore_history(tree: Path, mirror: str, branch: str) -> None:
    """Make a snapshot a checkout with uncommitted changes again, since setup.py may ask git for a version."""
    clone = tree.with_name("history")
    options = ["--quiet", "--no-checkout", "--branch", branch]
    variables = {**os.environ, "GIT_ALLOW_PROTOCOL": "file"}  # The user's list is about servers.
    subprocess.run(["git", "clone", *options, Path(mirror).as_uri(), str(clone)], env=variables, check=True)
    (clone / ".git").rename(tree / ".git")
    clone.rmdir()
    subprocess.run(["git", "-C", str(tree), "reset", "--quiet"], check=True)
    _keep_submodules(tree)


def _keep_submodules(tree: Path) -> None:
    """Make a setup.py's `git submodule update` skip the submodules, whose files the snapshot has brought."""
    git = ["git", "-C", str(tree), "config"]
    listing = subprocess.run([*git, "-z", "--file", ".gitmodules", "--list"], capture_output=True).stdout
    for setting in os.fsdecode(listing).split("\0"):
        key, _, path = setting.partition("\n")
        if key.endswith(".path") and any((tree / path).glob("*")):
            subprocess.run([*git, key[: -len("path")] + "update", "none"], check=True)


def _apply_patch(tree: Path, subdirectory: str, name: str, text: str) -> None:
    """Apply a patch made by `git diff` or `diff -u`, at the top of the source or beside setup.py."""
    ways = [["-p1"], ["-p0"]]
    if subdirectory:
        ways += [[*way, f"--directory={subdirectory}"] for way in ways]
    complaints = []
    for way in ways:
        done = subprocess.run(
            ["git", "apply", "--ignore-whitespace", "--whitespace=nowarn", *way],
            input=text.encode("utf-8", "surrogateescape"),
            cwd=tree,
            # Within another repository, git would skip the patch in silence.
            env={**os.environ, "GIT_CEILING_DIRECTORIES": str(tree.parent)},
            capture_output=True,
        )
        if done.returncode == 0:
            print(f"hpcbuild: applied {name}")
            return
        complaints.append(" ".join(done.stderr.decode(errors="replace").split()))
    raise StepError("patch-not-applied", f"{name} does not apply: {complaints[0]}")


def _apply_edit(tree: Path, edit: EditSpec) -> None:
    path = (tree / edit.file).resolve()
    text = path.read_bytes() if tree.resolve() in path.parents and path.is_file() else b""
    find, replace = edit.find.encode(), edit.replace.encode()
    if b"\r\n" in text:
        find, replace = find.replace(b"\n", b"\r\n"), replace.replace(b"\n", b"\r\n")
    if find in text:
        path.write_bytes(text.replace(find, replace))
        print(f"hpcbuild: edited {edit.file}")
    else:
        print(f"hpcbuild: warning: the recipe's edit does not match {edit.file}, and is skipped")


def with_own_paths(message: str, work: Path, root: Path) -> str:
    """Return a line of a build's output, with each `file:line` of the job's copy as it is in the checkout `root`.

    The working directory is the build's.
    """
    part = Path.cwd().relative_to(work).parts[0]

    def replaced(place: Match[str]) -> str:
        name, line = place[1], int(place[2] or place[3] or place[5])
        # A relative path starts from the compiler's own working directory, which may be a build folder.
        inner = re.sub(r"^(\.\./)+", "", name)
        for copy in (Path(name), Path(inner), work / part / inner):
            within = os.path.relpath(copy, work / part)
            if not within.startswith("../") and os.path.isfile(copy) and os.path.isfile(root / within):
                return f"{root / within}{place[4] or ':'}{_line_before_fixes(work / 'source' / within, copy, line)}"
        return place[0]

    return _PLACE.sub(replaced, message)


def _line_before_fixes(original: Path, copy: Path, line: int) -> int:
    if not original.is_file() or original.stat().st_size == copy.stat().st_size:
        return line
    matcher = difflib.SequenceMatcher(
        None, original.read_bytes().splitlines(), copy.read_bytes().splitlines()
    )
    for _, first, last, start, end in matcher.get_opcodes():
        if start < line <= end:
            return min(first + line - start, max(last, 1))
    return line
