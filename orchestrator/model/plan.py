"""Everything decided about a run. It is made once and saved once, and the scripts are rendered from it."""

from typing import Literal, Optional

from orchestrator.config.request import Request
from orchestrator.config.site import Queue, Site
from orchestrator.config.values import Model
from orchestrator.model.facts import EnvFacts, Gpu, Toolchain
from orchestrator.model.graph import Graph
from orchestrator.payload.records.devices import Device
from orchestrator.payload.records.spec import Tools
from orchestrator.payload.records.starts import Proof

Step = Literal["compile", "collect", "check", "install", "help"]


class Stage(Model):
    """One script: a job, a job array, or a last step on the login node."""

    name: str
    steps: tuple[Step, ...]
    on_login_node: bool = False
    after: tuple[str, ...] = ()
    tasks: Optional[int] = None
    check_arch: Optional[int] = None
    queue_name: str = ""
    queue: Optional[Queue] = None
    """With this job's own cores, memory and time filled in. None without a scheduler's queue."""
    account: Optional[str] = None
    cluster: str = ""
    """The cluster that the job is sent to, or several with commas. Empty for this machine's."""
    expected_wait: Optional[int] = None
    """The seconds for which the scheduler expected the job to queue, if it told."""


class Plan(Model):
    run: str
    requested_at: float
    request: Request
    site: Site
    env: EnvFacts
    toolchain: Optional[Toolchain] = None
    """None if no package has anything to compile."""
    tools: Optional[Tools] = None
    gpus: tuple[Gpu, ...] = ()
    devices: tuple[Device, ...] = ()
    """What a build sees when it asks torch: every kind of GPU, of which several may share an architecture."""
    graph: Graph
    stages: tuple[Stage, ...] = ()
    helpers: Optional[Stage] = None
    """A job array that compiles beside the build's own job. No stage waits for it."""
    check_on_gpu: bool = False
    run_time_library_dirs: tuple[str, ...] = ()
    stub_dirs: tuple[str, ...] = ()
    ccache_dir: str = ""
    proof: Optional[Proof] = None
    """Set if a project must be shown to start."""

    @property
    def stages_and_helpers(self) -> tuple[Stage, ...]:
        return (*self.stages, self.helpers) if self.helpers else self.stages
