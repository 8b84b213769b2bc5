"""A compiler command, parsed once against the tables of options.

Its words are kept as they were written. A command with a word that the tables lack says so in `not_understood`.
"""

from __future__ import annotations

import os
import shlex
from typing import Iterable, NamedTuple

from ..records.settings import Settings
from . import options
from .options import INPUT, LINKER_INPUT, UNKNOWN, Argument

MAKES_OBJECT = ("-c", "-dc", "-dw")
STOPS_EARLY = (
    *MAKES_OBJECT,
    "-E",
    "-S",
    "-M",
    "-MM",
    "-cuda",
    "-ptx",
    "-cubin",
    "-fatbin",
    "-optix-ir",
    "-ltoir",
)
INCLUDE_FOLDERS = ("-I", "-isystem", "-iquote", "-idirafter")
# Only for these do the compilers list the headers that they read.
_PREPROCESSED_LANGUAGES = ("c", "c++", "cu", "assembler-with-cpp")
_NO_FILES = ("-", os.devnull)
_DEEPEST_OPTIONS_FILE = 8


class CompilerCommand(NamedTuple):
    program: str
    driver: str
    """Whose rules apply: `gcc`, `g++` or `nvcc`."""
    arguments: tuple[Argument, ...]

    @classmethod
    def parse(cls, driver: str, argv: list[str]) -> CompilerCommand:
        """Parse a program and its words. A file of options is read, and its contents take its place."""
        return cls(argv[0], driver, tuple(_parse(driver, argv[1:])))

    @classmethod
    def of_build(cls, settings: Settings, argv: list[str]) -> CompilerCommand:
        """Parse a command whose program is one of the build's three compilers."""
        drivers = {settings.cxx: "g++", settings.nvcc: "nvcc"}
        return cls.parse(drivers.get(argv[0], "gcc"), argv)

    @property
    def words(self) -> list[str]:
        return [word for argument in self.arguments for word in argument.words]

    @property
    def argv(self) -> list[str]:
        return [self.program, *self.words]

    @property
    def is_nvcc(self) -> bool:
        return self.driver == "nvcc"

    @property
    def not_understood(self) -> str | None:
        """The first word whose meaning is not known, if there is one."""
        for argument in (*self.arguments, *self.host_arguments):
            if argument.name == UNKNOWN:
                return argument.words[0]
        return None

    @property
    def host_arguments(self) -> list[Argument]:
        """What nvcc is told to hand to the host's compiler."""
        # nvcc splits these at commas, and then a shell reads them.
        text = " ".join(self.values("-Xcompiler")).replace(",", " ")
        try:
            return _parse("g++", shlex.split(text))
        except ValueError:
            return [Argument(UNKNOWN, "", (text,))]

    def has(self, *names: str) -> bool:
        """Return whether it has any of these options. Give their short names, which stand for every spelling."""
        return any(argument.name in names for argument in self.arguments)

    def values(self, *names: str) -> list[str]:
        return [argument.value for argument in self.arguments if argument.name in names]

    def value(self, name: str) -> str | None:
        """Return the option's last value, which is the one that counts."""
        values = self.values(name)
        return values[-1] if values else None

    def listed(self, *names: str) -> list[str]:
        """Return the folders or libraries that these options name, for the host's compiler too."""
        items = []
        for value in self.values(*names):
            items += value.split(",") if self.is_nvcc else [value]
        return items + [argument.value for argument in self.host_arguments if argument.name in names]

    @property
    def languages(self) -> dict[str, str]:
        """The language of each input file, as `-x` would name it."""
        languages = {}
        # For nvcc, -x holds for all files. For GCC, it holds for those that follow.
        chosen = self.value("-x") if self.is_nvcc else None
        for argument in self.arguments:
            if argument.name == "-x" and not self.is_nvcc:
                chosen = None if argument.value == "none" else argument.value
            elif argument.name == INPUT:
                suffix = os.path.splitext(argument.value)[1]
                languages[argument.value] = chosen or options.language_by_suffix(self.driver, suffix)
        return languages

    @property
    def sources(self) -> list[str]:
        return [path for path, language in self.languages.items() if language != LINKER_INPUT]

    @property
    def linker_inputs(self) -> list[str]:
        return [path for path, language in self.languages.items() if language == LINKER_INPUT]

    @property
    def source(self) -> str | None:
        """The file, if the command does nothing but compile one C, C++ or CUDA file to an object."""
        languages = self.languages
        stages = {argument.name for argument in self.arguments}.intersection(STOPS_EARLY)
        if len(languages) != 1 or not stages or not stages.issubset(MAKES_OBJECT):
            return None
        path, language = languages.popitem()
        return path if language in _PREPROCESSED_LANGUAGES else None

    @property
    def language(self) -> str | None:
        """The language of `source`."""
        return self.languages.get(self.source or "")

    @property
    def output(self) -> str | None:
        return self.value("-o")

    @property
    def include_dirs(self) -> list[str]:
        return self.listed(*INCLUDE_FOLDERS)

    @property
    def is_link(self) -> bool:
        return self.has("-o") and not self.has(*STOPS_EARLY)

    @property
    def is_question(self) -> bool:
        """Whether it only asks about the compiler, like `--version`."""
        has_unread_file = any(word.startswith(("@", "-optf", "--options-file")) for word in self.words)
        return not (self.sources or self.is_link or has_unread_file)

    @property
    def is_relocatable(self) -> bool:
        return self.has("-dc") or self.value("-rdc") == "true"

    @property
    def is_native(self) -> bool:
        """Whether it compiles for the CPU that it runs on."""
        arguments = (*self.arguments, *self.host_arguments)
        return any(argument.name == "-m" and "=native" in argument.value for argument in arguments)

    def with_arguments(self, arguments: Iterable[Argument]) -> CompilerCommand:
        return self._replace(arguments=tuple(arguments))

    def without(self, *names: str) -> CompilerCommand:
        return self.with_arguments(argument for argument in self.arguments if argument.name not in names)

    def without_words(self, *words: str) -> CompilerCommand:
        """Return the command without the options that are written as one of these words."""
        return self.with_arguments(each for each in self.arguments if " ".join(each.words) not in words)

    def adding(self, *words: str) -> CompilerCommand:
        return self.with_arguments([*self.arguments, *_parse(self.driver, list(words))])

    def adding_first(self, *words: str) -> CompilerCommand:
        return self.with_arguments([*_parse(self.driver, list(words)), *self.arguments])

    def with_value(self, name: str, value: str) -> CompilerCommand:
        """Return the command with `value` wherever it has this option."""
        return self.with_arguments(
            argument.with_value(value) if argument.name == name else argument for argument in self.arguments
        )


