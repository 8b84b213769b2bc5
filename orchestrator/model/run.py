"""A run's record and the states of its jobs. Plain dataclasses, since `status` reads thousands."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Optional

FINAL_STATES = ("installed", "failed", "cancelled", "lost")
_MOST_TASKS = 1000
_LATEST_TIME = 1e11


class JobId(NamedTuple):
    """Ids are reused, so a job is known by its id together with its unique name."""

    name: str
    id: str = ""
    """Empty until the scheduler has confirmed it."""
    cluster: str = ""
    user: str = ""


class JobState(NamedTuple):
    phase: Literal["waiting", "running", "completed", "failed", "cancelled"]
    label: str
    """In the scheduler's own words, like `reason`."""
    reason: str = ""
    expected_start: str = ""
    cause: Optional[str] = None
    """Why the scheduler ended it or, for a waiting job, why it can never start."""
    is_held: bool = False
    """It waits until a person releases it."""
    script_failed: bool = False
    """Its script ran and ended with an error, so there must be a log."""

    @property
    def has_ended(self) -> bool:
        return self.phase not in ("waiting", "running")

    @property
    def is_stuck(self) -> bool:
        """Whether waiting alone will never get it going."""
        return self.phase == "waiting" and (self.is_held or self.cause is not None)


@dataclass
class StageRecord:
    name: str
    tasks: Optional[int]
    on_login_node: bool
    queue_name: str
    job: Optional[JobId] = None
    """Set just before the job is submitted."""

    def __post_init__(self) -> None:
        if not self.name.isprintable() or not 0 <= (self.tasks or 0) < _MOST_TASKS:
            raise ValueError("not a stage")

    @property
    def task_names(self) -> list[str]:
        return [f"{self.name}-{number}" for number in range(self.tasks)] if self.tasks else [self.name]


@dataclass(frozen=True)
class Evidence:
    line: int
    text: str
    file: str = ""


@dataclass(frozen=True)
class Outcome:
    state: str
    time: float
    cause: Optional[str] = None
    summary: str = ""
    evidence: list[Evidence] = field(default_factory=list)
    fix: str = ""

    def __post_init__(self) -> None:
        if self.state not in FINAL_STATES or not 0 <= self.time < _LATEST_TIME:
            raise ValueError("not an outcome")


@dataclass(frozen=True)
class PlannedPackage:
    name: str
    version: str
    how: str
    entry: Optional[str] = None


@dataclass(frozen=True)
class Addition:
    """A package that no install file lists."""

    name: str
    place: str
    imports: Optional[str] = None
    """The module, if an import is at that place."""


@dataclass
class RunRecord:
    """`run.json`. Only the holder of the run's lock writes it."""

    package: str
    """The names that were asked for."""
    site: str
    scheduler: str
    env: str
    cached: bool
    created: float
    poll_interval: float
    stages: list[StageRecord]
    packages: list[PlannedPackage]
    earlier_jobs: list[str] = field(default_factory=list)
    waits_for: list[JobId] = field(default_factory=list)
    """Other runs' jobs that build the same wheels."""
    notes: list[str] = field(default_factory=list)
    deferred: bool = False
    """The stages without a job are still to be submitted, once those before them have succeeded."""
    times: dict[str, int] = field(default_factory=dict)
    """A retry's longer time limits, by stage."""
    retried: bool = False
    cancel_requested: bool = False
    silent_since: Optional[float] = None
    """When it was first seen to have neither a job nor a result."""
    outcome: Optional[Outcome] = None
    adds: list[Addition] = field(default_factory=list)
    helpers: Optional[StageRecord] = None
    """They are no stage: the run's state never depends on them."""
    compile_seconds: int = 0
    """How long the plan expected the compiles to take."""

    def __post_init__(self) -> None:
        times = (self.created, self.poll_interval, self.silent_since or 0)
        if not self.stages or not all(0 <= each < _LATEST_TIME for each in times):
            raise ValueError("not a run")

    @property
    def stages_and_helpers(self) -> list[StageRecord]:
        return [*self.stages, self.helpers] if self.helpers else self.stages

    @property
    def jobs(self) -> list[JobId]:
        return [stage.job for stage in self.stages if stage.job]

    @property
    def confirmed_jobs(self) -> list[JobId]:
        return [job for job in self.jobs if job.id]
