"""`hpcbuild --host`, from a laptop to the minicluster."""

import json
import os
from pathlib import Path

import pytest

from orchestrator.errors import UnreachableError
from orchestrator.remote import bundling
from tests.beds.machine import wait_for
from tests.beds.researcher import CLUSTER_SITE, Repository
from tests.beds.ssh import NOISE, free_port
from tests.faults.envs import wheel
from tests.papers.lookalikes import extension, git, write

LOG = "cc1plus: fatal error: cuda_runtime.h: No such file or directory\n"


def over(transport_name):
    return {"HPCBUILD_SSH": transport_name}


def test_the_main_job_over_the_miniclusters_own_sshd(researcher, laptop, transport_name):
    """The source, the recipe and the site are all on the laptop, where the cluster cannot read."""
    edition = int.from_bytes(os.urandom(3), "big")  # This home, and so its store, outlasts the test.
    Repository(laptop.folder / "my 'kernel'").release(edition)
    (laptop.folder / "staff.yaml").write_text(CLUSTER_SITE)
    (laptop.folder / "mine.yaml").write_text("extends: staff.yaml\n")
    (laptop.folder / "tinykernel.yaml").write_text("time: 7m\n")
    researcher.cluster.give(researcher.folder)
    done = laptop.hpcbuild(
        *(
            "submit",
            "./my 'kernel'",
            "--host=minicluster",
            "--site",
            "mine.yaml",
            "--recipe",
            "tinykernel.yaml",
        ),
        *("--env", researcher.env, "--no-gpu-check", "--json"),
        env=over(transport_name),
    )
    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    assert (run["state"], run["cached"], run["site"]) == ("installed", False, "mine")
    assert researcher.edition() == edition
    assert "--time=00:07:00" in next(Path(run["folder"]).glob("*.sbatch")).read_text()
    assert "@hpcbuild-" not in done.stderr


def test_a_build_outlasts_the_link_through_a_jump_host_tcsh_and_two_prompts(
    researcher, laptop, start_login, link_to, transport_name
):
    server, link = (
        start_login(shell="tcsh", methods="keyboard-interactive"),
        link_to(researcher.cluster.settings["MINICLUSTER_PORT"]),
    )
    laptop.add_host("gate", link.port)
    laptop.trust(link.port, researcher.cluster.folder / "ssh/host_key")
    laptop.introduce("login", server, ProxyJump="gate")
    # Left to itself, hpcbuild is to choose ssh for such a login.
    env = over(transport_name.replace("openssh", ""))
    source, go_on = Repository(laptop.folder / "tinykernel"), researcher.folder / "go-on"
    pause = f"import os, time\nwhile os.uname()[1] != 'login1' and not os.path.exists('{go_on}'): time.sleep(0.1)\n"
    source.commit({"setup.py": pause + (source.folder / "setup.py").read_text()})
    source.release(5)

    try:
        submitting = laptop.in_terminal(
            "--host", "login", "submit", "./tinykernel", "--no-gpu-check", env=env
        )
        submitting.log_in(server)
        submitting.expect(r"\r\x1b\[Kbuild ")
        link.cut()
        way_back = submitting.expect(r"hpcbuild (--host login status \S+ --wait)")[1].split()
        assert submitting.finish() == 3
        assert server.password not in submitting.text and NOISE not in submitting.text

        watching = laptop.in_terminal(*way_back, env=env)
        watching.log_in(server)
        watching.expect(r"\r\x1b\[Kbuild ")
        watching.type("\x03")
        watching.expect("goes on without you")
        assert watching.finish() == 130
    finally:
        go_on.touch()

    ending = laptop.in_terminal(*way_back, env=env)
    if transport_name == "paramiko":
        ending.log_in(server)
    assert ending.finish() == 0, ending.text
    assert researcher.edition() == 5
    assert server.logins == (3 if transport_name == "paramiko" else 2)
    kept = [
        path for top in (laptop.folder, researcher.home / "runs") for path in top.rglob("*") if path.is_file()
    ]
    assert not [path for path in kept if server.password.encode() in path.read_bytes()]


