"""Which files of this machine a command needs on the cluster, including those that its files name."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orchestrator import process
from orchestrator.errors import InputError
from orchestrator.home import SHIPPED, Home
from orchestrator.payload.base import files
from orchestrator.remote.arguments import CommandLine, Role
from orchestrator.remote.uploads import Upload, Uploaded, Word, tree

_YAML = (".yaml", ".yml")
_OF_PROJECT: tuple[Role, ...] = ("project", "requirements")


def remote_words(home: Home, line: CommandLine, spool: Path, named: Sequence[Path] = ()) -> list[Word]:
    """The command line, with uploads for what it names here. Other words mean what they do on the cluster.

    `named` is what its install files name. That goes in one upload with them and with the project's folder.
    """
    words: list[Word] = []
    project = _Gathering(home)
    own = (
        Path(os.path.abspath(os.path.expanduser(text))) for role in _OF_PROJECT for text in line.of_role(role)
    )
    for path in dict.fromkeys([*own, *named]):
        if path.exists() and not (path.is_dir() and path in project.paths):
            project.add(path, "source")
    for option, text, role in line.arguments:
        words += [option] if option else []
        name, fragment = _split_fragment(text)
        path = Path(os.path.abspath(os.path.expanduser(name)))
        if role == "log" and (text == "-" or (os.path.exists(path) and path.is_fifo())):
            words.append(Uploaded.file(_spooled(None if text == "-" else path, spool)))
        elif role in _OF_PROJECT:
            words.append(project.uploaded(path) if text and path in project.paths else text)
        elif role and (kind := _kind(home, role, name, path)):
            gathering = _Gathering(home)
            gathering.add(path, kind)
            words.append(gathering.uploaded(path, fragment))
        else:
            words.append(text)
    return words


def config_folders(home: Home) -> list[Uploaded]:
    """The user's own sites, recipes, templates and user.yaml, in order of precedence."""
    uploads = []
    for folder in dict.fromkeys(home.config):
        gathering = _Gathering(home)
        if folder != SHIPPED:
            gathering.add_config(folder)
        if gathering.paths:
            uploads.append(gathering.uploaded(folder))
    return uploads


def _split_fragment(text: str) -> tuple[str, str]:
    name = text.partition("#subdirectory=")[0]
    return name, text[len(name) :]


def _spooled(pipe: Path | None, folder: Path) -> Path:
    with (
        open(pipe or sys.stdin.fileno(), "rb", closefd=bool(pipe)) as source,
        open(folder / "stdin", "wb") as copy,
    ):
        shutil.copyfileobj(source, copy)
    return folder / "stdin"


def _kind(home: Home, role: Role, text: str, path: Path) -> Role | None:
    """What `text` names on this machine, if anything. As on the cluster, a known name beats a path."""
    if not text or not os.path.exists(path):
        return None
    catalog = {"site": "site-configs", "recipe": "recipes", "what": "recipes"}.get(role)
    if catalog and os.sep not in text:
        known = (folder / catalog / f"{text}{suffix}" for folder in home.config for suffix in _YAML)
        if any(file.is_file() for file in known):
            return None
    if role == "what":
        if os.sep not in text and not text.endswith(_YAML):
            from orchestrator.sources.target import names_a_file

            if not names_a_file(text):
                return None
        return "recipe" if path.is_file() and path.suffix in _YAML else "source"
    return role if role == "source" or path.is_file() else None


