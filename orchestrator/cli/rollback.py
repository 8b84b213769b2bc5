"""`hpcbuild rollback`."""

from typing import TYPE_CHECKING, Annotated, Optional

import typer

from orchestrator.cli.options import EnvOption, ImageOption, JsonOption, SiteOption
from orchestrator.cli.output import Output, warn
from orchestrator.errors import HpcbuildError

if TYPE_CHECKING:
    from orchestrator.payload.install.backups import Replacement


def rollback(
    package: Annotated[
        Optional[str],
        typer.Argument(help="Undo the last install of this package, with all that came with it."),
    ] = None,
    env: EnvOption = None,
    image: ImageOption = None,
    site: SiteOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if a package that was installed later needs what goes.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Undo the last install: remove all its packages, and put back what they replaced."""
    from orchestrator.config.catalog import recipe_for
    from orchestrator.home import Home
    from orchestrator.images.record import remember
    from orchestrator.payload.install import backups, changes
    from orchestrator.probe.env import find_python
    from orchestrator.store import dependents, envs

    home, output = Home.from_environment(), Output(as_json)
    prefix = find_python(env, has_image=bool(image)).parent.parent.resolve()
    given = None
    if image:
        from orchestrator.probe.probes import Probes

        given = Probes(home, warn).env(env, image, site).image
    if package and not backups.readable(prefix, package) and (recipe := recipe_for(home, package)):
        package = recipe.package
    for backup in backups.readable(prefix, package)[-1:]:
        envs.remember(home, backup.layout)  # So that a rollback cut short is found again.

    def approve(backup: backups.Backup, leaving: list[str]) -> None:
        broken = dependents.broken_by_rollback(backup, leaving)
        new = [each for each in broken if each.is_new]
        if new and not force:
            names = ", ".join(sorted({each.package for each in new}))
            raise HpcbuildError(
                f"the rollback would break what was installed later: {'; '.join(map(str, new))}",
                fix=f"Roll back or uninstall {names} first, or add --force.",
                cause="dependency-conflict",
            )
        for each in broken:
            warn(f"{each}, which the env lacks after this rollback")

    done = changes.rollback(prefix, package, warn, approve)
    if done is None:
        raise HpcbuildError(
            f"there is no install of {package or 'any package'} by hpcbuild to take back in {prefix}",
            fix="Name another env with --env.",
        )
    if given:
        remember(prefix, given.path)
    elif any(map(_is_across_images, done.removed)):
        warn("what is restored was built on another image, and the env stays on its present one")
    removed = [f"{each.package} {each.version}" for each in done.removed]
    restored = [copy for each in done.removed for copy in each.replaced]
    output.field("removed", ", ".join([*removed, *done.dependencies]))
    if restored:
        output.field("restored", ", ".join(restored))
    names = [*(each.package for each in done.removed), *done.dependencies]
    output.document({"removed": names, "restored": restored, "env": str(prefix)})


def _is_across_images(replacement: "Replacement") -> bool:
    records = (replacement.installed, replacement.previous)
    return len({record.build.parts.get("image") for record in records if record and record.build}) > 1
