"""Rebuilding what is out of date, by hand and from the real cron daemons."""

import json

import pytest

from orchestrator.rebuilds.memory import Memory
from tests.beds import pretend
from tests.beds.machine import exclusively, wait_for
from tests.beds.researcher import NO_GPU, site_packages

BROKEN = {"kernel.cu": "__global__ void k() { undeclared_name(); }\n"}


def kinds(person, *options, status=0):
    return [event["kind"] for event in person.json("sync", *options, status=status)["events"]]


def test_sync_follows_a_branch_and_is_silent_otherwise(user):
    origin = user.repository()
    user.run("submit", origin.url, *NO_GPU)
    idle = user.run("sync")
    assert (idle.stdout, idle.stderr, len(user.json("status")["runs"])) == ("", "", 1)

    commit = origin.release(2)
    assert f"to {commit[:7]}" in user.run("sync", "--dry-run").stdout and user.edition() == 1
    overlapping = [user.start("sync") for _ in range(3)]
    assert [process.communicate() and process.returncode for process in overlapping] == [0, 0, 0]
    assert (user.edition(), len(user.json("status")["runs"])) == (2, 2)

    user.run("rollback")
    assert kinds(user) == [] and user.edition() == 1
    assert kinds(user, "--force") == ["started", "installed"] and user.edition() == 2


def test_a_failure_is_told_once_and_tried_again_only_when_forced_or_changed(user):
    origin, mailbox = user.repository(), user.folder / "mailbox"
    notify = ["--notify", f"cat >> {mailbox}"]
    user.run("submit", origin.url, *NO_GPU)
    sound = (origin.folder / "kernel.cu").read_text()
    origin.commit(BROKEN)
    assert kinds(user, *notify, status=1) == ["started", "failed"]
    assert "undeclared_name" in mailbox.read_text() and user.edition() == 1
    assert kinds(user, *notify) == [] and mailbox.read_text().count("hpcbuild: tinykernel") == 1
    assert "needs --force" in user.run("sync", "--dry-run").stdout

    origin.folder.rename(away := user.folder / "away")
    assert kinds(user, status=1) == ["failed"] and kinds(user) == []
    away.rename(origin.folder)
    assert kinds(user) == []
    assert kinds(user, "--force", status=1) == ["started", "failed"]
    origin.commit({"kernel.cu": sound})
    assert kinds(user) == ["started", "installed"]


def test_passing_faults_get_three_tries():
    memory = Memory()
    memory.begin("key")
    assert [memory.note_failure("node-failure") for _ in range(4)] == [False, False, True, False]
    memory.begin("another key")
    assert not memory.has_given_up and memory.note_failure("gcc-too-new")


def test_a_manifest_keeps_a_labs_envs_and_one_bad_env_stops_no_other(user):
    user.repository()
    other = user.new_env("other")
    text = (
        "packages:\n  - {what: ./tinykernel, arch: a40, gpu_check: no, envs: [./env, ./nowhere, ./other]}\n"
    )
    manifest = user.write("lab.yaml", text)
    assert sorted(kinds(user, manifest, status=1)) == [
        "failed",
        "installed",
        "installed",
        "started",
        "started",
    ]
    assert (user.edition(), user.edition(other), len(user.json("store", "list")["entries"])) == (1, 1, 1)
    assert kinds(user, manifest) == []
    user.write("lab.yaml", text.replace("a40", "[a40, a100]").replace("./nowhere, ", ""))
    assert "sm_80 is wanted too" in user.run("sync", manifest, "--dry-run").stdout


def test_new_gpus_or_a_new_toolchain_at_the_site_make_a_build_outdated(researcher):
    researcher.run("submit", researcher.repository().url, "--no-gpu-check")
    researcher.site("queues: {h100: {partition: gpuA100x4, gpus: h100}}")
    assert "sm_90 is wanted too" in researcher.run("sync", "--dry-run").stdout
    researcher.site(f"stacks: {{name: newer, cxx: {pretend.gcc(researcher, '13.1.0')}}}")
    assert "gcc changed from 12.2.0 to 13.1.0" in researcher.run("sync", "--dry-run").stdout
    started = researcher.json("sync", "--mail", "me@example.invalid")["events"][0]
    script = (researcher.run_folder(started) / "build.sbatch").read_text()
    assert "#SBATCH --mail-user=me@example.invalid" in script and "--mail-type=END,FAIL" in script


def test_old_runs_are_pruned_but_the_newest_are_kept(user):
    for number in range(23):
        stage = {"name": "install", "tasks": None, "on_login_node": True, "queue_name": ""}
        fields = dict.fromkeys(("package", "site", "scheduler", "env", "entry"), "local")
        record = {
            "format": 1,
            **fields,
            "cached": True,
            "created": number,
            "poll_interval": 1,
            "stages": [stage],
        }
        ended = {"outcome": {"state": "installed", "time": number}}
        user.write(f"hpcbuild/runs/{number:08}/run.json", json.dumps({**record, **ended}))
    user.run("sync")
    assert min(run["run"] for run in user.json("status")["runs"]) == "00000003"


@pytest.mark.parametrize("method", ["crontab", "scrontab"])
def test_the_real_daemon_rebuilds_with_nobody_logged_in(researcher, method):
    """Three envs meet a new commit, a broken commit and a new torch, since each firing takes a minute."""
    origin, mailbox = researcher.repository(), researcher.folder / "mailbox"
    origin.git("branch", "breaking")
    origin.git("branch", "stable")
    recipe = researcher.write("tinykernel.yaml", "needs_torch: yes\n")
    envs = {ref: researcher.new_env(f"env-{ref}") for ref in ("main", "breaking", "stable")}
    for ref, env in envs.items():
        pretend.torch(env)
        researcher.run("submit", origin.url, "--ref", ref, "--recipe", recipe, *NO_GPU, "--env", env)
    origin.release(2)
    origin.git("switch", "breaking")
    origin.commit(BROKEN)
    pretend.torch(envs["stable"], "2.15.0+cu130")

    def ended():
        (schedule,) = researcher.json("schedule", "list")["schedules"]
        return (schedule["last"] or {}).get("ended") and schedule["last"]

    with exclusively("cron-tables"):
        notify = f'{{ echo "$HPCBUILD_STATE"; cat; }} >> {mailbox}'
        researcher.run("schedule", "add", "--when", "* * * * *", "--method", method, "--notify", notify)
        try:
            wait_for(
                lambda: mailbox.exists() and mailbox.read_text().count("hpcbuild: tiny") == 3,
                400,
                "three rebuilds",
                1,
            )
            wait_for(lambda: (ended() or {}).get("status") == 0, 200, "a later, idle firing", 3)
        finally:
            researcher.run("schedule", "remove")
    told = mailbox.read_text()
    assert (told.splitlines().count("installed"), told.splitlines().count("failed")) == (2, 1)
    assert "undeclared_name" in told and len(researcher.json("status")["runs"]) == 6
    assert [researcher.edition(env) for env in envs.values()] == [2, 1, 1]
    assert "2.15.0" in next(site_packages(envs["stable"]).glob("*/hpcbuild.json")).read_text()
