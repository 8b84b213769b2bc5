"""Showing what preflight found and what it plans."""

from __future__ import annotations

import os
import re
import shlex
import shutil

from orchestrator.cli.output import Output, command, help_page
from orchestrator.config.request import Request
from orchestrator.model.findings import Finding
from orchestrator.model.graph import FromSource, Incoming, IndexWheel, Prebuilt, Present, SourceBuild, Stored
from orchestrator.model.plan import Plan
from orchestrator.planning import compatibility
from orchestrator.planning.forecast import forecast
from orchestrator.planning.requirements import accepts, applicable
from orchestrator.planning.stages import highest_charge
from orchestrator.planning.toolchain import describe
from orchestrator.projects.listing import Listing, shown
from orchestrator.runs.submitting import additions
from orchestrator.submit import Prepared
from orchestrator.text import counted
from orchestrator.toolchains.envs import NewEnv
from orchestrator.units import about, slurm_size, slurm_time


def show_summary(output: Output, prepared: Prepared, names_all: bool) -> None:
    """Without `names_all`, the wheels of install files are only counted."""
    plan, graph, why = prepared.plan, prepared.plan.graph, prepared.why_this_site
    output.field("site", plan.site.name + (f" ({why})" if why else ""))
    if plan.request.has_install_files:
        output.field("project", _describe_project(prepared.listing, plan.request))
        _show_env_and_tools(output, plan)
        _show_in_brief(output, plan)
        unlisted = {edge.package for edge in graph.additions}
        _show_additions(output, plan, [node for node in graph.change if names_all or node.name in unlisted])
        if names_all:
            _show_present(output, plan)
        return
    for project in graph.projects:
        source = project.source
        submodules = f", {counted(len(source.submodules), 'submodule')}" if source.submodules else ""
        why = f"\n({source.why})" if source.why else ""
        output.field(
            "source", f"{project.recipe.name} {source.revision} from {source.origin}{submodules}{why}"
        )
    _show_env_and_tools(output, plan)
    if graph.archs:
        output.field("GPUs", ", ".join(map(str, plan.gpus)))
    others = [node for node in graph.change if isinstance(node, IndexWheel) or not graph.is_requested(node)]
    _show_additions(output, plan, others)
    _show_changes(output, plan, others)
    _show_present(output, plan)
    for node in graph.of_kind(Stored):
        output.field("store", f"built before: {node.entry}")
    _show_prebuilt(output, plan)
    _show_editables(output, plan)


def _describe_project(listing: Listing, request: Request) -> str:
    parts = [shown(file) for file in listing.files] or ["no install file"]
    if listing.fetched_submodules:
        parts.append(f"and {counted(len(listing.fetched_submodules), 'submodule')} (fetched now)")
    if request.day:
        parts.append(f"as of {request.day}" + (f" ({request.as_of_why})" if request.as_of_why else ""))
    unlisted = f"\nalso, though no file lists them: {', '.join(listing.unlisted)}" if listing.unlisted else ""
    return ", ".join(parts) + unlisted


def _show_env_and_tools(output: Output, plan: Plan) -> None:
    env = plan.env
    torch = f", torch {env.torch.version}" if env.torch else ""
    image = f", on {env.image.path}" if env.image else ""
    output.field("env", f"{env.name}: Python {compatibility.short(env.version)}{torch}{image}")
    if plan.toolchain:
        tools = describe(plan.toolchain)
        if plan.toolchain.stack.modules:
            tools += f" (stack {plan.toolchain.stack.name})"
        if env.torch and any(project.uses_torch for project in plan.graph.projects):
            tools += f", to suit torch's CUDA {env.torch.cuda}"
        output.field("tools", tools)


def _show_in_brief(output: Output, plan: Plan) -> None:
    """Show a plan of many packages. Only those that come from source, or replace another version, are named."""
    graph, wheels = plan.graph, []
    labels = {
        IndexWheel: "from the index",
        Prebuilt: "prebuilt",
        Stored: "from the store",
        Present: "in the env",
    }
    for kind, label in labels.items():
        names = [node.name for node in graph.nodes if isinstance(node, kind)]
        if names and kind in (Prebuilt, Stored):
            wheels.append(f"{len(names)} {label} ({', '.join(names)})")
        elif names:
            wheels.append(f"{len(names)} {label}")
    _show_list(output, "wheels", wheels)
    _show_prebuilt(output, plan)
    if builds := ", ".join(node.name for node in graph.of_kind(SourceBuild)):
        if any(node.key.archs for node in graph.to_compile):
            builds += f" for {', '.join(map(str, plan.gpus))}"
        output.field("builds", builds)
    _show_changes(
        output, plan, [node for node in graph.change if plan.env.packages.get(node.name) != node.version]
    )
    _show_editables(output, plan)


def _show_additions(output: Output, plan: Plan, packages: list[Incoming]) -> None:
    """Name the new packages, and where each that no install file lists is asked for."""
    places = {}
    for addition in additions(plan):
        imports = f" imports {addition.imports}" if addition.imports else ""
        places[addition.name] = f" ({addition.place}{imports})"
    new = [each for each in packages if each.name not in plan.env.packages or each.name in places]
    _show_list(
        output, "adds", [f"{each.name} {each.version}".strip() + places.get(each.name, "") for each in new]
    )


