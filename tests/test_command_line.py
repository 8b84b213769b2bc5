"""Promises of the command line as a whole."""

import json
import subprocess
import sys

import pytest

from tests.beds.researcher import NO_GPU
from tests.faults.envs import wheel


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
    shown = researcher.run("submit", researcher.repository().url, *NO_GPU, "--scripts").stdout
    assert "at most 2.00 service units" in shown and "#SBATCH --partition=gpuA40x4" in shown
    assert researcher.json("status")["runs"] == []


def test_a_dry_run_names_the_packages_and_leaves_the_scripts_to_its_json(user):
    wheel(user.folder, "top", "1", {"top.py": ""}, ["leaf"])
    wheel(user.folder, "leaf", "3", {"leaf.py": ""})
    request = [
        "submit",
        "-r",
        user.write("requirements.txt", "--no-index\n-f .\ntop\nsetuptools\n"),
        "--dry-run",
    ]
    lines = dict(line.split(None, 1) for line in user.run(*request).stdout.splitlines())
    assert list(lines) == ["site", "project", "env", "wheels", "adds", "present", "job", "scripts"]
    assert sorted(lines["adds"].split(", ")) == ["leaf 3", "top 1"] and "setuptools" in lines["present"]
    assert user.json(*request)["scripts"]["install"].startswith("#!")


def test_slow_planning_says_what_it_waits_for_on_stderr(user):
    signal = user.folder / "go-on"
    waiting = f"import os, time\nwhile not os.path.exists({str(signal)!r}): time.sleep(0.2)\n"
    user.write("slow/setup.py", f"{waiting}from setuptools import setup\nsetup(name='slow', version='1')\n")
    with user.start("submit", "./slow", "--dry-run", "--json") as command:
        said = any(line.endswith("asking the build of slow what it needs\n") for line in command.stderr)
        signal.touch()
        assert said and json.load(command.stdout)["state"] == "planned"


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
