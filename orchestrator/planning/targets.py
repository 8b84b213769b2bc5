"""Which GPUs to build for."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from orchestrator.config.request import Request
from orchestrator.config.site import Queue, Site
from orchestrator.gpus import find_model, listed
from orchestrator.model.facts import Cluster, EnvFacts, Facts, Gpu, Toolchain, TorchGpus
from orchestrator.model.findings import Finding, error, warning
from orchestrator.model.project import Project
from orchestrator.planning import compatibility, torch_releases
from orchestrator.planning.conditions import holds
from orchestrator.planning.queues import partitions_of, queues_with


def queue_gpus(site: Site, name: str, queue: Queue, cluster: Cluster) -> list[Gpu]:
    """Return the queue's GPUs, from the site file or else from the scheduler, apart from unknown names."""
    types = list(queue.gpus)
    if queue.has_gpus and not types:
        offered = [gpu for partition in partitions_of(site, queue, cluster) for gpu in partition.gpus]
        types = [gpu for gpu in offered if gpu in site.architectures or find_model(gpu)]
    gpus = []
    for gpu in dict.fromkeys(types):
        arch, model = site.architecture_of(gpu), find_model(gpu)
        label = gpu if gpu in site.architectures else f"sm_{arch}"
        if model:
            label = model.upper()
        gpus.append(Gpu(name=label, arch=arch, queue=name, driver=queue.driver, spelling=gpu))
    return gpus


def offered_gpus(site: Site, request: Request, cluster: Cluster) -> list[Gpu]:
    if site.scheduler == "local":
        return list(cluster.local_gpus)
    queues = queues_with(site, request.partition, cluster)
    return [gpu for name, queue in queues.items() for gpu in queue_gpus(site, name, queue, cluster)]


def target_gpus(
    request: Request, projects: Sequence[Project], facts: Facts, site: Site
) -> tuple[list[Gpu], list[Finding]]:
    """Return the GPUs that the request or the site names, and that the env's torch can use if it matters."""
    gpus = wanted_gpus(offered_gpus(site, request, facts.cluster), request.archs)
    findings = []
    if not gpus and any(must_hold_gpu_code(project) and project.compiles for project in projects):
        fix = "Add --arch, like --arch a100, or list `gpus` in the site file's queues."
        findings.append(error("unknown-compute-capability", "no GPU is known to build for", "", fix))
    env = facts.env
    if not any(project.uses_torch and (project.compiles or not env.torch) for project in projects):
        return gpus, findings
    if not env.torch or not env.torch.cuda:
        findings.append(no_cuda_torch(env, gpus))
    elif facts.torch_error:
        fix = f"Mend the env until this works: {shlex.quote(env.python)} -c 'import torch'"
        findings.append(
            error("torch-missing", f"torch cannot be imported: {facts.torch_error}", "a working torch", fix)
        )
    elif facts.torch_gpus:
        gpus, unusable = usable_by_torch(gpus, env, facts.torch_gpus, required=bool(request.arch))
        findings += unusable
    return gpus, findings


def must_hold_gpu_code(project: Project) -> bool:
    """Return whether a wheel without GPU code would be the wrong build."""
    recipe = project.recipe
    return recipe.architectures.compiled and (
        project.source.has_cuda_files or (bool(recipe.origin) and project.compiles)
    )


def wanted_gpus(offered: list[Gpu], requested: tuple[int, ...]) -> list[Gpu]:
    """Return one GPU for each architecture, in ascending order."""
    by_arch = {gpu.arch: gpu for gpu in reversed(offered)}
    return [
        by_arch.get(arch) or Gpu(name=f"sm_{arch}", arch=arch) for arch in sorted(set(requested or by_arch))
    ]


def torch_command(env: EnvFacts, gpus: list[Gpu]) -> str:
    if env.image:
        return "Take an image whose torch suits, and name it with --image. A torch in the env would hide the image's."
    index = torch_releases.index_for(env.cpu or "x86_64", gpus)
    if index is None:
        return "No current torch build suits both these GPUs and this driver; ask the cluster's staff."
    return (
        f"{shlex.quote(env.python)} -m pip install --force-reinstall torch "
        f"--index-url https://download.pytorch.org/whl/{index}"
    )


