"""Mending a compile command from outside, so that neither the sources nor torch need editing."""

from __future__ import annotations

import os
import re
from typing import Iterator

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|cu)")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.MULTILINE)
_TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11|caffe2|THC?)/")
_STANDARD = re.compile(r"(--?std=(?:c|gnu)\+\+)(\d\d)")
# Torch before 2.11 passes the long spellings, which ccache does not know.
_SHORT = {"--generate-dependencies-with-compile": "-MD", "--dependency-output": "-MF", "-MMD": "-MD"}
_STOPS_EARLY = {"-c", "-dc", "-E", "-S", "-M", "-MM"} | {
    dashes + kind for dashes in ("-", "--") for kind in ("ptx", "cubin", "fatbin", "compile")
}
LINKER_INPUT = re.compile(r"[^-].*\.(o|a|so[.\d]*)")
_CCBIN = ("-ccbin", "--compiler-bindir")
_PASSED_ON = ("-Xcompiler", "--compiler-options")
_INCLUDE_OPTIONS = (
    *("-I", "-isystem", "-iquote", "-idirafter", "-include"),
    *("--include-path", "--system-include", "--pre-include"),
)
_SHORT_INCLUDE = {"--include-path": "-I", "--system-include": "-isystem", "--pre-include": "-include"}
_JOINED_INCLUDE = re.compile(rf"((?:-Xcompiler[= ])?(?:{'|'.join(_INCLUDE_OPTIONS)})[= ]?)(.+)")


