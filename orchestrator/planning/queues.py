"""Which queues a run may use, how each asks for a GPU that suits, and who pays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orchestrator.config.request import Request
from orchestrator.config.site import Queue, Site, option_value
from orchestrator.errors import InputError
from orchestrator.gpus import ARCHITECTURES, find_model, runs_on
from orchestrator.model.facts import Cluster, Gpu, Partition
from orchestrator.planning.cpus import usable_queues
from orchestrator.text import did_you_mean
from orchestrator.units import slurm_time

_UNTYPED_REQUEST = re.compile(r"(--gres=(?:.*,)?gpu|--gpus(?:-per-\w+)?)(?:[:=](\d+))?(,.*)?")
_TYPED_REQUEST = re.compile(r"(?:\bgpu:|^--gpus[\w-]*=)(?!\d+(?:,|$))")
_MIG_SLICE = re.compile(r"\dg\.\d+gb")
NOT_FOR_BUILDS = re.compile(r"preempt|interactive|debug|scavenge|\bdev", re.I)


@dataclass(frozen=True)
class QueueChoice:
    """The queues that a run may use, and who pays."""

    gpu: dict[str, Queue]
    """Those that are sure to give a GPU that can run the wheel; the first is the default."""
    cpu: tuple[str, Queue] | None
    checks: dict[int, tuple[str, Queue]]
    """For each architecture, a queue that is sure to give it."""
    accounts: dict[str, str | None]
    build_on_cpu: bool = False


def partition_key(site: Site, queue: Queue, name: str) -> str:
    """Return a partition's key in `Cluster.partitions`. One on a queue's own cluster is NAME@CLUSTER."""
    cluster = site.cluster_of(queue)
    return name if cluster == site.cluster_of(None) else f"{name}@{cluster}"


def partitions_of(site: Site, queue: Queue, cluster: Cluster) -> list[Partition]:
    """Return what the scheduler says of the partitions in which the queue's jobs may run."""
    known = cluster.partitions
    names = (
        queue.partition.split(",") if queue.partition else [p.name for p in known.values() if p.is_default]
    )
    keys = dict.fromkeys(partition_key(site, queue, name) for name in names)
    return [known[key] for key in keys if key in known and (queue.partition or known[key].is_default)]


def queues_with(site: Site, partition: str | None, cluster: Cluster) -> dict[str, Queue]:
    """Return the site's queues, with the one that --partition names first, even if the file lacks it."""
    return usable_queues(_all_queues(site, partition, cluster), partition, cluster)


def _all_queues(site: Site, partition: str | None, cluster: Cluster) -> dict[str, Queue]:
    if partition is None:
        return dict(site.queues)
    if site.scheduler != "slurm":
        raise InputError(f"the site '{site.name}' has no partitions", fix="Leave out --partition.")
    matches = (name for name, queue in site.queues.items() if queue.partition == partition)
    if name := partition if partition in site.queues else next(matches, None):
        return {name: site.queues[name], **site.queues}
    if "partition" in site.omit:
        raise InputError(
            f"the site '{site.name}' takes no partition, and has no queue named '{partition}'",
            fix=did_you_mean(partition, site.queues),
        )
    return {partition: _queue_for(site, partition, cluster), **site.queues}


def _queue_for(site: Site, partition: str, cluster: Cluster) -> Queue:
    """Return a queue for a partition that the site file lacks, modelled on a like one that it has."""
    changes: dict[str, object] = {"partition": partition, "max_time": None, "charge": None, "driver": None}
    known = partitions_of(site, Queue(partition=partition), cluster)
    types = [gpu for each in known for gpu in each.gpus]
    has_gpus = bool(types) or not known
    here = (queue for queue in site.queues.values() if site.cluster_of(queue) == site.cluster_of(None))
    model = next((queue for queue in here if queue.has_gpus == has_gpus), Queue())
    if has_gpus:
        named = (gpu for gpu in types if gpu in site.architectures or find_model(gpu))
        changes["gpus"] = () if model.gpu_request else tuple(named)
        names_its_own_type = any(map(_TYPED_REQUEST.search, model.gpu_request))
        if names_its_own_type or (not model.has_gpus and any(each.has_gres for each in known)):
            changes["gpu_request"] = cluster.any_gpu_request
    return model.model_copy(update=changes)