def _sees_system_packages(env: EnvFacts) -> bool:
    outside = [folder for folder in env.path if not folder.startswith(f"{env.prefix}/")]
    return any(folder.endswith(("/site-packages", "/dist-packages")) for folder in outside)


def no_cuda_torch(env: EnvFacts, gpus: list[Gpu]) -> Finding:
    needed, fix = "a CUDA build of torch", torch_command(env, gpus)
    if env.torch:
        return error("torch-cpu-only", f"torch {env.torch.version} has no CUDA", needed, fix)
    if not env.image and _sees_system_packages(env):
        fix = f"If the venv was made in a container image, name that with --image FILE. If not: {fix}"
    return error("torch-missing", f"{env.name} has no torch", needed, fix)


def usable_by_torch(
    gpus: list[Gpu], env: EnvFacts, torch: TorchGpus, required: bool
) -> tuple[list[Gpu], list[Finding]]:
    assert env.torch and env.torch.cuda
    cuda, label = env.torch.cuda, f"torch {env.torch.version}"
    lacking = [gpu for gpu in gpus if not compatibility.torch_runs_on(torch, gpu.arch)]
    outdated = [gpu for gpu in gpus if not compatibility.driver_runs(gpu.driver, cuda)]
    kept = [gpu for gpu in gpus if gpu not in lacking + outdated]
    report, effect = (error, "") if required or not kept else (warning, "; it is left out")
    findings = []
    if lacking:
        found = f"{label} has code for {listed(torch.machine_code)}, not for {_names(lacking)}{effect}"
        findings.append(report("torch-lacks-gpu-arch", found, "a torch that has", torch_command(env, gpus)))
    if outdated:
        found = f"{_names(outdated)} has driver {outdated[0].driver}{effect}"
        needed = f"driver {compatibility.driver_floor(cuda)} or later for {label}'s CUDA {cuda}"
        findings.append(report("driver-too-old", found, needed, torch_command(env, gpus)))
    return kept or gpus, findings


def buildable(
    gpus: Sequence[Gpu], project: Project, facts: Facts, required: bool
) -> tuple[list[Gpu], list[Finding]]:
    assert facts.toolchain
    toolchain, recipe = facts.toolchain, project.recipe
    known_to_torch = facts.torch_gpus.buildable if facts.torch_gpus and project.uses_torch else ()
    limits = [
        limit.highest
        for limit in recipe.architectures.limits
        if holds(limit.when, toolchain, facts.env.torch, project.source)
    ]

    def obstacle(arch: int) -> str | None:
        if arch not in toolchain.toolkit.archs:
            return f"CUDA {compatibility.short(toolchain.toolkit.version)} cannot build for it"
        if limits and arch > min(limits):
            return f"this revision of {recipe.name} stops at sm_{min(limits)} with this toolkit"
        # A package built in separate trees names its architectures itself, not through torch.
        if known_to_torch and arch not in known_to_torch and not recipe.architectures.separate_trees:
            return "this torch's build helpers do not know it"
        return None

    kept = [gpu for gpu in gpus if not obstacle(gpu.arch)]
    report, effect = (error, "is not possible") if required or not kept else (warning, "is left out")
    fix = "Use a newer torch, stack or --ref for it, or choose other GPUs with --arch."
    return kept, [
        report("arch-unsupported-by-toolchain", f"{gpu} {effect}: {obstacle(gpu.arch)}", "", fix)
        for gpu in gpus
        if gpu not in kept
    ]


def unknown_suffixes(targets: Sequence[str], toolchain: Toolchain) -> list[Finding]:
    """Return an error for each target like 100f that the toolkit does not know."""
    toolkit, findings = toolchain.toolkit, []
    for name in (target.partition("+")[0] for target in targets):
        if not name.isdecimal() and toolkit.suffixed_archs is not None and name not in toolkit.suffixed_archs:
            found = f"CUDA {compatibility.short(toolkit.version)} cannot build for sm_{name}"
            fix = f"Use --arch {name[:-1]}, or choose a newer toolkit with --stack."
            findings.append(error("arch-unsupported-by-toolchain", found, "", fix))
    return findings


def _names(gpus: list[Gpu]) -> str:
    return ", ".join(map(str, gpus))
