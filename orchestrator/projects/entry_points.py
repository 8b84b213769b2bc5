"""The scripts by which a project is started."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from string import Template

from orchestrator.errors import InputError
from orchestrator.payload.records.starts import EntryPoint
from orchestrator.projects import console_scripts, finding, imports, texts
from orchestrator.projects.commands import Clone, Command, commands_in
from orchestrator.projects.listing import is_package
from orchestrator.text import did_you_mean

_NOT_STARTED = re.compile(r"setup([_-].*)?|.*[_-]setup|conftest|noxfile|versioneer|hubconf|__init__")
_MAIN_NAMES = ("train", "main", "run", "demo", "inference", "infer", "generate", "app")
_LAUNCHERS = ("torch.distributed", "accelerate", "deepspeed", "torchrun", "horovodrun", "streamlit", "gradio")
_RUNNERS = ("python", "bash", "sh", "sbatch", "srun", "mpirun", "mpiexec", "xvfb-run", *_LAUNCHERS)
_MOST_SHELL_SCRIPTS = 200
_MAIN_GUARD = re.compile(rb"(?m)^if\W+__name__\s*==")


def find(project: Path, named: Sequence[str] = ()) -> list[EntryPoint]:
    """Return the scripts that `--entry` names, or that the README runs, or else those at the top and the package."""
    if named:
        return _each_once([replace(_named(project, name), is_main=True) for name in named])
    run, mentioned = _of_texts(project)
    entries = _each_once([*run, *mentioned]) or _by_place(project)
    main = _by_name(entries) or _by_use(run or mentioned[:1], entries)
    return [replace(entry, is_main=entry is main) for entry in entries]


def reached(project: Path, named: Sequence[str] = ()) -> imports.Reached:
    """Return what the project's entry points import."""
    entries = find(project, named)
    added = [project / folder for entry in entries for folder in (entry.folder, *entry.python_path)]
    return imports.follow(project, [project / entry.script for entry in entries], added)


def _each_once(entries: list[EntryPoint]) -> list[EntryPoint]:
    by_script: dict[str, EntryPoint] = {}
    for entry in entries:
        by_script.setdefault(entry.script, entry)
    return list(by_script.values())


def _by_name(entries: list[EntryPoint]) -> EntryPoint | None:
    """Return the script without which the project is of no use, if its name tells."""
    for name in _MAIN_NAMES:
        named = [entry for entry in entries if re.match(rf"{name}(?![a-z])", Path(entry.script).stem.lower())]
        if named:
            return min(named, key=lambda entry: (entry.script.count("/"), Path(entry.script).stem != name))
    return None


def _by_use(run: list[EntryPoint], entries: list[EntryPoint]) -> EntryPoint | None:
    """Return the script that the texts run most often. If they repeat none, it is their first at the top."""
    counts = Counter(entry.script for entry in run)
    scripts = [script for script, count in counts.most_common() if count > 1 or "/" not in script]
    return next((entry for entry in entries if entry.script in scripts[:1]), None)


def _of_texts(project: Path) -> tuple[list[EntryPoint], list[EntryPoint]]:
    """Return each run of a script, and each time that a sentence only names one."""
    run: list[EntryPoint] = []
    mentioned: list[EntryPoint] = []
    read: set[Path] = set()
    guides = [file for file in texts.texts(project) if file.suffix != ".sh" and not texts.is_dockerfile(file)]
    for file in guides:
        for entry, is_mention in _run_by(file, project, project, read):
            (mentioned if is_mention else run).append(entry)
    return [*run, *_of_console_scripts(project, guides)], mentioned


def _of_console_scripts(project: Path, guides: list[Path]) -> Iterator[EntryPoint]:
    """Yield what lies behind each of the project's own commands that the texts run."""
    waiting = console_scripts.declared(project)
    for file in guides if waiting else ():
        for command in commands_in(file, project, project):
            script = waiting.pop(command.words[0], None)
            entry = _module(project, script.module, command.place) if script else None
            if script is None or entry is None:
                continue
            launched = console_scripts.launched_by(project / entry.script, script.function, project)
            yield from [EntryPoint(each, command.place) for each in launched[:1]] or [entry]


def _run_by(file: Path, project: Path, folder: Path, read: set[Path]) -> Iterator[tuple[EntryPoint, bool]]:
    """Yield the scripts that a text runs, also through shell scripts, and whether it only names them."""
    read.add(file)
    exported = ""
    for command in map(_with_script_names, commands_in(file, project, folder)):
        program = command.words[0]
        if program == "export":
            settings = dict(word.partition("=")[::2] for word in command.words)
            exported = settings.get("PYTHONPATH", exported)
        is_runner = program in _RUNNERS or program.startswith("$") or program.endswith((".py", ".sh"))
        if not is_runner or command.is_for_other_platform:
            continue
        start = command.folder if isinstance(command.folder, Path) else project
        if entry := _run_by_command(command, start):
            folders = _folders(command, command.variables.get("PYTHONPATH", exported))
            yield replace(entry, python_path=folders), command.is_inline and len(command.words) == 1
        elif _runs_unknown_script(command) and not isinstance(command.folder, Clone):
            yield from ((likely, True) for likely in _likely_scripts(command))
        for word in command.words:
            script, script_start = _locate(command, word, start) if word.endswith(".sh") else (None, start)
            if script and script not in read and len(read) < _MOST_SHELL_SCRIPTS:
                yield from _run_by(script, project, script_start, read)


def _with_script_names(command: Command) -> Command:
    """Fill in the variables that give a script's name. Its folder may be a copy, so `_locate` looks for that."""
    words = []
    for word in command.words:
        folder, slash, name = word.rpartition("/")
        name = Template(name).safe_substitute(command.assigned)
        words.append(folder + slash + name if name.endswith(".py") else word)
    return replace(command, words=tuple(words))


