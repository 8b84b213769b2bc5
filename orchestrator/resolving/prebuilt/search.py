"""Looking for a prebuilt wheel of a release, in the store and then in the site's and the recipe's indexes."""

from __future__ import annotations

import os
import re
import tempfile
import urllib.parse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from orchestrator import __version__
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.errors import HpcbuildError
from orchestrator.gpus import suffixes_of
from orchestrator.home import SHIPPED
from orchestrator.model.findings import Finding, has_error, mended, routine
from orchestrator.model.package import Package, Prebuilt, Project, StoredWheel
from orchestrator.payload.base import files
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.records.entry import Entry, Provenance, publish
from orchestrator.payload.records.inputs import Key, Observed
from orchestrator.planning import targets
from orchestrator.planning.builds import plan_build, store_name
from orchestrator.planning.compatibility import release, short
from orchestrator.resolving.context import Context
from orchestrator.resolving.prebuilt.inspection import Inspected, Inspector, UnfitError, has_cxx11_abi
from orchestrator.secrecy import note_variables_in, public_text
from orchestrator.sources.index import Index
from orchestrator.sources.network import rewritten

_MOST_DOWNLOADS = 3


def has_own_settings(request: Request, recipe: Recipe) -> bool:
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


class Outcome(NamedTuple):
    project: Project | None
    record: Provenance | None
    """Of the store entry with the wheel."""
    findings: list[Finding]
    """What was passed over, and why."""


