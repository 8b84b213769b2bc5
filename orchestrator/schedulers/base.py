"""What the rest of hpcbuild knows of a scheduler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from orchestrator.model.run import JobId, JobState

if TYPE_CHECKING:
    from orchestrator.config.site import Site
    from orchestrator.model.facts import Cluster
    from orchestrator.model.plan import Plan, Stage


class Objection(NamedTuple):
    cause: str
    message: str
    request: str
    """What was asked for, in the scheduler's own syntax."""
    is_temporary: bool = False
    """The job would only have to wait."""


class Trial(NamedTuple):
    """What the scheduler would do with a job."""

    objection: Objection | None = None
    wait: int | None = None
    """The seconds until it expects to start the job. None if it objects, or does not tell."""


class NoRoomError(Exception):
    """The user has as many jobs in the queue as the scheduler allows. Nothing was submitted."""


class ScriptSyntax(NamedTuple):
    """What a job script needs to know of its scheduler."""

    directive: str
    submit_command: str
    task_variable: str
    restart_variable: str


def active(jobs: Sequence[JobId], states: Mapping[str, JobState]) -> list[JobId]:
    return [job for job in jobs if job.name in states and not states[job.name].has_ended]


class Scheduler(Protocol):
    syntax: ScriptSyntax

    def describe(self, site: Site) -> Cluster:
        """Return the partitions, accounts and GPUs that the scheduler offers."""

    def accounts(self, stage: Stage) -> list[str]:
        """Return the user's accounts on the stage's cluster."""

    def options(self, plan: Plan, stage: Stage, log: Path) -> list[str]:
        """Return the options for the directives of the stage's script. A task's number is added to `log`."""

    def trial(self, site: Site, stage: Stage) -> Trial:
        """Return whether and when the scheduler would start the stage's job, without submitting it."""

    def submit(
        self,
        job: JobId,
        script: Path,
        after_ok: Sequence[JobId],
        after_any: Sequence[JobId],
        seconds: int | None,
        tasks: int | None = None,
    ) -> JobId:
        """Queue `script` once, whatever happens to the connection, and return `job` with its id.

        `seconds` replaces the script's own time limit, and `tasks` the size of its array.
        """

    def find(self, job: JobId) -> JobId | None:
        """Return the job whose submission was begun but never confirmed."""

    def query(self, jobs: Sequence[JobId], look_back: Sequence[JobId] = ()) -> dict[str, JobState]:
        """Return states by job name; a forgotten job is absent. History is searched only for `look_back`."""

    def cancel(self, jobs: Sequence[JobId]) -> None:
        """Stop those that are still active, and no job that merely has the same id."""
