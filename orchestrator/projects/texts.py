"""A project's README, install guides, Dockerfiles and shell scripts, as lines of prose and lines of code."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# What follows a version that is only a lower bound.
OR_LATER = r"[\s`*(]{0,4}(?:\+|or |and (?:above|later|newer|higher))"
_LARGEST_TEXT = 1 << 20
_LONGEST_LINE = 10_000
_PROSE_SUFFIXES = ("", ".md", ".markdown", ".rst", ".txt")
_SHELL_LANGUAGES = (
    "",
    "sh",
    "bash",
    "zsh",
    "shell",
    "console",
    "text",
    "txt",
    "commandline",
    ".bash",
    "setup",
)
_GUIDE = re.compile(r"install|setup|get(ting)?.?started|quick.?start|environment")
_INSTALL_SCRIPT = re.compile(r"setup|install|env|prepare|make|build|compile|dep|requirement")
_PROGRAM = re.compile(
    r"(\$ )?(pip3?|python[\d.]*|conda|mamba|micromamba|uv|poetry|mim|git|cd|sh|bash|torchrun|export) "
)
_FENCE = re.compile(r"(```+|~~~+)\s*([^`\s]*)[^`]*")
_HEADING = re.compile(r"(#{1,6})\s|<h([1-6])")
_BOLD_LINE = re.compile(r"\*\*[^*]+\*\*:?|.*<summary>.*")
_BELOW_HEADINGS = 7
_INSTALLING = re.compile(
    r"install|set.?up|setting up|requirement|dependenc|environment|pre.?requisite|\benv\b"
)
_STARTING = re.compile(r"get(ting)?.?started|quick.?start|usage")
_OTHER_TOPIC = re.compile(r"data|demo|eval|viewer|visuali|docker|benchmark|\bdoc|\btest(?!ed)|\bgui\b|\bui\b")
_UNDERLINE = re.compile(r"={3,}|-{3,}|\^{3,}")
_LIST_MARK = re.compile(r"([-*+>]|\d+[.)])\s+")
_CODE_SPAN = re.compile(r"`+([^`]+)`+|<code>([^<]*)</code>")


class Line(NamedTuple):
    number: int
    text: str
    """Continued lines are joined."""
    is_code: bool
    context: tuple[str, ...] = ()
    """The headings above it, and last the sentence that leads to it. In a script, the conditions around it."""
    is_inline: bool = False
    """It is a piece of code within a sentence."""


def texts(project: Path) -> list[Path]:
    """Return the files that may say how to install and run the project, the most trusted first."""
    readmes, guides, scripts, dockerfiles = [], [], [], []
    for folder in ("", "docs", "doc", "docs/en", "docs/source", "scripts", "docker"):
        for file in sorted((project / folder).glob("[!.]*")):
            stem, suffix = file.stem.lower(), file.suffix.lower()
            if is_dockerfile(file):
                dockerfiles.append(file)
            elif suffix == ".sh" and _INSTALL_SCRIPT.search(stem):
                scripts.append(file)
            elif suffix in _PROSE_SUFFIXES and stem == "readme" and not folder:
                readmes.append(file)
            elif suffix in _PROSE_SUFFIXES and _GUIDE.search(stem):
                guides.append(file)
    guides.sort(key=lambda file: "install" not in file.stem.lower())
    return list(filter(os.path.isfile, [*readmes, *guides, *scripts, *dockerfiles]))


def is_dockerfile(file: Path) -> bool:
    return "dockerfile" in file.name.lower() and file.suffix != ".md"


def is_prose(file: Path) -> bool:
    return file.suffix.lower() in _PROSE_SUFFIXES and not is_dockerfile(file)


def lines_of(file: Path) -> Iterator[Line]:
    """Yield the lines of the file's first MiB. One that cannot be read has none."""
    numbered = _joined(_read(file), is_dockerfile(file))
    if is_prose(file):
        yield from _of_prose(numbered)
        return
    around: dict[int, str] = {}
    for number, text in numbered:
        if text:
            around = _under(around, len(text) - len(text.lstrip()), text.strip())
        yield Line(number, text.strip(), True, (*list(around.values())[:-1], ""))


def is_about_installing(file: Path, headings: Sequence[str]) -> bool:
    """Return whether a section tells how to install the project itself, and not a data set's or a demo's tools."""
    if headings and _STARTING.search(headings[-1].lower()):
        return True
    for index, heading in reversed(list(enumerate(headings))):
        is_title = index == 0 and not heading.startswith("##")
        if _OTHER_TOPIC.search(heading.lower()) and not is_title:
            return False
        if _INSTALLING.search(heading.lower()):
            return True
    is_at_top = not headings or (len(headings) == 1 and not headings[0].startswith("##"))
    return is_at_top or bool(_INSTALLING.search(file.stem.lower()))


def _read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(_LARGEST_TEXT)
    except OSError:
        return ""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    return content.decode("utf-8-sig", errors="replace")


def _joined(text: str, has_inner_comments: bool) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        line = line.rstrip().expandtabs(4)
        if not parts:
            first = number
        elif has_inner_comments and line.lstrip().startswith("#"):
            continue
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            parts.append(line[:-1])
            continue
        whole = " ".join([*parts, line])
        parts = []
        if len(whole) <= _LONGEST_LINE:
            yield first, whole


def _of_prose(numbered: Iterator[tuple[int, str]]) -> Iterator[Line]:
    """Tell code from prose in Markdown, reStructuredText and plain text."""
    headings: dict[int, str] = {}
    lead, fence, is_shell, in_comment = "", "", False, False
    for number, line in numbered:
        text = line.strip()
        if fence:
            if text.startswith(fence):
                fence = ""
                yield Line(number, "", is_code=False)
            elif is_shell or _PROGRAM.match(text):
                yield Line(number, text, True, (*headings.values(), lead))
            continue
        if in_comment or text.startswith("<!--"):
            in_comment = "-->" not in text
            continue
        if not text or text.startswith(("[comment]:", "[//]:", ".. code")):
            continue
        mark = _LIST_MARK.match(text)
        if mark:
            text = text[mark.end() :]
        heading = _HEADING.match(text)
        is_indented = line.startswith("    ") and not mark
        if opening := _FENCE.fullmatch(text):
            fence, is_shell = opening[1], opening[2].lower() in _SHELL_LANGUAGES
        elif _PROGRAM.match(text) or (is_indented and "`" not in text and not text.endswith((".", ":"))):
            yield Line(number, text, True, (*headings.values(), lead))
        elif heading and not line.startswith("    "):
            headings = _under(headings, int(heading[2] or len(heading[1])), text)
            lead = ""
            yield Line(number, text, False, (*headings.values(), ""))
        elif (_BOLD_LINE.fullmatch(text) and not mark) or text == "</details>":
            headings = _under(headings, _BELOW_HEADINGS, text)
            lead = ""
        elif _UNDERLINE.fullmatch(text):
            headings = _under(headings, "=-^".index(text[0]) + 1, lead)
            lead = ""
        else:
            yield Line(number, text, False, (*headings.values(), lead if mark and lead.endswith(":") else ""))
            for span in _CODE_SPAN.finditer(text):
                yield Line(number, span[1] or span[2], True, (*headings.values(), text), is_inline=True)
            lead = text


def _under(headings: dict[int, str], level: int, text: str) -> dict[int, str]:
    """Return the headings that hold below a new one."""
    kept = {outer: heading for outer, heading in headings.items() if outer < level}
    return {**kept, level: text}
