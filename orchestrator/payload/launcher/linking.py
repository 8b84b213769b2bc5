"""Making a binary find its libraries with no variable set."""

from __future__ import annotations

import os
import re

from ..records.lookups import folders_in
from ..records.places import is_below
from ..records.settings import Settings
from .command import CompilerCommand

_LOADER_FOLDERS = ("/usr/lib", "/usr/lib64", "/lib", "/lib64")


def for_compiler(command: CompilerCommand) -> CompilerCommand:
    """Return the command without the option that keeps conda's GCC from finding its own C library.

    conda's old Pythons add it to every link, since they expect the system's GCC.
    """
    if "-conda" not in os.path.basename(command.program):
        return command
    return command.without_words("-Wl,--sysroot=/")


def naming_the_launcher(settings: Settings, steps: bytes) -> bytes:
    """Return the steps that `nvcc -v` printed, with the launcher in the place of the host compiler.

    cmake reads from them which program links CUDA code, and would else link past the launcher.
    """
    folder, name = os.path.split(settings.cxx)
    real, launcher = f'#$ "{folder}"/{name} ', f'#$ "{settings.work}/bin"/g++ '
    return steps.replace(os.fsencode(real), os.fsencode(launcher))


def _linked_libraries(command: CompilerCommand) -> list[str]:
    """Return the real path of each `-l` library that is not in the linker's own folders."""
    folders = [*command.listed("-L"), *folders_in(os.environ, "LIBRARY_PATH")]
    found = []
    for library in command.listed("-l"):
        names = [library[1:]] if library.startswith(":") else [f"lib{library}.so", f"lib{library}.a"]
        places = (os.path.join(folder, name) for folder in folders for name in names)
        place = next(filter(os.path.isfile, places), None)
        if place:
            found.append(os.path.realpath(place))
    return found


def library_folders(settings: Settings, command: CompilerCommand) -> list[str]:
    """Return the folders of the linked shared libraries that the loader would not search by itself."""
    given = [os.path.realpath(path) for path in command.linker_inputs]
    staged = os.path.join(settings.work, "staged")
    folders = []
    for library in [*_linked_libraries(command), *given]:
        folder = os.path.dirname(library)
        is_driver = os.path.basename(folder) == "stubs" or "/libcuda.so" in library
        is_temporary = is_below(folder, [os.path.dirname(settings.work)]) and not is_below(folder, [staged])
        if ".so" in os.path.basename(library) and not (is_driver or is_temporary):
            folders.append(folder)
    return [folder for folder in dict.fromkeys(folders) if not is_below(folder, _LOADER_FOLDERS)]


def search_path(settings: Settings, folders: list[str], output: str) -> list[str]:
    """Return the run-time search path for a binary that setuptools or another tool writes to `output`.

    A folder within site-packages is first named relative to the binary, so that each env uses its own.
    """
    # setuptools links into a folder that mirrors site-packages.
    mirrored = re.search(r"(?:^|/)build/lib[^/]*/(.*)", output)
    relative, absolute = [], []
    for folder in folders:
        site = next((site for site in settings.import_folders if is_below(folder, [site])), None)
        if site and mirrored:
            relative.append("$ORIGIN/" + "../" * mirrored[1].count("/") + os.path.relpath(folder, site))
        is_torch = settings.torch_folder and is_below(folder, [os.path.realpath(settings.torch_folder)])
        # Another env's torch must never be loaded, and the staging folder does not last.
        if not is_torch and not is_below(folder, [settings.work]):
            absolute.append(folder)
    return [*relative, *absolute]


def search_path_arguments(path: list[str], is_nvcc: bool) -> list[str]:
    if is_nvcc:
        # nvcc hands these to a shell, and splits them at commas.
        path = [folder for folder in path if re.fullmatch(r"[\w/.+-]+", folder)]
    return [word for folder in path for word in ("-Xlinker", f"-rpath={folder}")]
