"""However an install or rollback is cut short, the env ends up exactly old or exactly new."""

import collections
import errno
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from orchestrator.home import Home
from orchestrator.payload.install import backups, changes, transaction
from orchestrator.payload.records.spec import INSTALL_RECORD
from orchestrator.store import envs
from tests.beds.machine import sh, unavailable
from tests.beds.researcher import contents
from tests.faults.envs import many_packages, new_env, put, put_all, two_versions

WRITES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.chmod"}
SOME_CHANGES = ["upgrade", "rollback of many", pytest.param("upgrade of many", marks=pytest.mark.slow)]
CHANGES = [
    "upgrade of many",
    "rollback",
    "rollback of a first install",
    pytest.param("rollback of many", marks=pytest.mark.slow),
    pytest.param("upgrade", marks=pytest.mark.slow),
    pytest.param("first install", marks=pytest.mark.slow),
]


def in_child(action, at_step=None, meanwhile=lambda pid, await_journal: None):
    """Run `action`, and kill it just before its n-th write to the file system. True if it was killed."""
    news, tell = os.pipe()
    if (pid := os.fork()) == 0:
        steps = itertools.count()

        def watch(event, arguments):
            is_write = event in WRITES or (event == "open" and arguments[2] & os.O_WRONLY)
            if is_write and next(steps) == at_step:
                os.kill(os.getpid(), signal.SIGKILL)
            if event in ("os.rename", "os.remove") and "/journal.json" in str(arguments):
                os.write(tell, b".")

        try:
            sys.addaudithook(watch)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    os.close(tell)
    meanwhile(pid, lambda: os.read(news, 1))
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.close(news)
    assert status in (0, -signal.SIGKILL)
    return status != 0


class Trial:
    """One change to an env, to be tried again and again from the same start."""

    def __init__(self, folder, change, modules=2, prefix=None):
        self.layout = layout = new_env(prefix or folder / "env")
        self.prefix, self._start = layout.prefix, folder / "start"
        envs.remember(Home.from_environment(), layout.layout)
        old, new, helper = two_versions(folder, modules)
        if "many" in change:
            put_all(layout, [old, *many_packages(folder, 1)])
            newer = [new, helper, *many_packages(folder, 2)]
            self.change = lambda: put_all(layout, newer)
        else:
            if "first" not in change:
                put(layout, old)
            self.change = lambda: put(layout, new, helper)
        if "rollback" in change:
            self.change()
            self.change = lambda: changes.rollback(layout.prefix, "demo")
        shutil.copytree(self.prefix, self._start, symlinks=True)
        self._old = self._state()
        in_child(self.change, meanwhile=self._time)
        self._new = self._state()
        self.paths_afterwards = list(self.prefix.rglob("*"))
        assert self._old[0] != self._new[0]

    def _time(self, pid, await_journal):
        times = [time.monotonic()]
        for _ in ("written", "deleted", "the child has ended"):
            await_journal()
            times.append(time.monotonic())
        self.seconds, self.seconds_renaming = times[3] - times[0], times[2] - times[1]

    def _state(self):
        kept = [contents(backup.folder / "files") for backup in backups.readable(self.prefix)]
        return contents(self.prefix), kept, changes.rolled_back_keys(self.prefix)

    def reset(self):
        shutil.rmtree(self.prefix)
        shutil.copytree(self._start, self.prefix, symlinks=True)

    def outcome(self):
        """What a later rollback would bring back must match as well."""
        state = self._state()
        assert state in (self._old, self._new)
        assert not transaction.is_unsettled(self.prefix)
        return "old" if state == self._old else "new"


def recover():
    """What every hpcbuild command begins with."""
    envs.recover_all(Home.from_environment(), lambda text: None)


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_at_every_step(tmp_path, change):
    trial, seen = Trial(tmp_path, change), collections.Counter()
    for step in itertools.count():
        trial.reset()
        if not in_child(trial.change, at_step=step):
            break
        recover()
        seen[trial.outcome()] += 1
    print(dict(seen))
    assert seen["old"] > 10 and seen["new"]


def kill_just_before_the_commit(trial):
    def change():
        sys.addaudithook(
            lambda event, arguments: (
                event == "os.remove"
                and str(arguments[0]).endswith("/journal.json")
                and os.kill(os.getpid(), signal.SIGKILL)
            )
        )
        trial.change()

    trial.reset()
    assert in_child(change)
    assert transaction.is_half_changed(trial.prefix)


