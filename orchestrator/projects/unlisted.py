"""Adding what no install file lists. The project's texts propose, and its imports are the evidence.

A package is added only by a name or an address that the project itself gives, or by the table of well-known imports.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pkgutil
import re
import shlex
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Callable

from orchestrator.errors import InputError
from orchestrator.model.findings import mended, warning
from orchestrator.projects import choosing, commands, finding, import_names, names
from orchestrator.projects.imports import Import, read_source
from orchestrator.projects.listing import Listed, Listing, is_package
from orchestrator.projects.proposals import Proposal, name_of, of_other_files, proposals
from orchestrator.projects.requirements import parse_requirement
from orchestrator.projects.survey import Survey
from orchestrator.sources.metadata import describe_folder, distribution_in
from orchestrator.text import first_few

_MOST_NAMED = 6


class Unlisted:
    """`skips` says whether the user leaves out a name or a source. `given` is what the command line adds."""

    def __init__(
        self,
        project: Path,
        listing: Listing,
        imports: Sequence[Import],
        given: Sequence[str],
        skips: Callable[[str, str], bool],
    ) -> None:
        self._project = project
        self._listing = listing
        self._skips = skips
        self._own_names = {distribution_in(project), *commands.own_names(project)}
        self._imports = _first_of_each(imports)
        # The names of all that the env will get, or must not get.
        self._settled = import_names.Names(["torch", *_names_in(given, project)])
        self._from_index: set[str] = set()
        for listed in list(listing.requirements):
            if _is_strangers(listed):
                listing.requirements.remove(listed)
                self._note_without_source(listed)
            else:
                self._settle(listed)
        for spec in listing.conda:
            self._settled.add(names.on_index(spec.name) or "")

    def add(self) -> None:
        tasks: list[commands.Command] = []
        for place, text in self._listing.commands:
            tasks += commands.commands_of_task(place, text, self._project)
        proposed = proposals(
            self._project, [*commands.commands(self._project), *tasks], bool(self._listing.files)
        )
        others = [file for file in finding.candidates(self._project) if file not in self._listing.files]
        proposed += of_other_files(self._project, others)
        unusable = [each.listed for each in proposed if each.is_unusable and each.is_step]
        proposed = list(filter(None, map(self._usable, proposed)))
        for proposal in proposed:
            if proposal.is_step and (not proposal.listed.source or self._is_imported(proposal)):
                self._take(proposal)
        self._take_own_folders()
        lacking = [each.module for each in self._listing.without_source]
        matching = _by_module(proposed, import_names.Names([*lacking, *self._imports]))
        for module in lacking:
            for proposal in matching.get(module, []):
                if proposal.listed.source:
                    self._take(proposal, module)
        for module, found in self._imports.items():
            if not self._is_given(module):
                self._provide(module, found, matching.get(module, []))
        # A repository's name need not be that of its module.
        is_unexplained = not all(
            each.optional or self._is_given(name) for name, each in self._imports.items()
        )
        for proposal in proposed:
            if proposal.is_step and is_unexplained:
                self._take(proposal)
        self._report_rest(proposed)
        self._report_unusable(unusable)
        self._listing.without_source = [
            each for each in self._listing.without_source if not self._is_given(each.module)
        ]

    def _usable(self, proposal: Proposal) -> Proposal | None:
        """Return the proposal as it would be added, or None if it is not for this module to add."""
        listed = proposal.listed
        if proposal.is_unusable:
            return None
        if listed.path:
            if listed.path == self._project:
                self._add_own_extras(proposal)
                return None
            setup = read_source(listed.path / "setup.py").decode(errors="replace")
            if not os.listdir(listed.path):  # A submodule that a plan alone does not fetch.
                return proposal
            # Extensions are found by their files, and built only if the project imports them.
            return proposal if is_package(listed.path) and not finding.builds_extension(setup) else None
        if meant := import_names.meant_by(listed.name):
            listed = Listed(listed.place, meant)
        name = name_of(listed)
        is_torchs = name in ("torch", "pytorch") or names.comes_with_torch(name)
        if is_torchs or name in self._own_names or import_names.is_installer(name) or _is_standard(name):
            return None
        if names.follows_torch(name):
            listed = Listed(listed.place, name)
        # A build for one CUDA, like 2.1+cu118, is on no public index.
        specifier = re.sub(r"\+[\w.]+", "", listed.specifier)
        return replace(proposal, listed=replace(listed, specifier=specifier))

    def _take_own_folders(self) -> None:
        """An export lists a package that the project holds by its name alone, which on the index may be anybody's."""
        places = {}
        for listed in [*self._listing.requirements, *self._listing.without_source]:
            if not listed.source and not import_names.same_import(listed.name):
                places[listed.name] = listed.place
        for folder in dict.fromkeys(self._code.folders.values()) if places else ():
            name = distribution_in(folder)
            if name in places and folder != self._project:
                self._take(Proposal(Listed(places[name], name, source=str(folder))))

    def _add_own_extras(self, proposal: Proposal) -> None:
        extras = [extra for extra in proposal.listed.extras if not choosing.is_for_developers(extra)]
        requirements = self._listing.requirements
        for index, listed in enumerate(requirements):
            if proposal.is_step and listed.path == self._project and not listed.extras:
                requirements[index] = replace(listed, extras=tuple(extras))

    def _provide(self, module: str, found: Import, matching: list[Proposal]) -> None:
        """Add the package behind an import, from the most particular place that names one."""
        if found.optional:
            matching = [each for each in matching if each.is_mention]
        elif not matching and module in self._code.folders:
            folder = self._code.folders[module]
            if is_package(folder) and folder != self._project:
                listed = Listed(found.place, distribution_in(folder), source=str(folder), asked_by="import")
                self._take(Proposal(listed), module)
            self._settled.add(module)  # The project's own code, whatever the index has of that name.
            return
        packages = import_names.packages_for(module)
        matching.sort(key=lambda each: _is_strangers(each.listed) or bool(each.addresses))
        if matching:
            self._take(matching[0], module)
        elif packages and not found.optional:
            self._take(Proposal(Listed(found.place, packages[0], asked_by="import")), module)
        elif import_names.repository_of(module) and not found.optional and not self._skips(module, ""):
            self._note_without_source(Listed(found.place, module, asked_by="import"))

    def _note_without_source(self, listed: Listed) -> None:
        module = listed.name.replace("-", "_")
        if not any(each.module == module for each in self._listing.without_source):
            self._listing.without_source.append(replace(listed, module=module))

    def _take(self, proposal: Proposal, module: str = "") -> None:
        """Add it, unless the env gets that package already. `module` is the import that is its only reason."""
        listed, name = replace(proposal.listed, module=module), proposal.label
        if listed.asked_by != "import":
            listed = replace(listed, asked_by="text")
        if self._is_settled(listed):
            return
        if _is_strangers(listed) and not self._skips(name, ""):
            self._note_without_source(listed)
            return
        self._settle(listed)
        if module:
            self._settled.add(module)
        if self._skips(name, listed.source):
            return
        if proposal.addresses and not listed.source and not import_names.same_import(name):
            self._report_address(proposal)
        else:
            self._listing.add(listed)

    def _is_settled(self, listed: Listed) -> bool:
        name = name_of(listed)
        if listed.source and name in self._from_index:
            return False  # An address says more than a name in an install file.
        return not self._settled.all.isdisjoint([name, *import_names.same_import(name)])

    def _settle(self, listed: Listed) -> None:
        name = name_of(listed)
        if listed.source:
            self._from_index.discard(name)
        elif name not in self._settled.all and listed.asked_by == "file":
            self._from_index.add(name)
        self._settled.add(name)
        if listed.path and os.path.isdir(listed.path):
            declared = describe_folder(listed.path).get("requires", ())
            self._settled.add(*_names_in(declared, self._project))
            if listed.path != self._project:
                self._settled.add(*_modules_in(listed.path))

    def _is_given(self, module: str) -> bool:
        if import_names.packages_for(module):
            return not self._settled.all.isdisjoint([module, *import_names.packages_for(module)])
        return any(import_names.may_give(name, module) for name in self._settled.like(module))

    def _is_imported(self, proposal: Proposal) -> bool:
        for name in _names_of(proposal.listed):
            if any(import_names.may_give(name, module) for module in self._code.imported.like(name)):
                return True
        return False

    @functools.cached_property
    def _code(self) -> Survey:
        return Survey(self._project)

    def _report_address(self, proposal: Proposal) -> None:
        listed = proposal.listed
        addresses = " and ".join(proposal.addresses.values())
        found = (
            f"{listed.place} takes {listed.name} from {addresses}. It is left out, "
            "since the package index may have another project of that name"
        )
        variables = [f"{name}={shlex.quote(value)}" for name, value in proposal.addresses.items()]
        command = " ".join([*variables, "hpcbuild setup --with", shlex.quote(listed.what)])
        fix = f"If you trust that address: {command}"
        if url := import_names.repository_of(listed.name):
            fix = f"To build it from its makers' repository, add: --with git+{url}"
        self._listing.findings.append(warning("not-in-install-file", found, fix=fix))

    def _report_unusable(self, unusable: list[Listed]) -> None:
        words = [f"{each.name[:60]} ({each.place})" for each in unusable if not self._is_settled(each)]
        if words:
            found = f"of the install steps, hpcbuild cannot take {first_few(words, _MOST_NAMED)}"
            fix = "If the project needs them, add them with --with WHAT, or with conda."
            self._listing.findings.append(warning("not-in-install-file", found, fix=fix))

    def _report_rest(self, proposed: list[Proposal]) -> None:
        rest: dict[str, str] = {}
        for proposal in proposed:
            if not (
                proposal.is_mention
                or proposal.is_in_file
                or _is_strangers(proposal.listed)
                or self._is_settled(proposal.listed)
            ):
                rest.setdefault(proposal.label, f"{proposal.label} ({proposal.listed.place})")
        if rest:
            found = f"the project also names {first_few(list(rest.values()), _MOST_NAMED)}"
            action = "No entry point needs them to start, so they are left out. Add any with --with."
            self._listing.findings.append(mended("not-in-install-file", found, "", action))


