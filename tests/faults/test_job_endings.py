"""Each way in which a real Slurm job can end leads to the true state and its cause."""

import os
import signal
import subprocess

import pytest

from tests.beds.machine import exclusively, unavailable, wait_for
from tests.faults.lab import FAIL, verdict

NO_ACCOUNTING = "echo 'Slurm accounting storage is disabled' >&2; exit 1"
# Takes 400 MB for each compile that may run at once, and some more.
HUNGRY = """
import re, sys
compiles = int(re.search(r"compiles (\\d+)", open(os.environ["HPCBUILD_PROGRESS"]).read())[1])
subprocess.run([sys.executable, "-c", f"b'x' * (({more} + 400 * {{compiles}}) << 20)"], check=True)
"""


def forget(lab, run):
    lab.wrap("squeue", f"real | grep -v hpcbuild-{run['run']}; exit 0")


def compiled(folder):
    lines = (folder / "build.progress").read_text().splitlines()
    return [line.split(None, 1)[1] for line in lines if line.startswith("compiled ")]


def test_scancel_is_seen_in_squeue_then_in_sacct_then_in_the_log(lab):
    run = lab.paused()
    record = (lab.run_folder(run) / "run.json").read_bytes()
    lab.slurm("scancel", *run["jobs"])
    assert verdict(lab.ending(run)) == ("cancelled", "job-cancelled")

    wait_for(lambda: "CANCELLED" in lab.slurm("sacct", "-nX", "-j", *run["jobs"]))
    for lose in (lambda: forget(lab, run), lambda: lab.wrap("sacct", NO_ACCOUNTING)):
        lose()
        (lab.run_folder(run) / "run.json").write_bytes(record)
        assert verdict(lab.ending(run)) == ("cancelled", "job-cancelled")


def test_a_time_limit_gets_one_retry_with_more_time_and_loses_no_finished_file(lab):
    lab.site("queues: {cpu: {time: 10m, max_time: 15m}, a40: {time: 10m, max_time: 15m}}")
    lab.change_sources()
    run = lab.paused()
    lab.slurm("scontrol", "update", f"JobId={run['jobs'][0]}", "EndTime=now+1")
    lab.await_state(run["jobs"][0], "TIMEOUT")
    lab.go_on()
    done = lab.ending(run)
    assert (done["state"], done["jobs"]) == ("installed", lab.jobs_of(run)) and len(done["jobs"]) == 2
    assert "out of time" in done["notes"][0]
    assert lab.slurm("squeue", "-h", "-t", "all", "-j", done["jobs"][1], "-o", "%l").strip() == "15:00"
    assert compiled(lab.run_folder(run) / "first-try") == ["miss kernel.cu"]
    assert compiled(lab.run_folder(run)) == ["hit kernel.cu", "miss native.c"]
    assert "DUE TO TIME LIMIT" in lab.run("logs").stdout


def test_a_time_limit_at_the_sites_maximum_ends_the_run(lab):
    lab.site("queues: {cpu: {max_time: 1m}, a40: {max_time: 1m}}")
    run = lab.paused()
    assert verdict(lab.ending(run)) == ("failed", "time-limit")
    assert len(lab.jobs_of(run)) == 1


@pytest.mark.parametrize(("more", "expected"), [(0, ("installed", None)), (900, ("failed", "out-of-memory"))])
def test_out_of_memory_gets_one_retry_with_fewer_compiles(lab, more, expected):
    if "task/cgroup" not in lab.slurm("scontrol", "show", "config"):
        pytest.skip("Slurm can limit memory here only with cgroup v1")
    if len(os.sched_getaffinity(0)) < 2:
        unavailable("two compiles at once need two cores")
    lab.site("queues: {cpu: {memory: 700M}, a40: {memory: 700M}}")
    lab.half_way(HUNGRY.format(more=more))
    recipe = lab.write("fault/tinykernel.yaml", "memory_per_compile: 300M\n")
    done = lab.ending(lab.submit("--detach", "--recipe", recipe))
    assert verdict(done) == expected
    assert done["notes"] == ["out of memory with 2 compiles at once; trying again with 1"]
    assert len(lab.jobs_of(done)) == 2 and lab.job_state(done["jobs"][0]) == "OUT_OF_MEMORY"


def test_a_requeued_job_loses_no_finished_file_and_is_judged_by_its_last_start(lab):
    lab.change_sources()
    run = lab.paused(then=FAIL)
    logs = lab.start("logs", "-f")
    lab.slurm("scontrol", "requeue", *run["jobs"])
    lab.await_state(*run["jobs"], "PENDING")
    assert lab.json("status", run["run"])["state"] in ("pending", "running")
    lab.go_on()
    followed = logs.communicate()[0]
    assert "DUE TO JOB REQUEUE" in followed and "started again" in followed
    done = lab.ending(run)
    assert verdict(done) == ("failed", "unknown") and "undeclared_name" in str(done["evidence"])
    assert lab.jobs_of(run) == run["jobs"]
    assert compiled(lab.run_folder(run)) == ["hit kernel.cu"]


