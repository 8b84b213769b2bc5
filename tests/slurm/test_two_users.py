"""One lock, two users of a group, and a Slurm that hides each one's jobs from the other."""

import subprocess

import pytest

from tests.beds.machine import wait_for

HOLD = """
import os, pathlib, sys, time
from orchestrator.payload.base.lock import Lock
os.umask(0o077)
with Lock(pathlib.Path(sys.argv[1]), silence=2):
    pathlib.Path(sys.argv[1] + ".held").touch()
    time.sleep(120)
"""
TAKE = """
import os, pathlib, sys
from orchestrator.payload.base.lock import Lock, LockBusyError
try:
    with Lock(pathlib.Path(sys.argv[1]), patience=0, silence=float(sys.argv[2]), outwait_silence=True) as lock:
        os.utime(next(lock.path.iterdir()))
        print("taken")
except LockBusyError:
    print("busy")
"""


@pytest.fixture
def lock(researcher):
    (researcher.folder / "lab").mkdir()
    return researcher.cluster.share(researcher.folder / "lab") / "lock"


def python(person):
    return person.cluster.hpcbuild.with_name("python")


def take(person, lock, silence):
    done = person.shell(python(person), "-c", TAKE, lock, silence, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_hidden_job_keeps_its_lock_while_it_lives(researcher, colleague, lock):
    script = researcher.write("hold.py", f"#!{python(researcher)}\n{HOLD}")
    job = researcher.shell("sbatch", "--parsable", "-o", "/dev/null", script, lock).stdout.strip()
    try:
        wait_for(lock.with_suffix(".held").exists)
        assert "Invalid job id" in colleague.shell("squeue", "-j", job).stderr
        assert take(colleague, lock, silence=20) == "busy"
    finally:
        researcher.cluster.as_admin("scancel", "--full", "--signal=KILL", job)
    wait_for(lambda: not researcher.cluster.as_admin("squeue", "-h", "-j", job))
    assert take(colleague, lock, silence=1) == "taken" and not lock.exists()


@pytest.mark.parametrize("mode", [None, 0o755], ids=["as made now", "as the last release made it"])
def test_a_colleague_clears_the_lock_of_a_dead_process_at_once(researcher, colleague, lock, mode):
    with subprocess.Popen(researcher.command(python(researcher), "-c", HOLD, lock)) as owner:
        try:
            wait_for(lock.with_suffix(".held").exists)
            if mode:
                lock.chmod(mode)
            assert take(colleague, lock, silence=600) == "busy"
        finally:
            owner.kill()
    assert take(colleague, lock, silence=600) == "taken"
    assert take(researcher, lock, silence=600) == "taken" and not lock.exists()
