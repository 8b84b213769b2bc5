"""Arguments and options that several commands share."""

import inspect
from typing import Annotated, Any, Callable, Optional, TypeVar

import typer

from orchestrator.cli import completion

Command = TypeVar("Command", bound=Callable[..., None])

JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document on stdout, and nothing else.")
]
SiteOption = Annotated[
    Optional[str],
    typer.Option(
        metavar="NAME|FILE",
        help="The site. Default: by host or cluster name.",
        autocompletion=completion.sites,
    ),
]
EnvOption = Annotated[
    Optional[str], typer.Option(metavar="PATH|NAME", help="A venv or conda env. Default: the active one.")
]
ImageOption = Annotated[
    Optional[str],
    typer.Option(metavar="FILE", help="The Apptainer image that the env lives on. The env remembers it."),
]
WhatArgument = Annotated[
    Optional[str],
    typer.Argument(
        metavar="[WHAT]",
        help="A recipe name or file, name==1.2, git+URL@ref#subdirectory=dir, a folder or an archive. "
        "Default: tiny-cuda-nn.",
        autocompletion=completion.recipes,
    ),
]
PackagesArgument = Annotated[
    Optional[list[str]],
    typer.Argument(
        metavar="[WHAT]...",
        help="Recipes, name==1.2, name[extra], git+URL@ref#subdirectory=dir, folders, archives or wheels. "
        "Default: tiny-cuda-nn.",
        autocompletion=completion.recipes,
    ),
]
SetOption = Annotated[
    Optional[list[str]],
    typer.Option("--set", metavar="NAME=VALUE", help="Set a variable for the build. Repeatable."),
]
ConfigSettingsOption = Annotated[
    Optional[list[str]],
    typer.Option(
        "--config-settings", "-C", metavar="KEY=VALUE", help="A setting for the build backend. Repeatable."
    ),
]
BuildOption = Annotated[
    Optional[list[str]],
    typer.Option("--build-option", metavar="ARG", help="An argument for setup.py. Repeatable."),
]
PatchOption = Annotated[
    Optional[list[str]],
    typer.Option(
        "--patch", metavar="FILE", help="Apply this patch to the job's copy of the source. Repeatable."
    ),
]
CheckOption = Annotated[
    Optional[str],
    typer.Option(
        metavar="COMMAND", help="Your own test. It runs on the GPU with the new packages, before the install."
    ),
]
RefOption = Annotated[
    Optional[str], typer.Option("--ref", metavar="REF", help="Branch, tag or commit to build.")
]
SourceOption = Annotated[
    Optional[str],
    typer.Option(metavar="URL|PATH", help="Take the source from this repository, folder, archive or bundle."),
]
RecipeOption = Annotated[
    Optional[str],
    typer.Option(
        metavar="NAME|FILE",
        help="The recipe, if WHAT's name does not tell.",
        autocompletion=completion.recipes,
    ),
]
ArchOption = Annotated[
    Optional[list[str]],
    typer.Option(
        metavar="GPU",
        help="Build for 86, 8.6, sm_86, a40, 90a, 100f or 8.6+PTX. Repeatable. Default: the site's GPUs.",
    ),
]
AccountOption = Annotated[Optional[str], typer.Option(metavar="NAME", help="Slurm account to charge.")]
PartitionOption = Annotated[
    Optional[str], typer.Option(metavar="NAME", help="Slurm partition, or a queue of the site file.")
]
StackOption = Annotated[Optional[str], typer.Option(metavar="NAME", help="Use this stack of the site file.")]
PlacementOption = Annotated[
    Optional[str],
    typer.Option(
        metavar="HOW",
        help="single: one GPU job. auto: compile on a CPU node if that ends sooner. "
        "split: compile on a CPU node, check on each GPU type. array: split, on several nodes.",
    ),
]
NodesOption = Annotated[
    Optional[str],
    typer.Option(
        metavar="N", help="The most nodes that compile at once. Default: the site's, if the build is big."
    ),
]
NoGpuCheckOption = Annotated[bool, typer.Option("--no-gpu-check", help="Install without a check on a GPU.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Build even if the store has the wheel.")]
NoCmakeOption = Annotated[bool, typer.Option("--no-cmake", help="Skip the recipe's cmake build.")]
NoFetchOption = Annotated[bool, typer.Option("--no-fetch", help="Never download a toolkit or GCC.")]
TimeOption = Annotated[
    Optional[str],
    typer.Option(metavar="DURATION", help="The job's time limit, like 90m or 1:30:00. Default: estimated."),
]
PlainCompileOption = Annotated[
    bool, typer.Option("--plain-compile", help="Turn off the compile-time shortcuts.")
]
NoPrebuiltOption = Annotated[
    bool, typer.Option("--no-prebuilt", help="Build even if a prebuilt wheel would serve.")
]
EditableOption = Annotated[
    Optional[list[str]],
    typer.Option(
        "--editable", "-e", metavar="FOLDER", help="Install this folder so that edits show. Repeatable."
    ),
]
RequirementsOption = Annotated[
    Optional[list[str]],
    typer.Option(
        "--requirement",
        "-r",
        metavar="FILE",
        help="Install what a requirements file, a conda file, a pyproject.toml or a pylock.toml lists. Repeatable.",
    ),
]
ExtraOption = Annotated[
    Optional[list[str]],
    typer.Option("--extra", metavar="NAME", help="Also this extra or group of a pyproject.toml. Repeatable."),
]
SkipOption = Annotated[
    Optional[list[str]],
    typer.Option(
        metavar="NAME|FOLDER", help="Leave out this package of an install file or project. Repeatable."
    ),
]
ProjectOption = Annotated[
    Optional[str], typer.Option(metavar="FOLDER", help="All that `setup` would install for this project.")
]
WithOption = Annotated[
    Optional[list[str]],
    typer.Option("--with", metavar="WHAT", help="A package that the project's files lack. Repeatable."),
]
AsOfOption = Annotated[
    Optional[str],
    typer.Option(
        "--as-of",
        metavar="DATE|today",
        help="Take what is not pinned from this day, like 2023-09-14. Default: a project's own date, or else today.",
    ),
]
EntryOption = Annotated[
    Optional[list[str]],
    typer.Option(
        "--entry",
        metavar="SCRIPT",
        help="A script or module that must start. Repeatable. Default: those that the README runs.",
    ),
]
NoStartCheckOption = Annotated[
    bool, typer.Option("--no-start-check", help="Install without the proof that the project starts.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the plan, and start nothing.")]
