"""A site file: how to ask one cluster for a job, and what the job finds there."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Optional

from pydantic import AfterValidator, model_validator

from orchestrator.config.values import (
    Architecture,
    Count,
    Format,
    Interval,
    Line,
    Many,
    Mebibytes,
    Model,
    Name,
    Nodes,
    Proxy,
    PublicLine,
    Rate,
    Seconds,
    SlurmOption,
    SlurmValue,
    Variable,
    Version,
    Word,
)
from orchestrator.gpus import parse_architecture
from orchestrator.text import did_you_mean

Placement = Literal["single", "auto", "split", "array"]
# Every question to Slurm holds a lock in a controller that all users share.
SHORTEST_POLL_INTERVAL = 10
_MODULE_VERBS = {
    "reset": 0,
    "purge": 0,
    "restore": 0,
    "use": 1,
    "unuse": 1,
    "load": 1,
    "unload": 1,
    "swap": 2,
}


def _module_step(step: str) -> str:
    words = step.split()
    words = words[1:] if words[:1] == ["module"] else words
    # `module` evaluates its own output, so quoting its arguments would not keep them text.
    if odd := re.search(r"[^\w\s@%+=:,./~-]", re.sub(r"\$(\{[A-Za-z_]\w*\}|[A-Za-z_])", "", step)):
        raise ValueError(f"{step!r} holds {odd[0]!r}; write one module command to an item, with no quotes")
    verb, *names = list(itertools.dropwhile(lambda word: word.startswith("-"), words)) or [""]
    if verb not in _MODULE_VERBS:
        advice = f"Write 'load {step}'." if "/" in verb else did_you_mean(verb, _MODULE_VERBS)
        raise ValueError(f"{step!r} does not start with a module command. {advice}")
    if len(names) < _MODULE_VERBS[verb]:
        raise ValueError(f"'{verb}' needs a name after it, as in 'load gcc/11.2.0'")
    return " ".join(words)


def _module_names(names: str) -> str:
    return _module_step(f"load {names}").partition(" ")[2]


ModuleStep = Annotated[Line, AfterValidator(_module_step)]


class Match(Model):
    hostnames: Many[Word] = ()
    """Patterns such as `dt-login*`, tried on the whole host name and on its first label."""
    clusters: Many[Word] = ()
    """Values of Slurm's ClusterName, tried when no host name matches."""
    path: Optional[Line] = None
    """A file or folder that must exist too. A site that has one is tried before those without."""


class Ssh(Model):
    host: Optional[Line] = None
    """The login host, so that `--host SITE` works without an ssh_config alias."""
    two_factor: bool = False
    """Login prompts for a second factor, so one shared connection is kept open."""


class Accounts(Model):
    cpu: Optional[SlurmValue] = None
    """Charged for jobs without a GPU."""
    gpu: Optional[SlurmValue] = None
    """Charged for jobs with a GPU."""
    cpu_pattern: Optional[Line] = None
    """With no `cpu`, the one account of yours that matches this pattern is used."""
    gpu_pattern: Optional[Line] = None
    """With no `gpu`, likewise."""


class Stack(Model):
    name: Name
    """What `--stack` calls it."""
    since: Optional[Line] = None
    """When the site introduced it."""
    modules: Many[ModuleStep] = ()
    """Module commands in order: `reset`, `purge`, `use DIR`, `load NAME...`, `unload`, `swap`."""
    env: dict[Variable, PublicLine] = {}
    """Variables to set after the modules. `$NAME` expands in the job."""
    cuda_home: Optional[Line] = None
    """The toolkit to use, where modules do not lead to it."""
    cxx: Optional[Line] = None
    """The g++ to use, where modules do not lead to it."""


class Charge(Model):
    per_hour: Rate
    """Service units for an hour of one share."""
    cores: Optional[Count] = None
    """Cores in one share. With neither this nor `memory`, every job is one share."""
    memory: Optional[Mebibytes] = None
    """Memory in one share. The larger of the two fractions counts, and a GPU job is at least one share."""
    minimum: Optional[Seconds] = None
    """The shortest time that is billed."""


