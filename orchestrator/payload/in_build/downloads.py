"""Noting what a build's own Python code downloads, and from which line.

With HPCBUILD_OFFLINE set, each such download fails, as it would on a node without a network.
"""

from __future__ import annotations

import errno
import functools
import json
import os
import re
import socket
import subprocess
import sys
from dataclasses import asdict
from types import FrameType
from typing import Any, Iterator

from ..records import events
from ..records.events import Download, Events
from ..records.settings import Settings
from . import commands

_ADDRESS = re.compile(r"""(?:(?:https?|ftp|git|ssh|svn)://|\bgit@[\w.-]+:)[^\s'";|&]+""")
_GIT = re.compile(r"\bgit\s.*\b(clone|fetch|pull|submodule\s+add)\b")
_OTHER_FETCHER = re.compile(r"\b(curl|wget|aria2c|svn|hg)\s")
# The names under which urllib, requests and httpx hold the address while they connect.
_ADDRESS_VARIABLES = ("fullurl", "url")
# These parts of the work folder hold no copy of the source.
_NOT_SOURCE = ("hook", "staged", "env", "tmp")


class Downloads:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._is_offline = "HPCBUILD_OFFLINE" in os.environ

    def watch(self) -> None:
        look_up = socket.getaddrinfo

        def noted(command: Any) -> Any:
            return "false" if self._note_command(command) and self._is_offline else command

        @functools.wraps(look_up)
        def getaddrinfo(*arguments: Any, **options: Any) -> Any:
            if self._note_connection() and self._is_offline:
                raise OSError(errno.ENETUNREACH, os.strerror(errno.ENETUNREACH))
            return look_up(*arguments, **options)

        commands.rewrite_with(noted)
        socket.getaddrinfo = getaddrinfo

    def _note_command(self, command: object) -> bool:
        """Note the command if it downloads something, and return whether it does."""
        words = command if isinstance(command, (list, tuple)) else [command]
        text = " ".join(os.fsdecode(word) for word in words if isinstance(word, (str, bytes, os.PathLike)))
        address = _ADDRESS.search(text)
        if address and _GIT.search(text):
            return not _git_has_local_copy(address.group()) and self._note(address.group(), is_git=True)
        if address and _OTHER_FETCHER.search(text):
            return self._note(address.group(), is_git=False)
        return False

    def _note_connection(self) -> bool:
        """Note the address that a library is connecting for, and return whether there is one."""
        address = None
        for frame in _callers():
            if self._source_file(frame):
                break
            for name in _ADDRESS_VARIABLES:
                value = frame.f_locals.get(name)
                value = getattr(value, "full_url", value)
                if isinstance(value, str) and _ADDRESS.match(value):
                    address = value  # The outermost is the one that the build gave, before any redirect.
        return address is not None and self._note(address, is_git=False)

    def _note(self, address: str, is_git: bool) -> bool:
        """Note a download with the nearest line of the source. Return False if no such line asked for it."""
        for frame in _callers():
            file = self._source_file(frame)
            if file:
                public = re.sub(r"(https?|ftp)://[^/]*@", r"\1://", address).partition("?")[0]
                download = Download(public, file, frame.f_lineno, is_git)
                events.note(self._settings.log, Events(downloads=[download]))
                events.report(f"download {json.dumps(asdict(download))}")
                return True
        return False

    def _source_file(self, frame: FrameType) -> str | None:
        """Return the frame's file from the top of the source, or None if it is no part of the source."""
        # setuptools runs setup.py with exec(), so its code has no file name, but its globals do.
        path = frame.f_globals.get("__file__")
        if not isinstance(path, str):
            return None
        inside = os.path.relpath(os.path.realpath(path), os.path.realpath(self._settings.work))
        checkout, _, file = inside.partition("/")
        return None if checkout in (os.pardir, *_NOT_SOURCE) else file


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _git_has_local_copy(address: str) -> bool:
    """Return whether an `insteadOf` setting sends git to a folder. Asking that uses no network."""
    try:
        answer = subprocess.run(["git", "ls-remote", "--get-url", address], capture_output=True)
    except OSError:
        return False
    return answer.stdout.startswith((b"/", b"file://"))
