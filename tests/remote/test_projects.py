"""Making a project on the laptop ready for an upload."""

import pytest

from orchestrator.home import Home
from orchestrator.remote.arguments import CommandLine
from orchestrator.remote.projects import named_paths
from tests.papers.lookalikes import git, write


@pytest.mark.parametrize(
    ("flags", "is_fetched"), [([], True), (["--dry-run"], False), (["--scripts"], False)]
)
def test_a_plan_alone_leaves_the_checkout_as_it_is(tmp_path, flags, is_fetched):
    ops = write(tmp_path / "ops", {"setup.py": "import setuptools"})
    declared = f'[submodule "ops"]\npath = ops\nurl = {ops.as_uri()}\n'
    clone = write(tmp_path / "paper", {"requirements.txt": "./ops\n", ".gitmodules": declared})
    for words in (["init"], ["add", "-A"], ["commit", "-m", "Publish"]):
        git(ops, *words)
        git(clone, *words)
    git(clone, "update-index", "--add", "--cacheinfo", f"160000,{git(ops, 'rev-parse', 'HEAD')},ops")
    (clone / "ops").mkdir()

    named_paths(Home.from_environment(), CommandLine.parse(["setup", str(clone), *flags]), print)

    assert (clone / "ops/setup.py").exists() == is_fetched
