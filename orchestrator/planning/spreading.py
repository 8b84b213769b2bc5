"""Whether a build gets helper jobs on other nodes, how many, and where."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.config.request import Request
from orchestrator.config.site import Queue, Site
from orchestrator.errors import InputError
from orchestrator.model.graph import SourceBuild
from orchestrator.model.plan import Stage
from orchestrator.planning.estimates import counted_compiles
from orchestrator.planning.queues import QueueChoice
from orchestrator.planning.stages import Work, compiling_job, plan_stages

# Each node must queue, clone the source and import torch. For less work than this, one more is not worth it.
_LEAST_SECONDS_FOR_A_NODE = 300


def most_nodes(site: Site, request: Request) -> int | None:
    """Return the user's or the staff's bound on the nodes that compile at once."""
    limits = site.staff_limits
    if request.nodes and limits.nodes and request.nodes > limits.nodes:
        raise InputError(
            f"--nodes {request.nodes} is more than the {limits.nodes} that {limits.origin} allows",
            fix="Ask for fewer, or leave it out.",
        )
    return request.nodes or limits.nodes


@dataclass(frozen=True)
class Spreading:
    site: Site
    request: Request
    builds: Sequence[SourceBuild]
    work: Work
    places: QueueChoice

    def helpers_for(self, stages: Sequence[Stage]) -> Stage | None:
        """Return the job array that compiles beside the build's own job, or None if one node is to do it all."""
        build = compiling_job(stages)
        if build is None or build.queue is None or build.tasks:
            return None
        helpers = (self._on_cpu_nodes(build.cluster) if build.queue.has_gpus else None) or build
        assert helpers.queue
        most = self.request.nodes or min(self.site.nodes, self.work.most_nodes or self.site.nodes)
        tasks = min(most - 1, self._useful(build.queue, helpers.queue))
        if helpers.queue.max_submitted:
            others = sum(stage.queue_name == helpers.queue_name for stage in stages)
            tasks = min(tasks, helpers.queue.max_submitted - others)
        if tasks < 1:
            return None
        return helpers.model_copy(update={"name": "help", "steps": ("help",), "tasks": tasks})

    def _on_cpu_nodes(self, cluster: str) -> Stage | None:
        """Return the build's job as it would be on the cluster's CPU nodes, if there are any."""
        if self.places.cpu is None or self.site.cluster_of(self.places.cpu[1]) != cluster:
            return None
        return compiling_job(
            plan_stages(self.site, "auto", self.work, replace(self.places, build_on_cpu=True))
        )

    def _useful(self, own: Queue, theirs: Queue) -> int:
        """Return how many helpers would each get a file and, unless the user has asked for nodes, enough work."""
        work = self.work.estimate
        mine = work.compiles_at_once(own.cores, own.memory)
        each = work.compiles_at_once(theirs.cores, theirs.memory)
        with_a_file = math.ceil((work.compiles - mine) / each)
        if self.request.nodes:
            return with_a_file if all(map(counted_compiles, self.builds)) else self.request.nodes
        if all(build.project.editable for build in self.builds):
            return 0  # An edit leaves most files in the compiler cache.
        busy_cores = work.core_seconds / max(_LEAST_SECONDS_FOR_A_NODE, work.longest)
        return min(with_a_file, round((busy_cores - mine) / each))
