"""Looking for a prebuilt wheel of a release, in the store and then in the site's and the recipe's indexes."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from orchestrator import __version__
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Site
from orchestrator.errors import HpcbuildError
from orchestrator.gpus import suffixes_of
from orchestrator.home import SHIPPED
from orchestrator.model.findings import Finding, has_error, mended, routine
from orchestrator.model.graph import Prebuilt
from orchestrator.model.project import Project
from orchestrator.payload.base import files
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.records.entry import Entry, Provenance, publish
from orchestrator.payload.records.inputs import Key, Observed
from orchestrator.payload.records.pins import file_name_in
from orchestrator.planning import targets
from orchestrator.planning.compatibility import release, short
from orchestrator.resolving.prebuilt.inspection import Inspected, Inspector, UnfitError, has_cxx11_abi
from orchestrator.resolving.toolchains import Toolchains
from orchestrator.secrecy import note_variables_in, public_text
from orchestrator.sources.index import Index
from orchestrator.sources.network import rewritten
from orchestrator.store.entries import Store
from orchestrator.store.keys import check_digest, store_name, variant_of
from orchestrator.store.serving import find_prebuilt

_MOST_DOWNLOADS = 3
_MINORS_OF_CUDA = 10


def may_take_prebuilt(request: Request, recipe: Recipe) -> bool:
    """`recipe` is as its file has it, without the request's settings."""
    if not request.prebuilt or os.environ.get("HPCBUILD_NO_PREBUILT") or recipe.compiles_at_run_time:
        return False
    return not _has_own_settings(request, recipe)


def _has_own_settings(request: Request, recipe: Recipe) -> bool:
    """Return whether the user asks for something that another's wheel may not have been built with."""
    is_own_recipe = Path(recipe.origin).parent != SHIPPED / "recipes"
    in_recipe = recipe.env or recipe.config_settings or recipe.build_options or recipe.patches or recipe.edits
    return bool(
        request.has_build_settings
        or request.plain_compile
        or request.stack
        or any(map(suffixes_of, request.arch))
        or (is_own_recipe and in_recipe)
        or (recipe.cmake and request.cmake)
    )


def _cuda_labels(cuda: str) -> list[str]:
    """Return the names that a wheel for this major version may have, the likeliest first: 12, 124, 123..."""
    major, own = release(cuda)[:2]
    minors = [*range(own, -1, -1), *range(own + 1, _MINORS_OF_CUDA)]
    return [str(major), *(f"{major}{minor}" for minor in minors)]


