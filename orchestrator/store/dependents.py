"""The packages of an env whose requirements a rollback would break."""

from __future__ import annotations

from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from orchestrator.payload.base.environment import canonical
from orchestrator.payload.install import installed
from orchestrator.payload.install.backups import Backup


class BrokenRequirement(NamedTuple):
    package: str
    requirement: str
    is_new: bool
    """The package came after the change, and always needs it. Otherwise the env only becomes what it was."""

    def __str__(self) -> str:
        return f"{self.package} needs {self.requirement}"


def broken_by_rollback(backup: Backup, leaving: list[str]) -> list[BrokenRequirement]:
    """Return the requirements that would not hold once the packages `leaving` give way to the backup's."""
    site = Path(backup.layout.site_packages)
    before = _packages(site)
    restored = _packages(backup.layout.staged_site_packages(backup.folder / "files"))
    after = {name: copy for name, copy in before.items() if name not in leaving}
    after.update(restored)
    python = site.parent.name.removeprefix("python").rstrip("t")
    markers = {"python_version": python, "python_full_version": f"{python}.0"}
    broken = []
    for name, copy in after.items():
        package = PathDistribution(copy)
        extras = package.metadata.get_all("Provides-Extra") or []
        for requirement in _requirements(package):
            if _holds(requirement, after) or not _holds(requirement, before):
                continue
            is_always = _applies(requirement, markers, "")
            if is_always or any(_applies(requirement, markers, extra) for extra in extras):
                came_later = name not in restored and copy.stat().st_mtime > backup.record.time
                broken.append(BrokenRequirement(name, str(requirement), is_always and came_later))
    return broken


def _packages(site: Path) -> dict[str, Path]:
    return {installed.name_of(copy): copy for copy in sorted(site.glob("*-info")) if installed.name_of(copy)}


def _requirements(package: PathDistribution) -> list[Requirement]:
    parsed = []
    for text in package.requires or []:
        try:
            parsed.append(Requirement(text))
        except InvalidRequirement:
            continue  # pip does not hold the env to such a line either.
    return parsed


def _holds(requirement: Requirement, packages: dict[str, Path]) -> bool:
    copy = packages.get(canonical(requirement.name))
    if copy is None:
        return False
    try:
        return requirement.specifier.contains(PathDistribution(copy).version or "", prereleases=True)
    except ValueError:  # Not a version that can be compared.
        return not requirement.specifier


def _applies(requirement: Requirement, markers: dict[str, str], extra: str) -> bool:
    return requirement.marker is None or requirement.marker.evaluate({**markers, "extra": extra})
