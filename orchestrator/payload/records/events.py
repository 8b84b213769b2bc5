"""The two files that a build's processes append to: its progress, and what it was seen to do."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field, fields
from typing import Iterable, List, Optional

from ..base import typed_json
from .summary import Summary


@dataclass(frozen=True)
class Module:
    name: str
    file: Optional[str]
    """None if it was not found."""


@dataclass(frozen=True)
class Download:
    """An address that a build fetches, and the line of its source that asks for it."""

    address: str
    file: str
    line: int
    is_git: bool


@dataclass(frozen=True)
class MissingHeader:
    source: str
    header: str
    absent_folders: List[str]
    """The include folders that the build names in vain."""


@dataclass(frozen=True)
class GpuQuestion:
    name: str
    """That of the property."""
    device: str


@dataclass(frozen=True)
class CommandResult:
    output: str
    sources: List[str]
    error: Optional[str]


@dataclass(frozen=True)
class Binary:
    name: str
    gpu_code: Optional[str]
    """A checksum."""


@dataclass(frozen=True)
class Cost:
    source: str
    is_cached: bool
    seconds: float
    memory: int


@dataclass(frozen=True)
class BuildChange:
    """Something that was done otherwise than the package said, in words."""

    subject: str
    text: str


@dataclass(frozen=True)
class UsedFix:
    name: str
    digest: str


@dataclass(frozen=True)
class Patch:
    file: str
    text: str


@dataclass
class Events:
    """Some of a build's events, by kind. Each line of a log is one of these, and reading adds them up."""

    started: List[float] = field(default_factory=list)
    watched: List[Summary] = field(default_factory=list)

    # From the build's Python.
    variables: List[str] = field(default_factory=list)
    modules: List[Module] = field(default_factory=list)
    distributions: List[str] = field(default_factory=list)
    """The packages whose metadata it asked for."""
    listed_folders: List[str] = field(default_factory=list)
    listed_patterns: List[str] = field(default_factory=list)
    """What those listings were searched for, as far as that is known, such as `/folder/*.cu`."""
    downloads: List[Download] = field(default_factory=list)
    has_extensions: bool = False
    setup_requires: List[str] = field(default_factory=list)
    extension_sources: List[str] = field(default_factory=list)
    missing_sources: List[str] = field(default_factory=list)
    lacks_include_folder: bool = False
    missing_headers: List[MissingHeader] = field(default_factory=list)
    gpu_questions: List[GpuQuestion] = field(default_factory=list)
    unanswered_gpu_questions: List[GpuQuestion] = field(default_factory=list)
    asked_gpu_after_setup: bool = False
    gpu_setups: List[Optional[str]] = field(default_factory=list)
    """A digest of what setup() was given after a question about the GPU. None if that cannot be compared."""

    # From the launcher.
    ran_compiler: bool = False
    compiled_for_this_cpu: bool = False
    results: List[CommandResult] = field(default_factory=list)
    failed_cuda_sources: List[str] = field(default_factory=list)
    binaries: List[Binary] = field(default_factory=list)
    library_folders: List[str] = field(default_factory=list)
    """The run-time search paths of the binaries."""
    costs: List[Cost] = field(default_factory=list)
    changes: List[BuildChange] = field(default_factory=list)
    used_fixes: List[UsedFix] = field(default_factory=list)
    patches: List[Patch] = field(default_factory=list)
    edited_files: List[str] = field(default_factory=list)

    def add(self, more: Events) -> None:
        for kind in fields(self):
            value = getattr(more, kind.name)
            if isinstance(value, list):
                getattr(self, kind.name).extend(value)
            elif value:
                setattr(self, kind.name, value)

    def as_line(self) -> str:
        return json.dumps({kind: value for kind, value in typed_json.dump(self).items() if value})


def report(line: str) -> None:
    """Add a line to the file from which `hpcbuild status` draws progress."""
    with contextlib.suppress(KeyError, OSError):
        _append(os.environ["HPCBUILD_PROGRESS"], os.fsencode(line + "\n"))


def note(log: str, events: Events) -> None:
    """Add events to `log`. A failure is not hidden, since a lost event could mean a wrong build."""
    _append(log, events.as_line().encode() + b"\n")


def _append(path: str, line: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    with open(descriptor, "wb", buffering=len(line) + 1) as stream:  # One write, so that lines stay whole.
        stream.write(line)


def read(logs: Iterable[str | os.PathLike[str]], start: int = 0) -> Events:
    """Return the events of the logs in order, from the byte `start` of each."""
    seen = Events()
    for log in logs:
        with open(log, "rb") as stream:
            stream.seek(start)
            for line in stream:
                if not line.endswith(b"\n"):  # Another process is still writing it.
                    break
                seen.add(typed_json.load(Events, json.loads(line)))
    return seen
