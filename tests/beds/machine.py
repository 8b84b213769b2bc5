"""What the tests need from this machine, and a folder for what is slow to set up."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
# Readable by the cluster's user, unlike root's home and pytest's own folders.
CACHE = Path(os.environ.get("HPCBUILD_TEST_CACHE") or f"/var/tmp/hpcbuild-tests-{os.getuid()}")
SYSTEM_PYTHON = "/usr/bin/python3"


def unavailable(reason):
    """CI has everything, so there a missing component is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def sh(*command, **options):
    """Run a set-up command that must succeed, and return its stdout."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def exclusively(name, shared=False):
    """Keep parallel test processes from getting in each other's way."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as handle:
        fcntl.flock(handle, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def made_once(name, make):
    """CACHE/name, filled by make(path) the first time and kept between test runs."""
    path, done = CACHE / name, CACHE / f"{name}.done"
    with exclusively(name):
        if not (done.exists() and path.exists()):
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
    return path


def public_folder():
    (CACHE / "scratch").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=CACHE / "scratch", prefix="t"))
    folder.chmod(0o755)
    return folder


def wait_for(condition, seconds=60, what="the condition", pause=0.2):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
    return value
