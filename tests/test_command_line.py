"""Promises of the command line as a whole."""

import json
import subprocess
import sys

import pytest

from tests.beds.researcher import NO_GPU


def test_help_imports_nothing_heavy():
    code = "import sys, orchestrator.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not {"pydantic", "jinja2", "yaml", "paramiko", "fabric", "packaging"} & loaded


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["submit", "--arch", "a41"], "--arch: 'a41' names no GPU"),
        (["submit", "--placement", "both"], "--placement"),
        (["submit", "--site", "delt"], "Did you mean 'delta'?"),
        (["submit", "--env", "./nowhere"], "there is no env at"),
        (["submit", "./nowhere"], "there is no file or folder"),
        (["status", "abc"], "no run starts with"),
        (["explain", "nowhere.log"], "neither a file nor a run"),
        (["store", "prune", "--max-size", "5"], "with a unit"),
        (["sync", "nowhere.yaml"], "No such file"),
        (["status", "--host"], "--host needs a host"),
    ],
)
def test_bad_input_exits_with_2_and_still_gives_one_json_document(user, words, said):
    done = user.run(*words, "--json", status=2)
    assert said in done.stderr and json.loads(done.stdout)["error"]


def test_a_dry_run_shows_the_script_and_the_charge_and_starts_nothing(researcher):
    researcher.site("queues: {a40: {charge: {per_hour: 2}}}")
    shown = researcher.run("submit", researcher.repository().url, *NO_GPU, "--dry-run").stdout
    assert "at most 2.00 service units" in shown and "#SBATCH --partition=gpuA40x4" in shown
    assert researcher.json("status")["runs"] == []


def test_explain_reads_stdin(user):
    explained = user.json(
        "explain", "-", input="/usr/bin/ld: cannot find -lcuda\ncollect2: error: ld returned 1\n"
    )
    assert (explained["cause"], explained["evidence"][0]["line"]) == ("libcuda-not-found", 1)


def test_the_shell_completes_site_names(user):
    variables = {
        "_HPCBUILD_COMPLETE": "complete_bash",
        "COMP_WORDS": "hpcbuild submit --site del",
        "COMP_CWORD": "3",
    }
    assert sorted(user.run(env=variables).stdout.split()) == ["della", "delta", "delta-2022", "deltaai"]
