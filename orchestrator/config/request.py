"""What the user asks for, on the command line or in a manifest."""

from typing import Optional

from orchestrator.config.site import Placement
from orchestrator.config.values import Architecture, Format, Line, Many, Model, SlurmValue


class Wanted(Model):
    what: Line = "tiny-cuda-nn"
    """As for `submit`: a recipe, a requirement, a git URL, a folder or an archive."""
    ref: Optional[Line] = None
    """A branch to follow, or a tag or commit."""
    source: Optional[Line] = None
    """Like `--source`."""
    recipe: Optional[Line] = None
    """Like `--recipe`."""
    site: Optional[Line] = None
    """Like `--site`."""
    arch: Many[Architecture] = ()
    """Like `--arch`."""
    account: Optional[SlurmValue] = None
    """Like `--account`."""
    partition: Optional[SlurmValue] = None
    """Like `--partition`."""
    stack: Optional[Line] = None
    """Like `--stack`."""
    placement: Optional[Placement] = None
    """Like `--placement`."""
    gpu_check: bool = True
    """`no` is `--no-gpu-check`."""
    cmake: bool = True
    """`no` is `--no-cmake`."""
    fetch_toolchains: bool = True
    """`no` is `--no-fetch`."""


class Request(Wanted):
    env: Optional[Line] = None
    force: bool = False
    mail: Optional[SlurmValue] = None
    # What an earlier build used. Cron's bare PATH may not lead to these again.
    known_tools: tuple[str, ...] = ()


class Entry(Wanted):
    envs: Many[Line]
    """Paths or conda names of the envs that must have it."""


class Manifest(Model):
    format: Format = 1
    """The version of this file's format."""
    site: Optional[Line] = None
    """The site for entries that name none."""
    packages: Many[Entry]
    """What `sync` keeps installed. Paths are relative to this file."""