class Queue(Model):
    partition: Optional[SlurmValue] = None
    """Leave it out where the site routes jobs itself."""
    qos: Optional[SlurmValue] = None
    """Slurm's --qos."""
    constraint: Optional[SlurmValue] = None
    """Slurm's --constraint."""
    gpus: Many[Line] = ()
    """The GPU types that a job may get, like `a40` or `sm_86`. Left out, Slurm's GRES and features tell."""
    gpu_request: Many[SlurmOption] = ()
    """The options that ask for one GPU. A queue with neither this nor `gpus` is a CPU queue."""
    driver: Optional[Version] = None
    """The NVIDIA driver on these nodes, so that a toolkit it cannot run is refused before queueing."""
    cores: Count = 16
    """Cores to ask for when compiling. A build that cannot use them all asks for fewer."""
    fixed_cores: bool = False
    """Ask for exactly `cores` in short jobs too."""
    memory: Mebibytes = 32 * 1024
    """Memory to ask for when compiling; if `mem` is omitted, what such a job gets anyway."""
    time: Optional[Seconds] = None
    """Time to ask for when compiling. The default is the recipe's."""
    max_time: Optional[Seconds] = None
    """The queue's limit. Requests and retries stay within it."""
    max_submitted: Optional[Count] = None
    """How many jobs one user may have in this queue."""
    options: Many[SlurmOption] = ()
    """More sbatch options for this queue, like `--clusters=NAME` for another cluster."""
    omit: Many[Name] = ()
    """Options that must not be sent to this queue, like `mem`."""
    charge: Optional[Charge] = None
    """Rates for the estimate in `--dry-run`."""

    @property
    def has_gpus(self) -> bool:
        return bool(self.gpus or self.gpu_request)


class Storage(Model):
    large: Optional[Line] = None
    """Folder for the store, mirrors, tools and compiler cache. Ignored while a `$NAME` in it is unset."""
    node_local: Many[Line] = ("$SLURM_TMPDIR", "$TMPDIR", "/tmp")
    """Where to compile: the first of these that is writable in the job."""
    shared_store: Optional[Line] = None
    """A group's store, used instead of your own. You run whatever its writers put there."""
    store_size: Mebibytes = 10 * 1024
    """The store and the snapshots are pruned to this size after each build."""
    compiler_cache_size: Mebibytes = 5 * 1024
    """The most that the compiler cache may hold."""
    keep_runs: Interval = 90 * 86400
    """`sync` removes finished runs and their logs after this long."""


class Network(Model):
    compute_nodes: Literal["open", "none", "allow-list", "unknown"] = "unknown"
    """What compute nodes can reach."""
    clone: Literal["mirror", "direct"] = "mirror"
    """Whether the job clones from the login node's mirror or, on `open` nodes, from the origin."""
    proxy: Optional[Proxy] = None
    """HTTP proxy for fetches on the login node. It may hold a password, which is never written down."""
    no_proxy: Many[Line] = ()
    """Hosts to reach without the proxy."""
    rewrites: dict[Line, Line] = {}
    """URL prefixes and their replacements, for git sources and their submodules."""
    fetch_toolchains: bool = True
    """Whether hpcbuild may download a CUDA toolkit or GCC when the site has none that suits."""
    cuda11_channel: PublicLine = "nvidia/label/cuda-11.8.0"
    """The conda channel, by name or URL, from which CUDA 11.8 is fetched for a CUDA 11 torch."""


class Containers(Model):
    module: Optional[Annotated[Line, AfterValidator(_module_names)]] = None
    """The module that gives Apptainer or Singularity, after any that it needs. Left out, PATH must have one."""
    binds: Many[Word] = ()
    """Folders to see inside every image, like `/scratch` or `/data:/data:ro`. A missing one is skipped."""
    images: dict[Name, Line] = {}
    """Names that `--image` takes, with their SIF files or folders."""
    default_image: Optional[Line] = None
    """The name or path of the image on which `setup --create` makes an env, unless it gets `--python`."""


class Scheduling(Model):
    method: Literal["crontab", "scrontab", "none", "unknown"] = "unknown"
    """What runs `sync` unattended. `unknown` is probed."""
    options: Many[SlurmOption] = ()
    """Options for the scrontab entry."""
    time: Seconds = 2 * 3600
    """Time limit of the scrontab entry."""
    timezone: Optional[Line] = None
    """The zone in which the site reads an entry's times, if not the login node's."""


class StaffLimits(Model):
    format: Format = 1
    """The version of this file's format."""
    cores: Optional[Count] = None
    """The most cores for one job."""
    memory: Optional[Mebibytes] = None
    """The most memory for one job."""
    nodes: Optional[Nodes] = None
    """The most jobs that compile for one run at once."""
    time: Optional[Seconds] = None
    """The longest time for one job, also in a retry."""
    partitions: Optional[Many[Word]] = None
    """The only partitions that jobs may use."""
    poll_interval: Optional[Interval] = None
    """The shortest pause between two questions to Slurm while a command waits."""
    origin: str = ""


