"""An install, a rollback or a recovery never spoils what the user or another installer has done in the env."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from orchestrator.payload.base.failure import StepError
from orchestrator.payload.install import backups, changes, installed, transaction
from tests.beds.researcher import contents
from tests.faults.envs import new_env, pip, put, put_all, wheel
from tests.faults.test_kills import Trial, in_child, kill_just_before_the_commit

SHARED = {"ns/__init__.py": "NAME = 'ns'\n"}


@pytest.fixture
def env(tmp_path):
    return new_env(tmp_path / "env")


def member_of_namespace(folder, name):
    return wheel(folder, name, 1, {**SHARED, f"ns/{name}.py": ""})


def rollback(env, *words):
    command = [sys.executable, "-m", "orchestrator", "rollback", "--env", env.prefix, *words]
    return subprocess.run(command, capture_output=True, text=True)


def kept_texts(env):
    return sorted(path.read_text() for path in env.prefix.glob(".hpcbuild/kept/**/*") if path.is_file())


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_a_shared_file_stays_as_long_as_one_of_its_packages(tmp_path, env, order):
    empty = contents(env.prefix)
    for name in "ab":
        put(env, member_of_namespace(tmp_path, name))
    changes.rollback(env.prefix, order[0])
    assert (env.site_packages / "ns/__init__.py").exists()
    changes.rollback(env.prefix, order[1])
    assert contents(env.prefix) == empty


def test_a_shared_file_that_an_earlier_release_did_not_list_stays(tmp_path, env):
    put(env, member_of_namespace(tmp_path, "a"))
    put(env, wheel(tmp_path, "b", 1, {"ns/b.py": ""}))
    record = backups.folders(env.prefix)[-1] / "backup.json"
    values = json.loads(record.read_text())
    del values["lists_shared_files"]
    record.write_text(json.dumps(values))
    changes.rollback(env.prefix, "a")
    assert sorted(path.name for path in env.site_packages.glob("ns/*")) == ["__init__.py", "b.py"]


def test_a_rollback_brings_back_a_shared_file_whose_other_owner_has_gone(tmp_path, env):
    for name in "ab":
        put(env, member_of_namespace(tmp_path, name))
    put(env, wheel(tmp_path, "a", 2, {"a.py": ""}))
    changes.rollback(env.prefix, "b")
    changes.rollback(env.prefix, "a")
    assert installed.is_whole(env.layout, "a") and (env.site_packages / "ns/__init__.py").exists()


def test_the_users_file_does_not_become_a_packages_by_being_the_same(tmp_path, env):
    (env.site_packages / "ns").mkdir()
    (env.site_packages / "ns/__init__.py").write_text(SHARED["ns/__init__.py"])
    before = contents(env.prefix)
    put(env, member_of_namespace(tmp_path, "a"))
    changes.rollback(env.prefix, "a")
    assert contents(env.prefix) == before


def test_edits_outlast_their_backup_and_their_rollback(tmp_path, env):
    said = []
    for version in range(1, 7):
        incoming = changes.IncomingWheel(
            wheel(tmp_path, "demo", version, {"demo.py": "old"}), None, True, True
        )
        changes.install(env.layout, [incoming], said.append)
        if version in (1, 6):
            (env.site_packages / "demo.py").write_text(f"my{version}")
    for _ in range(3):
        changes.rollback(env.prefix, None, said.append)
    assert kept_texts(env) == ["my1", "my6"]
    assert len(said) == 2 and all(".hpcbuild/kept/" in line for line in said)


def test_a_rollback_that_would_break_a_later_package_is_refused(tmp_path, env):
    put(env, wheel(tmp_path, "dep", 1, {"dep.py": ""}))
    put(env, wheel(tmp_path, "earlier", 1, {"earlier.py": ""}, ["dep>=2"]))
    put(env, wheel(tmp_path, "dep", 2, {"dep.py": "NEW = 1"}))
    put(env, wheel(tmp_path, "content", 1, {"content.py": ""}, ["dep", "dep>=2; python_version < '3'"]))
    pip(env, "install", "--no-index", wheel(tmp_path, "later", 1, {"later.py": ""}, ["Dep>=2"]))
    before = contents(env.prefix)

    refused = rollback(env, "dep")
    assert refused.returncode == 1 and "later needs Dep>=2" in refused.stderr
    assert "content" not in refused.stderr and contents(env.prefix) == before

    assert rollback(env, "dep", "--force").returncode == 0
    put(env, wheel(tmp_path, "dep", 2, {"dep.py": "NEW = 1"}))
    as_before = rollback(env, "dep")
    assert as_before.returncode == 0 and "earlier needs dep>=2" in as_before.stderr


def release(folder, version):
    members = {"a/__init__.py": f"V = {version}", f"a/only{version}.py": "", f"a/in{version}/data": ""}
    return wheel(folder, "a", version, members)


def repair(env, source):
    """What pip does, without the second that it takes to start: remove what is listed, and write over the rest."""
    for copy in installed.copies(env.layout, "a"):
        for path in installed.listed(copy):
            path.unlink(missing_ok=True)
        copy.rmdir()
    shutil.copytree(
        source.site_packages, env.site_packages, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    (env.site_packages / "a-3.dist-info").touch()


def files_of(env):
    return {name: data for name, data in contents(env.prefix).items() if data != "folder"}


@pytest.mark.parametrize("change", ["upgrade", "rollback"])
@pytest.mark.parametrize("has_notes", [True, False])
def test_recovery_leaves_a_repair_alone_wherever_the_kill_came(tmp_path, env, change, has_notes):
    by_pip = new_env(tmp_path / "by-pip")
    pip(by_pip, "install", "--no-index", "--no-compile", release(tmp_path, 3))
    old, new = ([release(tmp_path, n), wheel(tmp_path, "b", n, {"b.py": f"V = {n}"})] for n in (1, 2))
    put_all(env, old)
    if has_notes:  # The package's folder is then changed file by file.
        (env.site_packages / "a/notes.txt").write_text("mine")
    if change == "rollback":
        put_all(env, new)
    start = shutil.copytree(env.prefix, tmp_path / "start", symlinks=True)
    repair(env, by_pip)
    expected, repairs = files_of(env), 0

    def die_at_rename(number):
        renames = itertools.count()

        def watch(event, arguments):
            is_of_change = event == "os.rename" and (env.prefix / ".hpcbuild/journal.json").exists()
            if is_of_change and next(renames) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        put_all(env, new) if change == "upgrade" else changes.rollback(env.prefix, None)

    for number in itertools.count():
        shutil.rmtree(env.prefix)
        shutil.copytree(start, env.prefix, symlinks=True)
        if not in_child(lambda: die_at_rename(number)):  # noqa: B023
            break
        os.utime(env.prefix / ".hpcbuild/journal.json", (time.time() - 1,) * 2)  # pip would take that long.
        repair(env, by_pip)
        assert transaction.recover(env.prefix, 0).reinstalled == ["a-3"]
        assert files_of(env) == expected, number
        repairs += 1
    assert repairs > 6


@pytest.mark.parametrize("by_earlier_release", [False, True])
def test_recovery_leaves_a_file_that_the_user_put_into_the_new_package(tmp_path, by_earlier_release):
    trial = Trial(tmp_path, "upgrade")
    kill_just_before_the_commit(trial)
    journal, notes = trial.prefix / ".hpcbuild/journal.json", trial.layout.site_packages / "demo/notes.txt"
    if by_earlier_release:
        journal.write_text(json.dumps({"format": 1, "moves": json.loads(journal.read_text())["moves"]}))
    notes.write_text("mine")
    os.utime(notes, (time.time() + 1,) * 2)
    transaction.recover(trial.prefix, 0)
    assert notes.read_text() == "mine"
    notes.unlink()
    assert trial.outcome() == "old"


def test_a_check_is_repeated_only_if_the_env_changed_under_it(tmp_path, env):
    put(env, release(tmp_path, 1))
    put(env, release(tmp_path, 2))
    os.utime(env.site_packages, (0, 0))
    seen = []

    def read():
        (copy,) = installed.copies(env.layout, "a")
        seen.append(copy.stem)
        if len(seen) == 1:
            changes.rollback(env.prefix, None)
        list(copy.iterdir())

    def fail():
        seen.append("failure")
        raise StepError("check-failed", "by itself")

    transaction.despite_changes(env.prefix, env.site_packages, read)
    with pytest.raises(StepError):
        transaction.despite_changes(env.prefix, env.site_packages, fail)
    assert seen == ["a-2", "a-1", "failure"]
