"""What a plan steers around or cannot help, so that the user can see it.

Some of these come from the text of setup.py. They are early warnings, and decide nothing.
"""

from __future__ import annotations

import re

from orchestrator.gpus import listed
from orchestrator.model.facts import Facts
from orchestrator.model.findings import Finding, mended, routine, warning
from orchestrator.model.graph import FromSource, SourceBuild
from orchestrator.model.plan import Plan
from orchestrator.planning.targets import offered_gpus
from orchestrator.units import slurm_size, slurm_time


def of_plan(plan: Plan, facts: Facts) -> list[Finding]:
    findings = []
    for node in plan.graph.of_kind(FromSource):
        project = node.project
        if isinstance(node, SourceBuild):
            findings += _of_edits(node)
        if isinstance(node, SourceBuild) and project.compiles and plan.toolchain:
            findings += _of_compiling(plan, node, facts)
        if project.recipe.compiles_at_run_time:
            found = f"{project.recipe.name} runs nvcc in every job that meets a new kernel"
            findings.append(
                mended("pycuda-runtime-compile", found, "", "The lines for your jobs follow the install.")
            )
    offered = {gpu.arch for gpu in offered_gpus(plan.site, plan.request, facts.cluster)}
    others = offered - set(plan.request.archs)
    if plan.request.arch and others and plan.graph.archs:
        found = f"the site also has {listed(others)}, which --arch leaves out"
        findings.append(warning("built-for-other-gpu", found, fix="Leave out --arch to cover every GPU."))
    if plan.stub_dirs:
        found = f"LD_LIBRARY_PATH holds {plan.stub_dirs[0]}, whose libcuda would hide the real driver"
        findings.append(
            mended("driver-not-loaded", found, "", "The job drops it; drop it from your own jobs too.")
        )
    return findings + _of_time(plan)


def _of_compiling(plan: Plan, build: SourceBuild, facts: Facts) -> list[Finding]:
    assert plan.tools and plan.toolchain
    project = build.project
    setup, tools = project.source.build_file("setup.py"), plan.tools
    findings = [
        routine(
            "out-of-memory",
            f"a compile may need {slurm_size(project.recipe.memory_per_compile)}",
            "As many run at once as the job's cores and memory allow.",
        ),
        routine(
            "libcuda-not-found",
            "linking -lcuda needs a driver, which a node may lack",
            f"{'The toolkit' if facts.has_driver_stub else 'hpcbuild'} supplies a stub, for linking only.",
        ),
    ]
    if plan.site.network.clone == "mirror" and plan.site.scheduler != "local":
        findings.append(
            routine("no-network", "nodes may have no network", "Everything is fetched beforehand.")
        )
    if project.source.submodules:
        findings.append(routine("missing-submodules", "the source has submodules", "They are cloned too."))
    if build.key.archs:
        exported = f"{listed(build.key.archs)} are exported, and confirmed in the wheel."
        findings.append(routine("unknown-compute-capability", "a build cannot guess the GPUs", exported))
    if "FORCE_CUDA" in setup:
        findings.append(
            routine("built-without-cuda", "setup.py drops CUDA without a GPU", "FORCE_CUDA=1 is set.")
        )
    if project.uses_torch:
        findings.append(routine("build-isolation", "its build imports torch", "It runs without isolation."))
    oldest = min(map(int, re.findall(r"c\+\+(\d\d)", setup)), default=17 if "c++{" in setup else 99)
    if project.uses_torch and oldest < tools.torch_standard:
        raised = f"Files that include torch are compiled as C++{tools.torch_standard} if they need it."
        found = f"setup.py may ask for C++{oldest}"
        findings.append(mended("cxx-standard-too-old", found, f"C++{tools.torch_standard}", raised))
    if tools.include_dirs != list(plan.toolchain.toolkit.include_dirs):
        lent = "torch's own NVIDIA packages fill the gaps."
        findings.append(
            routine("cuda-dev-files-missing", "a toolkit may lack cuBLAS, cuSPARSE or NVRTC", lent)
        )
    if "-march=native" in setup and plan.site.scheduler != "local":
        found = f"{build.name} may be compiled for the CPU of the node that builds it"
        fix = "If your jobs run on other nodes, build on those with --partition."
        findings.append(warning("native-cpu-code", found, fix=fix))
    return findings


def _of_edits(build: SourceBuild) -> list[Finding]:
    project, source = build.project, build.project.source
    findings = []
    for edit in build.edits:
        if source.submodules and edit.file not in source.texts:
            continue  # A file in a submodule cannot be read from here; the job reports on those.
        if edit.find not in source.texts.get(edit.file, "").replace("\r\n", "\n"):
            found = f"the recipe's edit does not match {edit.file}, and is skipped"
            fix = f"If the build fails, bring {project.recipe.origin} up to date."
            findings.append(warning("edit-not-applied", found, edit.why, fix))
    return findings


def _of_time(plan: Plan) -> list[Finding]:
    wanted = sum(node.project.recipe.time for node in plan.graph.to_compile)
    findings = []
    for stage in plan.stages:
        limit = stage.queue.max_time if stage.queue and "compile" in stage.steps else None
        if limit and stage.queue and stage.queue.time == limit and limit < wanted:
            fix = "If it runs out, submit again: finished files are cached. Or choose another --partition."
            found = f"{stage.queue_name} allows {slurm_time(limit)}"
            findings.append(
                warning("time-limit", found, f"{slurm_time(wanted)}, by the recipe's estimate", fix)
            )
    return findings