class Site(Model):
    format: Format = 1
    """The version of this file's format."""
    extends: Optional[Line] = None
    """A site name or a path. Mappings merge, other values replace, and `null` removes."""
    name: Line
    """The default is the file's name."""
    description: Line = ""
    """One line for `site list`."""
    sources: Many[Line] = ()
    """Where the facts in this file come from."""
    verified: Optional[Line] = None
    """When, and how, they were last checked."""
    scheduler: Literal["slurm", "local"] = "slurm"
    """`local` runs the same scripts on this machine."""
    match: Match = Match()
    """When this site is chosen without `--site`."""
    ssh: Ssh = Ssh()
    """How `--host` reaches it."""
    accounts: Accounts = Accounts()
    """Slurm accounts. With none, Slurm's default applies."""
    module_init: Optional[Line] = None
    """A script that defines `module`, where a login shell does not."""
    stacks: Many[Stack] = ()
    """Toolchains in order of preference. The first that suits the env's torch is used."""
    queues: dict[Name, Queue] = {}
    """Ways to ask for a node. The first with GPUs and the first without are used, unless others end sooner."""
    architectures: dict[Line, Architecture] = {}
    """Architectures of GPU names that are ambiguous or new, like `rtx6000: 89`."""
    placement: Placement = "single"
    """One GPU job, or `auto`, `split` or `array`, which can compile on CPU nodes. See sites.md."""
    nodes: Nodes = 4
    """The most nodes that a big build spreads over without `--nodes`. 1 means no helper jobs."""
    options: Many[SlurmOption] = ()
    """More sbatch options for every job, like `--export=NONE`."""
    omit: Many[Name] = ()
    """Options that must never be sent, like `partition` or `mem`."""
    install_on: Literal["job", "login"] = "job"
    """`login` where jobs cannot write to envs: the next `status` or `sync` installs."""
    jobs_can_submit: bool = True
    """Whether sbatch works inside a job."""
    poll_interval: Interval = 30
    """The pause between two questions to Slurm while a command waits. Less than 10s counts as 10s."""
    wheel_indexes: Many[Line] = ()
    """Package indexes or folders, such as the centre's wheelhouse, in which to look for prebuilt wheels."""
    storage: Storage = Storage()
    """Where files go."""
    network: Network = Network()
    """How sources and tools are reached."""
    containers: Containers = Containers()
    """How envs on images run."""
    scheduling: Scheduling = Scheduling()
    """How `schedule` works here."""
    origin: str = ""
    staff_limits: StaffLimits = StaffLimits()

    @model_validator(mode="after")
    def _consistent(self) -> "Site":
        if self.scheduler == "slurm" and not self.queues:
            raise ValueError("a Slurm site needs `queues`; `hpcbuild site init` writes them")
        if self.network.clone == "direct" and self.network.compute_nodes != "open":
            raise ValueError("`network.clone: direct` needs `network.compute_nodes: open`")
        names = [stack.name for stack in self.stacks]
        if len(set(names)) < len(names):
            raise ValueError(f"two stacks are named '{max(names, key=names.count)}'; rename one")
        return self

    def architecture_of(self, gpu: str) -> int:
        return self.architectures.get(gpu) or parse_architecture(gpu)

    def cluster_of(self, queue: Optional[Queue]) -> str:
        """Return the cluster to which the queue's jobs are sent. It is empty for this machine's."""
        cluster = option_value("clusters?", (*self.options, *(queue.options if queue else ())))
        return cluster or ""

    @property
    def pause_between_polls(self) -> int:
        return max(self.poll_interval, self.staff_limits.poll_interval or 0, SHORTEST_POLL_INTERVAL)


def option_value(name: str, options: Sequence[str]) -> Optional[str]:
    """Return the value of the last sbatch option whose name matches the pattern."""
    matches = (re.fullmatch(f"--{name}=(.*)", option) for option in reversed(options))
    return next((match[1] for match in matches if match), None)


def expand_path(text: Optional[str]) -> Optional[Path]:
    """A site's path with `~` and variables filled in; None while one of them is unset."""
    if text is None or not all(os.environ.get(name) for name in re.findall(r"\$\{?(\w+)", text)):
        return None
    return Path(os.path.expanduser(os.path.expandvars(text))).absolute()
