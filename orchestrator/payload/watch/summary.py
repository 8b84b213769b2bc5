"""From the traces of a build to its inputs. Files are summed up on the node that read them."""

from __future__ import annotations

import glob
import os
import sys
import threading
from dataclasses import replace

from ..records import events, lookups, variables
from ..records.events import Events
from ..records.file_states import ABSENT, CHANGED_MEANWHILE, FOLDER, Disk, FileStates
from ..records.inputs import Observed, Surroundings
from ..records.lookups import Lookup
from ..records.places import innermost_folder, is_below, with_parents
from ..records.settings import Settings
from ..records.summary import Summary
from . import source_use
from .main import read_traces, traces_folder
from .source_use import within
from .trace import with_checksums

_METADATA = (".dist-info", ".egg-info", ".egg-link", ".pth")


def start_hashing_torch(settings: Settings) -> threading.Thread:
    """Have the checksums of torch's libraries remembered while the compilers run. They are a gigabyte."""

    def remember() -> None:
        disk = Disk(settings.prefix, settings.cache_folder, settings.work)
        for library in glob.glob(f"{glob.escape(os.path.realpath(str(settings.torch_folder)))}/lib/*.so"):
            disk.checksum(library)
        disk.remember()

    thread = threading.Thread(target=remember, daemon=True)
    thread.start()
    return thread


def note_part(settings: Settings) -> None:
    """Sum up the part of the build that holds the working directory, as an event."""
    folder = traces_folder(settings.work)
    if not folder.exists():
        return
    trace = read_traces(folder)
    seen = events.read([settings.log])
    states = FileStates()
    states.merge(trace.asked)
    states.merge(_apart_from_imports(trace.asked_by_python, settings, seen.listed_folders))
    states.merge(_of_modules(trace.asked_while_importing, settings, [module.file for module in seen.modules]))

    summary = Summary(folder.name, variables=sorted(trace.variables), escapes=sorted(trace.escapes))
    summary.looked_up = looked_up(states, settings.work)
    summary.takes_path_for_prefixes = f"{settings.work}/search/PATH" in states.listings
    lacked = [path for path, kind in states.kinds.items() if kind == ABSENT]
    summary.looked_up[lookups.TOOLKIT] = [
        *within(f"{settings.work}/cuda/include", lacked),
        *within(f"{settings.work}/cuda/lib64", lacked),
    ]
    summary.reads_git = any("/.git/" in path and is_below(path, [settings.work]) for path in states.files)
    supplied = [f"{settings.work}/staged", *filter(None, [settings.overlay])]
    used = {*trace.asked.files, *(path for path in states.files if is_below(path, supplied))}
    summary.package_files = sorted(path for path in used if is_below(path, settings.import_folders))

    not_inputs = [*settings.own_folders, *supplied]
    on_the_way = with_parents(not_inputs)
    # Installing a package often brings its own ninja, which only runs the commands that are watched here.
    outside = states.only(lambda path: not is_below(path, not_inputs) and not path.endswith("/ninja"))
    outside.kinds = {path: kind for path, kind in outside.kinds.items() if path not in on_the_way}
    disk = Disk(settings.prefix, settings.cache_folder, settings.work)
    summary.states = with_checksums(outside, disk)

    copy = f"{settings.work}/{summary.part}"
    # Python lists folders to import from them. Its other listings are events, where it has audit hooks.
    listed = trace.asked.listings if sys.version_info >= (3, 8) else states.listings
    patterns = [*(f"{path}/*" for path in listed), *seen.listed_patterns]
    summary.extras = source_use.used_extras(settings, copy, states, summary.states, patterns, disk)
    summary.modules_read = [name for name in within(copy, states.files) if name.endswith(".py")]
    disk.remember()
    events.note(settings.log, Events(watched=[summary]))


def _apart_from_imports(states: FileStates, settings: Settings, listed: list[str]) -> FileStates:
    """Leave out Python's search for modules and metadata, which any install changes. Its results are events."""

    def is_input(path: str) -> bool:
        folder = innermost_folder(path, settings.python_path)
        if path in listed:
            return True
        if folder is None:  # A script's own folder is on Python's path.
            return not (path.endswith("/bin") and path in states.listings)
        return path != folder and not path[len(folder) :].split("/")[1].endswith(_METADATA)

    return states.only(is_input)


def _of_modules(states: FileStates, settings: Settings, modules: list[str | None]) -> FileStates:
    """Keep the files of the standard library, and of the `modules` that the build itself imported."""
    standard = os.path.dirname(os.path.realpath(os.__file__))
    packages = set()
    for place in filter(None, modules):
        packages.add(os.path.dirname(place) if place.endswith("/__init__.py") else place)

    def is_input(path: str) -> bool:
        if is_below(path, packages):
            return True
        return path in states.files and innermost_folder(path, settings.python_path) == standard

    return states.only(is_input)


def looked_up(states: FileStates, work: str) -> dict[str, list[str]]:
    """Return the names that were asked of the empty folder in front of each search path."""
    asked = [path for path in states.kinds if path.startswith(f"{work}/search/")]
    found = {}
    for variable in variables.SEARCH_PATHS:
        folder = lookups.empty_folder(work, variable)
        names = [path[len(folder) + 1 :] for path in asked if path.startswith(f"{folder}/")]
        if variable == "PATH":  # cmake looks beside the programs too.
            beside = [path for path in asked if not is_below(path, [folder])]
            names += [f"../{name}" for name in within(os.path.dirname(folder), beside) if name]
        if folder in states.listings:
            names.append("*")
        found[variable] = [name for name in names if name != "ninja"]
    return found


def observed_from(summary: Summary, now: Surroundings) -> Observed:
    """Return the files, variables and lookups of `summary` in a form that fits every env and login."""
    places, disk, salt = now.places(), now.disk(), os.urandom(16).hex()
    searched = [folder for variable in variables.SEARCH_PATHS for folder in now.search_folders(variable)]
    on_the_way = with_parents([*places.folders(), *searched])
    kinds = {}
    for path, kind in summary.states.kinds.items():
        if path not in on_the_way or kind not in (FOLDER, ABSENT):
            kinds[path] = kind
    states = replace(summary.states, kinds=kinds).mapped(places.portable)
    observed = Observed(salt=salt, is_watched=True, escapes=sorted(set(summary.escapes)))
    observed.merge(states)
    for table in summary.states.tables():
        changed = [path for path, state in table.items() if state == CHANGED_MEANWHILE]
        observed.escapes += [f"{path} changed while it was being built" for path in changed[:1]]

    checksums = now.variable_checksums(salt)
    patterns = {"LD_*"}
    for name in sorted(set(summary.variables)):
        if "*" in name:
            patterns.add(name)
        elif now.counts(name):
            observed.variables[name] = checksums.get(name)
    if summary.takes_path_for_prefixes:
        observed.variables["PATH"] = checksums.get("PATH")
    observed.patterns = sorted(patterns)
    observed.matching, observed.matching_digest = now.matching(observed.patterns, salt)

    # What Python finds is recorded as modules, so of its path only the relative folders are kept here.
    for variable, names in {**summary.looked_up, "PYTHONPATH": []}.items():
        if names or variable == "PYTHONPATH":
            lookup = Lookup(sorted(set(names)), value=checksums.get(variable))
            lookup.relative_folders = lookups.relative_folders_in(now.variables, variable)
            found = lookups.find(variable, now.search_folders(variable), lookup.names, disk)
            lookup.found = lookups.checksums(found, lookup.names, disk)
            observed.lookups[variable] = lookup
    disk.remember()
    return observed
