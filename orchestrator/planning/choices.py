"""The other queues and smaller jobs in which a run could take place, if they would end sooner."""

from __future__ import annotations

from dataclasses import dataclass, replace

from orchestrator.config.site import Queue, Site
from orchestrator.model.facts import Gpu
from orchestrator.model.plan import Stage
from orchestrator.planning.queues import NOT_FOR_BUILDS, QueueChoice
from orchestrator.planning.stages import Work, compiling_job, plan_stages

_MOST_QUEUES_OF_A_KIND = 4
_FEWEST_CORES = 4
_FRACTIONS_OF_A_JOB = (2, 4, 8)


@dataclass(frozen=True)
class Choice:
    site: Site
    placement: str
    work: Work
    places: QueueChoice

    def anywhere(self, queues: dict[str, Queue], offered: list[Gpu], archs: list[int]) -> list[list[Stage]]:
        """Return the stages for each of the `queues` that suits, in each size."""
        places = self.places
        gpu = _like_the_first(self.site, places.gpu)
        # Who asks for an A100 wants it checked on one, though its code runs on an A40 too.
        exact = {each.queue for each in offered if each.arch in archs}
        on_gpus = [{name: queue} for name, queue in gpu if name in exact or not exact]
        on_gpus = on_gpus[:_MOST_QUEUES_OF_A_KIND] or [places.gpu]
        cpu = _like_the_first(self.site, {name: each for name, each in queues.items() if not each.has_gpus})

        choices = []
        if self.placement in ("single", "auto") or not places.cpu:
            choices += [replace(places, gpu=each) for each in on_gpus]
        for each in cpu[:_MOST_QUEUES_OF_A_KIND] if places.cpu and self.work.parts else ():
            if self.placement in ("split", "array") or not places.gpu:
                choices.append(replace(places, cpu=each))
            elif self.placement == "auto":
                # As with one job, a check on any one of the GPUs will do.
                on_cpu = replace(places, cpu=each, checks={}, build_on_cpu=True)
                choices += [replace(on_cpu, gpu=check) for check in on_gpus]
        ways = []
        for choice in (replace(self, places=each) for each in choices):
            ways += [*choice._if_in_time(), *choice.in_smaller_jobs()]
        return ways

    def in_smaller_jobs(self) -> list[list[Stage]]:
        """Return the stages with a half, a quarter and an eighth of the cores for compiling."""
        compiling = compiling_job(self._stages())
        if compiling is None or compiling.queue is None or compiling.queue.fixed_cores:
            return []
        name, full, ways = compiling.queue_name, compiling.queue, []
        for fraction in _FRACTIONS_OF_A_JOB:
            size = {"cores": full.cores // fraction, "memory": full.memory // fraction}
            largest = max(self.work.size.largest_compile, self.work.estimate.memory_per_compile)
            if size["cores"] < _FEWEST_CORES or size["memory"] < 2 * largest:
                break
            if self.places.cpu and not full.has_gpus:
                places = replace(self.places, cpu=(name, self.places.cpu[1].model_copy(update=size)))
            else:
                places = replace(self.places, gpu={name: self.places.gpu[name].model_copy(update=size)})
            ways += replace(self, places=places)._if_in_time()
        return ways

    def _stages(self) -> list[Stage]:
        return plan_stages(self.site, self.placement, self.work, self.places)

    def _if_in_time(self) -> list[list[Stage]]:
        """Return the stages as the only way, or none if the compiles might well run past the job's limit."""
        stages = self._stages()
        job, estimate = compiling_job(stages), self.work.estimate
        if job and job.queue and job.queue.time:
            seconds = estimate.seconds_with(job.queue.cores, job.queue.memory) / (job.tasks or 1)
            if 2 * seconds > job.queue.time:
                return []
        return [stages]


def _like_the_first(site: Site, queues: dict[str, Queue]) -> list[tuple[str, Queue]]:
    """Return the first queue, and those on its cluster and with its driver that are for ordinary jobs."""
    listed = list(queues.items())
    alike = listed[:1]
    for name, queue in listed[1:]:
        first = listed[0][1]
        is_ordinary = not NOT_FOR_BUILDS.search(f"{name} {queue.partition} {queue.qos}")
        if is_ordinary and queue.driver == first.driver and site.cluster_of(queue) == site.cluster_of(first):
            alike.append((name, queue))
    return alike
