"""Choosing one toolchain for all that compiles. A package that assumed another is sent back."""

from __future__ import annotations

import logging

from orchestrator.model.findings import has_error
from orchestrator.model.graph import FromSource, Incoming, Stored
from orchestrator.resolving.work import Candidate, Item, Phase, Resolution, ToolchainChoice
from orchestrator.toolchains.selection import Option

_progress = logging.getLogger(__name__)


def choose_toolchain(resolution: Resolution) -> list[Item]:
    _progress.info("checking the env, the toolchain and the queues")
    _find_hazards(resolution)
    compiling, projects = [], []
    for candidate in resolution.own.values():
        if isinstance(candidate.node, FromSource) and candidate.node.project.compiles:
            compiling.append(candidate)
            projects.append(candidate.node.project)
    toolchains = resolution.world.toolchains
    gpus, about_gpus = toolchains.gpus(projects)
    if not compiling or any(finding.cause in ("torch-missing", "torch-cpu-only") for finding in about_gpus):
        resolution.toolchain = None
        return []

    def has_built_them_all(option: Option) -> bool:
        return all(isinstance(each.node, Stored) and _assumes(each, option) for each in compiling)

    needs, choice = toolchains.needs(projects, gpus), resolution.toolchain
    if choice and choice.option and not choice.was_tried and not has_built_them_all(choice.option):
        choice = None
    if choice is None or choice.needs != needs:
        may_download = (
            resolution.world.may_download and not resolution.has_failed and not has_error(about_gpus)
        )
        option, findings, toolkit = toolchains.choose(needs, has_built_them_all, may_download)
        was_tried = option is not None and not has_built_them_all(option)
        choice = resolution.toolchain = ToolchainChoice(needs, option, gpus, findings, toolkit, was_tried)
    if choice.option is None:
        return []

    sent_back = [
        each.send_back() for each in compiling if not _assumes(each, choice.option) or each.gpus != gpus
    ]
    if sent_back:
        return [*sent_back, Item(Phase.DEPENDENCIES)]
    return []


def _assumes(candidate: Candidate, option: Option) -> bool:
    return candidate.option is not None and candidate.option.toolchain == option.toolchain


def _find_hazards(resolution: Resolution) -> None:
    """Look at the env first, so that no toolchain is fetched for an install that cannot happen."""
    names, uses_torch = [], False
    for node in resolution.nodes:
        if isinstance(node, Incoming) and not resolution.is_only_a_tool(node):
            names.append(node.name)
        if isinstance(node, FromSource) and node.project.uses_torch:
            uses_torch = True
    resolution.about_env = resolution.world.find_hazards(names, uses_torch)
