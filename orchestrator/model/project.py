"""A package that comes as source, as far as it is known."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

from packaging.utils import canonicalize_name

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.values import Model
from orchestrator.model.source import Source
from orchestrator.payload.records.inputs import Key
from orchestrator.payload.records.measurements import Measurements

_ARCHITECTURE_VARIABLES = ("TCNN_CUDA_ARCHITECTURES", "TORCH_CUDA_ARCH_LIST")


class Editable(Model):
    """A checkout from which the env is to import the package's Python files."""

    folder: str
    """The one with setup.py or pyproject.toml."""
    root: str
    """The top of the source, which may lie above `folder`."""
    outline: str = ""
    """A digest of its settings and files, apart from what its C, C++ and CUDA files hold. Empty for a commit."""
    without_modules: str = ""
    """A digest of the sizes and times of its files, apart from the Python modules, whose edits need no build."""


class Project(Model):
    """First read from its files, and then corrected by a stored build or by its backend."""

    recipe: Recipe
    """With the request's own settings laid over it."""
    source: Source
    patches: dict[str, str] = {}
    """From each patch's path to its text."""
    check_script: Optional[str] = None
    editable: Optional[Editable] = None
    uses_torch: bool
    compiles: bool = True
    build_requires: tuple[str, ...] = ()
    """What the backend asked for, beyond the source's own list."""
    imports: tuple[str, ...] = ()
    """The modules and packages that its build was seen to use."""
    source_files: int = 0
    """How many files it compiles, or 0 if that is not known."""
    measured: Optional[Measurements] = None
    """What its last build cost."""

    @property
    def name(self) -> str:
        """The package's name as far as its files and its recipe tell."""
        return canonicalize_name(self.source.distribution or self.recipe.package)

    @property
    def all_build_requires(self) -> list[str]:
        return [*self.source.build_requires, *self.recipe.build_requires, *self.build_requires]

    @property
    def declared_variables(self) -> list[str]:
        """The variables whose values come from the plan, whatever the user has exported."""
        names = [*self.recipe.env, *self.recipe.unset_env]
        if self.recipe.architectures.compiled:
            names += _ARCHITECTURE_VARIABLES
        return names

    @property
    def direct_url(self) -> Optional[str]:
        if self.editable:
            return json.dumps({"dir_info": {"editable": True}, "url": Path(self.editable.folder).as_uri()})
        return self.source.direct_url

    def as_built(self, key: Key, build_requires: Sequence[str], imports: Sequence[str] = ()) -> "Project":
        """Return the project as a build with this key showed it to be."""
        learnt = {
            "compiles": key.compiles,
            "build_requires": tuple(build_requires),
            "imports": tuple(imports),
        }
        if self.recipe.needs_torch is None:
            learnt["uses_torch"] = key.uses_torch
        return self.model_copy(update=learnt)

    def builds_with_cmake(self, request: Request) -> bool:
        return self.recipe.cmake is not None and request.cmake
