"""What code inside a job knows of Slurm: the job's variables, and whether another job still lives."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Mapping, NamedTuple

VARIABLE_PREFIXES = ("SLURM_", "SBATCH_", "SRUN_", "SALLOC_", "SQUEUE_", "SACCT_", "SINFO_", "SCANCEL_")
# A job that is pending again was requeued, so its processes are gone too.
_GONE = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "PENDING"}
_FROZEN = {"SUSPENDED", "STOPPED"}
_ALLOCATION_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU")


class Allocation(NamedTuple):
    """Each figure is 0 where the job's variables do not give it. Memory is in MiB."""

    cores: int
    memory: int
    memory_per_core: int


def allocation(variables: Mapping[str, str]) -> Allocation:
    texts = (variables.get(name, "") for name in _ALLOCATION_VARIABLES)
    return Allocation(*(int(text) if text.isdecimal() else 0 for text in texts))


def allocation_variables() -> dict[str, str]:
    """Return the variables that keep a child process within this job's cores and memory."""
    if not this_job():
        return {}
    variables = {name: os.environ[name] for name in _ALLOCATION_VARIABLES if name in os.environ}
    given = allocation(variables)
    if not (given.memory or given.memory_per_core):
        # An srun that makes its own allocation does not export the memory.
        job = _ask("scontrol", "show", "job", os.environ["SLURM_JOB_ID"])
        asked = re.search(r"\bMinMemory(Node|CPU)=(\d+(?:\.\d+)?)([MGT])", job)
        if asked:
            mebibytes = float(asked[2]) * 1024 ** "MGT".index(asked[3])
            variables[f"SLURM_MEM_PER_{asked[1].upper()}"] = str(int(mebibytes))
    return variables


def this_job() -> str:
    """Return ID@CLUSTER for the job that this process runs in, or nothing outside a job."""
    number = os.environ.get("SLURM_JOB_ID", "")
    # The shell that salloc opens on a login node has a job's id too, but can outlive the job.
    if not number.isdigit() or "SLURMD_NODENAME" not in os.environ:
        return ""
    return f"{number}@{_plain(os.environ.get('SLURM_CLUSTER_NAME', ''))}"


def has_processes(job: str, is_mine: bool) -> bool | None:
    """Return False if ID@CLUSTER is gone, True if it is frozen, and None if only its heartbeat can tell."""
    number, _, cluster = job.partition("@")
    settings = dict(re.findall(r"^(\w+) *= *(.*)$", _ask("scontrol", "show", "config"), re.MULTILINE))
    if "ClusterName" not in settings or _plain(settings["ClusterName"]) != cluster:
        return None  # Two clusters can share a file system.
    answer = _ask("squeue", "-h", "-t", "all", "-j", number, "-o", "%T").strip()
    # With PrivateData=jobs, Slurm says of another user's living job what it says of a forgotten one.
    may_be_hidden = not is_mine and "jobs" in settings.get("PrivateData", "jobs")
    if answer in _GONE or ("Invalid job id" in answer and not may_be_hidden):
        return False
    return True if answer in _FROZEN else None


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name))


def _ask(*command: str) -> str:
    filters = ("SQUEUE_", "SLURM_CLUSTERS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
    try:
        said = subprocess.run(command, capture_output=True, text=True, timeout=30, env=env)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return said.stdout + said.stderr
