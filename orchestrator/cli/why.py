"""`hpcbuild why`."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import EnvOption, ImageOption, JsonOption, SiteOption
from orchestrator.cli.output import Output, command, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.inventory.askers import Asker


def why(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A package of the env, or its recipe.")],
    env: EnvOption = None,
    image: ImageOption = None,
    site: SiteOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show who asked for a package: a file and line, the command line, or another package."""
    from dataclasses import asdict

    from packaging.utils import canonicalize_name

    from orchestrator.config.catalog import recipe_for
    from orchestrator.home import Home
    from orchestrator.inventory.askers import Askers
    from orchestrator.inventory.packages import installed_packages
    from orchestrator.probe.probes import Probes
    from orchestrator.text import did_you_mean

    output, facts = Output(as_json), Probes(Home.from_environment(), warn).env(env, image, site)
    packages = installed_packages(facts)
    package = packages.get(canonicalize_name(name))
    if package is None and (recipe := recipe_for(Home.from_environment(), name)):
        package = packages.get(canonicalize_name(recipe.package))
    if package is None:
        fix = did_you_mean(name, packages, f"See what it has with: {command('list', '--env', facts.prefix)}")
        raise InputError(f"{facts.prefix} has no package {name}", fix=fix)

    askers = Askers(facts, packages).of(package.name)
    if as_json:
        reasons = [asdict(asker) for asker in askers]
        output.document(
            {"env": facts.prefix, "name": package.name, "version": package.version, "reasons": reasons}
        )
        return
    output.line(f"{package.name} {package.version}")
    _show(output, askers, depth=1)
    if not askers:
        output.line("  No package of the env requires it, and no request for it was noted.")


def _show(output: Output, askers: list["Asker"], depth: int) -> None:
    for asker in askers:
        output.line("  " * depth + _sentence(asker))
        _show(output, asker.reasons, depth + 1)


def _sentence(asker: "Asker") -> str:
    if asker.asked_by == "command-line":
        return f"the command line asked for {asker.requirement}"
    if asker.asked_by == "import":
        return f"{asker.asker} imports {asker.requirement}"
    if asker.asked_by in ("file", "text"):
        return f"{asker.asker} asked for {asker.requirement}"
    if asker.asked_by == "request":
        return f"{asker.asker or 'its installer'} was asked for {asker.requirement}, and did not note where"
    if asker.needed_to == "build":
        return f"the build of {asker.asker} needed {asker.requirement}"
    return f"{asker.asker} requires {asker.requirement}"
