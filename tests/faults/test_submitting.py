"""Whatever goes wrong around sbatch, a run has one job, and touches no other."""

import shutil

import pytest

from tests.beds.machine import wait_for
from tests.faults.lab import verdict

TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2"
DOWN = "echo 'slurm_load_jobs error: Unable to contact slurm controller (connect failure)' >&2; exit 1"
BANNER = "echo '*** Maintenance in'; echo 12; real || exit; echo 2026; echo 'Have a nice day'"


@pytest.mark.parametrize(
    "sbatch", [f"real >/dev/null; {TIMED_OUT}; exit 1", BANNER], ids=["timeout", "banner"]
)
def test_an_unclear_answer_from_sbatch_makes_one_job(lab, sbatch):
    lab.wrap("sbatch", sbatch)
    lab.wrap("squeue", BANNER)
    done = lab.ending(lab.submit("--detach"))
    assert done["state"] == "installed"
    assert done["jobs"] == lab.jobs_of(done) and len(done["jobs"]) == 1


def test_a_job_whose_submitter_lost_slurm_is_found_later(lab):
    lab.site("options: [--hold]")
    lab.wrap("sbatch", f"real >/dev/null; {TIMED_OUT}; exit 1")
    lab.wrap("squeue", DOWN)
    assert lab.submit(status=3)["cause"] == "slurm-unreachable"
    lab.unwrap("squeue")
    (run,) = lab.json("status")["runs"]
    assert run["jobs"] == lab.jobs_of(run) and len(run["jobs"]) == 1
    assert verdict(lab.json("cancel", run["run"])) == ("cancelled", "job-cancelled")
    assert lab.job_state(*run["jobs"]) == "CANCELLED"


def test_a_submitter_killed_before_sbatch_leaves_a_lost_run(lab):
    lab.wrap("sbatch", 'kill -KILL "$PPID"')
    assert lab.run(*lab.request, "--force", status=None).returncode != 0
    (run,) = lab.json("status")["runs"]
    assert run["state"] == "pending"
    lab.edit_record(run, silent_since=1)
    assert verdict(lab.ending(run)) == ("lost", "job-lost") and not lab.jobs_of(run)


def test_a_refusal_half_way_through_a_chain_leaves_no_job_behind(lab):
    lab.site("options: [--hold]")
    lab.wrap("sbatch", '[[ $* == *-install* ]] && words=(--qos=none "$@"); real')
    failed = lab.json("submit", lab.origin.url, "--force", "--placement", "split", status=1)
    assert verdict(failed) == ("failed", "slurm-qos-limit")
    assert [lab.job_state(job) for job in lab.jobs_of(failed)] == ["CANCELLED"] * 3


def test_inherited_variables_do_no_harm(lab):
    inherited = {
        "SBATCH_PARTITION": "nowhere",
        "SBATCH_ARRAY_INX": "0-3",
        "SBATCH_WAIT": "1",
        "SBATCH_OUTPUT": "/dev/null",
        "SBATCH_EXPORT": "NONE",
        "SLURM_JOB_ID": "1",
        "SLURM_MEM_PER_CPU": "1",
        "SLURM_CLUSTERS": "another",
        "SQUEUE_PARTITION": "nowhere",
        "SQUEUE_STATES": "CANCELLED",
        "USER": "root",
        "LOGNAME": "root",
    }
    lab.half_way("import time\nwhile not os.path.exists(os.environ['FAULT'] + '.go'): time.sleep(0.1)")
    run = lab.submit("--detach", env=inherited, timeout=120)
    lab.await_state(*run["jobs"], "RUNNING")
    seen = lab.json("status", run["run"], env=inherited)
    assert (seen["state"], seen["reason"]) == ("running", "")
    lab.go_on()
    assert lab.ending(run)["state"] == "installed" and len(lab.jobs_of(run)) == 1
    assert (lab.run_folder(run) / "build.log").exists()


def test_a_reused_job_id_is_neither_believed_nor_cancelled(lab):
    lab.site("options: [--hold]")
    run = lab.submit("--detach")
    stranger = lab.shell("sbatch", "--parsable", "--hold", "-o", "/dev/null", "--wrap=true").stdout.strip()
    try:
        path = lab.run_folder(run) / "run.json"
        path.write_text(path.read_text().replace(f'"{run["jobs"][0]}",', f'"{stranger}",', 1))
        lab.edit_record(run, silent_since=1)
        record = path.read_bytes()
        assert verdict(lab.ending(run)) == ("lost", "job-lost")
        path.write_bytes(record)
        lab.run("cancel", run["run"])
        assert lab.job_state(stranger) == "PENDING"
    finally:
        lab.slurm("scancel", stranger, *run["jobs"])


def test_a_cancel_that_did_not_reach_slurm_says_so(lab):
    lab.site("options: [--hold]")
    run = lab.submit("--detach")
    lab.wrap("scancel", DOWN)
    assert "does not answer" in lab.run("cancel", run["run"], status=3).stderr
    assert lab.json("status", run["run"])["state"] == "pending"


def test_status_asks_once_for_all_runs_and_lists_them_even_without_slurm(lab):
    lab.site("options: [--hold]")
    runs = [lab.submit("--detach") for _ in range(3)]
    lab.run("cancel", runs[0]["run"])
    calls = lab.write("fault/calls", "")
    for program in ("squeue", "sacct", "scontrol"):
        lab.wrap(program, f"echo {program} >>{calls}; real")
    assert [run["state"] for run in lab.json("status")["runs"]] == ["cancelled", "pending", "pending"]
    assert calls.read_text() == "squeue\n"

    lab.wrap("squeue", DOWN)
    listed = lab.json("status", status=3)["runs"]
    assert [run["state"] for run in listed] == ["cancelled", "unknown", "unknown"]


def test_twenty_submits_at_once_make_one_build(lab):
    lab.change_sources()
    submits = [lab.start(*lab.request, "--detach") for _ in range(20)]
    for process in submits:
        assert process.wait(400) == 0, process.communicate()
    folders = list(lab.home.glob("runs/*"))
    wait_for(lambda: all(list(folder.glob("*.result")) for folder in folders), 400, "the jobs")
    runs = lab.json("status")["runs"]
    assert [run["state"] for run in runs] == ["installed"] * 20
    assert max(len(lab.jobs_of(run)) for run in runs) == 1
    assert sum("hpcbuild: step build" in log.read_text() for log in lab.home.glob("runs/*/*.log")) == 1
    assert lab.edition() == 1
    lab.run("rollback")
    assert lab.env_is_untouched()


@pytest.mark.parametrize("purged", ["objects/*", "HEAD"])
def test_a_half_purged_mirror_is_repaired(local_lab, purged):
    local_lab.submit()
    doomed = list(local_lab.home.glob(f"mirrors/**/{purged}"))
    assert doomed
    for path in doomed:
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
    assert local_lab.submit()["state"] == "installed"