class Search:
    def __init__(
        self,
        request: Request,
        guess: Project,
        site: Site,
        toolchains: Toolchains,
        store: Store,
        keeps_in: Path,
    ) -> None:
        """A wheel that is fetched goes into the store `keeps_in`."""
        self._request = request
        self._guess = guess
        self._site = site
        self._toolchains = toolchains
        self._store = store
        self._keeps_in = keeps_in
        self._facts = toolchains.facts([guess], None)
        self._gpus, self._about_gpus = toolchains.gpus([guess])
        self._inspector = Inspector(
            name=guess.name,
            version=guess.source.version or "",
            env=self._facts.env,
            machine=self._facts.machine,
            gpus=self._gpus,
            must_hold_gpu_code=targets.must_hold_gpu_code(guess),
        )
        self._passed_over: set[str] = set()
        self._findings: list[Finding] = []

    def run(self) -> tuple[Prebuilt | None, list[Finding]]:
        """Return the wheel if there is a right one, and what was passed over and why."""
        entry = self._find()
        if entry is None:
            return None, self._findings
        return self._as_node(entry), [*self._findings, *self._about_gpus]

    def _find(self) -> Entry | None:
        if has_error(self._about_gpus):
            return None
        if variables := self._exported_switches():
            found = f"{self._inspector.name}'s setup.py names {variables[0]}, which you have exported"
            self._findings.append(mended("variable-needed", found, "", "No prebuilt wheel is taken."))
            return None
        indexes = dict(self._indexes())
        entry = self._from_store([public_text(address) for addresses in indexes for address in addresses])
        for addresses, is_for_torch in indexes.items():
            entry = entry or self._from_any(addresses, is_for_torch)
        return entry

    def _as_node(self, entry: Entry) -> Prebuilt:
        project, record = self._as_project(entry.key.uses_torch), entry.record
        archs = [gpu.arch for gpu in self._gpus] if record.archs else []
        return Prebuilt(
            name=project.name,
            version=record.version,
            request=self._request,
            requires=(*record.requires, *project.recipe.requires),
            project=project,
            key=replace(self._key(project.uses_torch), archs=archs),
            entry=str(entry.folder),
            check_digest=check_digest(project, self._facts.env),
            wheel=str(entry.wheel),
            checks=tuple(entry.checks()),
            origin=record.prebuilt,
            sha256=record.sha256,
        )

    def _as_project(self, uses_torch: bool) -> Project:
        return self._guess.model_copy(update={"compiles": False, "uses_torch": uses_torch})

    def _exported_switches(self) -> list[str]:
        """Return the exported variables that setup.py names. Reading its text can only lead to a build."""
        now = self._toolchains.surroundings(self._guess, [], [], None)
        named = re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", self._guess.source.build_file("setup.py"))
        return sorted({name for name in named if name in now.variables and now.counts(name)})

    def _indexes(self) -> Iterator[tuple[tuple[str, ...], bool]]:
        """Yield the addresses that each template stands for, and whether they depend on torch's version."""
        env = self._facts.env
        fields = {
            "version": self._inspector.version,
            "python": "cp" + short(env.version).replace(".", ""),
            "cpu": self._facts.machine.cpu,
        }
        labels = [""]
        if env.torch and env.torch.cuda:
            labels = _cuda_labels(env.torch.cuda)
            fields.update(
                any_cuda="{any_cuda}",
                torch=short(env.torch.version),
                torch_digits=short(env.torch.version).replace(".", ""),
                cuda=short(env.torch.cuda).replace(".", ""),
                cuda_major=str(release(env.torch.cuda)[0]),
                cxx11abi=str(has_cxx11_abi(env, env.torch)).upper(),
            )
        for template in (*self._site.wheel_indexes, *self._guess.recipe.wheel_indexes):
            note_variables_in(template)
            address = os.path.expandvars(os.path.expanduser(template))
            named = set(re.findall(r"\{(\w+)\}", address))
            if named <= set(fields):
                address = re.sub(r"\{(\w+)\}", lambda field: fields[field[1]], address)
                addresses = dict.fromkeys(address.replace("{any_cuda}", label) for label in labels)
                yield tuple(addresses), "{torch" in template

    def _key(self, uses_torch: bool) -> Key:
        """Return the key of a build of this source that has no toolchain, which is how `sync` will see it."""
        return variant_of(self._request, self._as_project(uses_torch), [], self._facts).key

    def _from_store(self, origins: list[str]) -> Entry | None:
        """Return a wheel that was fetched before. It is inspected again, since it may be for another env."""
        for entry in find_prebuilt(
            self._store, self._guess, origins, lambda each: self._key(each.key.uses_torch)
        ):
            try:
                self._inspect(entry.wheel, is_for_torch=True)
                return entry
            except UnfitError as unfit:
                self._pass_over(entry.record.wheel, unfit)
        return None

    def _from_any(self, addresses: tuple[str, ...], is_for_torch: bool) -> Entry | None:
        """Try one template's addresses in turn. Most are guesses, so their absence is said once at most."""
        absent: list[Finding] = []
        start = len(self._findings)
        for address in addresses:
            entry = self._from_index(address, is_for_torch)
            said = self._findings[start:]
            absent += [finding for finding in said if finding.cause == "source-not-found"]
            self._findings[start:] = [finding for finding in said if finding not in absent]
            if entry or any(finding.cause == "no-network" for finding in said):
                return entry
        self._findings[start:] = self._findings[start:] or absent[:1]
        return None

    def _from_index(self, address: str, is_for_torch: bool) -> Entry | None:
        network, origin = self._site.network, public_text(address)
        try:
            index, place = Index(network), rewritten(network, address)
            urls = [place] if place.endswith(".whl") else index.wheels(place, self._inspector.name)
        except HpcbuildError as failure:
            self._note("no-network", failure.message)
            return None
        for url in self._likeliest(urls, origin):
            with tempfile.TemporaryDirectory() as folder:
                wheel = Path(folder, file_name_in(url))
                try:
                    index.download(
                        rewritten(network, url) if "://" in url else Path(url).absolute().as_uri(), wheel
                    )
                    return self._keep(wheel, origin, self._inspect(wheel, is_for_torch))
                except HpcbuildError as failure:
                    self._note(failure.cause or "no-network", failure.message)
                except UnfitError as unfit:
                    self._pass_over(wheel.name, unfit)
        return None

    def _likeliest(self, urls: list[str], origin: str) -> list[str]:
        """Return the few whose names do not rule them out. If there are none, say why."""
        kept, refusals = [], []
        for url in urls:
            name = file_name_in(url)
            if self._inspector.is_candidate(name) and name not in self._passed_over:
                try:
                    self._inspector.refuse_by_name(name)
                    kept.append(url)
                except UnfitError as unfit:
                    refusals.append((name, unfit))
        if refusals and not kept:
            self._pass_over(*refusals[-1])
        elif not kept and not self._passed_over:
            found = (
                f"{origin} has no wheel of {self._inspector.name} {self._inspector.version} for this Python"
            )
            self._findings.append(routine("source-not-found", found, "It is not used."))
        return kept[:_MOST_DOWNLOADS]

    def _inspect(self, wheel: Path, is_for_torch: bool) -> Inspected:
        with tempfile.TemporaryDirectory() as folder:
            try:
                return self._inspector.inspect(wheel, Path(folder), is_for_torch)
            except StepError as error:
                reason = error.message.replace(str(wheel), wheel.name).removeprefix(f"{wheel.name} ")
                raise UnfitError(error.cause, reason) from None

    def _keep(self, wheel: Path, origin: str, contents: Inspected) -> Entry:
        run, source = self._facts.run, self._guess.source
        key = replace(self._key(contents.uses_torch), archs=contents.archs)
        record = Provenance(
            key=key.digest,
            parts=key.parts,
            archs=key.archs,
            cmake=False,
            run=run,
            recipe=self._guess.recipe.name,
            origin=source.origin,
            revision=source.revision,
            hpcbuild=__version__,
            libraries=contents.libraries,
            prebuilt=origin,
        )
        folder = self._keeps_in / store_name(self._guess) / f"prebuilt-{files.sha256(wheel)[:6]}-{run}"
        publish(folder, wheel, record, Observed(salt=""))
        entry = Entry.read(folder)
        assert entry
        return entry

    def _pass_over(self, file_name: str, unfit: UnfitError) -> None:
        self._passed_over.add(file_name)
        found = f"the prebuilt {file_name} {unfit.reason}"
        self._findings.append(mended(unfit.cause, found, "", "It is passed over."))

    def _note(self, cause: str, failure: str) -> None:
        found = f"no prebuilt {self._inspector.name}: {failure}"
        self._findings.append(mended(cause, found, "", "That index is passed over."))
