"""From an env to the text of its pylock.toml."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import tomli_w
from packaging.pylock import Pylock, PylockValidationError
from pydantic import TypeAdapter

from orchestrator.cache import Cache
from orchestrator.config.lock import Gap, LockedBuild, LockedImage, LockedTorch, LockTable, PackageTable
from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.home import Home
from orchestrator.locks import builds, contents
from orchestrator.locks.finding import ReleaseFinder, UnknownOriginError
from orchestrator.model.facts import EnvFacts
from orchestrator.model.graph import FromSource, IndexWheel, Node
from orchestrator.payload.base import typed_json
from orchestrator.payload.install import installed
from orchestrator.payload.records.pins import file_name_in
from orchestrator.payload.records.spec import INSTALL_RECORD, InstallRecord
from orchestrator.planning.compatibility import short
from orchestrator.resolving.env_requirements import declared_by
from orchestrator.secrecy import HIDDEN_IN_URL, public_document, public_text
from orchestrator.sources import direct_url, git
from orchestrator.sources.index_memory import local_path
from orchestrator.text import counted

CREATED_BY = "hpcbuild"
_SEARCHES_AT_ONCE = 8


@dataclass
class LockedPackage:
    name: str
    version: str
    source: dict[str, Any] = field(default_factory=dict)
    """The standard's keys for where it comes from. Empty if that is not known."""
    build: LockedBuild | None = None
    gaps: list[str] = field(default_factory=list)

    @property
    def is_on_this_machine(self) -> bool:
        """Whether its address is a full path, which another machine may lack."""
        return '"file:' in json.dumps(self.source) or '"path": "/' in json.dumps(self.source)


@dataclass(frozen=True)
class Written:
    text: str
    packages: list[LockedPackage]
    own: LockTable


def write_lock(
    home: Home, network: Network, env: EnvFacts, folder: Path | None, say: Callable[[str], None]
) -> Written:
    """Return the env's lock. A package's folder is given relative to the lock's `folder`, if it lies in there."""
    conda, metadata = contents.conda_packages(env), contents.metadata_folders(env)
    of_conda = {name: version for package in conda for name, version in package.provides.items()}
    names, of_image = [], {}
    for name, place in sorted(metadata.items()):
        if contents.is_of_the_image(env, place):
            of_image[name] = env.packages.get(name, "")
            continue
        # conda's record stays when pip replaces one of its packages.
        is_replaced = installed.installer(place) == "hpcbuild" or of_conda.get(name) != env.packages.get(name)
        if name not in of_conda or is_replaced:
            names.append(name)
    records = {
        name: typed_json.read_if_sound(metadata[name] / INSTALL_RECORD, InstallRecord) for name in names
    }
    if unknown := [name for name in names if not (records[name] or installed.direct_url(metadata[name]))]:
        say(
            f"looking on the package index for {counted(len(unknown), 'package')} that hpcbuild did not install"
        )

    locker = _Locker(home, network, env, folder, _index_options(records))
    with ThreadPoolExecutor(_SEARCHES_AT_ONCE) as pool:
        packages = list(pool.map(lambda name: locker.lock(name, metadata[name], records[name]), names))

    gaps = []
    for package in packages:
        for reason in package.gaps:
            gaps.append(
                Gap(package=package.name, version=package.version, reason=reason, left_out=not package.source)
            )
    for each in conda:
        if not each.url or HIDDEN_IN_URL in each.url:
            gaps.append(
                Gap(package=each.name, version=each.version, reason="its conda channel is not public")
            )
    image = None
    if env.image:
        image = LockedImage(path=env.image.path, identity=env.image.identity, provides=of_image)
    own = LockTable(
        python=env.version, torch=torch_of(env), image=image, conda=tuple(conda), not_reproducible=tuple(gaps)
    )
    locked = [package for package in packages if package.source]
    needs = contents.needs_among(names, names, lambda name: declared_by(env, name), env.version)
    document = {
        "lock-version": "1.0",
        "created-by": CREATED_BY,
        "requires-python": f"=={short(env.version)}.*",
        "environments": [f"sys_platform == 'linux' and platform_machine == '{env.cpu}'"],
        "tool": {"hpcbuild": {"format": own.format, **own.as_toml()}},
        "packages": [_entry(package, metadata[package.name], needs, locked) for package in locked],
    }
    return Written(tomli_w.dumps(document, multiline_strings=True), locked, own)


def torch_of(env: EnvFacts) -> LockedTorch | None:
    if env.torch is None:
        return None
    return LockedTorch(version=env.torch.version, cuda=env.torch.cuda, build=env.torch.identity.split()[-1])


