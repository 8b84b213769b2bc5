"""A job that would only wait is neither refused nor cancelled, and one that can never start is not waited for."""

import json

import pytest

from tests.beds.cluster import USER
from tests.beds.machine import wait_for
from tests.faults.lab import verdict

# Asks the real Slurm about one job, as the researcher, without the cost of a build.
STATE_OF = """
import sys
from orchestrator.model.run import JobId
from orchestrator.schedulers.slurm import Slurm
(state,) = Slurm().query([JobId("other", sys.argv[1])]).values()
print(state.cause or ("held" if state.is_held else "waits"))
"""


def fate(lab, job):
    done = lab.cluster.as_user(lab.cluster.hpcbuild.with_name("python"), "-c", STATE_OF, job)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def queue_job(lab, admin, *options):
    script = lab.write("fault/sleep.sh", "#!/bin/sh\nsleep 100\n")
    return admin.submit("-J", "other", "-t", "5", *options, script)


def findings(lab, *more, status=0):
    found = lab.json(*lab.request, "--force", "--dry-run", *more, status=status)["findings"]
    return {each["cause"]: each for each in found}


@pytest.mark.disruptive
def test_drained_nodes_are_waited_for(lab):
    lab.slurm("scontrol", "update", "NodeName=gpub001", "State=DRAIN", "Reason=repair")
    try:
        assert findings(lab)["slurm-busy"]["level"] == "warning"
        run = lab.submit("--detach")
        wait_for(lambda: "None" not in lab.slurm("squeue", "-h", "-j", *run["jobs"], "-o", "%r"))
        assert verdict(lab.json("status", run["run"])) == ("pending", None)
    finally:
        lab.slurm("scontrol", "update", "NodeName=gpub001", "State=RESUME")
    assert lab.ending(run)["state"] == "installed"


def test_a_request_that_no_node_could_serve_is_still_refused(lab):
    lab.site("queues: {a40: {constraint: a100}}")
    assert findings(lab, status=1)["slurm-invalid-partition"]["level"] == "error"


def test_at_a_submit_limit_the_run_waits_for_room(lab, admin):
    qos = admin.qos("MaxSubmitJobsPerUser=1")
    lab.site(f"options: [--qos={qos}]")
    in_the_way = queue_job(lab, admin, "-q", qos, "--hold")
    run = lab.submit("--detach", timeout=60)
    assert (run["state"], run["jobs"]) == ("pending", []) and "when there is room" in run["notes"][0]
    assert verdict(lab.json("status", run["run"])) == ("pending", None) and not lab.jobs_of(run)

    admin("scancel", in_the_way)
    done = lab.ending(run)
    assert done["state"] == "installed" and len(lab.jobs_of(run)) == len(done["notes"]) == 1


def test_a_chain_goes_through_a_queue_that_takes_one_job_at_a_time(lab, admin):
    lab.use_fake_gpus()
    settings = lab.home / "config/user.yaml"
    settings.write_text(f"{settings.read_text()}\noptions: [--qos={admin.qos('MaxSubmitJobsPerUser=1')}]")
    done = lab.json("submit", lab.origin.url, "--force", "--placement", "split", timeout=300)
    assert (done["state"], len(done["jobs"]), done["gpu_checked"]) == ("installed", 4, True)


def test_a_run_that_waits_for_room_can_be_cancelled(lab, admin):
    qos = admin.qos("GrpSubmitJobs=1")
    lab.site(f"options: [--qos={qos}]")
    in_the_way = queue_job(lab, admin, "-q", qos, "--hold")
    run = lab.submit("--detach", timeout=60)
    admin("scancel", in_the_way)
    assert verdict(lab.json("cancel", run["run"])) == ("cancelled", "job-cancelled") and not lab.jobs_of(run)


@pytest.mark.disruptive
def test_a_closed_default_account_is_not_waited_for(lab, admin):
    lab.site("accounts: null")
    queue_job(lab, admin, "-A", "test-gpu", "-q", admin.qos(), "--hold")
    change = ("sacctmgr", "-i", "modify", "user", USER, "cluster=mini", "account=test-cpu", "set")
    admin(*change, "MaxSubmitJobs=0")
    try:
        wait_for(lambda: lab.shell("sbatch", "--test-only", "--wrap=true").returncode)
        assert "charged to test-gpu" in findings(lab)["slurm-invalid-account"]["fix"]
        refused = findings(lab, "--account", "test-cpu", status=1)
        assert "--account test-gpu" in refused["slurm-qos-limit"]["fix"]
    finally:
        admin(*change, "MaxSubmitJobs=-1")
        wait_for(lambda: not lab.shell("sbatch", "--test-only", "--wrap=true").returncode)


