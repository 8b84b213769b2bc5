"""A setuptools plug-in that notes the sources and headers that are absent when the build is about to compile them.

That is the first moment at which a file is known to be missing, since a build may generate it on the way.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ..records import events
from ..records.events import Events
from ..records.settings import Settings
from . import missing_headers

# Without Cython, setuptools compiles the C file of the same name instead.
_MAY_BE_REPLACED = (".pyx",)


def install(distribution: Any) -> None:
    from setuptools.command.build_ext import build_ext

    settings = Settings.read(str(Path(__file__).parents[3]))
    if settings.may_compile or getattr(build_ext, "hpcbuild_notes_sources", False):
        return
    check_list, build_one = build_ext.check_extensions_list, build_ext.build_extension
    seen: set[str] = set()

    def look_at(command: Any, extension: Any) -> None:
        if extension.optional or extension.name in seen:
            return
        seen.add(extension.name)
        for source in map(os.fspath, extension.sources):
            if not os.path.exists(source) and not source.endswith(_MAY_BE_REPLACED):
                events.note(settings.log, Events(missing_sources=[os.path.relpath(source)]))
        header = missing_headers.find(settings, extension, command.include_dirs or [])
        if header:
            events.note(settings.log, Events(missing_headers=[header]))

    def check_extensions_list(command: Any, extensions: Any) -> None:
        check_list(command, extensions)
        # The first compile ends a build on the login node, so look at all extensions before it.
        is_building = hasattr(command.compiler, "compile")
        if is_building and type(command).build_extension is build_ext.build_extension:
            for extension in extensions:
                look_at(command, extension)

    def build_extension(command: Any, extension: Any) -> None:
        look_at(command, extension)
        build_one(command, extension)

    build_ext.check_extensions_list = check_extensions_list
    build_ext.build_extension = build_extension
    build_ext.hpcbuild_notes_sources = True
