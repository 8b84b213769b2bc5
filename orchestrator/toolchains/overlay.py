"""Build tools that go on the build's path, so that the env need not gain or change them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from orchestrator.home import Home
from orchestrator.model.facts import Env
from orchestrator.payload.base import files
from orchestrator.payload.install.staging import stage
from orchestrator.payload.records.spec import Layout
from orchestrator.toolchains.pip import WheelIndex
from orchestrator.toolchains.provision import provide


def overlay_folder(home: Home, env: Env, requirements: Sequence[str]) -> Path:
    # What the tools themselves need depends on what the env has, and their scripts name its Python.
    helpers = {name: env.packages.get(name) for name in ("packaging", "setuptools", "wheel")}
    return home.tools / "overlays" / files.digest([env.python, env.abi, requirements, helpers])[:16]


def provide_overlay(folder: Path, env: Env, requirements: Sequence[str], index: WheelIndex) -> None:
    def fill() -> None:
        constraints = [f"torch=={env.packages['torch']}"] if "torch" in env.packages else []
        found = index.fetch(index.resolve(requirements, constraints))
        folder.mkdir(parents=True)
        for wheel in found:
            stage(wheel, Layout(str(folder), str(folder / "lib"), env.python), folder)

    provide(folder, fill)
