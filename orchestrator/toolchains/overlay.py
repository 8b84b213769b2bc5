"""Build tools that go on the build's path, so that the env need not gain or change them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.payload.base import files
from orchestrator.payload.install.staging import stage
from orchestrator.payload.records.pins import Pin
from orchestrator.payload.records.spec import Layout
from orchestrator.toolchains.provision import provide
from orchestrator.toolchains.wheel_index import WheelIndex


def overlay_folder(home: Home, env: EnvFacts, tools: Sequence[Pin]) -> Path:
    # The tools' scripts name the env's Python.
    identity = [env.python, env.abi, sorted(tool.sha256 for tool in tools)]
    return home.tools / "overlays" / files.digest(identity)[:16]


def provide_overlay(folder: Path, env: EnvFacts, tools: Sequence[Pin], index: WheelIndex) -> None:
    def fill() -> None:
        wheels = index.fetch(tools)
        folder.mkdir(parents=True, exist_ok=True)
        for wheel in wheels:
            stage(wheel, Layout(str(folder), str(folder / "lib"), env.python), folder)

    provide(folder, fill)