def _parse(driver: str, words: list[str], depth: int = 0) -> list[Argument]:
    read_option = options.read_for_nvcc if driver == "nvcc" else options.read_for_gcc
    arguments = []
    position = 0
    while position < len(words):
        word = words[position]
        following = words[position + 1] if position + 1 < len(words) else None
        if word in _NO_FILES:
            argument = Argument(UNKNOWN, "", (word,))
        elif word.startswith("@"):
            argument = Argument("-optf", word[1:], (word,))
        elif word.startswith("-"):
            argument = read_option(word, following)
        else:
            argument = Argument(INPUT, word, (word,))
        position += len(argument.words)
        if argument.name == "-optf":
            arguments += _read_options_file(driver, argument, depth)
        else:
            arguments.append(argument)
    return arguments


def _read_options_file(driver: str, argument: Argument, depth: int) -> list[Argument]:
    unknown = [argument._replace(name=UNKNOWN)]
    try:
        with open(argument.value, "rb") as stream:
            text = os.fsdecode(stream.read())
        words = shlex.split(text)
    except (OSError, ValueError):
        return unknown
    # The compilers agree with a shell, and with each other, only about double quotes.
    if "\\" in text or "'" in text or depth == _DEEPEST_OPTIONS_FILE:
        return unknown
    return _parse(driver, words, depth + 1)