def _runs_unknown_script(command: Command) -> bool:
    """Return whether Python is given a script whose name only the shell could work out."""
    is_python = "python" in command.words[0].lower() or command.words[0] in _LAUNCHERS
    if not is_python or "-c" in command.words or "-m" in command.words:
        return False
    return any("$" in word.rpartition("/")[2] for word in command.words[1:] if not word.startswith("-"))


def _likely_scripts(command: Command) -> list[EntryPoint]:
    """Return the scripts with a main script's name that lie beside the command's file, or at the top."""
    files = sorted({*command.file.parent.glob("*.py"), *command.project.glob("*.py")})
    entries = [EntryPoint(os.path.relpath(file, command.project), command.place) for file in files]
    return [entry for entry in entries if _by_name([entry])]


def _run_by_command(command: Command, start: Path) -> EntryPoint | None:
    project = command.project
    for before, word in zip(("", *command.words), command.words):
        if before in ("-m", "--module") and not word.endswith(".py"):
            entry = _module(project, word, command.place, os.path.relpath(start, project))
            if entry or not word.startswith(_LAUNCHERS):
                return entry
        elif word.endswith(".py") and not word.startswith("-"):
            script, start = _locate(command, word, start)
            if script is None or _NOT_STARTED.fullmatch(script.stem):
                return None
            return EntryPoint(
                os.path.relpath(script, project), command.place, "", os.path.relpath(start, project)
            )
    return None


def _locate(command: Command, word: str, start: Path) -> tuple[Path | None, Path]:
    """Return the file that a word names, and the folder from which the command is meant to be run."""
    project = command.project
    if "$" in word:  # As in $(dirname "$0")/train.py.
        word = re.split(r"\$[^/]*/", word)[-1]
        beside = command.path(os.path.relpath(command.file.parent / word, start))
        if beside and beside.is_file():
            return beside, start
    file = command.path(word)
    if file and file.is_file():
        return file, start if os.path.isfile(start / word) else project
    if isinstance(command.folder, Clone) or os.path.isabs(word) or ".." in word:
        return None, start
    # The text may have said in prose to change the folder.
    folders = [folder for folder in project.glob("[!.]*") if os.path.isfile(folder / word)]
    if len(folders) == 1:
        return folders[0] / word, folders[0]
    return None, start


def _folders(command: Command, python_path: str) -> list[str]:
    folders = []
    for part in re.sub(r"\$\{?PWD\}?|\$\(pwd\)", ".", python_path).split(":"):
        if part and (folder := command.path(part)):
            folders.append(os.path.relpath(folder, command.project))
    return folders


def _named(project: Path, name: str) -> EntryPoint:
    for path in (project / name, Path(name)):
        if os.path.isfile(path) and Path(os.path.abspath(path)).is_relative_to(project):
            return EntryPoint(os.path.relpath(path, project), "--entry")
    if entry := _module(project, name.rstrip("/").replace("/", "."), "--entry"):
        return entry
    scripts = [file.name for file in project.glob("*.py")]
    advice = "Give a script's path from the project's folder, or a module's name."
    raise InputError(f"--entry: the project has no {name}", fix=did_you_mean(name, scripts, advice))


def _module(project: Path, module: str, place: str, folder: str = ".") -> EntryPoint | None:
    """Return what `python -m module` runs, or else the package of that name."""
    if not all(part.replace("-", "_").isidentifier() for part in module.split(".")):
        return None
    for root in (folder, "src"):
        stem = os.path.normpath(os.path.join(root, *module.split(".")))
        for script in (f"{stem}/__main__.py", f"{stem}.py", f"{stem}/__init__.py"):
            if os.path.isfile(project / script):
                return EntryPoint(script, place, module, folder)
    return None


def _by_place(project: Path) -> list[EntryPoint]:
    """Return the entry points of a project whose texts run nothing."""
    if is_package(project):
        return [*_top_level(project), *_packages(project)]
    return _top_level(project) or _in_folders(project) or _packages(project)


def _top_level(project: Path) -> list[EntryPoint]:
    files = []
    for file in sorted(project.glob("[!.]*.py")):
        if file.is_file() and not _NOT_STARTED.fullmatch(file.stem):
            files.append(file)
    imported = set()
    for file in files:
        imported.update(imports.first_names(file) - {file.stem})
    entries = []
    for file in files:
        if file.stem not in imported or _has_main_guard(file):
            entries.append(EntryPoint(file.name))
    return entries


def _in_folders(project: Path) -> list[EntryPoint]:
    """Return the scripts one folder down. Within a package, a main guard mostly holds a module's own test."""
    entries = []
    for file in sorted(project.glob("[!.]*/[!.]*.py")):
        if _NOT_STARTED.fullmatch(file.stem) or not finding.is_for_use(file.parent.name):
            continue
        entry = EntryPoint(os.path.relpath(file, project))
        is_in_package = file.with_name("__init__.py").exists()
        if file.is_file() and _has_main_guard(file) and (_by_name([entry]) or not is_in_package):
            entries.append(entry)
    return entries


def _packages(project: Path) -> list[EntryPoint]:
    entries = []
    for file in sorted([*project.glob("*/__init__.py"), *project.glob("src/*/__init__.py")]):
        name = file.parent.name
        if name.isidentifier() and finding.is_for_use(name) and name not in ("src", "scripts", "tools"):
            entries.append(EntryPoint(os.path.relpath(file, project), module=name))
    return entries


def _has_main_guard(file: Path) -> bool:
    return bool(_MAIN_GUARD.search(imports.read_source(file)))