def test_a_held_job_is_not_waited_for_and_goes_on_when_released(lab):
    lab.change_sources()
    lab.site("options: [--hold]")
    held = lab.json(*lab.request, status=1, timeout=120)
    assert verdict(held) == ("pending", "job-held")

    lab.site("{}")
    twin = lab.json(*lab.request, "--env", lab.new_env("fault/other"), timeout=120)
    assert (twin["state"], twin["notes"]) == ("installed", [])
    lab.slurm("scontrol", "release", *held["jobs"])
    assert lab.ending(held)["state"] == "installed"


def test_a_run_does_not_wait_for_an_identical_build_that_is_then_held(lab):
    lab.change_sources()
    lab.site("options: [--begin=now+3600]")
    first, second = (lab.json(*lab.request, "--detach") for _ in range(2))
    lab.slurm("scontrol", "hold", *first["jobs"])
    waited = lab.json("status", second["run"], "--wait", status=1, timeout=120)
    assert verdict(waited) == ("pending", "job-held") and first["jobs"][0] in waited["notes"][0]


def test_a_job_that_can_never_start_is_cancelled(lab):
    lab.site("options: [--begin=now+3600]")
    run = lab.submit("--detach")
    lab.wrap("squeue", "real | sed 's/|BeginTime|/|QOSMaxWallDurationPerJobLimit|/'")
    wait_for(lambda: "BeginTime" in lab.slurm("squeue", "-j", *run["jobs"]))
    assert verdict(lab.ending(run)) == ("failed", "slurm-qos-limit")
    assert lab.job_state(*run["jobs"]) == "CANCELLED"


def test_a_forgotten_failure_is_still_a_failure_without_sacct(lab):
    lab.half_way(FAIL)
    run = lab.submit("--detach")
    lab.await_state(*run["jobs"], "FAILED")
    forget(lab, run)
    lab.wrap("sacct", NO_ACCOUNTING)
    done = lab.ending(run)
    assert done["state"] == "failed" and "undeclared_name" in str(done["evidence"])


def test_a_job_that_the_controller_has_really_purged(lab):
    run = lab.paused()
    lab.slurm("scancel", *run["jobs"])
    wait_for(lambda: not lab.jobs_of(run), 600, "the purge")
    assert verdict(lab.ending(run)) == ("cancelled", "job-cancelled")


def test_results_that_show_late_or_never(lab):
    run = lab.submit("--detach")
    lab.await_state(*run["jobs"], "COMPLETED")
    folder, away = lab.run_folder(run), lab.folder / "fault"
    record, results = (folder / "run.json").read_bytes(), ["installed.json", "build.result"]

    def hide():
        (folder / "run.json").write_bytes(record)
        for name in results:
            (folder / name).rename(away / name)
        assert lab.json("status", run["run"])["state"] == "running"

    hide()
    for name in results:
        (away / name).rename(folder / name)
    assert lab.ending(run)["state"] == "installed"

    hide()  # For good this time, but the env itself shows the install.
    lab.edit_record(run, silent_since=1)
    assert lab.ending(run)["state"] == "installed"

    lab.run("rollback")  # Now nothing shows it, and COMPLETED alone proves nothing.
    (folder / "installed.json").unlink()
    lab.edit_record(run, silent_since=1, outcome=None)
    assert verdict(lab.ending(run)) == ("lost", "job-lost")


def stop(lab, daemon, by):
    pid = int((lab.cluster.folder / f"run/{daemon}.pid").read_text())
    os.kill(pid, by)
    ask = ["ps", "-o", "state=", "-p", str(pid)]
    wait_for(lambda: subprocess.run(ask, capture_output=True).stdout.strip() in (b"", b"Z"))


@pytest.mark.disruptive
def test_a_controller_restart_is_waited_out(lab):
    run = lab.paused()
    follower = lab.start("status", run["run"], "--wait")
    with exclusively("cluster-up"):  # Or a test run that starts now would bring it back early.
        stop(lab, "slurmctld", signal.SIGTERM)
        listed = lab.json("status", status=3)
        assert [each["state"] for each in listed["runs"]] == ["unknown"]
        assert "still trying" in follower.stderr.readline()
    lab.cluster.up()
    lab.go_on()
    assert follower.wait(120) == 0
    assert lab.ending(run)["state"] == "installed" and lab.jobs_of(run) == run["jobs"]


@pytest.mark.disruptive
@pytest.mark.parametrize(
    ("option", "expected"), [("--no-requeue", ("failed", "node-failure")), ("--requeue", ("installed", None))]
)
def test_a_dead_node(lab, option, expected):
    lab.site(f"options: [{option}]")
    run = lab.paused()
    node = lab.slurm("squeue", "-h", "-j", *run["jobs"], "-o", "%N").strip()
    stop(lab, node, signal.SIGKILL)
    # What the controller does by itself after five minutes.
    lab.slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=Not responding")
    lab.go_on()
    lab.cluster.up()
    assert verdict(lab.ending(run)) == expected
