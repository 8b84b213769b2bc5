"""The folders of this machine that a build in an image must see."""

from __future__ import annotations

import os
import re

from orchestrator.images.runtime import is_of_the_system
from orchestrator.model.project import Project


def read_by_build(project: Project) -> list[str]:
    """Return the data that is linked into the source, and the folders that the build's settings name."""
    recipe = project.recipe
    settings = [*recipe.env.values(), *recipe.build_options]
    for values in recipe.config_settings.values():
        settings += values
    named = re.findall(r"(?:^|[\s=:;,]|-[IL])(/[^\s:;,]+)", " ".join(settings))
    folders = [path for path in named if os.path.isdir(path) and not is_of_the_system(path)]
    return [*project.source.extras.values(), *folders]
