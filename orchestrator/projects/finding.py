"""Looking through a project's folder for its install files and extensions."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.projects import choosing
from orchestrator.projects.listing import Listed, Listing, shown
from orchestrator.projects.pyproject import TomlFile
from orchestrator.projects.reading import is_conda_file, read_install_files

_FOLDERS_OF_FILES = ("requirements", "env", "envs", "environment", "environments", "conda")
_NOT_FOR_USE = re.compile(r"\..*|tests?|examples?|samples?|docs?|benchmarks?|site-packages|node_modules")
_BUILDS_EXTENSION = re.compile(r"\b(CUDAExtension|CppExtension|nvcc|cythonize|ext_modules)\b")


def install_files(folder: Path) -> list[Path]:
    """Return the files that could each be the project's install file."""
    if (folder / "pylock.toml").is_file():
        return [folder / "pylock.toml"]
    found = candidates(folder)
    if not found:
        found = [file for name in _FOLDERS_OF_FILES for file in candidates(folder / name)]
    found = [file for file in found if not choosing.is_for_developers(file.stem)] or found
    pyproject = folder / "pyproject.toml"
    if pyproject.is_file():
        toml = TomlFile(pyproject)
        tools = toml.get(dict, "tool").keys()
        is_managed = tools & {"uv", "pixi", "poetry"} or (folder / "uv.lock").exists()
        # Otherwise it describes the project's own package, which is installed beside any install file.
        if ("project" in toml.values or "poetry" in tools) and (is_managed or not found):
            found.append(pyproject)
    included = set()
    for file in found if len(found) > 1 else []:
        listing = Listing()
        with contextlib.suppress(InputError):  # Reported if that file is chosen.
            read_install_files([file], listing, folder)
        included.update(listing.files[1:])
    return choosing.narrowed(folder, [file for file in found if file not in included] or found)


def candidates(folder: Path) -> list[Path]:
    """Return the folder's requirements files, conda files and pixi.toml."""
    found = []
    for file in sorted(folder.glob("[!.]*")):
        is_requirements = file.suffix == ".txt" and "requirement" in f"{file.name} {folder.name}".lower()
        if not file.is_file():
            continue
        if is_requirements or file.name == "pixi.toml":
            found.append(file)
        elif file.suffix in (".yml", ".yaml"):
            with contextlib.suppress(InputError):  # A project has many other YAML files.
                if is_conda_file(file):
                    found.append(file)
    return found


def pinned_python(folder: Path) -> Listed | None:
    """Return the Python of .python-version, which pyenv and uv read."""
    file = folder / ".python-version"
    version = re.search(r"(?m)^\W?(3\.\d+)", file.read_text(errors="replace")) if file.is_file() else None
    return Listed(f"{shown(file)}:1", "python", f"=={version[1]}.*") if version else None


def imports_torch(folder: Path) -> bool:
    """Return whether the code near the top of the project uses torch. Many install files take it for granted."""
    files = [*folder.glob("*.py"), *folder.glob("[!.]*/*.py"), *folder.glob("src/*/*.py")]
    texts = (file.read_bytes() for file in files if file.is_file())
    return any(re.search(rb"(?m)^\s*(import|from) +torch\b", text) for text in texts)


def builds_extension(setup_py: str) -> bool:
    return bool(_BUILDS_EXTENSION.search(setup_py))


def is_for_use(folder: str) -> bool:
    """Return whether an extension in this relative folder is part of the project, unlike one in its tests."""
    return not any(_NOT_FOR_USE.fullmatch(part) for part in Path(folder).parts)