def test_another_account_is_used_unless_the_user_has_named_one(lab, admin):
    partition = admin.partition("Nodes=gpub001", "AllowAccounts=test-gpu")
    lab.site(f"accounts: null\nqueues: {{a40: {{partition: {partition}}}}}")
    planned = lab.json(*lab.request, "--force", "--dry-run")
    assert "#SBATCH --account=test-gpu" in planned["scripts"]["build"]
    assert "charged to test-gpu instead" in json.dumps(planned["findings"])
    refused = findings(lab, "--account", "test-cpu", status=1)["slurm-invalid-account"]
    assert refused["fix"] == "Slurm would take it with --account test-gpu."


def test_of_several_gpu_accounts_the_only_one_that_works_is_chosen(lab, admin):
    partition = admin.partition("Nodes=gpub001", "AllowAccounts=test-gpu")
    accounts = "accounts: {gpu: null, gpu_pattern: test-*}\n"
    lab.site(f"{accounts}queues: {{a40: {{partition: {partition}}}}}")
    assert "--account=test-gpu" in lab.json(*lab.request, "--force", "--dry-run")["scripts"]["build"]
    lab.site(accounts)
    assert "several GPU accounts" in lab.run(*lab.request, "--force", "--dry-run", status=2).stderr


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ("MaxTRESPerUser=gres/gpu=1", "QOSMaxGRESPerUser"),
        ("MaxTRESPerAccount=gres/gpu=1", "MaxGRESPerAccount"),
        ("GrpTRES=gres/gpu=1", "QOSGrpGRES"),
    ],
)
def test_a_limit_on_running_jobs_is_hopeless_only_for_a_job_that_exceeds_it_alone(lab, admin, limit, reason):
    where = ("-p", "gpuA100x4", "-q", admin.qos(limit))
    lab.await_state(queue_job(lab, admin, *where, "--gres=gpu:1"), "RUNNING")
    second, too_large = (queue_job(lab, admin, *where, f"--gres=gpu:{count}") for count in (1, 2))
    for job in (second, too_large):
        admin.await_reason(job, reason)
    assert (fate(lab, second), fate(lab, too_large)) == ("waits", "slurm-qos-limit")


def test_a_partitions_own_qos_counts_too(lab, admin):
    partition = admin.partition("Nodes=cn001", f"QOS={admin.qos('MaxTRESPerUser=mem=1500M')}")
    lab.await_state(queue_job(lab, admin, "-p", partition, "--mem=1G"), "RUNNING")
    second, too_large = (queue_job(lab, admin, "-p", partition, f"--mem={size}") for size in ("1G", "2G"))
    for job in (second, too_large):
        admin.await_reason(job, "QOSMaxMemoryPerUser")
    assert (fate(lab, second), fate(lab, too_large)) == ("waits", "slurm-qos-limit")


@pytest.mark.disruptive
def test_an_account_without_a_share_of_gpus_is_not_waited_for(lab, admin):
    change = ("sacctmgr", "-i", "modify", "account", "test-gpu", "cluster=mini", "set")
    job = queue_job(lab, admin, "-A", "test-gpu", "-p", admin.partition("Nodes=gpua001"), "-G", "1", "--hold")
    admin(*change, "GrpTRES=gres/gpu=0")
    try:
        wait_for(lambda: "gres/gpu=0(" in admin("scontrol", "show", "assoc_mgr", "accounts=test-gpu"))
        admin("scontrol", "release", job)
        admin.await_reason(job, "AssocGrpGRES")
        assert fate(lab, job) == "slurm-qos-limit"
    finally:
        admin(*change, "GrpTRES=gres/gpu=-1")


