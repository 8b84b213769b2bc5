"""The environment for Slurm's commands and for the jobs that inherit it."""

from __future__ import annotations

import os
import re

from orchestrator.payload.base.slurm import VARIABLE_PREFIXES
from orchestrator.text import without_credentials

# Slurm's other variables beat a script's directives, reformat answers, or leak from an enclosing job.
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER")


def slurm_environment() -> dict[str, str]:
    """Sites may store a job's environment in accounting, so credentials stay out of it."""
    secret = {
        name
        for name, value in os.environ.items()
        if without_credentials(value) != value or (name.lower().endswith("_proxy") and "@" in value)
    }
    # git refuses to run if one of its numbered settings is missing.
    git_settings = {
        name for name in os.environ if re.fullmatch(r"GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)", name)
    }
    if secret & git_settings:
        secret |= git_settings
    return {
        name: value
        for name, value in os.environ.items()
        if (name in _KEPT or not name.startswith((*VARIABLE_PREFIXES, "HPCBUILD_RELAY_")))
        and name not in secret
    }


def submission_environment() -> dict[str, str]:
    """Return the same without the temporary folders of an enclosing allocation, which go when it ends."""
    variables, job = slurm_environment(), os.environ.get("SLURM_JOB_ID")
    if not job:
        return variables
    path_with_its_id = re.compile(rf"/[^:]*(?<!\d){re.escape(job)}(?!\d)[^:]*")
    for name, value in list(variables.items()):
        is_its_own = re.search("TMP|TEMP|SCRATCH|LOCAL", name) and path_with_its_id.fullmatch(value)
        if is_its_own or name in ("TMPDIR", "TMP", "TEMP", "TEMPDIR"):
            del variables[name]
    return variables
