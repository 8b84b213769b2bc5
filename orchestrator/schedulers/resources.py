"""Partitions, accounts and GPUs, from Slurm and nvidia-smi."""

from __future__ import annotations

import os
import re

from orchestrator import process
from orchestrator.errors import InputError
from orchestrator.gpus import ARCHITECTURES, find_model
from orchestrator.model.facts import Gpu, Partition
from orchestrator.schedulers import commands, nodes
from orchestrator.text import has_control_characters
from orchestrator.units import parse_duration


def probe_partitions(cluster: str = "", with_hidden: bool = False) -> dict[str, Partition]:
    hidden = ["-a"] if with_hidden else []
    answer = commands.run("sinfo", *commands.on(cluster), *hidden, "-h", "-e", "-o", "%P|%l|%c|%m|%G|%f")
    if not answer.ok and "known by database" in answer.stderr:
        raise InputError(
            f"Slurm knows no cluster '{cluster}'",
            fix="Correct --clusters in the site file. `sacctmgr list clusters` lists them.",
        )
    if not answer.ok:
        fix = "Run this on a login node, or add --host. If Slurm is down, try again later."
        raise commands.unreachable(answer, fix)
    return parse_partitions(answer.stdout)


def parse_partitions(text: str) -> dict[str, Partition]:
    """sinfo prints a line for each kind of node in a partition."""
    partitions: dict[str, Partition] = {}
    for line in text.splitlines():
        fields = re.fullmatch(
            r"([^|*$\\]{1,200})(\*?)\|([^|]*)\|(\d{1,9})\+?\|(\d{1,12})\+?\|([^|]*)\|(.*)", line, re.ASCII
        )
        if not fields or has_control_characters(fields[1]):
            continue
        name, star, limit, cores, memory, gres, features = fields.groups()
        gpus = parse_gres(gres)
        has_gres = bool(gpus)
        by_feature = []
        # Without GRES a feature like a2 may mean anything, so only a partition named for GPUs counts.
        if not any(map(find_model, gpus)) and (gpus or "gpu" in name.lower()):
            by_feature = [feature for feature in features.split(",") if find_model(feature)]
            gpus = by_feature or gpus
        before = partitions.get(name)
        partitions[name] = Partition(
            name=name,
            is_default=bool(star),
            max_time=_limit(limit),
            cores=max(int(cores), before.cores if before else 1),
            memory=max(int(memory), before.memory if before else 1),
            gpus=tuple(dict.fromkeys([*(before.gpus if before else ()), *gpus])),
            gpu_features=tuple(dict.fromkeys([*(before.gpu_features if before else ()), *by_feature])),
            has_gres=has_gres or bool(before and before.has_gres),
        )
    return partitions


def _limit(text: str) -> int | None:
    try:
        return parse_duration(text)
    except ValueError:
        return None


def parse_gres(text: str) -> list[str]:
    """The GPU types in `gpu:a100:4(S:0,1),mps:200`; an empty name where there is only a count."""
    return [gres.type for gres in nodes.parse_gres(text) if gres.name == "gpu" and gres.amount]


def probe_foreign_cpus(cluster: str) -> dict[str, str]:
    """Return the CPU architecture of each partition that has no node of this machine's. sinfo does not tell."""
    answer = commands.run("scontrol", *commands.on(cluster), "--oneliner", "show", "nodes")
    cpus: dict[str, set[str]] = {}
    for cpu, partitions in re.findall(r"\bArch=(\w+).*?\bPartitions=(\S+)", answer.stdout):
        for partition in partitions.split(","):
            cpus.setdefault(partition, set()).add(cpu)
    return {name: min(found) for name, found in cpus.items() if os.uname().machine not in found}


def probe_accounts(cluster: str = "") -> list[str]:
    """Return the user's accounts, or none where there is no accounting."""
    conditions = [f"user={commands.my_name()}", *commands.of(cluster)]
    answer = commands.run(
        "sacctmgr", "-nP", "show", "associations", *conditions, "format=account", timeout=30
    )
    return sorted({line.strip() for line in answer.stdout.splitlines()} - {""}) if answer.ok else []


def probe_local_gpus() -> list[Gpu]:
    for fields in ("driver_version,name,compute_cap", "driver_version,name"):  # Old drivers lack the last.
        answer = process.run(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"], timeout=60)
        if answer.ok:
            return parse_local_gpus(answer.stdout)
    return []


def parse_local_gpus(text: str) -> list[Gpu]:
    gpus = []
    for driver, name, major, minor in re.findall(
        r"^(\d{1,9}(?:\.\d{1,9})*), ([^,\n]+)(?:, (\d{1,2})\.(\d))?", text, re.M | re.A
    ):
        if arch := int(major + minor) if major else ARCHITECTURES.get(find_model(name) or ""):
            gpus.append(Gpu(name=name.strip(), arch=arch, driver=driver))
    return gpus
