"""Pinning a source, and making sure that a job can get it."""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re
import tempfile
from pathlib import Path
from typing import Any, Callable, Optional

from packaging.requirements import Requirement

from orchestrator.cache import Cache, stamp
from orchestrator.config.recipe import Revision
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError, UnreachableError
from orchestrator.home import Home
from orchestrator.model.source import BundledSource, Source
from orchestrator.payload.base import files
from orchestrator.secrecy import public_text
from orchestrator.sources import archives, direct_url, git, metadata, selection, snapshot
from orchestrator.sources.index import Index, is_pinned
from orchestrator.sources.index_memory import IndexMemory
from orchestrator.sources.network import rewritten
from orchestrator.sources.surrounding import surrounding
from orchestrator.sources.target import Target, upstream_of

_MONTH = 30 * 86400
# Takes an archive and its label. Returns the source that is wanted of it, or None if it is no bundle.
FromBundle = Callable[[Path, str], Optional[BundledSource]]


class Fetcher:
    """`pin` is quick once a source has been seen; `complete` is needed only before a build."""

    def __init__(
        self,
        home: Home,
        network: Network,
        target: Target,
        python: str,
        snapshots: Path | None = None,
        from_bundle: FromBundle = lambda *_: None,
    ) -> None:
        """`snapshots` is where local folders are copied to, instead of the home's own folder for them."""
        self._home = home
        self._from_bundle = from_bundle
        self._target = target
        self._folder_snapshots = snapshots or home.snapshots
        self._network = network
        self._python = python
        self._recipe = target.recipe
        self._location = target.location
        self._cache = Cache(home.cache)
        self._subdirectory = _normal(target.location.subdirectory or target.recipe.source.subdirectory)
        self._edited = [edit.file for edit in target.recipe.edits]
        self._script = target.script
        self._url = target.location.address
        self._checkout: Path | None = None
        self._tags: git.Tags | None = None

    @property
    def follows_recipe(self) -> bool:
        """Whether the revision is the recipe's to choose."""
        location = self._location
        is_repository = location.kind == "git" or git.is_bare(Path(location.address))
        return is_repository and not location.ref and bool(self._recipe.source.revisions)

    def pin(self, suggested: Revision | None = None) -> Source:
        location = self._location
        if location.kind == "path" and not git.is_bare(Path(location.address)):
            path = Path(location.address)
            return self._folder(path) if path.is_dir() else self._archive(path)
        if location.kind == "index":
            return self._release(Requirement(location.address))
        if location.kind == "download":
            return self._download(location.address)
        if suggested is None:
            return self._git(location.ref)
        try:
            return self._git(suggested.ref).model_copy(update={"why": suggested.why})
        except InputError:
            if location.address == self._recipe.source.git:
                raise
            why = f"its default branch, since it lacks the recipe's choice, {suggested.ref[:7]}"
            return self._git(None).model_copy(update={"why": why})

    def complete(self, source: Source) -> Source:
        """Fill the mirrors that a job clones from, and return the source as they now hold it."""
        if source.history_mirror and source.commit:
            return self._with_current_tags(source, source.commit)
        if source.mirror is None:
            return source
        url = rewritten(self._network, self._url)
        if self._network.clone == "direct" and public_text(url) != url:
            raise InputError(
                f"with `network.clone: direct` the job would need the password for {source.origin}",
                fix="Set `clone: mirror` in your user.yaml, or use a git credential helper.",
            )
        source = self._with_current_tags(source, source.identity)
        try:
            submodules = self._mirror().obtain_submodules(source.identity, self._checkout)
        except InputError as error:
            raise HpcbuildError(
                f"a submodule is missing: {error.message}", fix=error.fix, cause="missing-submodules"
            ) from None
        return source.model_copy(update={"submodules": submodules})

    def _mirror(self) -> git.Mirror:
        return git.Mirror(self._home.mirrors, self._url, self._network)

    def _with_current_tags(self, source: Source, commit: str) -> Source:
        mirror = self._mirror()
        mirror.obtain(commit, tags=self._tags)
        history = git.history(mirror.path, commit, git.tags_of(mirror.path))
        return source.model_copy(update={"history": history})

    def _git(self, ref: str | None) -> Source:
        mirror = self._mirror()
        commit, self._tags = mirror.resolve(ref)
        source = self._described(mirror, commit)
        details = {
            "history": self._history(mirror, commit),
            "direct_url": direct_url.of_commit(self._url, commit, ref, self._subdirectory),
        }
        mirror.touch()
        return source.model_copy(update=details)

    def _described(self, mirror: git.Mirror, commit: str) -> Source:
        """Return what follows from the commit alone, and so can be remembered for good."""
        key = [str(mirror.path), commit, self._subdirectory, self._edited, self._script]
        if known := self._cache.get("sources", key, max_age=float("inf")):
            return Source(**known)
        mirror.obtain(commit)
        origin = public_text(self._url)
        fields = self._fields(lambda path: mirror.read(commit, path), mirror.names(commit), origin)
        source = Source(
            origin=origin, identity=commit, revision=commit[:7], mirror=str(mirror.path), **fields
        )
        self._cache.put("sources", key, source.model_dump())
        return source

    def _fields(self, read: Callable[[str], str | None], names: list[str], origin: str) -> dict[str, Any]:
        return metadata.describe(read, names, origin, self._subdirectory, self._edited, self._script)

    def _history(self, mirror: git.Mirror, commit: str) -> str:
        """Return the digest for the origin's tags, or for the mirror's if the origin did not answer."""
        key = [str(mirror.path), commit]
        known = self._cache.get("histories", key, max_age=float("inf"))
        tags = self._tags
        if tags is None and mirror.path.exists():
            tags = git.tags_of(mirror.path)
        if known and (tags is None or known["tags"] == files.digest(tags)):
            return str(known["history"])
        mirror.obtain(commit)
        if self._tags is None or tags is None:
            tags = git.tags_of(mirror.path)
        history = git.history(mirror.path, commit, tags)
        self._cache.put("histories", key, {"tags": files.digest(tags), "history": history})
        return history

    def _folder(self, folder: Path) -> Source:
        folder = folder.resolve()
        top = git.checkout_top(folder)
        # bindings/torch cannot be built without the tree around it.
        inner = Path(self._recipe.source.subdirectory).parts
        root = top or (
            folder.parents[len(inner) - 1] if inner and folder.parts[-len(inner) :] == inner else folder
        )
        unrelated: list[Path] = []
        if root == folder and not top and not self._location.subdirectory:
            around = surrounding(folder, self._script)
            root, unrelated = around.root, around.unrelated
        if root != folder:
            below = self._location.subdirectory or self._recipe.source.subdirectory
            below = below if self._location.subdirectory or (folder / below).is_dir() else ""
            self._subdirectory = _normal(str(folder.relative_to(root) / below))
        if top:
            self._url, self._checkout = str(top), top
        if not self._location.ref:
            return snapshot.retrying(lambda: self._working_tree(root, unrelated), root)
        if not top:
            raise InputError(f"--ref needs a git source, and {folder} is none", fix="Leave out --ref.")
        return self._git(self._location.ref)

    def _working_tree(self, root: Path, unrelated: list[Path]) -> Source:
        """Return the commit of `root` if that is all of its source, and otherwise a snapshot."""
        home = self._home
        own = [home.state, home.cache, home.large, home.snapshots, home.mirrors, self._folder_snapshots]
        selected = selection.select(root, exclude=[*own, *unrelated], keep=self._edited)
        has_history = self._checkout is not None and not git.is_partial(root)
        extras = {"linked": selected.linked, "leftovers": selected.leftovers}
        if has_history and not selected.exceeds_git and not git.has_changes(root):
            return self._git(None).model_copy(update=extras)
        source = self._whole(snapshot.of_selection(selected, self._folder_snapshots), str(root))
        details: dict[str, object] = {
            **extras,
            "edit_order": selected.edit_order(),
            "direct_url": direct_url.of_folder(root, self._subdirectory),
        }
        if self._checkout:
            details["why"] = "with its uncommitted changes"
        if has_history:
            commit, self._tags = git.head(root), git.tags_of(root / ".git")
            details["commit"] = commit
            details["history"] = git.history(root / ".git", commit, self._tags)
            details["history_mirror"] = str(self._mirror().path)
            self._mirror().touch()
        return source.model_copy(update=details)

    def _key(self, key: object) -> object:
        location = self._location
        folders = [location.subdirectory, self._recipe.source.subdirectory]
        return [key, str(self._home.snapshots), folders, self._edited, self._script]

    def _remembered(self, key: object) -> Source | None:
        known = self._cache.get("sources", self._key(key))
        if not known:
            return None
        source = Source(**known["source"])
        if _stored_files(source) != known["files"]:
            return None
        for path in filter(None, (source.snapshot, source.wheels)):
            snapshot.touch(path)
        return source

    def _remember(self, key: object, source: Source) -> Source:
        if source.snapshot:
            record = {"source": source.model_dump(), "files": _stored_files(source)}
            self._cache.put("sources", self._key(key), record)
        return source

    def _archive(self, archive: Path) -> Source:
        key = [str(archive), stamp(archive), repr(self._target.named)]
        return self._remembered(key) or self._remember(key, self._unpack(archive, str(archive)))

    def _unpack(self, archive: Path, origin: str) -> Source:
        if opened := self._from_bundle(archive, origin):
            self._subdirectory = opened.subdirectory or self._subdirectory
            details = {
                "revision": opened.revision,
                "wheels": str(opened.wheels),
                "why": f"a bundle of {opened.origin}",
                "direct_url": opened.direct_url,
            }
            return self._snapshot(opened.snapshot, origin).model_copy(update=details)
        tar = snapshot.of_archive(archive, self._home.snapshots, label=origin)
        try:
            source = self._whole(tar, origin)
        except HpcbuildError as refusal:
            if refusal.cause != "missing-submodules":
                raise
            try:
                return self._completed(archive, tar, origin)
            except HpcbuildError as obstacle:
                message = f"{refusal.message}, and cannot be completed: {obstacle.message}"
                raise HpcbuildError(message, fix=refusal.fix, cause=refusal.cause) from None
        address = direct_url.of_archive(origin, archive, self._subdirectory)
        return source.model_copy(update={"direct_url": address})

    def _completed(self, archive: Path, tar: Path, origin: str) -> Source:
        """The commit that GitHub made `archive` from, which unlike the archive knows its submodules' commits."""
        commit, upstream = archives.recorded_commit(archive), upstream_of(self._recipe)
        if not (commit and upstream):
            raise HpcbuildError(
                "no recipe names its repository" if commit else "it does not record its commit"
            )
        self._url = upstream.address
        source = self._git(commit)
        with tempfile.TemporaryDirectory() as scratch:
            mirror, original = self._mirror(), Path(scratch, "original.tar")
            mirror.obtain(commit)
            mirror.export(commit, original)
            with (
                snapshot.reading(tar) as ours,
                snapshot.reading(snapshot.of_archive(original, Path(scratch))) as theirs,
            ):
                changed = sorted(ours.checksums().items() ^ theirs.checksums().items())
        if changed:
            raise HpcbuildError(f"{changed[0][0]} differs from commit {commit[:7]}")
        return source.model_copy(update={"why": f"the commit of {origin}, which lacks its submodules"})

    @functools.cached_property
    def _index(self) -> Index:
        return Index(self._network, self._target.pip_options)

    def _download(self, url: str) -> Source:
        with tempfile.TemporaryDirectory() as scratch:
            self._index.download(url, Path(scratch, "download"))
            return self._unpack(Path(scratch, "download"), public_text(url))

    def _release(self, requirement: Requirement) -> Source:
        """Return a release from an index. While that is out of reach, its last answer about a pinned one stands."""
        memory = IndexMemory(self._cache, self._target.pip_options)
        question = [str(requirement), self._python]
        if is_pinned(requirement) and (known := self._as_released(memory.recall(question, _MONTH))):
            return known
        try:
            url, details = self._ask_index(requirement)
        except UnreachableError:
            if is_pinned(requirement) and (known := self._as_released(memory.last_answer(question))):
                return known
            raise
        memory.remember(question, details, [url])
        return self._as_released(details) or self._unpack_release(url).model_copy(update=details)

    def _ask_index(self, requirement: Requirement) -> tuple[str, dict[str, Any]]:
        """Return the archive's address, and the fields of the source that only the index knows."""
        release = self._index.find(requirement, self._python, self._target.day)
        listed = re.search("[#&]sha256=([0-9a-f]{64})", release.url)
        details = {
            "revision": str(release.version),
            "version": str(release.version),
            "url": public_text(release.url.partition("#")[0]),
            "sha256": listed[1] if listed else self._unpack_release(release.url).sha256,
            "released": release.day and release.day.isoformat(),
            "has_wheel": release.has_wheel,
            "is_pure": release.is_pure,
            "direct_url": None,
        }
        return release.url, details

    def _as_released(self, details: dict[str, Any] | None) -> Source | None:
        """An archive is known by its hash, since another may have the same name and version."""
        if details and (known := self._remembered(details["sha256"])):
            return known.model_copy(update=details)
        return None

    def _unpack_release(self, url: str) -> Source:
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "download")
            self._index.download(url, archive)
            sha256 = files.sha256(archive)
            if known := self._remembered(sha256):
                return known
            source = self._unpack(archive, "the package index")
        return self._remember(sha256, source.model_copy(update={"sha256": sha256}))

    def _whole(self, tar: Path, origin: str) -> Source:
        with snapshot.reading(tar) as contents:
            missing = contents.missing_submodules()
        if missing:
            raise HpcbuildError(
                f"{origin} lacks its submodules ({', '.join(missing)}), as GitHub's ZIP files and plain clones do",
                fix="Give the repository's URL instead, or a `hpcbuild bundle` of it. In a checkout, run\n"
                "git submodule update --init --recursive",
                cause="missing-submodules",
            )
        return self._snapshot(tar, origin)

    def _snapshot(self, tar: Path, origin: str) -> Source:
        with snapshot.reading(tar) as contents:
            fields = self._fields(contents.read, contents.names(), origin)
        return Source(origin=origin, identity=tar.stem, revision=tar.stem[:7], snapshot=str(tar), **fields)


def _stored_files(source: Source) -> dict[str, int]:
    """Return the size of a snapshot and of each wheel beside it. Their times change with every use."""
    paths = [Path(source.snapshot or "")]
    if source.wheels:
        paths += [Path(source.wheels), *Path(source.wheels).glob("*.whl")]
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError):
            sizes[str(path)] = path.stat().st_size
    return sizes


def _normal(subdirectory: str) -> str:
    return "" if (normal := posixpath.normpath(subdirectory)) == "." else normal