def test_the_laptop_fetches_what_the_cluster_cannot(researcher, laptop, start_login, link_to):
    """The link drops as well, before the job is queued."""
    dead_end, server = f"http://127.0.0.1:{free_port()}", start_login()
    link = link_to(server.port)
    laptop.introduce("login", server, link)
    source = Repository(laptop.folder / "tinykernel")
    source.git("tag", "v7", source.release(7))
    source.release(8)
    submit = ("--host", "login", "submit", f"git+{dead_end}/tinykernel", "--ref", "v7", "--no-gpu-check")
    redirect = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{laptop.folder}.insteadOf",
        "GIT_CONFIG_VALUE_0": dead_end,
    }

    screen = laptop.in_terminal(*submit, env=redirect)
    screen.expect("login cannot fetch what it needs")
    screen.expect("a bundle of")
    link.cut()
    assert screen.finish() == 3
    wait_for(lambda: list(researcher.home.glob("runs/*/*.sbatch")), what="the run")
    wait_for(lambda: researcher.json("status")["runs"][0]["state"] == "installed", 120, "the install")
    assert researcher.edition() == 7


@pytest.mark.parametrize("cluster_can_fetch", [True, False])
def test_a_clone_on_the_laptop_is_set_up(researcher, laptop, start_login, cluster_can_fetch):
    """It has two install files, a submodule that is not fetched, and a folder of wheels."""
    laptop.introduce("login", start_login())
    dead_end = f"http://127.0.0.1:{free_port()}"
    ops = write(laptop.folder / "ops", extension("ops", torch=False))
    Repository(laptop.folder / "tinykernel").release(4)
    lines = "-f wheels\nhelper\n./ops\n" + ("" if cluster_can_fetch else f"git+{dead_end}/tinykernel\n")
    files = {"requirements.txt": lines, "env.yml": "dependencies: []", "wheels/README": ""}
    clone = write(laptop.folder / "paper", files)
    wheel(clone / "wheels", "helper", 1, {"helper.py": ""})
    for words in (["init"], ["add", "-A"], ["commit", "-m", "Publish"]):
        git(ops, *words)
        git(clone, *words)
    write(clone, {".gitmodules": f'[submodule "ops"]\npath = ops\nurl = {ops.as_uri()}\n'})
    git(clone, "update-index", "--add", "--cacheinfo", f"160000,{git(ops, 'rev-parse', 'HEAD')},ops")
    (clone / "ops").mkdir()
    git(clone, "add", ".gitmodules")
    git(clone, "commit", "-m", "Add a submodule")
    redirect = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{laptop.folder}.insteadOf",
        "GIT_CONFIG_VALUE_0": dead_end,
    }

    screen = laptop.in_terminal("--host", "login", "setup", "paper", "--no-gpu-check", env=redirect)
    screen.expect("2  paper/requirements.txt")
    screen.type("2\n")
    for label in ("project", "builds", "run ", "check"):
        screen.expect(label)

    assert screen.finish() == 0, screen.text
    researcher.python("import helper, ops")
    assert cluster_can_fetch or researcher.edition() == 4


def test_when_the_laptop_cannot_fetch_either(tmp_path):
    with pytest.raises(
        UnreachableError, match=r"login cannot fetch.*could not either.*127\.0\.0\.1"
    ) as caught:
        bundling.make("login", [f"git+http://127.0.0.1:{free_port()}/tinykernel"], tmp_path)
    assert caught.value.cause == "no-network"


