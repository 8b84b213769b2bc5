"""What a job of the user's own needs to compile at first use: the work of `hpcbuild env`."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

from orchestrator.config.recipe import Recipe
from orchestrator.env import PAYLOAD, Env
from orchestrator.errors import HpcbuildError
from orchestrator.gpus import for_torch
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts
from orchestrator.model.findings import Finding, raise_first_error
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.base import files, slurm
from orchestrator.payload.records.spec import Tools
from orchestrator.rendering import render
from orchestrator.resolving.world import World
from orchestrator.store.keys import variant_of
from orchestrator.toolchains.jit_cache import borrow_folder
from orchestrator.toolchains.overlay import overlay_folder, provide_overlay
from orchestrator.toolchains.provision import is_provided, provide
from orchestrator.toolchains.selection import Option
from orchestrator.toolchains.wheel_index import WheelIndex


def shell_lines(home: Home, world: World) -> tuple[list[str], list[Finding]]:
    """Return the lines, and the warnings about GPUs that they leave out."""
    env, request, toolchains = world.facts.env, world.request, world.toolchains
    uses_torch = bool(env.torch and env.torch.cuda)
    # The toolchain is chosen as for a package of which nothing is known.
    project = Project(
        recipe=Recipe(name="first-use"),
        source=Source(origin="", identity="", revision=""),
        uses_torch=uses_torch,
    )
    gpus, findings = toolchains.gpus([project])
    raise_first_error(findings)
    option, about_toolchain, _ = toolchains.choose(
        toolchains.needs([project], gpus), lambda _: False, may_download=world.may_download
    )
    raise_first_error(about_toolchain)
    assert option
    if option.to_fetch:
        raise HpcbuildError(f"`hpcbuild env` must first fetch {option.to_fetch[0].announcement}")
    facts = toolchains.facts([project], option)
    assert facts.tools
    variant = variant_of(request, project, gpus, facts)
    raise_first_error(variant.findings)

    toolkit = _provide_toolkit(
        home, world, option, facts.tools, needs_ninja=uses_torch and not option.facts.ninja
    )
    # torch's own folder tells neither two torches nor two toolchains apart.
    builds = files.digest([toolkit.name, env.prefix, env.torch and env.torch.identity, variant.targets])[:16]
    text = render(
        home,
        "env.sh.j2",
        site=world.site,
        toolchain=option.toolchain,
        toolkit=toolkit,
        archs=[for_torch(arch, variant.targets) for arch in variant.key.archs],
        extensions=borrow_folder(home.large / "extensions" / builds) if uses_torch else None,
        compiles=_parallel_compiles(project.recipe.memory_per_compile),
        stub_dirs=facts.stub_dirs,
    )
    return text.splitlines(), [*findings, *variant.findings]


def _provide_toolkit(home: Home, world: World, option: Option, tools: Tools, needs_ninja: bool) -> Path:
    """Return a toolkit of links in the classic layout, whose `bin` has the host compiler too."""
    env = world.facts.env
    identity = [
        asdict(tools),
        option.toolchain.toolkit.version,
        option.toolchain.compiler.version,
        needs_ninja,
        *([env.image.identity] if env.image else []),
    ]
    folder = home.tools / f"first-use-{files.digest([env.abi, *identity])[:16]}"
    if needs_ninja and not world.may_download and not is_provided(folder):
        return _provide_toolkit(home, world, option, tools, needs_ninja=False)

    def fill() -> None:
        done = Env.of(env).run_python([PAYLOAD, "first-use", folder, json.dumps(asdict(tools))], timeout=300)
        if not done.ok:
            raise HpcbuildError(f"cannot set up {folder}: {done.complaint(1)}", cause="toolchain-broken")
        if needs_ninja:
            shutil.copy(_fetch_ninja(home, env, world.index_for(None)), folder / "bin/ninja")

    provide(folder, fill)
    return folder


def _fetch_ninja(home: Home, env: EnvFacts, index: WheelIndex) -> Path:
    tools = index.resolve_tools(["ninja"], {})
    overlay = overlay_folder(home, env, tools)
    provide_overlay(overlay, env, tools, index)
    return overlay / "bin/ninja"


def _parallel_compiles(memory_per_compile: int) -> int | None:
    """Return how many compilers fit this job. ninja would start one for each core of the node."""
    if not slurm.this_job():
        return None
    given = slurm.allocation(slurm.allocation_variables())
    cores = given.cores or len(os.sched_getaffinity(0))
    memory = given.memory or given.memory_per_core * cores
    return max(1, min(cores, memory // memory_per_compile)) if memory else cores
