"""Installed outside the checkout, hpcbuild still has its templates, sites and recipes."""

import re
import shutil
import sys

import pytest
from packaging.requirements import Requirement

from orchestrator.remote import release
from tests.beds import stacks
from tests.beds.machine import PROJECT, require, sh
from tests.beds.researcher import NO_GPU

OLDEST, NEWEST = "3.9", stacks.NEWEST_PYTHON


def test_a_library_whose_private_modules_are_imported_has_an_upper_bound():
    private = set()
    for file in PROJECT.glob("orchestrator/**/*.py"):
        private.update(re.findall(r"(?m)^\s*(?:from|import) (\w+)[\w.]*\._[a-z]", file.read_text()))
    bounded = set()
    for requirement in map(Requirement, release.requirements()):
        if any(limit.operator == "<" for limit in requirement.specifier):
            bounded.add(requirement.name)
    assert "pip" in private and private <= bounded


@pytest.mark.parametrize(
    ("python", "kind"),
    [
        (OLDEST, "wheel"),
        pytest.param(OLDEST, "git", marks=pytest.mark.slow),
        pytest.param(NEWEST, "wheel", marks=pytest.mark.slow),
        (NEWEST, "git"),
    ],
)
def test_an_installed_copy_runs_the_main_job(researcher, python, kind):
    require("micromamba")
    checkout = researcher.repository("hpcbuild-checkout")
    checkout.git("rm", "-r", ".")
    for name in sh("git", "-C", PROJECT, "ls-files", "-co", "--exclude-standard").splitlines():
        if (PROJECT / name).is_file():
            (checkout.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, checkout.folder / name)
    checkout.commit({})
    what = checkout.url
    if kind == "wheel":
        sh(sys.executable, "-m", "build", "--outdir", researcher.folder / "dist", checkout.folder)
        (what,) = researcher.folder.glob("dist/*.whl")
    tool = researcher.folder / "tool"
    sh(stacks.python(python) / "bin/python", "-m", "venv", tool)
    sh(tool / "bin/pip", "install", "--no-compile", what)
    shutil.rmtree(checkout.folder)

    hpcbuild = tool / "bin/hpcbuild"
    assert "delta-2022" in researcher.shell(hpcbuild, "site", "list").stdout
    # Into the tool's own env, so that the payload runs on this Python too.
    done = researcher.shell(hpcbuild, "submit", researcher.repository().url, *NO_GPU, "--env", tool)
    assert done.returncode == 0, done.stdout + done.stderr
    assert researcher.edition(tool) == 1
    for command in (
        ["sync"],
        ["status"],
        ["store", "list"],
        ["schedule", "--help"],
        ["rollback", "--env", tool],
    ):
        done = researcher.shell(hpcbuild, *command)
        assert (done.returncode, done.stderr) == (0, "")