ScriptsOption = Annotated[bool, typer.Option("--scripts", help="A dry run that shows the job scripts too.")]
DetachOption = Annotated[bool, typer.Option("--detach", help="Return once the jobs are queued.")]
MailOption = Annotated[
    Optional[str], typer.Option(metavar="ADDRESS", help="Have Slurm send mail about each rebuild.")
]
RunArgument = Annotated[
    Optional[str],
    typer.Argument(metavar="[RUN]", help="A run, or the start of its id.", autocompletion=completion.runs),
]


def _request_options(
    requirements: RequirementsOption = None,
    editables: EditableOption = None,
    extras: ExtraOption = None,
    skip: SkipOption = None,
    as_of: AsOfOption = None,
    site: SiteOption = None,
    env: EnvOption = None,
    image: ImageOption = None,
    ref: RefOption = None,
    source: SourceOption = None,
    recipe: RecipeOption = None,
    arch: ArchOption = None,
    account: AccountOption = None,
    partition: PartitionOption = None,
    stack: StackOption = None,
    placement: PlacementOption = None,
    nodes: NodesOption = None,
    time: TimeOption = None,
    variables: SetOption = None,
    config_settings: ConfigSettingsOption = None,
    build_options: BuildOption = None,
    patches: PatchOption = None,
    check: CheckOption = None,
    no_gpu_check: NoGpuCheckOption = False,
    no_cmake: NoCmakeOption = False,
    no_fetch: NoFetchOption = False,
    no_prebuilt: NoPrebuiltOption = False,
    plain_compile: PlainCompileOption = False,
    force: ForceOption = False,
) -> None:
    """The options that make a request. Only the signature is used."""


def with_request_options(command: Command) -> Command:
    """Show Typer the options of a request in place of the command's `**` parameter, which receives them."""
    own = inspect.signature(command).parameters.values()
    shared = inspect.signature(_request_options).parameters.values()
    parameters = [each for each in (*own, *shared) if each.kind != each.VAR_KEYWORD]
    function: Any = command
    function.__signature__ = inspect.Signature(parameters)
    function.__annotations__ = {each.name: each.annotation for each in parameters}
    return command
