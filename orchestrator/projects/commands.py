"""The command lines in a project's texts. They are split into words and read, and never run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.projects import texts
from orchestrator.projects.listing import is_package, shown
from orchestrator.text import has_control_characters

_SEPARATORS = ("&&", "||", ";", "|", "&")
# < and > stay within a word: whoever writes numpy>=1.2 without quotes means a version.
_TOKEN = re.compile(r"""&&|\|\||[;|]|(?:"[^"]*"|'[^']*'|`[^`]*`|\$\([^()]*\)|&(?!&)|[^\s;|&])+""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_PROMPT = re.compile(r"(\([\w.-]+\) ?)?[$>%] +|[!%](?=[a-z])")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)")
_REDIRECTION = re.compile(r"[12&]?>(?!=)")
_PREFIXES = ("sudo", "time", "env", "nohup", "exec", "then", "else", "do")
_RUNNERS = ("poetry", "uv", "pixi", "pdm", "pipenv")
_CLONE_OPTIONS_WITH_VALUE = ("-b", "--branch", "--depth", "-j", "--jobs", "-o", "--origin", "-c", "--config")
_OTHER_PLATFORM = re.compile(
    r"\b(windows|mac ?os|mac|os ?x|apple|rocm|hip|darwin|amd|jetson|jetpack|colab|tpu|npu|ascend|cpu.only|for cpu)\b"
)
_THIS_PLATFORM = re.compile(r"\b(linux|ubuntu)\b")
_OPTIONAL = re.compile(
    r"\b(optional(ly)?|if you (also |only )?(want|wish|need|plan|would|prefer)|contribut\w+|for develop\w+"
    r"|troubleshoot\w*|faq|known issues|news|changelog)\b"
)
_CONDITIONAL = re.compile(r"\b(if|in case|alternatively|otherwise|instead)\b")


class Clone(NamedTuple):
    """A folder of another repository, which the text has the reader clone."""

    url: str
    ref: str = ""
    subdirectory: str = ""


@dataclass(frozen=True)
class Command:
    file: Path
    project: Path
    folder: Path | Clone | None
    """Where it would run: in the project, in another repository, or somewhere else."""
    line: int = 0
    words: tuple[str, ...] = ()
    """Without a prompt, variables, `sudo` or `poetry run`. Any Python is `python`, and any pip is `pip`."""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that are set in front of it."""
    context: tuple[str, ...] = ("", "", "")
    """The headings above it, the sentence that leads to it, and its comments."""
    is_inline: bool = False
    clones: dict[str, Path | Clone] = field(default_factory=dict)
    """What the text has cloned so far, by the name of its folder."""
    assigned: dict[str, str] = field(default_factory=dict)
    """The variables that the text has set so far."""

    @property
    def place(self) -> str:
        return f"{shown(self.file)}:{self.line}"

    @property
    def headings(self) -> tuple[str, ...]:
        """Those above it, or in a script the conditions around it."""
        return self.context[:-3]

    @property
    def lead(self) -> str:
        return self.context[-3]

    @property
    def is_install_step(self) -> bool:
        """Whether the README or a guide has everybody run it to install the project."""
        if not texts.is_prose(self.file) or self.is_optional or self.is_for_other_platform:
            return False
        if any(_CONDITIONAL.search(text.lower()) for text in self.context[-3:]):
            return False
        return texts.is_about_installing(self.file, self.headings)

    @property
    def is_optional(self) -> bool:
        return any(_OPTIONAL.search(text.lower()) for text in self.context)

    @property
    def is_for_other_platform(self) -> bool:
        return is_for_other_platform(self.context)

    def locate(self, word: str) -> Path | Clone | None:
        """Return what a path among the words means. Texts often leave out the way back to the project's top."""
        parts = PurePosixPath(word).parts
        if parts and parts[0] != ".." and self._in_project(self.folder, word) is None:
            for index in reversed(range(len(parts))):
                if parts[index] in self.clones:
                    return self._within(self.clones[parts[index]], "/".join(parts[index + 1 :]))
        if isinstance(self.folder, Clone):
            is_folder_of_project = bool(parts) and os.path.isdir(self._in_project(self.project, word) or "")
            if not is_folder_of_project:
                return self._within(self.folder, word)
        if not parts:
            return self.folder
        return self._in_project(self.folder, word) or self._in_project(self.project, word)

    def path(self, word: str) -> Path | None:
        """Return the project's file or folder that a word names, if there is one."""
        located = self.locate(word)
        return located if isinstance(located, Path) else None

    def _within(self, folder: Path | Clone, word: str) -> Path | Clone | None:
        if isinstance(folder, Path):
            return self._in_project(folder, word)
        inner = os.path.normpath(os.path.join(folder.subdirectory, word))
        if inner.startswith(".."):
            return self._in_project(self.project, inner[3:])
        if inner.startswith(("/", "~")) or "$" in inner:
            return None
        return folder._replace(subdirectory="" if inner == "." else inner)

    def _in_project(self, folder: Path | Clone | None, word: str) -> Path | None:
        if not isinstance(folder, Path):
            return None
        path = Path(os.path.normpath(folder / word))
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.project)):
            return None
        return path if os.path.exists(path) else None


