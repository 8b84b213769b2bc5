"""A command line, taken apart just enough to see which words may name files on this machine."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

# What a word may name. "source" is a folder or an archive; "what" is that or a recipe.
Role = Literal["what", "source", "site", "recipe", "manifest", "log", "patch", "project", "requirements"]

# Importing the commands to ask them would slow every call, so a test keeps these in step instead.
VALUE_OPTION = re.compile(
    "-o|-C|-e|-r|--(set|config-settings|build-option|patch|check|site|env|image|ref|source|recipe|arch|account|partition|stack|placement|output|python|cpu|glibc"
    "|notify|mail|when|name|method|max-size|nodes|time|editable|requirement|extra|skip|as-of|entry|project|with|create|torch)"
)
GROUPS = frozenset({"site", "schedule", "store"})
_OPTION_ROLES: dict[str, Role] = {
    "--site": "site",
    "--source": "source",
    "--recipe": "recipe",
    "--patch": "patch",
    "--project": "project",
    "--requirement": "requirements",
    "-r": "requirements",
    "--with": "what",
}
_OPERAND_ROLES: dict[str, Role] = {
    "submit": "what",
    "setup": "project",
    "doctor": "what",
    "bundle": "what",
    "explain": "log",
    "site check": "site",
    "site show": "site",
    "sync": "manifest",
    "schedule add": "manifest",
}


class TypedWord(NamedTuple):
    option: str
    """The option that `text` is the value of; empty for a flag, a command or an operand."""
    text: str
    role: Role | None = None


@dataclass(frozen=True)
class CommandLine:
    command: str
    arguments: tuple[TypedWord, ...]

    @classmethod
    def parse(cls, words: Sequence[str]) -> CommandLine:
        command, arguments, only_operands = "", [], False
        rest = iter(words)
        for word in rest:
            option, equals, value = word.partition("=")
            if only_operands or word == "-" or not word.startswith("-"):
                arguments.append(TypedWord("", word, _OPERAND_ROLES.get(command)))
                if not command or command in GROUPS:
                    command = f"{command} {word}".strip()
            elif len(option) > 2 and VALUE_OPTION.fullmatch(word[:2]):  # Like -rFILE.
                arguments.append(TypedWord(word[:2], word[2:], _OPTION_ROLES.get(word[:2])))
            elif (
                VALUE_OPTION.fullmatch(option) and (text := value if equals else next(rest, None)) is not None
            ):
                arguments.append(TypedWord(option, text, _OPTION_ROLES.get(option)))
            else:
                only_operands = word == "--"
                arguments.append(TypedWord("", word))
        return cls(command, tuple(arguments))

    def value(self, option: str) -> str | None:
        return next((each.text for each in reversed(self.arguments) if each.option == option), None)

    def values(self, option: str) -> list[str]:
        return [each.text for each in self.arguments if each.option == option]

    def of_role(self, role: Role) -> list[str]:
        return [each.text for each in self.arguments if each.role == role]

    def has_flag(self, flag: str) -> bool:
        return TypedWord("", flag) in self.arguments

    def without(self, *options: str) -> CommandLine:
        return CommandLine(self.command, tuple(each for each in self.arguments if each.option not in options))

    def with_option(self, option: str, text: str) -> CommandLine:
        end = self.arguments.index(TypedWord("", "--")) if self.has_flag("--") else len(self.arguments)
        added = TypedWord(option, text, _OPTION_ROLES.get(option))
        return CommandLine(self.command, (*self.arguments[:end], added, *self.arguments[end:]))

    def words(self) -> Iterator[str]:
        for option, text, _ in self.arguments:
            yield from (option, text) if option else (text,)
