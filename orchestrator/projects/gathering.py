"""All that a request's install files and project folder ask for, with the submodules that this needs."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Callable

from packaging.utils import canonicalize_name

from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.model.findings import mended, routine, warning
from orchestrator.projects import choosing, entry_points, finding, import_names, texts
from orchestrator.projects.extensions import Extensions, script_of, submit_command
from orchestrator.projects.imports import Import
from orchestrator.projects.listing import Listed, Listing, is_package, shown
from orchestrator.projects.pylock import is_lock
from orchestrator.projects.pyproject import TomlFile
from orchestrator.projects.reading import read_install_files
from orchestrator.projects.unlisted import Unlisted
from orchestrator.sources import git, submodules
from orchestrator.sources.metadata import distribution_in
from orchestrator.sources.submodules import Missing
from orchestrator.sources.target import absolute, parse_location
from orchestrator.text import did_you_mean

_UPLOADED = re.compile("/uploads/[0-9a-f]{20}/")


class Gathering:
    """Without `may_fetch` the user's checkout stays as it is, and a missing submodule is named by its URL."""

    def __init__(
        self,
        request: Request,
        network: Network,
        may_fetch: bool,
        say: Callable[[str], None],
        listing: Listing,
    ) -> None:
        """What is found goes into `listing`."""
        self._request = request
        self._network = network
        # What --host has uploaded is a copy, which must not change and which nobody edits.
        self._is_upload = bool(_UPLOADED.search(request.project or request.requirements[0]))
        self._may_fetch = may_fetch and not self._is_upload
        self._say = say
        self._project = Path(request.project) if request.project else None
        self._missing: dict[Path, list[Missing]] = {}
        self._skipped: set[str] = set()
        self._listing = listing

    def read(self) -> Listing:
        """Return what the files say. Only a submodule that holds an included file is fetched."""
        request, project, listing = self._request, self._project, self._listing
        files = [Path(name) for name in request.requirements]
        if project and not files:
            files = finding.install_files(project)
        if len(files) > 1 and not request.requirements:
            raise InputError(
                f"{shown(Path(str(project)))} has several install files: {', '.join(map(shown, files))}",
                fix=f"Choose with -r, like: -r {shlex.quote(shown(files[0]))}",
            )
        if project and files and not request.requirements and not is_lock(files[0]):
            files += choosing.installed_with(project, files[0])
        own = project / "pyproject.toml" if project else None
        lock = next(filter(is_lock, files), None)
        if lock and (files[1:] or request.what or request.editables):
            raise InputError(
                f"{shown(lock)} is a lock, which is replayed by itself",
                fix="Add the other packages with a second command.",
            )
        if own and request.extras and own.is_file() and own not in files and not lock:
            files.append(own)
        read_install_files(files, listing, project or Path.cwd(), request.extras, self._provide_include)
        listing.requirements = [
            each for each in listing.requirements if not self._skips(each.name, each.source)
        ]
        listing.conda = [each for each in listing.conda if not self._skips(each.name, "")]
        if not lock:
            self._mend_names()
        return listing

    def gather(self) -> Listing:
        """Return what `read` finds, with its folders in place and the project's unlisted packages added."""
        listing, project = self.read(), self._project
        listing.requirements = [self._in_place(each) for each in listing.requirements]
        if project and listing.lock:
            self._report_unlocked(project)
        # Any other folder, such as a home, may hold many projects.
        elif project and self._is_meant(project):
            self._add_unlisted(project)
            self._add_proposed(project)
        for name in sorted(set(self._request.skip) - self._skipped):
            known = [each.name or shown(Path(each.source)) for each in listing.requirements]
            raise InputError(f"--skip: the project has no '{name}'", fix=did_you_mean(name, known)[:300])
        request = self._request
        is_empty = not (listing.requirements or listing.conda or listing.without_source)
        is_empty = is_empty and not any(each.level == "warning" for each in listing.findings)
        if is_empty and not (request.what or request.editables or self._has_scripts_to_try()):
            where = ", ".join(map(shown, listing.files or [Path(str(project))]))
            fix = "Run it in the project's folder, or name the install file with -r."
            raise InputError(f"{where}: there is nothing to install", fix=fix)
        if request.leaves_editables:
            listing.requirements = [each for each in listing.requirements if not each.editable]
        return listing

    def _is_meant(self, project: Path) -> bool:
        request = self._request
        return bool(self._listing.files or request.what or request.entries or _is_a_project(project))

    def _has_scripts_to_try(self) -> bool:
        project, request = self._project, self._request
        if project is None or not request.start_check or not self._is_meant(project):
            return False
        return bool(entry_points.find(project, request.entries))

    def _skips(self, name: str, source: str) -> bool:
        names: set[str] = {canonicalize_name(name)}
        if source and self._request.skip:
            is_local = source.startswith("/")
            names.add(distribution_in(Path(source)) if is_local else "")
            names.add(canonicalize_name(Path(source).name if is_local else parse_location(source).name))
        for text in self._request.skip:
            folders = {absolute(text), absolute(text, self._project)}
            if canonicalize_name(text) in names or source in folders:
                self._skipped.add(text)
                return True
        return False

    def _mend_names(self) -> None:
        listing = self._listing
        for listed in [each for each in listing.requirements if each.name == "install" and not each.source]:
            found = f"{listed.place}: install is there because somebody typed `pip install install`"
            listing.findings.append(mended("same-name-other-package", found, "", "It is left out."))
            listing.requirements.remove(listed)
        for index, listed in enumerate(listing.requirements):
            meant = None if listed.source else import_names.meant_by(listed.name)
            if meant:
                found = f"{listed.place}: {listed.name} is the name of an import, not of its package"
                listing.findings.append(
                    mended("same-name-other-package", found, "", f"{meant} takes its place.")
                )
                listing.requirements[index] = Listed(listed.place, meant, marker=listed.marker)

    def _add_proposed(self, project: Path) -> None:
        """Add what the project's texts and imports call for."""
        listing, request = self._listing, self._request
        unfetched = {each.folder.name for each in self._missing_around(project)}
        imports = [each for each in self._imports(project) if each.top not in unfetched]
        given = [each.what for each in request.for_each_package()]
        Unlisted(project, listing, imports, given, self._skips).add()
        for index, listed in enumerate(listing.requirements):
            if listed.asked_by != "file":
                listing.requirements[index] = self._in_place(listed)

    def _imports(self, project: Path) -> list[Import]:
        return entry_points.reached(project, self._request.entries).imports

    def _is_imported(self, submodule: Missing, files: list[str]) -> bool:
        """Return whether the project imports a submodule's Python files, by its folder or through sys.path."""
        modules = {Path(file).stem for file in files if file.endswith(".py")}
        if not modules or self._project is None:
            return False
        for found in self._imports(self._project):
            if found.top in modules or submodule.folder.name in (*found.module.split("."), *found.names):
                return True
        return False

    def _report_unlocked(self, project: Path) -> None:
        """Name the project's packages that its lock lacks. A replay adds nothing."""
        locked = {each.name for each in self._listing.requirements}
        extensions = Extensions(project, self._request.entries)
        self._listing.findings += extensions.first_use()
        own = [Listed("", source=str(project))] if _is_to_install(project) else []
        for package in [*own, *extensions.choose(self._listing.requirements, self._skips)[0]]:
            folder, script = Path(package.source), script_of(package)
            paths = (each.path.resolve() for each in self._listing.requirements if each.path)
            if folder.resolve() in paths or distribution_in(folder, script) in locked:
                continue
            if not self._skips("", str(folder)):
                found = f"the lock lacks the package in {shown(folder)}, so it is not installed"
                fix = f"To add it: {submit_command(folder, script)}"
                self._listing.findings.append(warning("not-in-install-file", found, fix=fix))

    def _missing_around(self, path: Path) -> list[Missing]:
        """Return the missing submodules of the checkout that holds `path`."""
        folder = next(each for each in (path, *path.parents) if os.path.isdir(each)).resolve()
        if not os.listdir(folder):
            folder = folder.parent
        top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
        if top is None:
            return []
        if top not in self._missing:
            self._missing[top] = submodules.missing(top)
        return self._missing[top]

    def _holder_of(self, path: Path) -> Missing | None:
        real = Path(os.path.realpath(path))
        return next((each for each in self._missing_around(path) if real.is_relative_to(each.folder)), None)

    def _fetch(self, submodule: Missing) -> None:
        self._say(f"fetching the submodule {shown(submodule.folder)}")
        submodules.fetch(submodule, self._network)
        self._listing.fetched_submodules.append(shown(submodule.folder))
        self._missing.clear()

    def _provide_include(self, file: Path) -> None:
        if holder := self._holder_of(file):
            if not self._may_fetch:
                command = ["git", "-C", str(holder.checkout), "submodule", "update", "--init", holder.path]
                message = (
                    f"{shown(file)} is in a submodule that is not fetched, and a plan alone fetches none"
                )
                raise HpcbuildError(message, fix=shlex.join(command), cause="missing-submodules")
            self._fetch(holder)

    def _in_place(self, listed: Listed) -> Listed:
        """Return the requirement once its folder is whole."""
        if listed.path is None:
            return listed
        path = Path(listed.source.partition("#subdirectory=")[0])
        holder = self._holder_of(path)
        if holder and not self._may_fetch:
            inner = str(Path(os.path.realpath(path)).relative_to(holder.folder))
            return replace(listed, source=holder.address(inner), editable=False)
        try:
            if holder:
                self._fetch(holder)
            if self._may_fetch and path.is_dir() and git.checkout_top(path):
                # A build gets the whole checkout around its folder.
                for submodule in self._missing_around(path):
                    self._fetch(submodule)
        except HpcbuildError as failure:
            failure.message = f"{listed.place}: {failure.message}"
            raise
        if not path.exists() or (path.is_dir() and not os.listdir(path)):
            problem = "is an empty folder" if path.exists() else "does not exist"
            fix = "Correct the line, or leave it out with --skip."
            if path.exists():
                fix = "A ZIP file lacks the submodules. Get the project with `git clone`."
            raise InputError(f"{listed.place}: {shown(path)} {problem}", fix=fix, cause="source-not-found")
        name = distribution_in(listed.path, script_of(listed)) or listed.name
        return replace(listed, name=name, editable=listed.editable and not self._is_upload)

    def _add_unlisted(self, project: Path) -> None:
        listed = {os.path.realpath(each.path) for each in self._listing.requirements if each.path}
        if str(project.resolve()) not in listed and _is_to_install(project):
            self._add(Listed(shown(project), source=str(project), editable=True))
        for submodule in self._missing_around(project):
            is_listed = any(
                each.source.startswith(submodule.address()) for each in self._listing.requirements
            )
            if (
                submodule.folder.is_relative_to(project.resolve())
                and not is_listed
                and not self._request.source
            ):
                self._consider(submodule)
        extensions = Extensions(project, self._request.entries)
        chosen, left_out = extensions.choose(self._listing.requirements, self._skips)
        self._listing.findings += [*left_out, *extensions.first_use()]
        for extension in chosen:
            self._add(extension)

    def _add(self, found: Listed) -> None:
        """Add a package that no file lists, unless one lists another source for its name."""
        if script_of(found) == "setup.py" and self._skips("", found.source):
            return
        listing, label = self._listing, found.place.removesuffix("/setup.py")
        found = self._in_place(found)
        namesakes = [each for each in listing.requirements if found.name and each.name == found.name]
        if other := next((each for each in namesakes if each.source and each.place.count(":")), None):
            said = f"{label} holds {found.name}, for which {other.place} names another source"
            listing.findings.append(mended("same-name-other-package", said, "", "The folder is not built."))
            return
        listing.add(found)
        listing.unlisted.append(label)

    def _consider(self, submodule: Missing) -> None:
        """Fetch a submodule that no file lists if it holds a Python package or is imported. A data set is not."""
        label, findings = shown(submodule.folder), self._listing.findings
        if self._skips("", str(submodule.folder)):
            return
        with tempfile.TemporaryDirectory() as scratch:
            mirror = git.Mirror(Path(scratch), submodule.url, self._network)
            try:
                mirror.obtain_without_history(submodule.commit)
            except HpcbuildError as failure:
                found = f"the submodule {label}, which no file lists, is left out: {failure.message}"
                findings.append(
                    warning("missing-submodules", found, fix="If the project needs it, fetch it with git.")
                )
                return
            names = mirror.names(submodule.commit)
            has_package = any(
                posixpath.basename(name) in ("setup.py", "pyproject.toml", "__init__.py") for name in names
            )
            if not has_package and not self._is_imported(submodule, names):
                found = f"the submodule {label} holds no Python package, and no entry point imports it"
                findings.append(routine("missing-submodules", found, "It is not fetched."))
            elif self._may_fetch:
                self._fetch(submodule)
            else:
                if not has_package:
                    found = f"the project imports the submodule {label}"
                    findings.append(mended("missing-submodules", found, "", "It will be fetched."))
                setups = sorted((name for name in names if posixpath.basename(name) == "setup.py"), key=len)
                taken: list[Path] = []
                for name in setups:
                    inner = Path(name).parent
                    is_new = finding.is_for_use(str(inner)) and not any(map(inner.is_relative_to, taken))
                    if is_new and finding.builds_extension(mirror.read(submodule.commit, name) or ""):
                        taken.append(inner)
                        self._add(Listed(f"{label}/{name}", source=submodule.address(str(inner))))


def _is_a_project(folder: Path) -> bool:
    return is_package(folder) or (folder / ".git").exists() or bool(texts.texts(folder))


def _is_to_install(folder: Path) -> bool:
    """Return whether the project is itself a package. A pyproject.toml may hold only settings or dependencies."""
    if (folder / "setup.py").is_file():
        return bool(
            re.search(
                r"\b(setuptools|distutils|skbuild)\b", (folder / "setup.py").read_text(errors="replace")
            )
        )
    return is_package(folder) and TomlFile(folder / "pyproject.toml").is_package
