"""The Python and torch that a project's texts name, and the Pythons for which its pins were built."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from orchestrator.errors import HpcbuildError
from orchestrator.planning.compatibility import release
from orchestrator.projects import commands, texts
from orchestrator.projects.listing import Listed, shown
from orchestrator.sources.index import Index

_CUDA = re.compile(r"(?:(?:\+|%2B|/whl/(?:nightly/|test/)?)cu(\d\d)(\d)\b|cuda(?:toolkit)?=*(\d\d)\.(\d)\b)")
_IN_COMMAND = re.compile(r"(?:[\w-]+::|[\w./]+/)?(python|pytorch|torch)(?:==?|:)([123]\.\d+(?:\.\d+)?)\b.*")
# Like "PyTorch 1.1~1.10", "Python `3.10`" or "torch: tested on v1.10.1". The last group marks a lower bound.
_IN_PROSE = re.compile(
    r"(?<![\w-])(python|pytorch|torch)(?:[\s`*:=(]|version|tested (?:on|with)){1,8}v?(?:[\d.]+ ?[~-] ?)?"
    rf"([123]\.\d+(?:\.\d+)?)(?:\+cu\d+)?({texts.OR_LATER})?",
    re.IGNORECASE,
)
_MOST_PINS_ASKED = 24
_PARALLEL_QUESTIONS = 4


class Mention(NamedTuple):
    place: str
    name: str
    """python or torch."""
    version: str
    cuda: str | None = None

    @property
    def specifier(self) -> str:
        if self.name == "torch" and len(release(self.version)) > 2:
            return f"=={self.version}"
        return "==" + ".".join(self.version.split(".")[:2]) + ".*"


def cuda_in(text: str) -> str | None:
    tag = _CUDA.search(text)
    return ".".join(filter(None, tag.groups())) if tag else None


def mentions(project: Path) -> list[Mention]:
    """Return the versions that the texts name, the most trusted first: commands, sentences, then Dockerfiles.

    A lower bound says little about what the authors ran, and is left out.
    """
    of_commands: list[Mention] = []
    of_prose: list[Mention] = []
    of_images: list[Mention] = []
    for command in commands.common_commands(project):
        if not texts.is_dockerfile(command.file):
            of_commands += _in_words(command.place, command.words)
    for file in texts.texts(project):
        for line in texts.lines_of(file):
            place = f"{shown(file)}:{line.number}"
            if texts.is_dockerfile(file):
                of_images += _in_words(place, line.text.partition("#")[0].split())
            elif not line.is_code and not commands.is_for_other_platform((*line.context, line.text)):
                of_prose += _in_sentence(place, line.text)
    of_prose.sort(key=lambda mention: release(mention.version), reverse=True)
    return [*of_commands, *of_prose, *of_images]


def _in_words(place: str, words: Sequence[str]) -> Iterator[Mention]:
    for word in words:
        if found := _IN_COMMAND.fullmatch(word):
            yield Mention(place, found[1].replace("pytorch", "torch"), found[2], cuda_in(" ".join(words)))


def _in_sentence(place: str, text: str) -> Iterator[Mention]:
    for found in _IN_PROSE.finditer(text):
        if not found[3]:
            yield Mention(place, found[1].lower().replace("pytorch", "torch"), found[2], cuda_in(text))


def with_wheels(
    pythons: Sequence[str], pins: Sequence[Listed], index: Index
) -> tuple[list[str], Listed | None]:
    """Return those of `pythons` for which most of the pins have wheels, and a pin that rules out another."""

    def pythons_of(pin: Listed) -> set[str]:
        try:
            return index.pythons_with_wheel(pin.name, SpecifierSet(pin.specifier), pythons)
        except HpcbuildError:
            return set()  # Resolving reports it, if it needs that index.

    pins = pins[:_MOST_PINS_ASKED]
    with ThreadPoolExecutor(_PARALLEL_QUESTIONS) as pool:
        answers = list(pool.map(pythons_of, pins))
    counts = {series: sum(series in answer for answer in answers) for series in pythons}
    best = [series for series in pythons if counts[series] == max(counts.values())]
    for pin, answer in zip(pins, answers):
        if answer.issuperset(best) and not answer.issuperset(pythons):
            return best, pin
    return best, None
