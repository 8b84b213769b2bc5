"""Whether what holds a job up will pass by itself.

Slurm often uses the same words for a job that must wait and for one that can never run. A further question
tells them apart. Where it gets no answer, the job is taken to be waiting.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.config.site import option_value
from orchestrator.model.run import JobId, JobState
from orchestrator.schedulers import commands, nodes
from orchestrator.units import parse_duration

# `sbatch --test-only` fails with these, where `sbatch` queues the job.
_NOT_NOW = (
    "nodes are busy|node not available|in DOWN state|reservation (not usable now|is in use)"
    "|maintenance reservation|Licenses currently unavailable|usage threshold|temporarily unavailable"
)
# It looks only at nodes in service, so these may mean drained nodes as well as an impossible request.
_NO_NODE = "(node configuration is|partition configuration) not available"
_SUBMIT_LIMIT = r"\w*Submit\w*(Limit|PerAccount)"
_OWN_SUBMIT_LIMITS = ("QOSMaxSubmitJobPerUserLimit", "AssocMaxSubmitJobLimit")
# Limits on what all the running jobs of a user, an account or a group hold, with sacctmgr's names for them.
_SHARED_LIMITS = {
    r"QOSMax(\w+?)PerUser(?:Limit)?": "MaxTRESPU",
    r"Max(\w+?)PerAccount": "MaxTRESPA",
    r"(?:QOS|Assoc)Grp(\w+?)(?:Limit)?": "GrpTRES",
}
_RESOURCES = {
    "Cpu": "cpu",
    "CPU": "cpu",
    "Mem": "mem",
    "Memory": "mem",
    "Node": "node",
    "GRES": "gres",
    "Billing": "billing",
    "License": "license",
}
# Limits on the number of running jobs. Centres set one to 0 to stop a user or a project for a while.
_JOB_COUNTS = {
    "AssocMaxJobsLimit": "MaxJobs",
    "AssocGrpJobsLimit": "GrpJobs",
    "QOSMaxJobsPerUserLimit": "MaxJobsPU",
    "MaxJobsPerAccount": "MaxJobsPA",
    "QOSGrpJobsLimit": "GrpJobs",
}
_RUN_MINUTES = r"(?:QOS|Assoc)Grp(\w+?)RunMinutes(?:Limit)?"
_INVALID = {"InvalidAccount": "slurm-invalid-account", "InvalidQOS": "slurm-qos-limit"}


class _Request(NamedTuple):
    account: str
    qos: str
    partition: str
    resources: str
    time: str
    script: str


def only_waits(refusal: str, options: Sequence[str], cluster: str) -> bool:
    """Return whether Slurm would queue a job with these options, which `sbatch --test-only` has refused."""
    if re.search(_NOT_NOW, refusal):
        return True
    if not re.search(_NO_NODE, refusal) or "can not be satisfied" in refusal:
        return False
    return any(
        node.fits(options) for node in nodes.out_of_service(option_value("partition", options), cluster)
    )


def submit_limit(refusal: str) -> str | None:
    """Return the limit on the number of queued jobs that the refusal names."""
    named = re.search(_SUBMIT_LIMIT, refusal)
    return named[0] if named else None


def room_may_come(limit: str, cluster: str) -> bool:
    """Return whether there are jobs whose end would make room. Other users' jobs may be hidden."""
    if limit not in _OWN_SUBMIT_LIMITS:
        return True
    answer = commands.run("squeue", *commands.on(cluster), "-h", "-a", "-u", commands.my_uid(), "-o", "%i|")
    return "|" in answer.stdout or not answer.ok


def is_closed(account: str | None, cluster: str) -> bool:
    """Return whether the account may queue no job at all, which is how centres close one."""
    if account is None:
        user = ["show", "user", commands.my_name(), *commands.of(cluster), "format=User,DefaultAccount"]
        account = next((row[1] for row in commands.rows("sacctmgr", "-nP", *user)), "")
    return any("0" in row for row in _of_associations(account, cluster, "MaxSubmit,GrpSubmit"))


def reviewed(job: JobId, state: JobState) -> JobState:
    """Return the state of a waiting job, with a cause only if the job can never start."""
    if state.reason in _INVALID:
        return state._replace(cause=_INVALID[state.reason] if _is_still_invalid(job) else None)
    if state.reason.startswith("Partition") or (state.cause or "").startswith("slurm-"):
        # The reason of a job with several partitions is about the one that was tried last.
        if state.is_stuck and not _request_in_one_partition(job):
            return state._replace(cause=None, is_held=False)
    elif _exceeds_limit_alone(job, state.reason):
        return state._replace(cause="slurm-qos-limit")
    elif _needs_a_raised_limit(job, state.reason):
        return state._replace(is_held=True)
    return state


