"""What the user asks for, on the command line or in a manifest."""

import datetime
from typing import Optional

from pydantic import field_serializer

from orchestrator.config.site import Placement
from orchestrator.config.values import (
    Day,
    Format,
    Line,
    Many,
    Model,
    Nodes,
    PublicLine,
    Seconds,
    SlurmValue,
    Target,
    Variable,
)
from orchestrator.gpus import number_of
from orchestrator.text import without_credentials

_OF_NAMED_PACKAGES = (
    "ref source recipe set config_settings build_options patches force check editable".split()
)


class _Options(Model):
    """What a manifest's entry can say."""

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
    arch: Many[Target] = ()
    """Like `--arch`."""
    account: Optional[SlurmValue] = None
    """Like `--account`."""
    partition: Optional[SlurmValue] = None
    """Like `--partition`."""
    stack: Optional[Line] = None
    """Like `--stack`."""
    placement: Optional[Placement] = None
    """Like `--placement`."""
    nodes: Optional[Nodes] = None
    """Like `--nodes`."""
    time: Optional[Seconds] = None
    """Like `--time`."""
    gpu_check: bool = True
    """`no` is `--no-gpu-check`."""
    cmake: bool = True
    """`no` is `--no-cmake`."""
    fetch_toolchains: bool = True
    """`no` is `--no-fetch`."""
    prebuilt: bool = True
    """`no` is `--no-prebuilt`."""
    plain_compile: bool = False
    """`yes` is `--plain-compile`."""
    set: dict[Variable, PublicLine] = {}
    """Like `--set`."""
    config_settings: dict[PublicLine, Many[PublicLine]] = {}
    """Like `-C`."""
    build_options: Many[PublicLine] = ()
    """Like `--build-option`."""
    patches: Many[Line] = ()
    """Like `--patch`."""
    check: Optional[str] = None
    """Like `--check`. It runs in the manifest's folder."""
    project: Optional[Line] = None
    """A folder to install as `setup` does, in place of `what`."""
    requirements: Many[Line] = ()
    """Like `-r`, in place of `what`."""
    extras: Many[Line] = ()
    """Like `--extra`."""
    skip: Many[Line] = ()
    """Like `--skip`."""
    as_of: Optional[Day] = None
    """Like `--as-of`."""
    entries: Many[Line] = ()
    """Like `--entry`: the scripts of `project` that must start."""
    start_check: bool = True
    """`no` is `--no-start-check`."""

    @property
    def archs(self) -> tuple[int, ...]:
        """The architectures of `arch`, without their suffixes."""
        return tuple(map(number_of, self.arch))

    @property
    def day(self) -> Optional[datetime.date]:
        """The day whose releases are wanted, unless that is today."""
        if self.as_of is None or self.as_of == "today" or self.as_of >= datetime.date.today().isoformat():
            return None
        return datetime.date.fromisoformat(self.as_of)

    @property
    def has_install_files(self) -> bool:
        return bool(self.project or self.requirements)

    @property
    def has_build_settings(self) -> bool:
        return bool(self.set or self.config_settings or self.build_options or self.patches)


class Request(_Options):
    also: tuple[Line, ...] = ()
    """More packages, written like `what`."""
    editables: tuple[Line, ...] = ()
    """The folders given to `-e`. If they are all that is asked for, `what` is empty."""
    editable: bool = False
    """In the request for one package: `what` is a folder to install so that edits show."""
    leaves_editables: bool = False
    """What install files list as editable is left out, since `sync` never builds uncommitted work."""
    as_of_why: str = ""
    """Where `as_of` comes from, if the user did not give it."""
    env: Optional[Line] = None
    image: Optional[Line] = None
    """In place of the one that the env remembers."""
    check_folder: Optional[str] = None
    dependency: bool = False
    """Another package needed this one; nobody asked for it."""
    force: bool = False
    mail: Optional[SlurmValue] = None
    # What an earlier build used. Cron's bare PATH may not lead to these again.
    known_tools: tuple[str, ...] = ()
    pip_options: tuple[str, ...] = ()
    """Where the install files say that releases come from, like --find-links=URL."""

    @field_serializer("pip_options")
    def _without_logins(self, options: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(without_credentials, options))

    def for_package(self, what: str, **changes: object) -> "Request":
        """Return the request for `what` alone."""
        lists = dict.fromkeys(("also", "editables", "requirements", "extras", "skip", "entries"), ())
        return self.model_copy(
            update={**lists, "project": None, "leaves_editables": False, "what": what, **changes}
        )

    def for_dependency(self, what: str) -> "Request":
        """Return the request for a package that another needs. The user's build settings do not apply to it."""
        defaults = {name: Request.model_fields[name].default for name in _OF_NAMED_PACKAGES}
        return self.for_package(what, **defaults, dependency=True)

    def for_each_package(self) -> list["Request"]:
        """Return a request for each package that is named, apart from those of install files."""
        named = [self.for_package(what) for what in (self.what, *self.also) if what]
        return named + [self.for_package(what, editable=True) for what in self.editables]


class ManifestEntry(_Options):
    envs: Many[Line]
    """Paths or conda names of the envs that must have it."""


class Manifest(Model):
    format: Format = 1
    """The version of this file's format."""
    site: Optional[Line] = None
    """The site for entries that name none."""
    packages: Many[ManifestEntry]
    """What `sync` keeps installed. Paths are relative to this file."""
