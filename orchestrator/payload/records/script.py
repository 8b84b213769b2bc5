"""The parts of `job.json` that the templates turn into bash."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, List, Optional


@dataclass(frozen=True)
class Container:
    """How a script enters the env's image."""

    path: str
    identity: str
    stamp: str
    command: List[List[str]]
    """The words before the image's path, in lines."""


@dataclass(frozen=True)
class Shell:
    """What every script sets up before its first step."""

    cpu: str
    module_init: Optional[str]
    modules: List[str]
    env: Dict[str, str]
    flags: Dict[str, str]
    """The compiler flags among `env`."""
    node_local: List[str]
    compiles_at_run_time: bool
    library_dirs: List[str]
    """Where the packages find their CUDA libraries at run time."""
    has_driver_stubs: bool
    image: Optional[Container] = None


@dataclass(frozen=True)
class StageSpec:
    """One script, and how its scheduler spells things."""

    name: str
    steps: List[str]
    tasks: Optional[int]
    is_queued: bool
    options: List[str]
    directive: str
    submit_command: str
    task_variable: str
    restart_variable: str


@dataclass(frozen=True)
class Helpers:
    """What the build's own job knows of the jobs that compile beside it."""

    cores: int
    """Of all of them together."""
    patience: int
    """The most seconds to wait for one file."""
    job_names: List[str]
    """For the first try and for a retry."""


@dataclass(frozen=True)
class Clone:
    address: str
    commit: str
    mirror_branch: Optional[str]
    """Set if the address is a mirror, which holds the commit under this branch."""
    settings: List[str]


@dataclass(frozen=True)
class Part:
    """A share of a build that runs in a checkout of its own."""

    name: str
    archs: List[int]
    torch_archs: str
    """As TORCH_CUDA_ARCH_LIST has them."""


@dataclass(frozen=True)
class BuildScript:
    snapshot: Optional[str]
    clone: Optional[Clone]
    variables: Dict[str, str]
    """Those that hold no secret."""
    unset_variables: List[str]
    parallel_extensions: bool
    names_architectures: bool
    """Whether the variables that name GPUs are the plan's to set."""
    whole: Part
    parts: List[Part]
    cmake_build_type: str
    cmake_options: List[str]
