"""Nodes that differ from the usual: a noexec /tmp, another CPU, a shell inside an allocation."""

import json
import os
import platform
import shlex

import pytest

from orchestrator.config.site import Queue
from orchestrator.errors import InputError
from orchestrator.model.facts import Cluster
from orchestrator.planning.cpus import usable_queues
from tests.beds.machine import PROJECT, require, unavailable
from tests.beds.researcher import NO_GPU


@pytest.fixture
def as_another_cpu():
    """Words that make `uname -m` answer otherwise for one command."""
    if platform.machine() != "x86_64":
        pytest.skip("setarch can only make x86_64 pose as i686")
    return [require("setarch"), "i686"]


def test_a_build_works_where_tmp_is_noexec(user):
    if os.geteuid() != 0:
        unavailable("mounting a file system needs root")
    (user.home / "cache/trials").unlink()
    # The checkout may itself lie under /tmp, so it is mounted again on top.
    script = """cd "$0"; mount -t tmpfs -o noexec none /tmp
        mkdir -p "$0"; mount --no-canonicalize --bind . "$0"; cd "$OLDPWD"; exec "$@"
    """
    start = ["unshare", "--mount", "sh", "-ec", script, PROJECT]
    done = user.shell(*start, *user.program, "submit", user.repository().url, *NO_GPU, env={"TMPDIR": "/tmp"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert user.edition() == 1


def test_a_build_works_where_tmpdir_is_gone(user):
    (user.home / "cache/trials").unlink()
    user.run("submit", user.repository().url, *NO_GPU, env={"TMPDIR": str(user.folder / "job_12")})
    assert user.edition() == 1


def test_a_job_does_not_build_in_the_tmpdir_of_the_allocation_that_submitted_it(researcher):
    origin, theirs = researcher.repository(), researcher.write("job-tmp/keep", "").parent
    origin.edit("setup.py", "import subprocess", "import os, subprocess\nprint('building in', os.getcwd())")
    submit = shlex.join(map(str, [*researcher.program, "submit", origin.url, *NO_GPU, "--detach", "--json"]))
    allocation = ["salloc", "-Q", "-p", "cpu", "-A", "test-cpu", "-t", "5"]
    done = researcher.shell(*allocation, "sh", "-c", f"TMPDIR={theirs} {submit}")
    assert done.returncode == 0, done.stderr
    run = researcher.json("status", json.loads(done.stdout)["run"], "--wait")
    log = (researcher.run_folder(run) / "build.log").read_text()
    assert "building in /tmp/hpcbuild-" in log and str(theirs) not in log


def test_an_env_of_another_cpu_is_named_as_such(user):
    program = bytearray((user.env / "bin/python").read_bytes()[:4096])
    program[18] = 0x2B  # ELF's number for SPARC, which no test machine emulates.
    (user.env / "bin/python").unlink()
    user.write("env/bin/python", "", 0o755).write_bytes(program)
    refusal = user.json("doctor", status=2)
    assert refusal["cause"] == "cpu-mismatch" and "srun" in refusal["fix"]


def test_a_job_on_a_node_of_another_cpu_says_so_at_once(user, as_another_cpu):
    run = user.json("submit", user.repository().url, *NO_GPU)
    done = user.shell(*as_another_cpu, "bash", user.run_folder(run) / "build.sbatch")
    assert done.returncode == 1 and "is i686, and the env is for x86_64" in done.stderr
    assert user.json("explain", "-", input=done.stderr)["cause"] == "cpu-mismatch"


def test_partitions_of_another_cpu_are_refused_before_queueing(researcher, as_another_cpu):
    done = researcher.shell(
        *as_another_cpu, *researcher.program, "submit", researcher.repository().url, "--json"
    )
    refusal = json.loads(done.stdout)
    assert (done.returncode, refusal["cause"], refusal["run"]) == (2, "cpu-mismatch", None)
    assert "x86_64" in refusal["error"]


def test_a_queue_of_another_cpu_is_left_out_unless_it_is_asked_for():
    queues = {
        "grace": Queue(partition="grace", gpus=("gh200",)),
        "gpu": Queue(partition="gpu", gpus=("a100",)),
    }
    cluster = Cluster(foreign_cpus={"grace": "aarch64"})
    assert list(usable_queues(queues, None, cluster)) == ["gpu"]
    with pytest.raises(InputError, match="'grace' are aarch64"):
        usable_queues(queues, "grace", cluster)