@pytest.mark.parametrize("change", SOME_CHANGES)
def test_a_kill_at_every_step_of_the_recovery(tmp_path, change):
    trial = Trial(tmp_path, change)
    for step in itertools.count():
        kill_just_before_the_commit(trial)
        died = in_child(recover, at_step=step)
        recover()
        assert trial.outcome() == "old"
        if not died:
            break
    print(step)
    assert step > 10


@pytest.mark.parametrize("command", [["status"], ["store", "list"], ["site", "list"]])
def test_any_command_recovers_and_the_change_can_be_made_again(tmp_path, command):
    trial = Trial(tmp_path, "upgrade")
    kill_just_before_the_commit(trial)
    done = subprocess.run([sys.executable, "-m", "orchestrator", *command], capture_output=True, text=True)
    assert done.returncode == 0 and "back as it was" in done.stderr
    assert trial.outcome() == "old"
    trial.change()
    assert trial.outcome() == "new"


@pytest.mark.parametrize("change", SOME_CHANGES)
@pytest.mark.parametrize("kills", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_at_random_moments(tmp_path, change, kills):
    trial, chance = Trial(tmp_path, change, modules=40), random.Random(f"{change} {kills}")
    seen, cut_short = collections.Counter(), 0

    def kill(pid, await_journal):
        # The renames take a tiny part of the time, so every other kill is aimed at them.
        if aimed := sum(seen.values()) % 2:
            await_journal()
        time.sleep(chance.uniform(0, trial.seconds_renaming if aimed else trial.seconds))
        os.kill(pid, signal.SIGKILL)

    while sum(seen.values()) < kills:
        trial.reset()
        if in_child(trial.change, meanwhile=kill):
            cut_short += transaction.is_half_changed(trial.prefix)
            in_child(recover, at_step=chance.randrange(100))
            recover()
            seen[trial.outcome()] += 1
    print(dict(seen), f"{cut_short} between renames")


def test_changes_of_many_packages_at_once_take_turns(tmp_path):
    env = new_env(tmp_path / "env")
    releases = [many_packages(tmp_path, version, 8 - version) for version in (1, 2, 3)]

    def files():
        return {
            name: data for name, data in contents(env.prefix).items() if not name.endswith(INSTALL_RECORD)
        }

    states = []
    for release in releases:
        put_all(env, release)
        states.append(files())
    put_all(env, releases[0])

    def install_and_look(release):
        for _ in range(3):
            put_all(env, release)
            with transaction.changing(env.prefix):
                assert files() in states

    workers = [
        multiprocessing.get_context("fork").Process(target=install_and_look, args=[each]) for each in releases
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    for _ in range(backups.KEPT_FOR_EACH_PACKAGE - 1):
        before = files()
        changes.rollback(env.prefix, None)
        assert before != files() in states


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if os.geteuid() != 0:
        unavailable("mounting a small file system needs root")
    sh("mount", "-t", "tmpfs", "-o", "size=2m,nr_inodes=800", "none", disk)
    yield disk
    sh("umount", disk)


def fill(disk, short_of, leave):
    shutil.rmtree(disk / "filler", ignore_errors=True)
    (disk / "filler").mkdir()
    free = os.statvfs(disk)
    if short_of == "blocks":
        (disk / "filler/0").write_bytes(bytes((free.f_bavail - leave) * free.f_frsize))
    else:
        for number in range(free.f_favail - leave):
            (disk / f"filler/{number}").touch()


@pytest.mark.parametrize("change", SOME_CHANGES)
@pytest.mark.parametrize("short_of", ["blocks", "inodes"])
def test_a_disk_that_fills_at_every_point(tmp_path, small_disk, change, short_of):
    trial = Trial(tmp_path, change, prefix=small_disk / "env")
    for room in itertools.count():
        shutil.rmtree(small_disk / "filler", ignore_errors=True)
        trial.reset()
        fill(small_disk, short_of, leave=room)
        try:
            trial.change()
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC
        assert trial.outcome() == "old"
    print(room)
    assert room and trial.outcome() == "new"


@pytest.mark.parametrize("short_of", ["blocks", "inodes"])
def test_recovery_needs_no_free_space(tmp_path, small_disk, short_of):
    trial = Trial(tmp_path, "upgrade", prefix=small_disk / "env")
    kill_just_before_the_commit(trial)
    fill(small_disk, short_of, leave=0)
    recover()
    assert trial.outcome() == "old"


def test_a_full_disk_is_named(tmp_path, small_disk):
    trial = Trial(tmp_path, "rollback", prefix=small_disk / "env")
    trial.reset()
    fill(small_disk, "blocks", leave=0)
    command = [sys.executable, "-m", "orchestrator", "rollback", "--env", trial.prefix]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "#disk-full" in done.stderr
    assert trial.outcome() == "old"