def is_for_other_platform(context: tuple[str, ...]) -> bool:
    """Return whether the nearest mention of a platform is of another than Linux with CUDA."""
    for text in reversed(context):
        if _THIS_PLATFORM.search(text.lower()):
            return False
        if _OTHER_PLATFORM.search(text.lower()):
            return True
    return False


def commands(project: Path) -> list[Command]:
    """Return the commands of all the project's texts, the README's first."""
    found: list[Command] = []
    for file in texts.texts(project):
        found += commands_in(file, project, project)
    return found


def common_commands(project: Path) -> list[Command]:
    """Return those that are neither optional nor for another platform."""
    return [each for each in commands(project) if not (each.is_optional or each.is_for_other_platform)]


def commands_in(file: Path, project: Path, start: Path) -> Iterator[Command]:
    """Yield the commands of one text or shell script, which begins in the folder `start`."""
    last = Command(file, project, start)
    comment, own = "", own_names(project)
    for line in texts.lines_of(file):
        text = line.text
        if not line.is_code:
            # A block that ends with `cd` prepares the next one. Any other starts at the top again.
            if last.words[:1] != ("cd",):
                last = replace(last, folder=start)
            comment = ""
            continue
        if not text or text.startswith("#"):
            comment = text
            continue
        if texts.is_dockerfile(file):
            instruction, _, text = text.partition(" ")
            if instruction == "WORKDIR":
                workdir = last.locate(text.strip())
                start = workdir if isinstance(workdir, Path) else project
            last = replace(last, folder=start)
            if instruction != "RUN":
                continue
        simple_commands, remark = split(text)
        before = last.folder
        context = (*line.context, comment, remark)
        last = replace(last, line=line.number, context=context, is_inline=line.is_inline)
        for words, variables in map(_bare, simple_commands):
            if words:
                command = replace(last, words=words, variables=variables)
                yield command
                last = _after(command, own)
            else:
                last = replace(last, assigned={**last.assigned, **variables})
        if text.startswith("("):
            last = replace(last, folder=before)


def commands_of_task(place: str, text: str, project: Path) -> Iterator[Command]:
    """Yield the commands of a task that an install file defines."""
    file, _, line = place.rpartition(":")
    for words, variables in map(_bare, split(text)[0]):
        if words:
            yield Command(Path(file), project, project, int(line), words, variables)


