"""What uv, Poetry and pixi can ask of indexes, and pip has no option for.

A rule is written like one of pip's options and travels with them, so that `sync` repeats it. pip gets the rules
in a variable, one on each line, and `in_pip` holds it to them.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

VARIABLE = "HPCBUILD_INDEX_RULES"
ANY_PACKAGE = "*"
_INDEX_OF, _LINKS_OF, _OVERRIDE = "--index-of=", "--links-of=", "--override="


class ProjectIndex(NamedTuple):
    """An index that an install file names."""

    url: str
    is_flat: bool = False
    """It is one page or folder with the files of all its packages."""

    def page_of(self, name: str) -> str:
        if self.is_flat:
            return self.url
        return f"{self.url.rstrip('/')}/{name}/"

    def options_for(self, name: str) -> list[str]:
        """Return the options by which `name` comes from here alone. With ANY_PACKAGE, all that it has does."""
        if self.is_flat:
            return [f"--find-links={self.url}", f"{_LINKS_OF}{name}={self.url}"]
        if name == ANY_PACKAGE:
            return [f"--extra-index-url={self.url}", f"{_INDEX_OF}{name}={self.url}"]
        return [f"--find-links={self.page_of(name)}", f"{_INDEX_OF}{name}={self.url}"]


def override_option(requirement: str) -> str:
    """Return the option by which `requirement` replaces all others for its package."""
    return _OVERRIDE + requirement


def is_rule(option: str) -> bool:
    return option.startswith((_INDEX_OF, _LINKS_OF, _OVERRIDE))


def is_override(option: str) -> bool:
    return option.startswith(_OVERRIDE)


class IndexRules:
    def __init__(self, options: Sequence[str]) -> None:
        self.pinned: dict[str, ProjectIndex] = {}
        self.first: list[ProjectIndex] = []
        """The first of these that has a package supplies it."""
        self.overrides: list[str] = []
        for option in options:
            value = option.partition("=")[2]
            if is_override(option):
                self.overrides.append(value)
            elif is_rule(option):
                name, _, url = value.partition("=")
                index = ProjectIndex(url, is_flat=option.startswith(_LINKS_OF))
                if name == ANY_PACKAGE:
                    self.first.append(index)
                else:
                    self.pinned.setdefault(name, index)
