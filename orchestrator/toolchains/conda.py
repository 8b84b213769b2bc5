"""Making a prefix from a conda channel, with the user's conda if there is one."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator import process
from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError
from orchestrator.home import Home
from orchestrator.sources import network as net
from orchestrator.toolchains.pip import OWN_PIP, run_pip
from orchestrator.toolchains.provision import provide, tool_folder

_NETWORK_FAULT = re.compile(
    "resolve host|[Cc]onnect|timed out|HTTP (0|40[37]|5)|dns error|not loaded|certificate"
)
_WITH_RATTLER = """
import asyncio, os, sys
library, prefix, cache, channels, *specs = sys.argv[1:]
sys.path.insert(0, library)
import rattler

async def create():
    gateway = rattler.Gateway(cache_dir=os.path.join(cache, "index"))
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(channels.splitlines(), specs, gateway=gateway, virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix, cache_dir=cache, show_progress=False)

asyncio.run(create())
os._exit(0)  # Its threads can crash an orderly exit.
"""


def create_prefix(
    home: Home,
    network: Network,
    prefix: Path,
    specs: Sequence[str],
    *channels: str,
    fix: str = "Add a stack that suits this torch to the site file.",
) -> None:
    """Install `specs` into a new prefix, from `channels` alone. `fix` is the advice if they cannot be solved."""
    channels = channels or ("conda-forge",)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Beside the prefix, so that packages are linked into it, and gone afterwards.
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix=".packages-") as packages:
        variables = {**net.environment(network), "CONDA_PKGS_DIRS": packages, "MAMBA_ROOT_PREFIX": packages}
        variables.update(CONDA_REGISTER_ENVS="false", MAMBA_REGISTER_ENVS="false")
        if tool := _conda_tool():
            # Not with -q, under which micromamba does not say why it failed.
            command = [tool, "create", "-y", "-p", str(prefix), "--override-channels"]
            command += [f"--channel={channel}" for channel in channels]
        else:
            command = [
                sys.executable,
                "-c",
                _WITH_RATTLER,
                str(_rattler(home, network)),
                str(prefix),
                packages,
                "\n".join(channels),
            ]
        answer = process.run([*command, *specs], env=variables, cwd="/", timeout=3600)
    named = ", ".join(channels)
    if not answer.ok and _NETWORK_FAULT.search(answer.stderr):
        raise net.unreachable(f"the conda channel {named}", answer.complaint(1))
    if not answer.ok:
        raise HpcbuildError(
            f"{named} cannot supply {' '.join(specs)}: {answer.complaint()}",
            fix=fix,
            cause="toolchain-broken",
        )


def _conda_tool() -> str | None:
    tools = (os.environ.get("MAMBA_EXE"), "micromamba", "mamba", os.environ.get("CONDA_EXE"), "conda")
    return next(filter(None, (shutil.which(tool) for tool in tools if tool)), None)


def _rattler(home: Home, network: Network) -> Path:
    """conda's solver and installer as a library. It is large, so it is fetched only when needed."""
    folder = tool_folder(home, f"rattler-{os.uname().machine}")

    def fill() -> None:
        run_pip(OWN_PIP, ["install", "--only-binary=:all:", "--target", folder, "py-rattler>=0.9"], network)

    provide(folder, fill)
    return folder
