"""Which of the user's variables reach a build. Each one that does can be an input."""

from __future__ import annotations

import fnmatch
import os
import re
import shutil
from typing import Callable, Iterable, Mapping, Sequence

from ..base import slurm

ALL = "*"
COMPILER_FLAGS = (
    *"CFLAGS CXXFLAGS CPPFLAGS LDFLAGS FFLAGS CUDAFLAGS".split(),
    *"NVCC_FLAGS NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS".split(),
)
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
"""These count by what is found in their folders, and so does PYTHONPATH."""

# The job script and the programs on the way set these, or unset them.
_SET_BY_THE_JOB = """
    CC CXX LDSHARED CUDAARCHS CUDACXX CUDAHOSTCXX CUDA_HOME CUDA_PATH CUDAToolkit_ROOT PYTORCH_NVCC MAX_JOBS
    FORCE_CUDA TORCH_NO_COMPILER_WRAPPER TORCH_DONT_CHECK_COMPILER_ABI TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES
    GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE PIP_USER PIP_REQUIRE_VIRTUALENV CCACHE_DISABLE PYTHONUNBUFFERED TMPDIR
    VIRTUAL_ENV CONDA_PREFIX PWD _ HPCBUILD_* _PYPROJECT_HOOKS_* PEP517_*
"""
# They only say where something is kept. Byte code counts as its source, and credentials serve only on the
# network, after which a build is never reused.
_WHEREABOUTS = "PYTHONPYCACHEPREFIX SSH_AUTH_SOCK KRB5CCNAME"
# They differ from one login, terminal or job to the next.
_OF_THE_SESSION = """
    SHELL SHLVL OLDPWD MAIL PS1 PROMPT_COMMAND HIST* BASH_ENV ENV BASH_FUNC_* HOSTNAME ENVIRONMENT TEMP TMP TZ
    LANG LANGUAGE LC_* TERM TERM_* TERMCAP TERMINFO* TMUX TMUX_* STY WINDOW DISPLAY XAUTHORITY COLUMNS LINES
    COLORTERM LS_COLORS NO_COLOR FORCE_COLOR SSH_CLIENT SSH_CONNECTION SSH_TTY SSH_AGENT_PID XDG_* DBUS_* VSCODE_*
    MANPATH MODULEPATH LOADEDMODULES _LMFILES_ LMOD_* __LMOD* _ModuleTable* __MODULES_* SLURMD_*
    VIRTUAL_ENV_PROMPT CONDA_DEFAULT_ENV CONDA_PROMPT_MODIFIER CONDA_SHLVL CONDA_PREFIX_* CONDA_BACKUP_* _CE_*
    CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK
    PYTHONDONTWRITEBYTECODE PYTHONSTARTUP PYTHONIOENCODING
"""
_HOST_COMPILER = re.compile(r"(^|\s+)(-ccbin|--compiler-bindir)[=\s]+\S+")


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Return a test for the names that fit one of the patterns, in which `*` stands for any letters."""
    return re.compile("|".join(["$", *map(fnmatch.translate, patterns)])).match


_is_of_the_session = matcher([*_OF_THE_SESSION.split(), *(f"{start}*" for start in slurm.VARIABLE_PREFIXES)])
_is_uncounted = matcher([*_SET_BY_THE_JOB.split(), *_WHEREABOUTS.split(), *SEARCH_PATHS, "PYTHONPATH"])


def counts(name: str) -> bool:
    """Return whether the user's value of a variable can be an input."""
    return not _is_of_the_session(name) and not _is_uncounted(name)


def other_compiler(variables: Mapping[str, str], compilers: Sequence[str]) -> str | None:
    """Return the compiler for which conda or a module has set flags, if it is none of `compilers`."""
    named = (variables.get("CC") or variables.get("CXX") or "").split()
    if not named:
        return None
    path = shutil.which(named[0], path=variables.get("PATH")) or named[0]
    if os.path.realpath(path) in map(os.path.realpath, compilers):
        return None
    name = os.path.basename(path)
    is_gcc = "gcc" in name or "g++" in name  # The flags of one GCC suit another.
    if "-conda" in name or (variables.get("LOADEDMODULES") and not is_gcc):
        return name
    return None


def withheld(variables: Mapping[str, str], declared: Sequence[str], compilers: Sequence[str]) -> list[str]:
    """Return the variables that do not reach a build. The `declared` ones come from the plan."""
    names = [name for name in variables if _is_of_the_session(name)]
    if other_compiler(variables, compilers):
        names += [name for name in COMPILER_FLAGS if name in variables]
    return [name for name in names if name not in declared]


def without(variables: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Return the other variables, and leave nvcc's host compiler to the launcher."""
    rest = {name: value for name, value in variables.items() if name not in names}
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        flags = _HOST_COMPILER.sub("", rest.pop(name, "")).strip()
        if flags:
            rest[name] = flags
    return rest
