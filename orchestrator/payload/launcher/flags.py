"""Changes to a compile command, made from outside so that neither the sources nor torch need editing."""

from __future__ import annotations

import os

from .command import INCLUDE_FOLDERS, STOPS_EARLY, CompilerCommand
from .fixes.compiler_errors import errors_in
from .options import INPUT, Argument

DEPENDENCY_OPTIONS = ("-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ")


def on_source_alone(command: CompilerCommand, source: str) -> CompilerCommand:
    """Return the command with only this input, and with no stage and no output. The caller adds those."""
    alone = command.without(INPUT, "-x", "-o", "-shared", *STOPS_EARLY, *DEPENDENCY_OPTIONS)
    if command.has("-dc"):
        alone = alone.adding("-rdc=true")
    if command.has("-x"):
        alone = alone.adding("-x", command.languages[source])
    return alone.adding(source)


def naming_dependency_list(command: CompilerCommand) -> CompilerCommand:
    """Name the list of headers that the command writes, so that it lands there whichever way a file is compiled."""
    if command.has("-MD", "-MMD") and not command.has("-MF") and command.output:
        return command.adding("-MF", os.path.splitext(command.output)[0] + ".d")
    return command


def with_absolute_includes(command: CompilerCommand) -> CompilerCommand:
    """Name include folders and files in full, so that a command can run in another folder."""
    arguments = []
    for argument in command.arguments:
        if argument.name in (*INCLUDE_FOLDERS, "-include") and os.path.exists(argument.value):
            argument = argument.with_value(os.path.abspath(argument.value))
        elif argument.name == "-Xcompiler" and " " not in argument.value:
            for_host = with_absolute_includes(CompilerCommand.parse("g++", ["g++", argument.value]))
            argument = argument.with_value(" ".join(for_host.words))
        arguments.append(argument)
    return command.with_arguments(arguments)


def through_links(command: CompilerCommand, links: dict[str, str]) -> CompilerCommand:
    """Name env folders by links in the work folder, so that commands are the same for every env."""

    def linked(argument: Argument) -> Argument:
        path = argument.value
        for folder, link in links.items():
            if argument.name in ("-I", "-isystem", "-B") and (path + "/").startswith(folder + "/"):
                return argument.with_value(os.path.relpath(link) + path[len(folder) :])
        return argument

    return command.with_arguments(map(linked, command.arguments))


def with_missing_header(command: CompilerCommand, errors: bytes, options: dict[str, str]) -> CompilerCommand:
    """Add the first folder that holds a header which the compiler missed. `options` has each folder's option."""
    for error in errors_in(errors):
        header, _, reason = error.message.partition(": ")
        for folder, option in options.items():
            is_there = reason.startswith("No such file") and os.path.isfile(f"{folder}/{header}")
            if is_there and folder not in command.include_dirs:
                return command.adding(option, folder)
    return command


def without_torch_defines(command: CompilerCommand) -> CompilerCommand:
    """These change between torch releases, and mean nothing to a file that does not include it."""
    return command.without_words(
        *(f"-D{name}" for name in command.values("-D") if name.startswith("PYBIND11_"))
    )


def with_host_compiler(command: CompilerCommand, compiler: str) -> CompilerCommand:
    return command.without("-ccbin").adding_first("-ccbin", compiler)


def for_machine(command: CompilerCommand, machine: str) -> CompilerCommand:
    """Older tiny-cuda-nn passes an x86 flag on every machine."""
    if machine == "x86_64":
        return command
    return command.without_words("-mf16c", "-Xcompiler=-mf16c", "-Xcompiler -mf16c")