def _index_options(records: Mapping[str, InstallRecord | None]) -> list[str]:
    """Return the further indexes that the env's install files have named."""
    options = []
    for record in filter(None, records.values()):
        for option in Request.model_validate(record.request).pip_options:
            if option.startswith(("--index-url=", "--extra-index-url=", "--find-links=")):
                options.append(os.path.expandvars(option.replace("--index-url=", "--extra-index-url=")))
    return [option for option in dict.fromkeys(options) if HIDDEN_IN_URL not in option]


def _entry(
    package: LockedPackage, metadata: Path, needs: dict[str, set[str]], locked: list[LockedPackage]
) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": package.name}
    # The standard forbids a version for a source tree, so hpcbuild's own table has it.
    is_tree = "vcs" in package.source or "directory" in package.source
    if not is_tree:
        entry["version"] = package.version
    if needed := [{"name": each.name} for each in locked if each.name in needs[package.name]]:
        entry["dependencies"] = needed
    own = PackageTable(
        version=package.version if is_tree else None,
        requested=(metadata / "REQUESTED").exists(),
        files=None if package.build else contents.files_digest(metadata),
        build=package.build,
    )
    return {**entry, **package.source, "tool": {"hpcbuild": own.as_toml()}}


class _Locker:
    def __init__(
        self, home: Home, network: Network, env: EnvFacts, folder: Path | None, index_options: list[str]
    ) -> None:
        self._home = home
        self._env = env
        self._folder = folder
        self._fixes = builds.fixes_by_digest(home)
        self._finder = ReleaseFinder(network, index_options, Cache(home.cache))

    def lock(self, name: str, metadata: Path, record: InstallRecord | None) -> LockedPackage:
        package = LockedPackage(name, self._env.packages.get(name, ""))
        if metadata.suffix != ".dist-info":
            package.gaps.append(f"it was installed as {metadata.name}, which does not tell from where")
            return package
        try:
            if record and record.node:
                self._from_node(package, metadata, record)
            else:
                self._from_metadata(package, metadata, record)
            _require_standard(package)
        except UnknownOriginError as reason:
            package.source, package.gaps = {}, [str(reason)]
            return package
        if HIDDEN_IN_URL in json.dumps(package.source):
            package.gaps.append("its address may hold a token, which is left out")
        if changed := contents.changed_files(metadata):
            more = f" and {counted(len(changed) - 1, 'other file')}" if changed[1:] else ""
            package.gaps.append(f"{changed[0]!r}{more} changed in the env after the install")
        return package

    def _from_node(self, package: LockedPackage, metadata: Path, record: InstallRecord) -> None:
        node: Node = TypeAdapter(Node).validate_python({**record.node, "request": record.request})
        if isinstance(node, IndexWheel):
            if node.direct_url:
                package.source = self._of_direct_url(package, node.direct_url)
            else:
                package.source = self._of_release(package, metadata, node.url, node.sha256)
            return
        assert isinstance(node, FromSource)
        source = node.project.source
        package.build, package.gaps = builds.locked_build(node, record, self._env, self._fixes)
        if os.path.isdir(source.origin) and (source.snapshot or self._stays_a_folder(node)):
            self._of_folder(package, node)
        elif node.direct_url:
            package.source = self._of_direct_url(package, node.direct_url)
        else:
            package.source = self._of_release(package, metadata, source.url or "", source.sha256 or "")

    def _from_metadata(self, package: LockedPackage, metadata: Path, record: InstallRecord | None) -> None:
        if text := installed.direct_url(metadata):
            package.source = self._of_direct_url(package, text)
        else:
            pin = self._finder.find(package.name, package.version, metadata)
            package.source = _of_file(pin.url, pin.sha256)
        if record and record.build:
            package.build = builds.settings_of(Request.model_validate(record.request), record)
            package.gaps += builds.hidden_settings(package.build)
            package.gaps.append(
                "hpcbuild 0.1 built it, and kept no copy of its recipe, patches and build tools"
            )
        elif "wheels" not in package.source and not _archive_url(package).endswith(".whl"):
            package.build = LockedBuild()
            if any(".so" in Path(name).suffixes for name in contents.installed_hashes(metadata)):
                package.gaps.append("another tool compiled it, with settings that are not known")

    def _of_release(self, package: LockedPackage, metadata: Path, url: str, sha256: str) -> dict[str, Any]:
        """A file that came in a bundle has an address in hpcbuild's own folders, so the index is asked."""
        if not url or url.startswith(self._home.snapshots.as_uri()):
            pin = self._finder.find(package.name, package.version, metadata)
            url, sha256 = pin.url, pin.sha256
        return _of_file(url, sha256)

    def _stays_a_folder(self, node: FromSource) -> bool:
        """Return whether whoever has the lock also has this checkout, as with a project and its submodules."""
        if node.project.editable:
            return True
        if self._folder is None or node.request.ref or "://" in (node.request.source or node.request.what):
            return False
        origin, top = Path(node.project.source.origin), git.checkout_top(self._folder)
        if top is None or not origin.is_relative_to(top):
            return False
        return origin == top or bool(git.run_git("-C", top, "ls-files", "--", origin).stdout)

    def _of_folder(self, package: LockedPackage, node: FromSource) -> None:
        source, editable = node.project.source, node.project.editable
        origin = Path(source.origin)
        package.source = self._directory(origin, source.subdirectory, editable is not None)
        top = git.checkout_top(origin)
        if editable:
            package.gaps += _about_editable(origin)
        elif source.snapshot and source.commit:
            package.gaps.append(f"it was built with uncommitted changes in {origin}")
        elif source.snapshot:
            package.gaps.append(f"it was built from the files of {origin}, which no commit holds")
        # Committing the lock changes the commit of the checkout that holds it.
        holds_lock = top is not None and self._folder is not None and self._folder.is_relative_to(top)
        if package.build and not editable and not holds_lock:
            package.build = package.build.model_copy(update={"source": source.identity})

    def _directory(self, folder: Path, subdirectory: str, editable: bool) -> dict[str, Any]:
        table: dict[str, Any] = {"path": str(folder), "editable": editable}
        if self._folder and folder.is_relative_to(git.checkout_top(self._folder) or self._folder):
            table["path"] = os.path.relpath(folder, self._folder)
        if subdirectory:
            table["subdirectory"] = subdirectory
        return {"directory": table}

    def _of_direct_url(self, package: LockedPackage, text: str) -> dict[str, Any]:
        try:
            origin = public_document(json.loads(text))
            url, below = origin["url"], origin.get("subdirectory", "")
            if "dir_info" in origin:
                folder, editable = local_path(url), bool(origin["dir_info"].get("editable"))
                if editable:
                    package.gaps += _about_editable(folder)
                else:
                    package.gaps.append(f"it was built from {folder}, whose files of that time are not known")
                return self._directory(folder, below, editable)
            if "vcs_info" in origin:
                kind, table = "vcs", _vcs(url, origin["vcs_info"])
            else:
                kind, table = "archive", {"url": url, "hashes": {"sha256": _sha256(origin["archive_info"])}}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UnknownOriginError("its direct_url.json gives no commit or SHA-256 hash") from None
        if below:
            table["subdirectory"] = below
        return {kind: table}