def within_limits(site: Site, queue: Queue, cluster: Cluster) -> Queue:
    """Return the queue with no more cores, memory and time than its partitions and the staff allow."""
    known = partitions_of(site, queue, cluster) if queue.partition else []
    limits = site.staff_limits
    times = [queue.max_time, limits.time, *(each.max_time for each in known)]
    cores = [queue.cores, limits.cores, *(each.cores for each in known)]
    memory = [queue.memory, limits.memory, *(each.memory for each in known if each.memory > 1)]
    size = {
        "max_time": min(filter(None, times), default=None),
        "cores": min(filter(None, cores)),
        "memory": min(filter(None, memory)),
    }
    return queue.model_copy(update=size)


def exclusion(site: Site, name: str, queue: Queue, request: Request, cluster: Cluster) -> InputError | None:
    """Return why the staff's limits or --time rule the queue out. The queue must be within its limits."""
    limits = site.staff_limits
    # No other partition would help then, so the time is what to name.
    is_too_long_for_all = request.time and limits.time and request.time > limits.time
    if limits.partitions is not None and not is_too_long_for_all:
        named = option_value("partition", (*site.options, *queue.options))
        if not named and "partition" not in (*site.omit, *queue.omit):
            named = queue.partition or ""
        default = partitions_of(site, queue.model_copy(update={"partition": None}), cluster)
        for partition in named.split(",") if named else [each.name for each in default]:
            if partition not in limits.partitions:
                return InputError(
                    f"{limits.origin} allows no builds in the partition '{partition}'",
                    fix=f"Use --partition with one of: {', '.join(limits.partitions)}.",
                )
    if request.time and queue.max_time and request.time > queue.max_time:
        whose = limits.origin if queue.max_time == limits.time else f"the queue '{name}'"
        return InputError(
            f"--time {slurm_time(request.time)} is longer than the {slurm_time(queue.max_time)} that {whose} allows",
            fix="Ask for less. If the job runs out of time, submit again: finished files are cached.",
        )
    return None


def choose_accounts(site: Site, request: Request, cluster: Cluster) -> dict[str, str | None]:
    """Return the `cpu` and `gpu` accounts, without a kind that the site's pattern shows the user to lack."""
    mine, inherited = cluster.accounts, cluster.default_account
    named = {"cpu": site.accounts.cpu, "gpu": site.accounts.gpu}
    patterns = {"cpu": site.accounts.cpu_pattern, "gpu": site.accounts.gpu_pattern}
    chosen: dict[str, str | None] = {}
    for kind, other in (("gpu", "cpu"), ("cpu", "gpu")):
        given = request.account
        if (
            given
            and fnmatchcase(given, patterns[other] or "")
            and not fnmatchcase(given, patterns[kind] or "")
        ):
            given = None
        matching = [account for account in mine if fnmatchcase(account, patterns[kind] or "")]
        if kind == "gpu" and len(matching) > 1 and not (given or named[kind] or request.account):
            raise InputError(
                f"you have several GPU accounts: {', '.join(matching)}",
                fix="Choose one with --account, or set `accounts.gpu` in your user.yaml.",
            )
        project = (chosen.get("gpu") or "").partition("-")[0]
        matching.sort(key=lambda account: account.partition("-")[0] != project)
        account = given or named[kind] or next(iter(matching), inherited)
        if account or kind == "gpu" or not (patterns[kind] and mine):
            chosen[kind] = account
    return chosen


