"""Loading a stack without losing the env, whose Python or torch may itself come from a module."""

from __future__ import annotations

import os
from collections.abc import Mapping

from orchestrator.config.site import Site, Stack
from orchestrator.env import Env
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.model.facts import EnvFacts, Torch
from orchestrator.probe.env import describe
from orchestrator.probe.shell import ModuleError, job_environment

Variables = dict[str, str]


class EnvLostError(ModuleError):
    """A stack loads, but the env does not work after it."""


def load_stack(home: Home, site: Site, stack: Stack, env: EnvFacts) -> tuple[Stack, Variables]:
    """Return the stack with any steps that it needs for this user and env, and the variables that it gives."""
    stack, variables = _load(home, site, stack)
    if not stack.modules:
        return stack, variables
    harm, lacks_packages = _effect_on(env, variables)
    if not (harm or lacks_packages):
        return stack, variables
    try:
        if steps := _steps_to_restore(variables):
            longer, restored = _load(home, site, _with_steps(stack, (*stack.modules, *steps)))
            if not _effect_on(env, restored)[0]:
                return longer, restored
    except ModuleError as failure:
        harm = harm and f"{harm}, and your own modules do not load beside it: {failure}"
    if harm:
        raise EnvLostError(harm)
    return stack, variables


def users_own_stack() -> Stack | None:
    """Return a stack of the modules that the user has loaded, with which the env is known to work."""
    steps = _steps_to_restore({})
    try:
        return _with_steps(Stack(name="your-modules"), ("purge", *steps)) if steps else None
    except ModuleError:
        return None


def _load(home: Home, site: Site, stack: Stack) -> tuple[Stack, Variables]:
    try:
        return stack, job_environment(home, site, stack)
    except ModuleError as failure:
        if "conflict" not in str(failure):
            raise
    # Lmod swaps a loaded module for another version. Environment Modules refuses, so unload that first.
    names = [name for step in stack.modules if step.startswith("load ") for name in step.split()[1:]]
    unload = " ".join(["unload", *dict.fromkeys(map(_without_version, reversed(names)))])
    stack = _with_steps(stack, (unload, *stack.modules))
    return stack, job_environment(home, site, stack)


def _with_steps(stack: Stack, steps: tuple[str, ...]) -> Stack:
    try:
        return Stack(**{**stack.model_dump(), "modules": steps})
    except ValueError:
        raise ModuleError("a module's name or folder holds a character that a job cannot use") from None


def _without_version(module: str) -> str:
    first, *rest = module.split("/")
    words = [first]
    for word in rest:
        if word[:1].isdigit() or word.startswith("."):
            break
        words.append(word)
    return "/".join(words)


def _listed(variables: Mapping[str, str], name: str) -> list[str]:
    return [item for item in variables.get(name, "").split(":") if item]


def _steps_to_restore(variables: Variables) -> tuple[str, ...]:
    """Return the steps that load the user's modules, apart from those of which `variables` have a version."""
    present = set(map(_without_version, _listed(variables, "LOADEDMODULES")))
    names = [name for name in _listed(os.environ, "LOADEDMODULES") if _without_version(name) not in present]
    files = _listed(os.environ, "_LMFILES_")
    folders = [
        folder
        for folder in _listed(os.environ, "MODULEPATH")
        if folder not in _listed(variables, "MODULEPATH")
        and any(file.startswith(os.path.join(folder, name)) for name in names for file in files)
    ]
    steps = [f"use --append {folder}" for folder in folders]
    return (*steps, f"load {' '.join(names)}") if names else ()


def _effect_on(env: EnvFacts, variables: Variables) -> tuple[str | None, bool]:
    """Return what breaks the env under `variables`, and whether it has lost any package."""
    try:
        there = describe(Env.of(env), variables)
    except HpcbuildError as failure:
        return f"the env's Python does not run: {failure.message}", True
    if env.torch:
        if not there.torch or there.torch.identity != env.torch.identity:
            return f"the env has {f'torch {there.torch.version}' if there.torch else 'no torch'}", True
        if variables.get("LD_LIBRARY_PATH") != os.environ.get("LD_LIBRARY_PATH"):
            missing_before = _missing_libraries(Env.of(env), env.torch, os.environ)
            lost = _missing_libraries(Env.of(env), env.torch, variables) - missing_before
            if lost:
                return f"torch does not load: {min(lost)}", True
    return None, not set(env.packages) <= set(there.packages)


def _missing_libraries(env: Env, torch: Torch, variables: Mapping[str, str]) -> set[str]:
    """Return what the loader would miss. Asking it takes a fraction of the time of an import."""
    modules = env.glob(torch.folder, "_C.*so")
    answer = env.run(["ldd", *modules], variables={**variables, "LC_ALL": "C"}, timeout=120)
    return {line.strip() for line in (answer.stdout + answer.stderr).splitlines() if "not found" in line}