def _of_file(url: str, sha256: str) -> dict[str, Any]:
    file = {"name": file_name_in(url), "url": url.partition("#")[0], "hashes": {"sha256": sha256}}
    if file_name_in(url).endswith(".whl"):
        return {"wheels": [file]}
    if file_name_in(url).endswith((".tar.gz", ".zip")):
        return {"sdist": file}
    del file["name"]
    return {"archive": file}


def _archive_url(package: LockedPackage) -> str:
    return file_name_in(package.source.get("archive", {}).get("url", ""))


def _sha256(archive_info: dict[str, Any]) -> str:
    hashes = archive_info.get("hashes") or dict([archive_info["hash"].split("=")])
    return str(hashes["sha256"])


def _vcs(url: str, info: dict[str, str]) -> dict[str, Any]:
    commit = info["commit_id"]
    if url.startswith("file:"):
        url = _remote_with(local_path(url), commit) or url
    table = {"type": info["vcs"], "url": url, "commit-id": commit}
    if "requested_revision" in info:
        table["requested-revision"] = info["requested_revision"]
    return table


def _remote_with(checkout: Path, commit: str) -> str | None:
    """Return the address of a remote to which the checkout's commit has been pushed."""
    asked = ["for-each-ref", f"--contains={commit}", "--format=%(refname:lstrip=2)", "refs/remotes"]
    for branch in git.run_git("-C", checkout, *asked).stdout.split():
        url = git.run_git("-C", checkout, "config", f"remote.{branch.partition('/')[0]}.url").stdout.strip()
        if url and not url.startswith("."):
            return public_text(direct_url.as_url(url))
    return None


def _about_editable(folder: Path) -> list[str]:
    if git.checkout_top(folder) is None:
        return [f"it runs from the files of {folder}, which no commit holds"]
    if git.has_changes(folder):
        return [f"it runs from {folder}, which has uncommitted changes"]
    return []


def _require_standard(package: LockedPackage) -> None:
    """One odd name or version must not make the whole lock unreadable."""
    entry = {"name": package.name, "version": package.version, **package.source}
    try:
        Pylock.from_dict({"lock-version": "1.0", "created-by": CREATED_BY, "packages": [entry]})
    except PylockValidationError as mistake:
        raise UnknownOriginError(f"a pylock.toml cannot describe it: {mistake.message}") from None
