"""The facts that `site init` writes down."""

from __future__ import annotations

import re
import socket
from datetime import date
from typing import Any

from orchestrator.config.catalog import cluster_name
from orchestrator.config.site import Site, Stack
from orchestrator.gpus import find_model
from orchestrator.home import Home
from orchestrator.images.runtime import program_on
from orchestrator.model.facts import Partition
from orchestrator.planning.compatibility import release
from orchestrator.planning.queues import NOT_FOR_BUILDS
from orchestrator.probe.modules import (
    available_modules,
    container_module,
    hidden_cuda_modules,
    stack_leading_to,
    stacks_from_modules,
)
from orchestrator.schedulers.resources import probe_accounts, probe_partitions


def survey(home: Home) -> dict[str, Any]:
    partitions = sorted(
        probe_partitions().values(), key=lambda p: (not p.gpus, bool(NOT_FOR_BUILDS.search(p.name)))
    )
    accounts = probe_accounts()
    site = Site(name="new", scheduler="local")
    modules = available_modules(home, site)
    host = socket.gethostname().partition(".")[0]
    return {
        "today": date.today().isoformat(),
        "cluster": cluster_name(),
        "host_pattern": re.sub(r"\d+$", "*", host),
        "accounts": accounts,
        "gpu_account": _likeliest(accounts, "gpu|_g$"),
        "cpu_account": _likeliest(accounts, "cpu"),
        "stacks": _stacks(home, site, modules),
        "container_program": program_on(None),
        "container_module": container_module(modules),
        "queues": [_queue(partition) for partition in partitions if not _has_amd_gpus(partition)],
    }


def _stacks(home: Home, site: Site, modules: list[str]) -> list[Stack]:
    stacks = stacks_from_modules(modules)
    for cuda, module in hidden_cuda_modules(home, site, modules).items():
        if cuda not in stacks and (stack := stack_leading_to(home, site, cuda, module, None)):
            stacks[cuda] = stack
    return [stacks[cuda] for cuda in sorted(stacks, key=release, reverse=True)]


def _has_amd_gpus(partition: Partition) -> bool:
    return any(re.search(r"(^|[^a-z])(mi\d{2,3}|amd)", gpu.lower()) for gpu in partition.gpus)


def _likeliest(accounts: list[str], pattern: str) -> str | None:
    matching = [account for account in accounts if re.search(pattern, account)]
    return matching[0] if len(matching) == 1 else accounts[0] if len(accounts) == 1 else None


def _queue(partition: Partition) -> dict[str, Any]:
    cores = max(1, partition.cores)
    if partition.gpus and cores > 16:
        # More than a quarter of the node would keep others from its GPUs, and be charged as several.
        cores = min(16, cores // 4)
    # A node keeps some of its memory for itself.
    share = min(partition.memory * cores // partition.cores, partition.memory * 49 // 50) // 1024
    return {
        "name": re.sub(r"[^\w.+-]|^\W", "_", partition.name, flags=re.ASCII),
        "partition": partition,
        "models": list(dict.fromkeys(filter(None, map(find_model, partition.gpus)))),
        "unknown": [gpu or "(unnamed)" for gpu in partition.gpus if not find_model(gpu)],
        "cores": cores,
        "memory_gib": min(share, 4 * cores),
    }
