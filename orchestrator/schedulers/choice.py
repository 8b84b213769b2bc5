"""From a site's `scheduler` key to the scheduler."""

from orchestrator.home import Home
from orchestrator.schedulers.base import Scheduler
from orchestrator.schedulers.local import Local
from orchestrator.schedulers.slurm import Slurm


def local_scheduler(home: Home) -> Local:
    return Local(home.state / "local-jobs")


def scheduler_named(name: str, home: Home) -> Scheduler:
    return Slurm() if name == "slurm" else local_scheduler(home)
