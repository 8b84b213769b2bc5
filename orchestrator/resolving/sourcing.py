"""The recipe and the source of one package."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import replace
from pathlib import Path

from orchestrator.bundles.opening import Bundle, open_bundle
from orchestrator.config.catalog import recipe_for
from orchestrator.config.document import read_at_most
from orchestrator.config.recipe import Recipe, Revision
from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.model.facts import Toolchain, Torch
from orchestrator.model.findings import Finding
from orchestrator.model.project import Project
from orchestrator.model.source import BundledSource, Source
from orchestrator.payload.base import typed_json
from orchestrator.payload.records.measurements import Measurements, measurements_file
from orchestrator.planning import switches
from orchestrator.planning.conditions import holds
from orchestrator.sources.editable import editable_of
from orchestrator.sources.fetcher import Fetcher
from orchestrator.sources.target import resolve_target

_LARGEST_PATCH = 8 << 20


class Sourcing:
    def __init__(
        self,
        home: Home,
        network: Network,
        request: Request,
        python: str,
        snapshots: Path | None = None,
        bundle: Bundle | None = None,
    ) -> None:
        """Copies of local folders go to `snapshots`, if it is given. `bundle` is one that is open already."""
        self._bundle = bundle
        self._home = home
        self._fetcher_for = functools.partial(
            Fetcher, home, network, python=python, snapshots=snapshots, from_bundle=self._from_bundle
        )
        self.target = resolve_target(home, request)
        self.request = switches.with_exported_switches(request, self.target.recipe, os.environ)
        self._fetcher = self._fetcher_for(self.target)
        self._pinned: dict[Revision | None, Source] = {}
        self._completed: dict[str, Source] = {}
        self.suggested_ref: str | None = None

    def _from_bundle(self, archive: Path, label: str) -> BundledSource | None:
        bundle = self._bundle
        if bundle is None or bundle.archive != archive:
            bundle = open_bundle(archive, self._home.snapshots, label)
        if bundle is None:
            return None
        source = bundle.source_at(self.target.named)
        if source is None:
            fix = "Give it to `hpcbuild setup` or `hpcbuild submit -r FILE`, with --source."
            raise InputError(f"{label} is the bundle of a project or an install file", fix=fix)
        return source

    def guess(self, toolchain: Toolchain | None, torch: Torch | None) -> tuple[Project, list[Finding]]:
        """Pin the source, and describe it from its files alone."""
        source, request = self.pin(toolchain, torch), self.request
        recipe, findings = switches.forcing_a_source_build(
            _with_settings(self.target.recipe, request), source
        )
        findings += switches.of_overridden(recipe, request, os.environ)
        check_script = None
        if recipe.check:
            check_script = Path(recipe.check).read_text("utf-8", "surrogateescape")
        measurements = measurements_file(str(self._home.compiler_cache), source.origin, recipe.name)
        project = Project(
            editable=editable_of(request, recipe, source),
            recipe=recipe,
            source=source,
            patches={path: _read_patch(path) for path in recipe.patches},
            check_script=check_script,
            uses_torch=mentions_torch(source) if recipe.needs_torch is None else recipe.needs_torch,
            compiles=_may_compile(source) or bool(recipe.cmake and request.cmake),
            measured=typed_json.read_if_sound(measurements, Measurements),
        )
        return project, findings

    def pin(self, toolchain: Toolchain | None, torch: Torch | None) -> Source:
        """Pin the source. Where the revision is the recipe's to choose, take the one that suits `toolchain`."""
        if not self._fetcher.follows_recipe:
            return self._pinned.get(None) or self._pin_and_find_recipe()
        revisions = self.target.recipe.source.revisions
        suiting = (each for each in revisions if toolchain is None or holds(each.when, toolchain, torch))
        revision = next(suiting, None)
        # Another repository than the recipe's may lack its revision.
        is_upstream = self.target.location.address == self.target.recipe.source.git
        self.suggested_ref = revision.ref if revision and is_upstream else None
        if revision not in self._pinned:
            self._pinned[revision] = self._fetcher.pin(revision)
        return self._pinned[revision]

    def _pin_and_find_recipe(self) -> Source:
        source = self._fetcher.pin()
        # A folder's name may say nothing, but its project files name the package.
        named = None if self.target.has_recipe else source.distribution
        if named and (recipe := recipe_for(self._home, named)):
            location = replace(self.target.location, subdirectory=self.target.location.subdirectory or ".")
            self.target = replace(self.target, recipe=recipe, location=location)
            self.request = switches.with_exported_switches(self.request, recipe, os.environ)
            self._fetcher = self._fetcher_for(self.target)
            source = self._fetcher.pin()
        self._pinned[None] = source
        return source

    def complete(self, source: Source) -> Source:
        """Fetch all that a job needs to check `source` out."""
        if source.identity not in self._completed:
            self._completed[source.identity] = self._fetcher.complete(source)
        return self._completed[source.identity]


def mentions_torch(source: Source) -> bool:
    """Return a first guess at whether the build uses torch. It picks the toolchain that the backend is asked with."""
    if any(re.match(r"torch\b(?![-_.])", requirement) for requirement in source.build_requires):
        return True
    return bool(
        re.search(r"(?m)^\s*(from\s+torch\b|import\s+[\w, .]*\btorch\b)", source.build_file("setup.py"))
    )


def _may_compile(source: Source) -> bool:
    if source.has_cuda_files:
        return True
    text = source.build_file("setup.py") + source.build_file("pyproject.toml")
    return bool(re.search(r"ext[_-]modules|Extension|cmake|meson|scikit.build|maturin", text))


def _with_settings(recipe: Recipe, request: Request) -> Recipe:
    settings = {
        "env": {**recipe.env, **request.set},
        "config_settings": {**recipe.config_settings, **request.config_settings},
        "build_options": (*recipe.build_options, *request.build_options),
        "patches": (*recipe.patches, *request.patches),
    }
    return recipe.model_copy(update=settings)


def _read_patch(path: str) -> str:
    data = read_at_most(Path(path), _LARGEST_PATCH, fix="Build from a folder with the change instead.")
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    if not re.search(r"(?m)^(@@ -\d|diff --git )", text):
        raise InputError(f"{path} is not a patch in UTF-8", fix=f"Make one with: git diff --output={path}")
    return text if text.endswith("\n") else text + "\n"
