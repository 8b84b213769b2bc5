"""An env that something else has a hold on: a job on another node, conda, or an editable install."""

import shutil

from orchestrator.payload.install import transaction
from tests.beds import stacks
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.faults.lab import verdict

# Stops the real installer between two renames, and kills it once told to go on.
STALL = """
import os, sys, time
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("site-packages/tinykernel-1.0.dist-info"):
        open(os.environ["FAULT"] + ".reached", "w").write(".")
        while not os.path.exists(os.environ["FAULT"] + ".go"):
            time.sleep(0.1)
        os.kill(os.getpid(), 9)
if "SLURM_JOB_ID" in os.environ:
    sys.addaudithook(watch)
"""


def half_installed(lab):
    hooks = lab.write("fault/hooks/stall.py", STALL).parent
    hook = site_packages(lab.env) / "stall.pth"
    hook.write_text(f"{hooks}\nimport stall\n")
    run = lab.submit("--detach")
    lab.await_pause()
    hook.unlink()
    assert not lab.env_is_untouched()
    return run


def test_a_lock_is_kept_while_its_owner_lives_on_another_node_and_taken_once_it_has_died(lab):
    run = half_installed(lab)
    (owner,) = (lab.env / ".hpcbuild/lock").iterdir()
    assert not owner.name.startswith("login1")
    assert lab.json("status", run["run"])["state"] == "running"
    assert transaction.is_half_changed(lab.env) and owner.exists()

    lab.go_on()
    lab.await_state(*run["jobs"], "FAILED")
    assert "back as it was" in lab.run("store", "list").stderr
    lab.edit_record(run, retried=True)  # A bare SIGKILL may be taken for a lack of memory.
    assert lab.ending(run)["state"] == "failed"
    assert lab.json(*lab.request)["state"] == "installed"


def test_a_job_cancelled_in_mid_install_undoes_it_itself(lab):
    run = half_installed(lab)
    lab.slurm("scancel", *run["jobs"])
    lab.await_state(*run["jobs"], "CANCELLED")
    assert lab.env_is_untouched()
    assert verdict(lab.ending(run)) == ("cancelled", "job-cancelled")


def test_a_copy_that_conda_owns_is_left_to_conda(user):
    real = stacks.conda_tiny_cuda_nn()
    shutil.copytree(real / "conda-meta", user.env / "conda-meta")
    (metadata,) = site_packages(real).glob("tinycudann-*.dist-info")
    shutil.copytree(metadata, site_packages(user.env) / metadata.name)
    origin, before = user.repository("tinycudann"), contents(user.env)
    origin.edit("setup.py", 'name="tinykernel"', 'name="tinycudann"')
    recipe = user.write("mine.yaml", "distribution: tinycudann\n")
    done = user.run("submit", origin.url, "--recipe", recipe, *NO_GPU, status=1)
    assert f"conda remove --force --prefix {user.env} tiny-cuda-nn" in done.stdout
    assert contents(user.env) == before and not user.json("status")["runs"]


def test_an_editable_install_is_refused_even_if_it_is_made_while_the_job_runs(local_lab):
    lab = local_lab
    work = lab.write("fault/work/setup.py", "import setuptools\nsetuptools.setup(name='tinykernel')\n").parent
    run = lab.paused()
    pip = (lab.env / "bin/python", "-m", "pip", "install", "--no-build-isolation", "--no-index")
    assert lab.shell(*pip, "-e", work).returncode == 0
    before = contents(lab.env)
    lab.go_on()
    assert verdict(lab.json("status", run["run"], "--wait", status=1)) == ("failed", "install-conflict")

    refused = lab.json(*lab.request, status=1)
    assert (refused["run"], refused["cause"]) == (None, "install-conflict")
    assert "editable" in str(refused["findings"]) and contents(lab.env) == before
