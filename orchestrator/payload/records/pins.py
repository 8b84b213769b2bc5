"""One file of a package index."""

from __future__ import annotations

import posixpath
import urllib.parse
from dataclasses import dataclass


@dataclass(frozen=True)
class Pin:
    """A wheel is known by its hash. Two indexes can have different files under one name and version."""

    name: str
    version: str
    url: str
    sha256: str
    is_direct: bool = False
    """A requirement gave the address, and no index was asked."""

    @property
    def file_name(self) -> str:
        return file_name_in(self.url)


def file_name_in(url: str) -> str:
    return posixpath.basename(urllib.parse.unquote(urllib.parse.urlsplit(url).path))