def _first_of_each(imports: Sequence[Import]) -> dict[str, Import]:
    """Return the first import of each other package, and a required one if there is one."""
    first: dict[str, Import] = {}
    for found in sorted(imports, key=lambda each: each.optional):
        for module in [found.module, *(f"{found.module}.{name}" for name in found.names)]:
            if found.folder is None and not _is_standard(found.top):
                first.setdefault(import_names.known_as(module), found)
    return first


def _by_module(proposed: list[Proposal], modules: import_names.Names) -> dict[str, list[Proposal]]:
    """Return the proposals that could give each of the modules."""
    matching: dict[str, list[Proposal]] = {}
    for proposal in proposed:
        for name in _names_of(proposal.listed):
            for module in modules.like(name):
                if import_names.may_give(name, module):
                    matching.setdefault(module, []).append(proposal)
    return matching


def _names_of(listed: Listed) -> list[str]:
    """Return the names that may tell what the package is imported as."""
    if listed.path:
        return [name_of(listed), *_modules_in(listed.path)]
    return [name_of(listed), Path(listed.source.partition("#subdirectory=")[2]).name]


@functools.cache
def _standard_modules() -> frozenset[str]:
    library = sysconfig.get_path("stdlib")
    modules = pkgutil.iter_modules([library, os.path.join(library, "lib-dynload")])
    return frozenset([*sys.builtin_module_names, *(module.name for module in modules)])


def _is_standard(name: str) -> bool:
    return name in _standard_modules()


def _is_strangers(listed: Listed) -> bool:
    """Return whether the index has another project under that name than research code means by it."""
    return not listed.source and bool(names.trap(listed.name))


def _modules_in(folder: Path) -> list[str]:
    return [
        module.name for module in pkgutil.iter_modules([str(folder), str(folder / "src")]) if module.ispkg
    ]


def _names_in(requirements: Sequence[str], project: Path) -> set[str]:
    found = set()
    for text in requirements:
        with contextlib.suppress(InputError):  # Reported when it is resolved.
            listed = parse_requirement(text, "", [project])
            found.add((listed.path and distribution_in(listed.path)) or name_of(listed))
    return found
