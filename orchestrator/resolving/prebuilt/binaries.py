"""What a shared library needs, read from its ELF headers without loading it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from elftools.elf.hash import ELFHashSection, GNUHashSection
from elftools.elf.sections import SymbolTableSection

from orchestrator.env import Env

_CPUS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_PPC64": "ppc64le"}


@dataclass(frozen=True)
class Linkage:
    path: Path
    cpu: str
    libraries: list[str]
    search_path: list[str]
    versions: list[str]
    """The symbol versions that it needs, like GLIBC_2.32."""
    undefined: list[str]


def is_binary(path: Path) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == b"\x7fELF"


def read_binary(path: Path) -> Linkage:
    """Raises pyelftools' ELFError for a damaged file."""
    libraries, versions, undefined = [], [], []
    search_path: list[str] = []
    with open(path, "rb") as stream:
        elf = ELFFile(stream)
        for section in elf.iter_sections():
            if isinstance(section, DynamicSection):
                for tag in map(vars, section.iter_tags()):
                    libraries += [tag["needed"]] if "needed" in tag else []
                    search_path += filter(None, tag.get("runpath", tag.get("rpath", "")).split(":"))
            elif isinstance(section, GNUVerNeedSection):
                versions += [each.name for _, needs in section.iter_versions() for each in needs]
            elif isinstance(section, SymbolTableSection) and section.name == ".dynsym":
                for symbol in section.iter_symbols():
                    if symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_GLOBAL":
                        undefined.append(symbol.name)
        machine = str(elf["e_machine"])
    return Linkage(path, _CPUS.get(machine, machine), libraries, search_path, versions, undefined)


def not_defined_in(env: Env, libraries: Iterable[Path], symbols: set[str]) -> set[str]:
    """Return those of `symbols` that none of `libraries` defines."""
    for library in libraries:
        with env.open(library) as stream:
            for section in ELFFile(stream).iter_sections() if symbols else ():
                if isinstance(section, (GNUHashSection, ELFHashSection)):
                    found = ((name, section.get_symbol(name)) for name in symbols)
                    symbols = {name for name, each in found if not each or each["st_shndx"] == "SHN_UNDEF"}
    return symbols


def system_libraries(env: Env) -> set[str]:
    """Return the names that the loader finds with no search path."""
    return set(re.findall(r"^\t(\S+)", env.run(["/sbin/ldconfig", "-p"], timeout=60).stdout, re.MULTILINE))
