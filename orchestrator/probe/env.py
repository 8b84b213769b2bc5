"""The user's env and its torch."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestrator.cache import Cache
from orchestrator.env import HOST, PAYLOAD, Env
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import active_env
from orchestrator.images.envs import refuse_if_it_needs_an_image
from orchestrator.model.facts import EnvFacts, Machine, Torch, TorchGpus
from orchestrator.payload.base.environment import ANSWER_MARK
from orchestrator.payload.records.images import record_file
from orchestrator.planning.compatibility import release
from orchestrator.planning.cpus import ON_SUCH_A_NODE
from orchestrator.text import did_you_mean

_BESIDE_THE_TOOLKIT = ("cudnn", "nccl", "cusparselt")


def find_python(env: str | None, has_image: bool = False) -> Path:
    """`env` is a prefix, a Python or a conda env's name; None is the active one."""
    env = env or active_env()
    if not env:
        raise InputError("no env is active", fix="Activate the env to install into, or name it with --env.")
    path = Path(os.path.abspath(os.path.expanduser(env)))
    if (
        path.name.startswith("python")
        and not path.is_dir()
        and (path.is_file() or _leads_into_image(path, has_image))
    ):
        return path
    named = {} if os.sep in env or os.path.lexists(path / "bin/python") else _conda_envs()
    python = named.get(env, path) / "bin/python"
    if not (python.exists() or _leads_into_image(python, has_image)):
        refuse_if_it_needs_an_image(python.parent.parent)
        fix = (
            did_you_mean(env, named) if named else "Give the folder of a venv or conda env, with bin/python."
        )
        raise InputError(f"there is no env at '{env}'", fix=fix)
    return python


def _leads_into_image(python: Path, has_image: bool) -> bool:
    return python.is_symlink() and (has_image or os.path.exists(record_file(python.parent.parent)))


def _conda_envs() -> dict[str, Path]:
    """Found from conda's own files, since `conda env list` takes seconds."""
    tools = (os.environ.get("CONDA_EXE"), shutil.which("conda"), shutil.which("mamba"))
    bases = [Path(tool).parent.parent for tool in tools if tool]
    roots = [
        *bases,
        Path(os.environ.get("MAMBA_ROOT_PREFIX") or Path.home() / "micromamba"),
        Path.home() / ".conda",
    ]
    folders = [Path(folder) for folder in os.environ.get("CONDA_ENVS_PATH", "").split(":") if folder]
    folders += [root / "envs" for root in roots]
    prefixes = [prefix for folder in folders for prefix in sorted(folder.glob("[!.]*"))]
    listing = Path.home() / ".conda/environments.txt"
    if listing.is_file():
        prefixes += map(Path, filter(None, listing.read_text(errors="replace").splitlines()))
    named = {prefix.name: prefix for prefix in reversed(prefixes) if os.path.exists(prefix / "bin/python")}
    return {**named, "base": bases[0]} if bases else named


def _ask(env: Env, *question: str, variables: Mapping[str, str] | None = None) -> Any:
    answer = env.run_python([PAYLOAD, "describe", *question], variables=variables, timeout=300)
    if not answer.ok or ANSWER_MARK not in answer.stdout:
        raise HpcbuildError(answer.complaint(2))
    return json.loads(answer.stdout.partition(ANSWER_MARK)[2].partition("\n")[0])


def describe(env: Env, variables: Mapping[str, str] | None = None) -> EnvFacts:
    """Return the env as its Python finds it, with these variables or else the user's."""
    facts = _ask(env, variables=variables)
    own = Path(facts["prefix"], "bin", Path(env.python).name)
    return EnvFacts(python=str(own if env.exists(own) else env.python), cpu=os.uname().machine, **facts)


def probe_env(python: Path) -> EnvFacts:
    try:
        env = describe(Env(str(python)))
    except HpcbuildError as error:
        if os.strerror(errno.ENOEXEC) in error.message:
            message = f"{python} is for another CPU architecture than this node's {os.uname().machine}"
            raise InputError(message, fix=ON_SUCH_A_NODE, cause="cpu-mismatch") from None
        raise InputError(
            f"{python} does not run: {error.message}",
            fix="The env needs Python 3.7 or later. If its Python comes from a module, load that first.",
        ) from None
    if release(env.version) < (3, 7):
        raise InputError(f"{python} is Python {env.version}", fix="Use an env with Python 3.7 or later.")
    return env


def probe_torch_gpus(env: EnvFacts, torch: Torch, cache: Cache) -> TorchGpus:
    """Importing torch takes seconds, so the answer is shared by every env with this build."""
    if known := cache.get("torch", torch.identity, max_age=float("inf")):
        return TorchGpus(**known)
    flags = " ".join(_ask(Env.of(env), "torch"))
    listed = re.search(r"supported_arches = \[(.*?)\]", cpp_extension_text(env, torch), re.DOTALL)
    gpus = TorchGpus(
        machine_code=tuple(sorted({int(number) for number in re.findall(r"sm_(\d+)", flags)})),
        ptx=tuple(int(number) for number in re.findall(r"compute_(\d+)", flags)),
        buildable=tuple(int(a + b) for a, b in re.findall(r"(\d+)\.(\d)", listed[1] if listed else "")),
    )
    cache.put("torch", torch.identity, gpus.model_dump())
    return gpus


def cpp_extension_text(env: EnvFacts, torch: Torch) -> str:
    return Env.of(env).read(f"{torch.folder}/utils/cpp_extension.py").decode(errors="replace")


def borrowed_dirs(env: EnvFacts, cuda: str, kind: str) -> tuple[str, ...]:
    """The `include` or `lib` folders of the NVIDIA wheels beside torch, if they are of this CUDA."""
    major = release(cuda)[0]
    if not env.torch or release(env.torch.cuda or "0")[0] != major:
        return ()
    nvidia = Path(env.torch.folder).parent / "nvidia"
    # From CUDA 13 on the toolkit's wheels share one folder. cuDNN and NCCL keep their own, as all did before.
    apart = (folder for folder in Env.of(env).glob(nvidia, "*") if not re.fullmatch(r"cu\d+", folder.name))
    folders = (
        [nvidia / f"cu{major}", *(nvidia / name for name in _BESIDE_THE_TOOLKIT)] if major >= 13 else apart
    )
    present = Env.of(env).glob(nvidia, f"*/{kind}")
    return tuple(str(folder / kind) for folder in folders if folder / kind in present)


def probe_machine(env: Env = HOST) -> Machine:
    glibc = env.call(os.confstr, "CS_GNU_LIBC_VERSION") or "unknown"
    return Machine(cpu=os.uname().machine, glibc=glibc.split()[-1])