def test_running_minutes_lift_by_themselves_and_a_spent_budget_does_not(lab, admin):
    qos = admin.qos("GrpTRESRunMins=cpu=7")
    lab.await_state(queue_job(lab, admin, "-q", qos), "RUNNING")
    admin.await_reason(job := queue_job(lab, admin, "-q", qos), "QOSGrpCPURunMinutesLimit")
    assert fate(lab, job) == "waits"
    admin.await_reason(job := queue_job(lab, admin, "-q", qos, "-c", "2"), "QOSGrpCPURunMinutesLimit")
    assert fate(lab, job) == "held"
    admin.await_reason(job := queue_job(lab, admin, "-q", admin.qos("GrpTRESMins=cpu=0")), "QOSGrpCPUMinutes")
    assert fate(lab, job) == "held"


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ("MaxJobsPerUser", "QOSMaxJobsPerUserLimit"),
        ("MaxJobsPerAccount", "MaxJobsPerAccount"),
        ("GrpJobs", "QOSGrpJobsLimit"),
    ],
)
def test_a_limit_of_no_running_jobs_is_not_waited_for(lab, admin, limit, reason):
    one, none = admin.qos(f"{limit}=1"), admin.qos()
    lab.await_state(queue_job(lab, admin, "-q", one), "RUNNING")
    second, stopped = queue_job(lab, admin, "-q", one), queue_job(lab, admin, "-q", none, "--hold")
    admin("sacctmgr", "-i", "modify", "qos", none, "set", f"{limit}=0")
    wait_for(lambda: "=0(" in admin("scontrol", "show", "assoc_mgr", "flags=qos", f"qos={none}"))
    admin("scontrol", "release", stopped)
    for job in (second, stopped):
        admin.await_reason(job, reason)
    assert (fate(lab, second), fate(lab, stopped)) == ("waits", "held")


def test_a_job_that_exceeds_the_users_limit_alone_ends_its_run(lab, admin):
    lab.site(f"options: [--qos={admin.qos('MaxTRESPerUser=cpu=1')}]")
    run = lab.submit("--detach")
    done = lab.ending(run)
    assert verdict(done) == ("failed", "slurm-qos-limit") and "QOSMaxCpuPerUserLimit" in done["summary"]
    assert lab.job_state(*run["jobs"]) == "CANCELLED"


def test_invalid_account_is_believed_only_if_slurm_would_refuse_the_job_now(lab):
    lab.site("options: [--begin=now+3600]")
    run = lab.submit("--detach")
    wait_for(lambda: "BeginTime" in lab.slurm("squeue", "-j", *run["jobs"]))
    lab.wrap("squeue", "real | sed 's/|BeginTime|/|InvalidAccount|/'")
    seen = lab.json("status", run["run"])
    assert (*verdict(seen), seen["reason"]) == ("pending", None, "InvalidAccount")
    lab.wrap("squeue", "real | sed 's/|BeginTime|/|InvalidAccount|/; s/^test-gpu|/closed|/'")
    assert verdict(lab.ending(run)) == ("failed", "slurm-invalid-account")


def test_a_qos_that_is_taken_away_is_hopeless(lab, admin):
    qos = admin.qos()
    job = queue_job(lab, admin, "-q", qos, "--hold")
    admin("sacctmgr", "-i", "modify", "user", USER, "cluster=mini", "set", f"qos-={qos}")
    wait_for(lambda: lab.shell("sbatch", "--test-only", "-q", qos, "--wrap=true").returncode)
    admin("scontrol", "release", job)
    admin.await_reason(job, "InvalidQOS")
    assert fate(lab, job) == "slurm-qos-limit"


def test_one_partitions_limit_does_not_doom_a_job_that_has_another(lab, admin):
    short, closed = (admin.partition("Nodes=cn001", "State=DOWN") for _ in range(2))
    alone, either = (queue_job(lab, admin, "-p", names) for names in (short, f"{closed},{short}"))
    admin("scontrol", "update", f"PartitionName={short}", "MaxTime=1", "DefaultTime=1", "State=UP")
    admin.await_reason(alone, "PartitionTimeLimit")
    lab.wrap("squeue", "real | sed 's/|Partition[A-Za-z]*|/|PartitionTimeLimit|/'")
    python = lab.cluster.hpcbuild.with_name("python")
    fates = [lab.shell(python, "-c", STATE_OF, job).stdout.strip() for job in (alone, either)]
    assert fates == ["slurm-invalid-partition", "waits"]
