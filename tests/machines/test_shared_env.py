"""Two users of one group, one env and one store."""

import json
import os
import stat
import subprocess

import pytest

from orchestrator.payload.install import retired
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.faults.envs import new_env, put, two_versions, wheel

CHANGE = """
import os, pathlib, sys
from orchestrator.payload.records.spec import InstallRecord, Layout
from orchestrator.payload.install import changes
os.umask(0o077)
prefix, site, fault, *wheels = sys.argv[1:]
if fault == "kill":
    sys.addaudithook(
        lambda event, arguments: event == "os.remove"
        and str(arguments[0]).endswith("/journal.json")
        and os.kill(os.getpid(), 9)
    )
incoming = [changes.IncomingWheel(pathlib.Path(path), InstallRecord(key=path), True, True) for path in wheels]
if incoming:
    changes.install(Layout(prefix, site, f"{prefix}/bin/python"), incoming)
else:
    changes.rollback(pathlib.Path(prefix), None)
"""


@pytest.fixture
def lab(researcher, colleague):
    """The lab's folder, which is not below either user's own."""
    folder = researcher.folder.with_name(f"{researcher.folder.name}-lab")
    folder.mkdir()
    yield folder
    subprocess.run(["rm", "-rf", folder], check=True)


@pytest.fixture(params=["setgid", "plain"])
def env(request, lab, cluster):
    env = new_env(lab / "env")
    cluster.share(lab)
    if request.param == "plain":
        subprocess.run(["chmod", "-R", "g-s", lab], check=True)
    return env


def change(person, env, *wheels, fault=""):
    python = person.cluster.hpcbuild.with_name("python")
    done = person.shell(python, "-c", CHANGE, env.prefix, env.site_packages, fault, *wheels)
    assert (done.returncode != 0) == bool(fault), done.stderr


def secretly(person, *words):
    return person.shell("sh", "-c", 'umask 077; exec "$@"', "sh", *words)


def assert_open_to_the_group(tree):
    group = tree.stat().st_gid
    for path in tree.rglob("*"):
        status = path.lstat()
        if not stat.S_ISLNK(status.st_mode) and "__pycache__" not in path.parts:
            needed = 0o070 if status.st_mode & stat.S_IXUSR else 0o060
            assert (status.st_gid, status.st_mode & 0o072) == (group, needed), path


def test_each_replaces_and_rolls_back_what_the_other_installed(researcher, colleague, lab, env):
    old, new, helper = two_versions(lab)
    empty = contents(env.prefix)
    change(researcher, env, old)
    first = contents(env.prefix)
    assert secretly(researcher, env.python, "-c", "import demo, demo_1").returncode == 0
    assert (env.site_packages / "demo/__pycache__").stat().st_mode & 0o077 == 0

    change(colleague, env, new, helper)
    assert_open_to_the_group(env.prefix)
    assert secretly(researcher, env.prefix / "bin/demo").stdout == "2\n"
    change(colleague, env)
    assert contents(env.prefix) == first

    change(researcher, env, new, helper, fault="kill")
    assert contents(env.prefix) != first
    change(colleague, env)
    assert contents(env.prefix) == empty
    assert_open_to_the_group(env.prefix)


def test_a_lab_shares_builds_installs_and_rollbacks(researcher, colleague, lab):
    origin, store = researcher.repository(), lab / "store"
    prefix = researcher.new_env(lab / "env")
    store.mkdir()
    researcher.cluster.share(lab)
    colleague.write("gitconfig", "[safe]\ndirectory = *\n")
    colleague.variables["GIT_CONFIG_GLOBAL"] = str(colleague.folder / "gitconfig")

    def hpcbuild(person, *words):
        person.site(f"storage: {{shared_store: {store}}}")
        done = secretly(person, *person.program, *words, "--env", prefix, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        assert_open_to_the_group(lab)
        return json.loads(done.stdout)

    assert not hpcbuild(researcher, "submit", origin.url, *NO_GPU)["cached"]
    hpcbuild(colleague, "rollback")
    assert hpcbuild(colleague, "submit", origin.url, *NO_GPU)["cached"]
    origin.release(2)
    assert not hpcbuild(colleague, "submit", origin.url, *NO_GPU)["cached"]
    assert researcher.edition(prefix) == 2
    hpcbuild(researcher, "rollback")
    assert colleague.edition(prefix) == 1
    assert hpcbuild(researcher, "submit", origin.url, *NO_GPU)["cached"]


def test_a_package_that_a_colleague_left_closed_is_named_before_any_job(researcher, colleague, lab):
    prefix, (old, _, _) = researcher.new_env(lab / "env"), two_versions(lab)
    newer = wheel(lab, "demo", 3, {"demo/__init__.py": ""})
    researcher.cluster.share(lab)
    pip = [prefix / "bin/python", "-m", "pip", "install", "--no-index", old]
    assert colleague.shell("sh", "-c", 'umask 022; exec "$@"', "sh", *pip).returncode == 0

    refusal = researcher.json("submit", newer, "--env", prefix, status=1)
    assert (refusal["run"], refusal["cause"]) == (None, "env-not-writable")
    assert colleague.shell("sh", "-c", refusal["findings"][0]["fix"].partition("run: ")[2]).returncode == 0
    researcher.run("submit", newer, "--env", prefix)
    assert (site_packages(prefix) / "demo-3.dist-info").exists()


@pytest.mark.parametrize(("mode", "umask", "expected"), [(0o755, 0o077, 0o644), (0o750, 0o002, 0o640)])
def test_new_files_are_as_open_as_the_env_and_no_more(tmp_path, mode, umask, expected):
    env = new_env(tmp_path / "env")
    env.site_packages.chmod(mode)
    before = os.umask(umask)
    try:
        put(env, wheel(tmp_path, "demo", 1, {"demo/a.py": ""}))
    finally:
        assert os.umask(before) == umask
    modes = [stat.S_IMODE((env.site_packages / name).stat().st_mode) for name in ("demo", "demo/a.py")]
    assert modes == [mode, expected]


def test_old_libraries_are_kept_for_jobs_within_limits(tmp_path, monkeypatch):
    env = new_env(tmp_path / "env")

    def kept_after(*versions):
        for version in versions:
            put(env, wheel(tmp_path, "demo", version, {"demo/lib.so.1": str(version), "demo/a.py": ""}))
        return sorted(path.read_text() for path in env.prefix.glob(".hpcbuild/retired/*"))

    assert kept_after(1, 2, 3, 4, 5, 6) == ["1", "2"]
    monkeypatch.setattr(retired, "KEPT_BYTES", 1)
    assert len(kept_after(7)) == 1
    monkeypatch.setattr(retired, "KEPT_SECONDS", -1)
    assert kept_after(8) == []
