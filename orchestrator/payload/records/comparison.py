"""Holding what a build read against what it would find now."""

from __future__ import annotations

import os
from dataclasses import replace

from . import lookups, variables
from .devices import not_covered
from .file_states import CPU_FILE, Disk, FileStates
from .inputs import Observed, Surroundings
from .places import IMPORT, Places, is_below, with_parents


def differences(observed: Observed, now: Surroundings) -> list[str]:
    """Return why the build does not serve now, in sentences. With none, it does."""
    if not observed.is_watched:
        return ["an earlier hpcbuild built it, and saw only part of what it read"]
    if observed.escapes:
        return [f"not all that its build read is known, since {escape}" for escape in observed.escapes]
    if observed.only_for_env not in (None, now.prefix):
        return [f"it holds a path into the env {observed.only_for_env}"]
    changed = [f"the variable {name}" for name in _changed_variables(observed, now)]
    changed += _changed_packages(observed, now)
    changed += [f"the source's {name}" for name in observed.extras.changed(now.extras, now.disk())]
    if observed.history not in (None, now.history):
        changed.append("the git history or its tags")
    changed += [f"the GPU ({device.name})" for device in not_covered(observed.devices, now.devices)]
    if observed.native_cpu and observed.native_cpu != now.native_cpu():
        changed.append("the CPU that -march=native stands for")
    if not changed:  # Files take the longest to ask for.
        changed = _changed_files(observed, now)
    return [f"{what} changed" for what in changed]


def apart_from_the_shell(observed: Observed, now: Surroundings) -> tuple[Observed, list[str]]:
    """Return the inputs that do not depend on who asks, and the variables that this shell has otherwise.

    The first tell whether an installed build is known to be out of date, so what was not seen is left out.
    """
    lacking = _changed_variables(replace(observed, patterns=[], matching={}, matching_digest=""), now)
    fits = variables.matcher(set(observed.patterns) - {variables.ALL})
    matching, _ = now.matching(observed.patterns, observed.salt)
    lacking += [name for name, then in observed.matching.items() if fits(name) and matching.get(name) != then]

    checksums, disk = now.variable_checksums(observed.salt), now.disk()
    lasting = {}
    for variable, lookup in observed.lookups.items():
        if checksums.get(variable) == lookup.value:
            relative_folders = lookups.relative_folders_in(now.variables, variable)
            lasting[variable] = replace(lookup, relative_folders=relative_folders)
        elif variable != "PATH" and _found_otherwise(variable, observed, now, disk):
            lacking.append(variable)
    rest = replace(
        observed,
        is_watched=True,
        escapes=[],
        files={path: checksum for path, checksum in observed.files.items() if path != CPU_FILE},
        variables={},
        patterns=[],
        matching={},
        matching_digest="",
        native_cpu=None,
        lookups=lasting,
    )
    return rest, [name for name in dict.fromkeys(lacking) if name != "PATH"]


def _changed_variables(observed: Observed, now: Surroundings) -> list[str]:
    checksums = now.variable_checksums(observed.salt)
    changed = {name for name, then in observed.variables.items() if checksums.get(name) != then}
    for variable, lookup in observed.lookups.items():
        if lookup.relative_folders != lookups.relative_folders_in(now.variables, variable):
            changed.add(variable)
    if observed.matching_digest:
        matching, digest = now.matching(observed.patterns, observed.salt)
        if digest != observed.matching_digest:
            unlike = set(matching.items()) ^ set(observed.matching.items())
            changed.update({name for name, _ in unlike} or {"(its name is not known)"})
    return sorted(changed)


def _changed_packages(observed: Observed, now: Surroundings) -> list[str]:
    changed = []
    if observed.torch not in (None, now.torch):
        changed.append("torch")
    names = {name for name in observed.packages if not _same_package(name, observed, now)}
    if observed.plugins is not None:
        names.update(name for name, _ in set(observed.plugins.items()) ^ set(now.plugins().items()))
    changed += [f"the package {name}" for name in sorted(names)]
    changed += [f"the module {name}" for name, then in observed.modules.items() if now.module(name) != then]
    return changed


def _same_package(name: str, observed: Observed, now: Surroundings) -> bool:
    present = now.package(name)
    if (
        name in observed.supplied
        and name not in now.incoming
        and (present is None or name in now.overlay_names)
    ):
        return True  # It would come from the overlay again.
    return present == observed.packages[name]


def _changed_files(observed: Observed, now: Surroundings) -> list[str]:
    places, disk = now.places(), now.disk()
    changed = []
    if observed.compilers and now.compilers and observed.compilers != compilers_of(now, places):
        changed.append("the place of the compilers")
    for variable in observed.lookups:
        noun = lookups.noun(variable)
        changed += [f"the {noun} {name}" for name in _found_otherwise(variable, observed, now, disk)]
    for path in disk.changed(_not_incoming(observed, now), places):
        if not _is_of_this_node_only(path, observed, now):
            changed.append(path.replace(f"{IMPORT}/", "") if path.startswith(IMPORT) else places.local(path))
    disk.remember()
    return list(dict.fromkeys(changed))


def compilers_of(now: Surroundings, places: Places) -> list[str]:
    return [places.portable(os.path.realpath(compiler)) for compiler in now.compilers]


def _not_incoming(observed: Observed, now: Surroundings) -> FileStates:
    """Leave out the files of the packages that the run brings. Those have been compared as wheels."""
    if not now.incoming:
        return observed
    tops = {path.split("/")[1] for path in observed.paths() if path.startswith(f"{IMPORT}/")}
    brought = [
        f"{IMPORT}/{top}" for top in tops if now.incoming_with(top.partition(".")[0]) in observed.packages
    ]
    return observed.only(lambda path: not is_below(path, brought))


def _found_otherwise(variable: str, observed: Observed, now: Surroundings, disk: Disk) -> list[str]:
    lookup = observed.lookups[variable]
    places = lookups.find(variable, now.search_folders(variable), lookup.names, disk)
    found = lookups.checksums(places, lookup.names, disk)
    changed = sorted({name for name, _ in set(found.items()) ^ set(lookup.found.items())})
    if not changed or not _is_other_node(observed, now):
        return changed
    if now.variable_checksums(observed.salt).get(variable) != lookup.value:
        return changed
    unexplained = []
    for name in changed:
        if not all(_is_of_this_node_only(path, observed, now) for path in places.get(name, [])):
            unexplained.append(name)
    return unexplained


def _is_other_node(observed: Observed, now: Surroundings) -> bool:
    """Return whether this is a login node, and the build ran and would run again elsewhere."""
    return bool(observed.compilers) and now.compiler is None and observed.host != os.uname().nodename


def _is_of_this_node_only(path: str, observed: Observed, now: Surroundings) -> bool:
    """Return whether `path` is part of this login node's own system, and was the same when the job ran.

    A difference there is one between two kinds of node. Only a change since then may hint at one in both.
    """
    if not path.startswith("/") or not _is_other_node(observed, now):
        return False
    system_disk = os.stat("/usr").st_dev
    for step in with_parents([path, os.path.realpath(path)]):
        if os.path.lexists(step):
            status = os.lstat(step)
            if status.st_dev != system_disk or status.st_ctime >= observed.time:
                return False
    return True