def test_other_commands_inputs_and_exit_statuses(researcher, laptop, start_login):
    server = start_login(shell="tcsh")
    laptop.introduce("login", server)

    def remotely(*words, status=0, **options):
        done = laptop.hpcbuild("--host", "login", *words, env=over("openssh"), **options)
        assert done.returncode == status, done.stderr
        return done

    explained = researcher.json("explain", "-", input=LOG)["cause"]
    assert json.loads(remotely("explain", "-", "--json", stdin=LOG).stdout)["cause"] == explained != "none"

    awkward = "a b'\"$(touch ~/ran)`touch ~/ran`!!\\ é*"
    assert awkward in remotely("status", awkward, status=2).stderr
    assert not (server.home / "ran").exists()

    for words in (["list"], ["why", "setuptools"]):
        assert json.loads(remotely(*words, "--json").stdout) == researcher.json(*words)
    assert "compiler-cache" in remotely("store", "list", "--json").stdout

    remotely("site", "init", "--output", "probed.yaml")
    assert "gpuA40x4" in (laptop.folder / "probed.yaml").read_text()
    assert "exists already" in remotely("site", "init", "--output", "probed.yaml", status=2).stderr

    own = Path(laptop.settings["XDG_CONFIG_HOME"], "hpcbuild/site-configs")
    own.mkdir(parents=True)
    (own / "typo.yaml").write_text("extends: mini\nacounts: {}\n")
    assert "typo.yaml:2" in remotely("site", "show", "typo", status=2).stderr

    uploads = researcher.home / "remote/uploads"
    before = {path: path.stat().st_ino for path in uploads.iterdir()}
    remotely("explain", "-", stdin=LOG)
    assert {path: path.stat().st_ino for path in uploads.iterdir()} == before
    assert (uploads.stat().st_mode & 0o077, server.logins) == (0, 1)


def test_ctrl_c_at_the_password_prompt_leaves_the_terminal_sane(laptop, start_sshd, transport_name):
    server = start_sshd(methods="keyboard-interactive")
    laptop.add_host("login", server.port)
    screen = laptop.in_terminal("--host", "login", "status", env=over(transport_name))
    screen.expect(r"SHA256:(?s:.*)\(yes/no.*\? ")
    screen.type("yes\n")
    screen.expect("Password: ")
    screen.type("\x03")
    assert (screen.finish(), "Traceback" in screen.text, server.logins) == (130, False, 0)
    screen.type("echoed")
    screen.expect("echoed")


def test_a_manifest_on_the_laptop_is_synced_and_can_be_scheduled(researcher, laptop, start_login):
    laptop.introduce("login", start_login())
    Repository(laptop.folder / "tinykernel").release(3)
    entry = f"{{what: ./tinykernel, gpu_check: no, envs: {researcher.env}}}"
    (laptop.folder / "lab.yaml").write_text(f"packages:\n- {entry}\n")
    first, second = (laptop.hpcbuild("--host", "login", "sync", "lab.yaml") for _ in range(2))
    assert (first.returncode, researcher.edition()) == (0, 3), first
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")
    entry = laptop.hpcbuild(
        "--host", "login", "schedule", "add", "lab.yaml", "--method", "crontab", "--dry-run"
    )
    assert entry.returncode == 0, entry.stderr
    assert all(f"{researcher.home}/remote/{part}/" in entry.stdout for part in ("versions", "uploads"))


def test_a_report_arrives_on_the_laptop(researcher, laptop, start_login):
    laptop.introduce("login", start_login())
    refused = laptop.hpcbuild("--host", "login", "report", "--json")
    assert refused.returncode == 2 and "no runs" in json.loads(refused.stdout)["error"]
    run = researcher.json("submit", researcher.repository().url, "--no-gpu-check")["run"]
    for words, name in (([], f"hpcbuild-{run}.txt"), ([run, "-o", "ticket.txt"], "ticket.txt")):
        done = laptop.hpcbuild("--host", "login", "report", *words)
        assert done.returncode == 0 and name in done.stdout, done.stderr
        text = (laptop.folder / name).read_text()
        assert "#SBATCH --partition=gpuA40x4" in text and "\nSlurm      slurm" in text


def test_the_lock_of_an_env_on_the_cluster_is_written_here_and_replayed_from_here(
    researcher, laptop, start_login
):
    first, second = (researcher.new_env(name, bare=True) for name in ("first", "second"))
    researcher.run("submit", wheel(researcher.folder, "plain", "1.0", {"plain.py": "A = 1"}), "--env", first)
    laptop.introduce("login", start_login())
    done = laptop.hpcbuild("--host", "login", "lock", "--env", first, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["packages"] == [{"name": "plain", "version": "1.0", "source": "archive"}]
    assert (laptop.folder / "pylock.toml").read_text() == researcher.run(
        "lock", "--env", first, "-o", "-"
    ).stdout
    done = laptop.hpcbuild("--host", "login", "submit", "-r", "pylock.toml", "--env", second)
    assert done.returncode == 0, done.stdout + done.stderr
    assert researcher.python("import plain; print(plain.A)", second) == "1"