def _request_of(job: JobId) -> _Request | None:
    fields = "Account:|,QOS:|,Partition:|,tres-alloc:|,TimeLimit:|,Command:"
    for row in commands.rows("squeue", *commands.on(job.cluster), "-h", "-j", job.id, "-O", fields):
        if len(row) >= len(_Request._fields):
            return _Request(row[0], row[1], row[2], row[3], row[4], "|".join(row[5:]).rstrip())
    return None


def _request_in_one_partition(job: JobId) -> _Request | None:
    request = _request_of(job)
    return request if request and "," not in request.partition else None


def _is_still_invalid(job: JobId) -> bool:
    """Slurm also says InvalidAccount of sound jobs, until it next looks at them. So ask about a new one."""
    request = _request_of(job)
    if request is None:
        return False
    named = {"account": request.account, "qos": request.qos}
    options = [f"--{name}={value}" for name, value in named.items() if value != "(null)"]
    answer = commands.run("sbatch", "--test-only", *commands.on(job.cluster), *options, request.script)
    return not answer.ok and bool(re.search("Invalid (account|qos)", answer.stderr))


@functools.lru_cache(maxsize=256)
def _exceeds_limit_alone(job: JobId, reason: str) -> bool:
    """Return whether the reason names a limit on running jobs that is smaller than this one job."""
    for pattern, column in _SHARED_LIMITS.items():
        named = re.fullmatch(pattern, reason)
        if named and named[1] in _RESOURCES and (request := _request_in_one_partition(job)):
            return _is_past(_amounts(request.resources), _RESOURCES[named[1]], job, request, reason, column)
    return False


@functools.lru_cache(maxsize=256)
def _needs_a_raised_limit(job: JobId, reason: str) -> bool:
    """Return whether the reason names a count of 0 jobs, or fewer running minutes than this one job has.

    Such a job is not cancelled: the first is often lifted, and a usage factor may change the second.
    """
    minutes = re.fullmatch(_RUN_MINUTES, reason)
    request = _request_in_one_partition(job) if minutes or reason in _JOB_COUNTS else None
    if request is None:
        return False
    if minutes is None:
        return _is_past({"jobs": 1}, "jobs", job, request, reason, _JOB_COUNTS[reason])
    try:
        length = parse_duration(request.time) / 60
    except ValueError:
        return False
    asked = {name: amount * length for name, amount in _amounts(request.resources).items()}
    if "mem" in asked:
        asked["mem"] /= 1024**2  # This limit counts MiB.
    return _is_past(asked, _RESOURCES.get(minutes[1], ""), job, request, reason, "GrpTRESRunMins")


def _is_past(
    asked: dict[str, float], kind: str, job: JobId, request: _Request, reason: str, column: str
) -> bool:
    """Return whether `asked` is past the limit in sacctmgr's `column`, of the association or the QOS."""
    if reason.startswith("Assoc"):
        limits = [_amounts(row[0]) for row in _of_associations(request.account, job.cluster, column)]
        return any(_exceeds(asked, [limit], kind) for limit in limits)
    return _exceeds(asked, _of_qos(request, job.cluster, column), kind)


def _exceeds(asked: dict[str, float], limits: list[dict[str, float]], kind: str) -> bool:
    """Return whether a resource of this kind is past every limit on it, of which Slurm applies one."""
    for name, amount in asked.items():
        allowed = [limit[name] for limit in limits if name in limit]
        if name.partition("/")[0] == kind and allowed and amount > max(allowed):
            return True
    return False


def _of_associations(account: str, cluster: str, columns: str) -> list[list[str]]:
    """Return the columns for the account, and for this user within it."""
    question = ["show", "associations", f"account={account}", *commands.of(cluster or _this_cluster())]
    found = commands.rows("sacctmgr", "-nP", *question, f"format=User,Partition,{columns}") if account else []
    return [row[2:] for row in found if row[0] in ("", commands.my_name()) and not row[1]]


def _of_qos(request: _Request, cluster: str, column: str) -> list[dict[str, float]]:
    """Return the limits of the job's QOS and of its partition's."""
    partition = commands.run("scontrol", *commands.on(cluster), "-a", "show", "partition", request.partition)
    if not partition.ok:
        return []
    names = [request.qos, *re.findall(r"\bQoS=(?!N/A)(\S+)", partition.stdout)]
    found = commands.rows("sacctmgr", "-nP", "show", "qos", ",".join(names), f"format=Name,{column}")
    return [_amounts(row[1]) for row in found]


def _this_cluster() -> str:
    from orchestrator.config.catalog import cluster_name

    return cluster_name() or ""


def _amounts(text: str) -> dict[str, float]:
    """Return the numbers in `cpu=2,mem=8G,gres/gpu=1`. A bare number counts jobs."""
    if text.isdecimal():
        return {"jobs": int(text)}
    found = re.findall(r"([^,=\s]+)=(\d+(?:\.\d+)?)([KMGTP]?)", text)
    return {name: float(number) * 1024 ** " KMGTP".index(unit or " ") for name, number, unit in found}
