"""Jobs that a site file sends to another cluster are validated, followed and cancelled there."""

import pytest

from tests.beds.cluster import SCRIPT
from tests.beds.machine import exclusively, sh, wait_for
from tests.faults.lab import verdict
from tests.faults.test_submitting import TIMED_OUT

FAR = "options: [--clusters=other{more}]\nqueues: {{a40: null, a100: null, cpu: {{partition: {partition}}}}}"


@pytest.fixture
def far(lab):
    with exclusively("cluster-up"):
        sh(SCRIPT, "second")
    lab.site(FAR.format(more="", partition="far"))
    return lab


def jobs_there(lab, run):
    rows = lab.slurm("squeue", "-M", "other", "-h", "-t", "all", "-o", "%T %j").splitlines()
    return [row.split()[0] for row in rows if run["run"] in row]


def test_a_job_whose_id_was_lost_is_found_followed_and_cancelled_there(far):
    far.site(FAR.format(more=", --begin=now+3600", partition="far"))
    far.wrap("sbatch", f"real >/dev/null; {TIMED_OUT}; exit 1")
    run = far.submit("--detach")
    assert len(run["jobs"]) == 1 and jobs_there(far, run) == ["PENDING"] and not far.jobs_of(run)
    wait_for(lambda: far.json("status", run["run"])["reason"] == "BeginTime", pause=1)
    assert verdict(far.json("cancel", run["run"])) == ("cancelled", "job-cancelled")
    assert jobs_there(far, run) == ["CANCELLED"]


def test_partitions_and_accounts_are_those_of_the_other_cluster(far):
    def refusal(*more, status=1):
        done = far.run(*far.request, "--force", "--dry-run", *more, status=status)
        return done.stdout + done.stderr

    assert "test-cpu" in refusal("--account", "test-gpu")
    far.site(FAR.format(more="", partition="cpu"))
    assert "far" in refusal().partition("fix: Add --partition")[2]
    far.site("options: [--clusters=nowhere]")
    assert "knows no cluster 'nowhere'" in refusal(status=2)


def test_a_build_there_installs(far):
    done = far.submit()
    assert done["state"] == "installed" and far.edition() == 1
    assert len(jobs_there(far, done)) == 1 and not far.jobs_of(done)


def test_a_chain_may_compile_on_one_cluster_and_check_on_another(far):
    far.use_fake_gpus()
    settings = far.home / "config/user.yaml"
    settings.write_text(settings.read_text() + "\nqueues: {cpu: {partition: far, options: --clusters=other}}")
    done = far.json("submit", far.origin.url, "--force", "--placement", "split", timeout=300)
    assert (done["state"], done["gpu_checked"]) == ("installed", True)
    assert (len(jobs_there(far, done)), len(far.jobs_of(done))) == (2, 2)


def test_a_chain_that_may_go_to_either_cluster_stays_on_one(far):
    far.site(
        "options: ['--clusters=mini,other']\ninstall_on: job\nqueues: {a40: null, a100: null, cpu: {partition: null}}"
    )
    assert far.submit()["state"] == "installed"