class Search:
    def __init__(self, context: Context, request: Request, guess: Project) -> None:
        self._context = context
        self._request = request
        self._guess = guess
        self._store_name = store_name(guess.recipe, guess.source)
        self._facts = context.facts([guess], None)
        self._gpus, self._about_gpus = targets.target_gpus(request, [guess], self._facts, context.site)
        self._inspector = Inspector(
            name=canonicalize_name(guess.source.distribution or guess.recipe.package),
            version=guess.source.version or "",
            env=context.env,
            machine=self._facts.machine,
            gpus=self._gpus,
            must_hold_gpu_code=targets.must_hold_gpu_code(guess),
        )
        self._passed_over: set[str] = set()
        self._findings: list[Finding] = []

    def run(self) -> Outcome:
        entry = self._find()
        if entry is None:
            return Outcome(None, None, self._findings)
        return Outcome(self._as_prebuilt(entry), entry.record, [*self._findings, *self._about_gpus])

    def _find(self) -> Entry | None:
        if has_error(self._about_gpus):
            return None
        if variables := self._exported_switches():
            found = f"{self._inspector.name}'s setup.py names {variables[0]}, which you have exported"
            self._findings.append(mended("variable-needed", found, "", "No prebuilt wheel is taken."))
            return None
        indexes = dict(self._indexes())
        entry = self._from_store([public_text(address) for address in indexes])
        for address, is_for_torch in indexes.items():
            entry = entry or self._from_index(address, is_for_torch)
        return entry

    def _as_prebuilt(self, entry: Entry) -> Project:
        uses_torch = entry.record.parts["torch"] != "none"
        key = replace(
            self._key(uses_torch), archs=[gpu.arch for gpu in self._gpus] if entry.record.archs else []
        )
        folder, wheel = str(entry.folder), str(entry.wheel)
        changes = {
            "compiles": False,
            "uses_torch": uses_torch,
            "wheel": wheel,
            "stored": (StoredWheel(folder=folder, wheel=wheel, key=key, checks=tuple(entry.checks())),),
            "prebuilt": Prebuilt(origin=entry.record.prebuilt, key=key, entry=folder),
        }
        return self._guess.model_copy(update=changes)

    def _exported_switches(self) -> list[str]:
        """Return the exported variables that setup.py names. Reading its text can only lead to a build."""
        now = self._context.surroundings(self._guess, [], None)
        named = re.findall(r"""["']([A-Z][A-Z0-9_]+)["']""", self._guess.source.build_file("setup.py"))
        return sorted({name for name in named if name in now.variables and now.counts(name)})

    def _indexes(self) -> Iterator[tuple[str, bool]]:
        """Yield each address with its fields filled in, and whether it depends on torch's version."""
        env = self._context.env
        fields = {
            "version": self._inspector.version,
            "python": "cp" + short(env.version).replace(".", ""),
            "cpu": self._facts.machine.cpu,
        }
        if env.torch and env.torch.cuda:
            fields.update(
                torch=short(env.torch.version),
                torch_digits=short(env.torch.version).replace(".", ""),
                cuda=short(env.torch.cuda).replace(".", ""),
                cuda_major=str(release(env.torch.cuda)[0]),
                cxx11abi=str(has_cxx11_abi(env.torch)).upper(),
            )
        for template in (*self._context.site.wheel_indexes, *self._guess.recipe.wheel_indexes):
            note_variables_in(template)
            address = os.path.expandvars(os.path.expanduser(template))
            named = set(re.findall(r"\{(\w+)\}", address))
            if named <= set(fields):
                yield re.sub(r"\{(\w+)\}", lambda field: fields[field[1]], address), "{torch" in template

    def _key(self, uses_torch: bool) -> Key:
        """Return the key of a build of this source that has no toolchain, which is how `sync` will see it."""
        project = self._guess.model_copy(update={"compiles": False, "uses_torch": uses_torch})
        key = plan_build(self._request, Package(name=self._inspector.name, project=project), [], self._facts)[
            0
        ].key
        assert key
        return key

    def _from_store(self, origins: list[str]) -> Entry | None:
        """Return a wheel that was fetched before. It is inspected again, since it may be for another env."""
        for entry in self._context.store.of_source(self._store_name, self._guess.source.identity):
            record = entry.record
            is_alike = record.parts == self._key(record.parts.get("torch") != "none").parts
            if record.prebuilt in origins and is_alike and entry.is_whole():
                try:
                    self._inspect(entry.wheel, is_for_torch=True)
                    return entry
                except UnfitError as unfit:
                    self._pass_over(record.wheel, unfit)
        return None

    def _from_index(self, address: str, is_for_torch: bool) -> Entry | None:
        network, origin = self._context.site.network, public_text(address)
        try:
            index, place = Index(network), rewritten(network, address)
            urls = [place] if place.endswith(".whl") else index.wheels(place, self._inspector.name)
        except HpcbuildError as failure:
            self._note("no-network", failure.message)
            return None
        for url in self._likeliest(urls, origin):
            with tempfile.TemporaryDirectory(dir=self._context.scratch) as folder:
                wheel = Path(folder, _file_name(url))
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
            name = _file_name(url)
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
        with tempfile.TemporaryDirectory(dir=self._context.scratch) as folder:
            try:
                return self._inspector.inspect(wheel, Path(folder), is_for_torch)
            except StepError as error:
                reason = error.message.replace(str(wheel), wheel.name).removeprefix(f"{wheel.name} ")
                raise UnfitError(error.cause, reason) from None

    def _keep(self, wheel: Path, origin: str, contents: Inspected) -> Entry:
        context, source = self._context, self._guess.source
        key = replace(self._key(contents.uses_torch), archs=contents.archs)
        record = Provenance(
            key=key.digest,
            parts=key.parts,
            archs=key.archs,
            cmake=False,
            run=context.run,
            recipe=self._guess.recipe.name,
            origin=source.origin,
            revision=source.revision,
            hpcbuild=__version__,
            libraries=contents.libraries,
            prebuilt=origin,
        )
        store = context.store.folder if context.may_download else context.scratch / "store"
        folder = store / self._store_name / f"prebuilt-{files.sha256(wheel)[:6]}-{context.run}"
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


def _file_name(url: str) -> str:
    return os.path.basename(urllib.parse.unquote(urllib.parse.urlsplit(url).path))