def _show_present(output: Output, plan: Plan) -> None:
    _show_list(output, "present", [f"{node.name} {node.version}" for node in plan.graph.of_kind(Present)])


def _show_changes(output: Output, plan: Plan, packages: list[Incoming]) -> None:
    changes = []
    for node in packages:
        if before := plan.env.packages.get(node.name):
            why = _why_changed(plan, node, before)
            changes.append(f"{node.name} {before} to {node.version}" + (f": {why}" if why else ""))
    if changes:
        output.field("changes", "\n".join(changes))


def _why_changed(plan: Plan, node: Incoming, before: str) -> str:
    if not isinstance(node, IndexWheel):
        return ""
    if node.why:
        return node.why
    for edge in plan.graph.edges_to(node):
        reason = edge.reason
        if all(accepts(each, before) for each in applicable([reason.requirement], plan.env.version)):
            continue
        if reason.asked_by == "package":
            return f"{reason.asker} requires {reason.requirement}"
        if not re.fullmatch(r"(.*:\d+|\S*)", reason.asker):  # More than a place: it is the reason itself.
            return reason.asker
        return f"{reason.asker or 'the command line'} asks for {reason.requirement}"
    if plan.request.day and plan.graph.is_requested(node):
        return f"as of {plan.request.day}"
    return "to suit the other packages"


def _show_prebuilt(output: Output, plan: Plan) -> None:
    for node in plan.graph.of_kind(Prebuilt):
        output.field("prebuilt", f"{node.name} {node.version} from {node.origin}")


def _show_editables(output: Output, plan: Plan) -> None:
    for node in plan.graph.of_kind(FromSource):
        if node.project.editable:
            output.field("editable", f"{node.name} from {node.project.editable.folder}")


def _show_list(output: Output, label: str, items: list[str]) -> None:
    if items:
        output.field(label, ", ".join(items))


def activation(new: NewEnv) -> str:
    """Return the command that activates a new env, or that runs something in its image."""
    if new.image:
        return f"{command('exec', '--env', str(new.prefix))} COMMAND"
    if new.interpreter:
        return shlex.join(["source", f"{new.prefix}/bin/activate"])
    tool = next(filter(shutil.which, ("conda", "micromamba")), None)
    if tool or os.environ.get("CONDA_EXE"):
        return shlex.join([tool or "conda", "activate", str(new.prefix)])
    return f"export CONDA_PREFIX={shlex.quote(str(new.prefix))}; export PATH=$CONDA_PREFIX/bin:$PATH"


def show_findings(output: Output, findings: list[Finding], with_routine: bool) -> None:
    order = ("mended", "warning", "error")
    for finding in sorted(findings, key=lambda finding: order.index(finding.level)):
        if finding.level == "mended":
            if with_routine or not finding.routine:
                needed = f" (needed: {finding.needed})" if finding.needed and with_routine else ""
                output.field("mended", f"{finding.found}{needed}. {finding.fix}")
            continue
        details = {"needed": finding.needed, "fix": finding.fix, "see": help_page(finding.cause)}
        output.field(
            finding.level, "\n".join([finding.found, *(f"{k}: {v}" for k, v in details.items() if v)])
        )


def show_jobs(output: Output, plan: Plan) -> None:
    for stage in plan.stages_and_helpers:
        where = "here, with no job" if stage.on_login_node else "on this machine"
        if queue := stage.queue:
            size = (
                f"{counted(queue.cores, 'core')}, {slurm_size(queue.memory)}, {slurm_time(queue.time or 0)}"
            )
            where = f"on {stage.queue_name}: {f'{stage.tasks} x ' if stage.tasks else ''}{size}"
        output.field("job", f"{stage.name} ({', '.join(stage.steps)}) {where}")


def show_forecast(output: Output, plan: Plan) -> None:
    """Show how long the run's jobs should take and what they cost. A run on this machine is charged nothing."""
    if not any(stage.queue for stage in plan.stages) and not plan.graph.to_compile:
        return
    expected = forecast(plan)
    text = f"about {about(expected.seconds)}"
    if any(stage.queue and stage.expected_wait is None for stage in plan.stages):
        text += ", and a wait in the queue that Slurm cannot foresee"
    elif expected.seconds_in_queue >= 60:
        text += f", of which {about(expected.seconds_in_queue)} in the queue"
    output.field("time", text)
    if any(stage.queue for stage in plan.stages):
        text = f"about {_hours(expected.core_hours)} core-hours and {_hours(expected.gpu_hours)} GPU-hours"
        if (charge := total_charge(plan)) is not None:
            text += f"\nat most {charge:.2f} service units, if every job uses all its time"
        output.field("charge", text)


def _hours(hours: float) -> str:
    if not hours:
        return "no"
    return f"{hours:.1f}" if hours >= 1 else f"{max(hours, 0.01):.2f}"


def total_charge(plan: Plan) -> float | None:
    charges = [highest_charge(stage) for stage in plan.stages_and_helpers if stage.queue]
    return sum(filter(None, charges)) if charges and None not in charges else None


def findings_json(findings: list[Finding]) -> list[dict[str, object]]:
    return [finding.model_dump(exclude={"routine"}) for finding in findings]


def exit_status(prepared: Prepared) -> int:
    if any(finding.cause in ("no-network", "slurm-unreachable") for finding in prepared.errors):
        return 3
    return 1 if prepared.errors else 0