def sources(arguments: list[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments)
    return [word for before, word in pairs if _SOURCE.fullmatch(word) and before not in ("-o", "-include")]


def compiled_source(arguments: list[str]) -> str | None:
    """Return the source file, if the command compiles exactly one to an object."""
    found = sources(arguments)
    return found[0] if len(found) == 1 and {"-c", "-dc"} & set(arguments) else None


def is_link(arguments: list[str]) -> bool:
    return "-o" in arguments and _STOPS_EARLY.isdisjoint(arguments)


def values_of(arguments: list[str], *options: str) -> list[str]:
    """Return the values of `options` in order, whether written `-I x`, `-Ix` or `-I=x`."""
    values = []
    for before, word in zip(["", *arguments], arguments):
        if before in options:
            values.append(word)
            continue
        option = next((option for option in options if word.startswith(option) and word != option), None)
        if option:
            values.append(word[len(option) :].lstrip("="))
    return values


def option_names(arguments: list[str]) -> set[str]:
    """Return each option without its dashes and its value."""
    return {word.lstrip("-").partition("=")[0] for word in arguments if word.startswith("-")}


def output(arguments: list[str]) -> str | None:
    return next((word for before, word in zip(arguments, arguments[1:]) if before == "-o"), None)


def include_dirs(arguments: list[str]) -> list[str]:
    return values_of(arguments, "-I", "-isystem", "-iquote", "-idirafter", "--include-path")


def is_relocatable(arguments: list[str]) -> bool:
    return not option_names(arguments).isdisjoint({"dc", "device-c", "rdc", "relocatable-device-code"})


def is_native(arguments: list[str]) -> bool:
    return any(re.search(r"-m(arch|cpu|tune)=native", word) for word in arguments)


def without_dependency_options(arguments: list[str]) -> list[str]:
    with_value = ("-MF", "-MT", "-MQ", "--dependency-output", "--dependency-target-name")
    dropped = {*with_value, *_SHORT, "-MD", "-MP", "--generate-dependency-targets"}
    pairs = zip(["", *arguments], arguments)
    return [word for before, word in pairs if before not in with_value and word not in dropped]


def only_listing_dependencies(arguments: list[str], source: str, listing: str) -> list[str]:
    """Return the arguments that write the headers of `source` to `listing`, and compile nothing."""
    dropped = {"-o", *_STOPS_EARLY, *sources(arguments), "-shared", "--shared"}
    arguments = without_dependency_options(arguments)
    kept = [
        word
        for before, word in zip(["", *arguments], arguments)
        if before != "-o" and word not in dropped and not LINKER_INPUT.fullmatch(word)
    ]
    if "-dc" in arguments:
        kept.append("-rdc=true")
    return [*kept, "-M", source, "-o", listing]


def included_files(source: str, folders: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Follow #include lines through `folders`, ignoring conditions. Yield each file with the names it includes."""
    waiting, seen = [os.path.normpath(source)], set()
    while waiting:
        path = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        try:
            with open(path, "rb") as stream:
                names = [os.fsdecode(name) for name in _INCLUDE.findall(stream.read())]
        except OSError:
            continue
        yield path, names
        for name in names:
            places = (os.path.join(folder, name) for folder in [os.path.dirname(path), *folders])
            found = next(filter(os.path.isfile, places), None)
            if found:
                waiting.append(os.path.normpath(found))


def includes_torch(source: str, folders: list[str]) -> bool:
    return any(_TORCH_HEADER.match(name) for _, names in included_files(source, folders) for name in names)


def with_absolute_includes(arguments: list[str]) -> list[str]:
    """Name include folders and files in full, so that a command can run in another folder."""
    changed = []
    for before, word in zip(["", *arguments], arguments):
        joined = _JOINED_INCLUDE.fullmatch(word)
        if before in _INCLUDE_OPTIONS and os.path.exists(word):
            changed.append(os.path.abspath(word))
        elif joined and os.path.exists(joined[2]):
            changed.append(joined[1] + os.path.abspath(joined[2]))
        else:
            changed.append(word)
    return changed


def with_plain_includes(arguments: list[str]) -> list[str]:
    """Spell nvcc's `-isystem=x` and the like as `-isystem x`.

    In the other spellings ccache does not see a path, and would take each job's work folder for a new command.
    """
    changed = []
    for before, word in zip(["", *arguments], arguments):
        option, _, path = word.partition("=")
        option = _SHORT_INCLUDE.get(option, option)
        if option in _SHORT_INCLUDE.values() and before not in _PASSED_ON:
            changed += [option, path] if path else [option]
        else:
            changed.append(word)
    return changed


def parallel_passes(arguments: list[str], planned: int = 0) -> int:
    """How many architectures nvcc could compile at once; 1 if the package has set that itself."""
    if any(re.fullmatch(r"(--threads|-t)(=?\d+)?", word) for word in arguments):
        return 1
    return max(1, planned or len(set(re.findall(r"arch=(compute_\w+)", " ".join(arguments)))))


def with_standard_at_least(arguments: list[str], standard: int) -> list[str]:
    def raised(word: str) -> str:
        match = _STANDARD.fullmatch(word)
        return f"{match[1]}{standard}" if match and (int(match[2]) < standard or match[2] == "98") else word

    return [raised(word) for word in arguments]


def without_torch_defines(arguments: list[str]) -> list[str]:
    """These change between torch releases, and mean nothing to a file that does not include it."""
    return [word for word in arguments if not word.startswith("-DPYBIND11_")]


def with_host_compiler(arguments: list[str], compiler: str) -> list[str]:
    kept = [
        word
        for before, word in zip(["", *arguments], arguments)
        if before not in _CCBIN and word.partition("=")[0] not in _CCBIN
    ]
    return ["-ccbin", compiler, *kept]


def for_machine(arguments: list[str], machine: str) -> list[str]:
    """Older tiny-cuda-nn passes an x86 flag on every machine."""
    x86_only = ("-mf16c", "-Xcompiler=-mf16c")
    return arguments if machine == "x86_64" else [word for word in arguments if word not in x86_only]


def listing_dependencies(arguments: list[str], fallback: str) -> list[str]:
    """Have the compiler list the file's headers, for ccache and for the record of the build's inputs."""
    arguments = [_SHORT.get(word, word) for word in arguments]
    if "-MD" not in arguments:
        return [*arguments, "-MD", "-MF", fallback]
    if values_of(arguments, "-MF"):
        return arguments
    return [*arguments, "-MF", os.path.splitext(output(arguments) or fallback)[0] + ".d"]


def through_links(arguments: list[str], links: dict[str, str]) -> list[str]:
    """Name env folders by links in the work folder, so that commands are the same for every env."""

    def linked(word: str) -> str:
        flag = next((flag for flag in ("-I", "-isystem=", "-isystem", "-B") if word.startswith(flag)), "")
        path = word[len(flag) :]
        for folder, link in links.items():
            if path == folder or path.startswith(folder + "/"):
                return flag + os.path.relpath(link) + path[len(folder) :]
        return word

    return [
        linked(word) if word.startswith("-") or before in ("-I", "-isystem", "-B") else word
        for before, word in zip(["", *arguments], arguments)
    ]
