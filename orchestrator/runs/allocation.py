"""Building an editable install in the Slurm allocation that the user is in, rather than in a new job."""

from __future__ import annotations

import os

from orchestrator.gpus import runs_on
from orchestrator.model.findings import Finding, mended
from orchestrator.model.plan import Plan, Stage, Step
from orchestrator.payload.base import slurm
from orchestrator.schedulers.resources import probe_local_gpus


def in_allocation(plan: Plan) -> tuple[Plan, list[Finding]]:
    """Return the plan as one process on this node if that can do it all. It builds for the same GPUs."""
    is_editable = any(project.editable for project in plan.graph.projects)
    if not (is_editable and "SLURM_JOB_ID" in os.environ and any(stage.queue for stage in plan.stages)):
        return plan, []
    if obstacle := _obstacle(plan):
        return plan, [mended("allocation-not-used", obstacle, "", "A job is queued.")]
    steps: tuple[Step, ...] = ("compile", "collect") if plan.graph.to_compile else ()
    here = Stage(
        name="build" if steps else "check",
        steps=(*steps, "check", "install"),
        queue_name=f"this node, in job {os.environ['SLURM_JOB_ID']}",
    )
    site = plan.site.model_copy(update={"scheduler": "local"})
    return plan.model_copy(update={"stages": (here,), "site": site}), []


def _obstacle(plan: Plan) -> str | None:
    if not slurm.this_job():
        return "this shell is not on a node of its allocation; `srun hpcbuild submit ...` would use that"
    if plan.site.install_on != "job":
        return "the site installs from its login nodes, so this allocation is not used"
    archs = [gpu.arch for gpu in plan.gpus]
    if plan.check_on_gpu and not any(
        runs_on(arch, gpu.arch) for gpu in probe_local_gpus() for arch in archs or [gpu.arch]
    ):
        return "this allocation has no GPU that can check the build; --no-gpu-check would use it"
    return None