def split(text: str) -> tuple[list[list[str]], str]:
    """Return the words of each command of a line, and its comment. Nothing is expanded."""
    if has_control_characters(text):
        return [], ""
    if prompt := _PROMPT.match(text):
        text = text[prompt.end() :]
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    simple_commands: list[list[str]] = [[]]
    is_redirected = False
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word.startswith("#"):
            return simple_commands, text[token.start() :]
        if word in _SEPARATORS:
            simple_commands.append([])
            is_redirected = False
        elif is_redirected or _REDIRECTION.match(word):
            is_redirected = True
        else:
            simple_commands[-1].append(_QUOTED.sub(r"\1\2", word))
    return simple_commands, ""


def _bare(words: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the command itself in its usual spelling, and the variables in front of it."""
    variables = {}
    while words:
        if assignment := _ASSIGNMENT.fullmatch(words[0]):
            variables[assignment[1]] = assignment[2]
        elif words[0] in _RUNNERS and words[1:2] == ["run"]:
            words = words[1:]
        elif words[0] not in _PREFIXES and not words[0].startswith("-"):
            break
        words = words[1:]
    if words and (program := re.fullmatch(r"(?:.*/)?(python|pip)[\d.]*", words[0])):
        words = [program[1], *words[1:]]
    if words[:3] == ["python", "-m", "pip"]:
        words = words[2:]
    elif words[:2] == ["uv", "pip"]:
        words = words[1:]
    return tuple(words), variables


def _after(command: Command, own: list[str]) -> Command:
    """Return the command with the folder and the clones that it leaves behind."""
    words, folder = command.words, command.folder
    if words[0] == "export":
        return replace(command, assigned={**command.assigned, **_bare(list(words[1:]))[1]})
    if words[0] == "popd" or words == ("cd", "-"):
        return replace(command, folder=command.project)
    if words[0] in ("cd", "pushd") and words[1:]:
        target = command.locate(words[1])
        if target is None and (words[1].startswith("..") or repository_name(words[1]).lower() in own):
            target = command.project
        return replace(command, folder=target)
    if words[:2] == ("git", "clone"):
        return replace(command, clones={**command.clones, **_cloned(command, own)})
    if words[:2] in (("git", "checkout"), ("git", "reset")) and isinstance(folder, Clone):
        refs = [word for word in words[2:] if not word.startswith("-")]
        if refs:
            moved = folder._replace(ref=refs[-1].removeprefix("tags/"))
            clones = dict(command.clones)
            for name, clone in clones.items():
                if isinstance(clone, Clone) and clone.url == folder.url:
                    clones[name] = clone._replace(ref=moved.ref)
            return replace(command, folder=moved, clones=clones)
    return command


def _cloned(command: Command, own: list[str]) -> dict[str, Path | Clone]:
    arguments, ref = [], ""
    words = iter(command.words[2:])
    for word in words:
        option, _, value = word.partition("=")
        if word in _CLONE_OPTIONS_WITH_VALUE:
            value = next(words, "")
        if option in ("-b", "--branch"):
            ref = value
        elif not word.startswith("-"):
            arguments.append(word)
    if not arguments:
        return {}
    url, name = arguments[0], repository_name(arguments[-1])
    if repository_name(url).lower() in own:
        return {name: command.project}
    return {name: Clone(url, ref)}


def repository_name(url: str) -> str:
    return url.rstrip("/").rpartition("/")[2].removesuffix(".git")


def own_names(project: Path) -> list[str]:
    """Return what the project's own repository may be called. A checkout may have been given another name."""
    own = [project.name.lower().removesuffix("-main").removesuffix("-master")]
    for line in texts.lines_of(project / ".git" / "config"):
        if line.text.startswith("url = "):
            own.append(repository_name(line.text).lower())
            break
    readme = "\n".join(line.text for line in texts.lines_of(project / "README.md")).lower()
    first_clone = re.search(r"git clone [^/\n]*(/\S+)", readme)
    if first_clone and is_package(project) and len(own) == 1 and f"/{own[0]}" not in readme:
        own.append(repository_name(first_clone[1]))
    if title := re.search(r"(?m)^# ([^:\n]*)", readme):
        own.append(title[1].strip().replace(" ", "-"))
    return own