def choose_places(
    site: Site,
    cluster: Cluster,
    queues: dict[str, Queue],
    offered: list[Gpu],
    archs: list[int],
    accounts: dict[str, str | None],
    pinned: bool,
) -> QueueChoice:
    """Return where a wheel for `archs` can be built and checked. `pinned`: the user named the first queue."""
    gpu: dict[str, Queue] = {}
    checks: dict[int, tuple[str, Queue]] = {}
    for name, queue in queues.items():
        if not queue.has_gpus:
            continue
        held = {each.arch for each in offered if each.queue == name}
        suitable = {arch for arch in held if not archs or any(runs_on(built, arch) for built in archs)}
        by_arch = _for_each_architecture(site, queue, cluster)
        may_get_others = bool(archs) and not queue.constraint and not set(by_arch) <= suitable
        choices = [arch for arch in (*archs, *sorted(suitable)) if arch in suitable and arch in by_arch]
        if held == suitable and not (may_get_others and choices):
            gpu[name] = queue
        elif choices:
            gpu[name] = by_arch[choices[0]]
        else:
            continue
        for arch in archs:
            if held == {arch}:
                checks.setdefault(arch, (name, gpu[name]))
            elif arch in choices:
                checks.setdefault(arch, (name, by_arch[arch]))
    if not pinned:
        # sm_80 code runs on an A40 too, but who asks for an A100 wants it checked on one.
        exact = {each.queue for each in offered if each.arch in archs}
        gpu = dict(sorted(gpu.items(), key=lambda item: item[0] not in exact))
    first = next(iter(queues), None)
    build_on_cpu = pinned and first is not None and not queues[first].has_gpus
    if pinned and not build_on_cpu and first not in gpu:
        gpu, checks = {}, {}
    cpu = next(((name, queue) for name, queue in queues.items() if not queue.has_gpus), None)
    return QueueChoice(
        gpu, cpu if "cpu" in accounts else None, dict(sorted(checks.items())), accounts, build_on_cpu
    )


def _for_each_architecture(site: Site, queue: Queue, cluster: Cluster) -> dict[int, Queue]:
    """Return the queue as it asks for each architecture in its partitions, if it does not choose one itself.

    A GPU type of unknown architecture counts as architecture 0.
    """
    if any(map(_TYPED_REQUEST.search, queue.gpu_request)) or "partition" in (*site.omit, *queue.omit):
        return {}
    partitions = partitions_of(site, queue, cluster)
    types = dict.fromkeys(gpu for partition in partitions for gpu in partition.gpus)
    by_arch: dict[int, Queue] = {}
    for gpu in sorted(types, key=lambda gpu: bool(_MIG_SLICE.search(gpu))):
        arch = site.architectures.get(gpu) or ARCHITECTURES.get(find_model(gpu) or "", 0)
        holders = [partition for partition in partitions if gpu in partition.gpus]
        if asking := _asking_for(gpu, site, queue, holders):
            by_arch.setdefault(arch, asking)
    return by_arch


def _asking_for(gpu: str, site: Site, queue: Queue, holders: list[Partition]) -> Queue | None:
    """Return the queue with a request for one GRES type or feature, or None if it has no place for one."""
    changes: dict[str, object] = {}
    if queue.partition:
        changes["partition"] = ",".join(partition.name for partition in holders)
    if gpu in holders[0].gpu_features:
        if option_value("constraint", (*site.options, *queue.gpu_request, *queue.options)):
            return None
        other = f"({queue.constraint})" if "|" in (queue.constraint or "") else queue.constraint
        changes["constraint"] = f"{other}&{gpu}" if other else gpu
    else:
        changes["gpu_request"] = tuple(_with_type(option, gpu) for option in queue.gpu_request)
        if changes["gpu_request"] == queue.gpu_request:
            return None
    return queue.model_copy(update=changes)


def _with_type(option: str, gpu: str) -> str:
    """Return `--gres=gpu:a40:1` for `--gres=gpu:1`, and `--gpus=a40:1` for `--gpus=1`."""
    request = _UNTYPED_REQUEST.fullmatch(option)
    if request is None:
        return option
    separator = ":" if option.startswith("--gres") else "="
    return f"{request[1]}{separator}{gpu}:{request[2] or 1}{request[3] or ''}"