class _Gathering:
    """Files that keep their places relative to one another, so that none needs rewriting."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._seen: set[Path] = set()
        self.paths: dict[Path, Path] = {}
        """From the path as it is written to where the content is."""

    def add(self, path: Path, kind: Role) -> None:
        real = path.resolve()
        if real.is_dir():
            top = _surrounding_checkout(real) or real
            place = Path(os.path.normpath(path / os.path.relpath(top, real)))
            self.paths.update({place / name: found for name, found in _source_tree(top).items()})
        elif path not in self._seen:
            self._seen.add(path)
            self.paths[path] = real
            for role, text in _references(path, kind):
                # An absolute path in a file is the cluster's.
                text = _split_fragment(text)[0]
                named = Path(os.path.normpath(path.parent / text))
                if not text.startswith(("/", "~")) and (found := _kind(self._home, role, text, named)):
                    self.add(named, found)

    def add_config(self, folder: Path) -> None:
        kinds: dict[str, Role] = {
            "site-configs": "site",
            "recipes": "recipe",
            "templates": "source",
            "fixes": "source",
        }
        for name, kind in kinds.items():
            for file in sorted((folder / name).rglob("[!.]*")):
                if file.is_file() and file.suffix != ".pyc":
                    self.add(file, kind if file.suffix in _YAML else "source")
        if os.path.isfile(folder / "user.yaml"):
            self.add(folder / "user.yaml", "source")

    def uploaded(self, main: Path, fragment: str = "") -> Uploaded:
        top = os.path.commonpath([main.parent, *(path.parent for path in self.paths)])
        members = {os.path.relpath(path, top): real for path, real in self.paths.items()}
        return Uploaded(Upload(main.name, members), os.path.relpath(main, top) + fragment)


def _references(file: Path, kind: Role) -> Iterator[tuple[Role, str]]:
    if kind not in ("site", "recipe", "manifest"):
        return
    from orchestrator.config.document import read_document

    try:
        values = read_document(file).values
    except InputError:
        return  # The command on the cluster reports it, in the form that was asked for.
    roles: dict[str, Role] = {"extends": kind, "check": "source", "git": "source"}
    tables: list[Any] = [values, values.get("source")]
    if kind == "manifest":
        roles = {"site": "site", "what": "what", "source": "source", "recipe": "recipe", "project": "source"}
        packages = values.get("packages")
        tables += packages if isinstance(packages, list) else [packages]
    for table in tables:
        for key, role in roles.items():
            if isinstance(table, dict) and isinstance(table.get(key), str):
                yield role, table[key]
        for key in ("patches", "requirements"):
            names = table.get(key) if isinstance(table, dict) else None
            for name in names if isinstance(names, list) else [names]:
                if isinstance(name, str):
                    yield "patch", name


def _surrounding_checkout(folder: Path) -> Path | None:
    """bindings/torch cannot be built without it."""
    if (folder / ".git").exists() or not any(os.path.exists(parent / ".git") for parent in folder.parents):
        return None
    from orchestrator.sources.git import checkout_top

    return checkout_top(folder)


def _source_tree(folder: Path) -> dict[Path, Path]:
    """Return what to upload, from its name in `folder` to where its content is.

    That is all that git does not ignore, and the source among what it ignores or what lies behind links.
    """
    skipped = _ignored(folder) if (folder / ".git").exists() else set()
    # A worktree, a submodule or a shared clone has its history elsewhere, and goes as a plain folder.
    whole = (folder / ".git").is_dir() and not (folder / ".git/objects/info/alternates").exists()
    found = tree(folder, lambda path: path in skipped or (path.name == ".git" and not whole))
    members = {path.relative_to(folder): path for path in (folder, *found)}
    for name, path in _selected(folder).items():
        members[name] = path
        for parent in name.parents:
            if parent not in members or members[parent].is_symlink():
                members[parent] = (folder / parent).resolve()
    return members


def _selected(folder: Path) -> dict[Path, Path]:
    """Return a snapshot's files. Only code is taken from a private file or from a link to a single file."""
    from orchestrator.sources import file_kinds, ignored, selection, snapshot

    whole, selected = snapshot.retrying(lambda: selection.select(folder), folder), {}
    for entry in whole.entries:
        name = Path(entry.name)
        is_private = files.is_private(entry.status.st_mode)
        is_followed = entry.link is None and (folder / name).is_symlink()
        if file_kinds.is_code(name.name) or not (is_private or is_followed):
            selected[name] = entry.path
    names = [str(name) for name, path in selected.items() if path.is_file()]
    extras = {**whole.linked, **whole.leftovers}
    named = ignored.named_extras(
        extras, names, lambda name: selected[Path(name)].read_text("utf-8", "replace")
    )
    for extra in named:
        if not (folder / extra).is_symlink():
            selected[Path(extra)] = folder / extra
    return selected


def _ignored(checkout: Path) -> set[Path]:
    listing = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    return {checkout / name for name in process.run(listing, cwd=checkout).stdout.split("\0") if name}
