"""Reading the machine code in a cubin."""

from pathlib import Path

from elftools.elf.elffile import ELFFile


def machine_code(cubin: Path) -> list[tuple[str, bytes]]:
    """Return the name and the bytes of each kernel's section."""
    with open(cubin, "rb") as stream:
        sections = ELFFile(stream).iter_sections()
        return [(each.name, each.data()) for each in sections if each.name.startswith(".text.")]
