"""An env, a store and a run that two nodes see through NFS, each with caches of its own."""

import contextlib
import ctypes
import errno
import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from orchestrator.payload.base.claims import Claim
from orchestrator.payload.base.lock import Lock
from orchestrator.payload.install import changes, transaction
from orchestrator.payload.records import entry
from orchestrator.payload.records.inputs import Observed
from orchestrator.store.entries import Store
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, Researcher, contents
from tests.faults.envs import new_env, put, two_versions, wheel
from tests.faults.test_kills import Trial, in_child
from tests.spreading.packages import like_files


def test_the_mounts_are_as_hard_as_real_ones(shared, a, b):
    b.look_for([shared / "new"])
    a((shared / "new").touch)
    assert not b((shared / "new").exists)

    def exchange():
        (shared / "old").touch()
        library = ctypes.CDLL(None, use_errno=True)
        library.renameat2(0, bytes(shared / "old"), 0, bytes(shared / "new"), 2)
        return ctypes.get_errno()

    def delete_while_open():
        with open(shared / "old"):
            (shared / "old").unlink()
            return min(os.listdir(shared))

    assert a(exchange) == errno.EINVAL
    assert a(delete_while_open).startswith(".nfs")


def test_the_lock_excludes_across_nodes(shared, a, b):
    counter = shared / "counter"
    counter.write_text("0")

    def count():
        for _ in range(25):
            with Lock(shared / "lock", patience=120):
                counter.write_text(str(int(counter.read_text()) + 1))

    for finish in [node.start(count) for node in (a, b, a, b)]:
        finish()
    assert counter.read_text() == "100" and not (shared / "lock").exists()


@pytest.mark.parametrize("order", ["abab", "abba", "aabb"])
def test_nodes_take_turns_to_install_and_roll_back(tmp_path, shared, a, b, order):
    env, (old, new, helper) = new_env(shared / "env"), two_versions(tmp_path)
    steps = [
        lambda: put(env, old),
        lambda: put(env, new, helper),
        *[lambda: changes.rollback(env.prefix, None)] * 2,
    ]
    states = []
    for step in steps:  # On the server's own disk, to learn what is right.
        step()
        states.append(contents(env.prefix))
    paths = [env.prefix / name for state in states for name in state]
    for name, step, state in zip(order, steps, states):
        a.look_for(paths)
        b.look_for(paths)
        {"a": a, "b": b}[name](step)
        assert contents(env.prefix) == state


@pytest.mark.parametrize("change", ["upgrade of many", "rollback"])
def test_one_node_undoes_what_was_cut_short_on_another(tmp_path, shared, a, b, change):
    trial, seen = Trial(tmp_path, change, prefix=shared / "env"), set()
    for step in itertools.count(0, 9):
        trial.reset()
        # NFS would find the env that was just deleted.
        for node in (a, b):
            node(os.listdir, shared)
        b.look_for(
            [*trial.prefix.rglob("*"), *trial.paths_afterwards, trial.prefix / ".hpcbuild/journal.json"]
        )
        if not a(in_child, trial.change, step):
            break
        b(transaction.recover, trial.prefix, 30)
        seen.add(trial.outcome())
    assert "old" in seen


def test_a_node_that_has_looked_in_vain_finds_a_new_entry_at_once_and_can_prune_it(tmp_path, shared, a, b):
    folder = shared / "demo/1-abc"
    assert b(entry.Entry.read, folder) is None and not b(entry.entries_in, folder.parent)
    record = entry.Provenance("key", {}, [], cmake=False, run="1")
    a(entry.publish, folder, two_versions(tmp_path)[0], record, Observed())
    (found,) = b(entry.entries_in, folder.parent)
    assert b(found.is_whole) and a(found.is_whole)
    assert b(Store(shared).prune, 0, []) == [found]
    assert not a(entry.entries_in, folder.parent)


@pytest.mark.parametrize("where", ["a", "b"])
def test_a_job_keeps_its_library_however_often_the_package_is_replaced(tmp_path, shared, a, b, where):
    # The table is too large to be read ahead, so its end comes from the server only when it is used.
    source = "const char table[1 << 23] = {[(1 << 23) - 1] = 42}; int at(int i) { return table[i]; }"
    sh("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib.so", input=source)
    env = new_env(shared / "env")
    a(put, env, wheel(tmp_path, "demo", 1, {"demo/lib.so": (tmp_path / "lib.so").read_bytes()}))
    code = "import ctypes, sys; l = ctypes.CDLL(sys.argv[1]); print(flush=True); input()\n"
    code += "print(l.at(5 << 20) + l.at((1 << 23) - 1))"
    command = {"a": a, "b": b}[where].command(env.python, "-c", code, env.site_packages / "demo/lib.so")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        job.stdout.readline()
        for version in range(2, 8):
            a(put, env, wheel(tmp_path, "demo", version, {"demo/lib.so": str(version)}))
        for _ in range(2):
            a(changes.rollback, env.prefix, None)
        assert (env.site_packages / "demo/lib.so").read_text() == "5"
        assert not transaction.is_unsettled(env.prefix)
        Path("/proc/sys/vm/drop_caches").write_text("3")
        assert job.communicate("\n")[0] == "42\n"


def test_a_run_is_built_on_one_node_and_followed_and_installed_on_the_other(shared, a, b):
    user = Researcher(shared)
    user.site("install_on: login")
    origin = user.repository()

    def hpcbuild(node, *words):
        return sh(*node.command(*user.command(*user.program, *words)))

    assert "is empty" in hpcbuild(b, "store", "list")
    run = json.loads(hpcbuild(a, "submit", origin.url, *NO_GPU, "--detach", "--json"))
    assert "installed tinykernel" in hpcbuild(b, "logs", "-f", run["run"])
    assert json.loads(hpcbuild(a, "status", run["run"], "--json"))["state"] == "installed"
    assert user.edition() == 1
    hpcbuild(a, "rollback")
    assert json.loads(hpcbuild(b, "submit", origin.url, *NO_GPU, "--json"))["cached"]


def test_two_nodes_divide_claims_and_each_sees_the_others_outcomes(shared, a, b):
    claims = [Claim(shared / str(number)) for number in range(40)]
    for node in (a, b):
        node.look_for(shared / str(number) for number in range(40))

    def work():
        taken = []
        for number, claim in enumerate(claims):
            with contextlib.ExitStack() as held:
                claim.outcome = f"by-{os.getpid()}"
                if claim.take(held):
                    taken.append(number)
        return taken, [claim.wait(patience=20) for claim in claims]

    (by_a, seen_by_a), (by_b, seen_by_b) = [finish() for finish in [node.start(work) for node in (a, b)]]
    assert sorted(by_a + by_b) == list(range(40))
    assert seen_by_a == seen_by_b and None not in seen_by_a


def test_two_nodes_fill_the_compiler_cache_at_once_and_each_finds_the_others_objects(shared, a, b):
    user = Researcher(shared)
    origins = {a: like_files(user, "first", 3), b: like_files(user, "second", 4)}

    def build(node, origin, name):
        words = ("submit", origin.url, *NO_GPU, "--env", user.new_env(name), "--json")
        return subprocess.Popen(node.command(*user.command(*user.program, *words)), stdout=subprocess.PIPE)

    for job in [build(node, origin, f"env-{origin.folder.name}") for node, origin in origins.items()]:
        assert json.loads(job.communicate()[0])["state"] == "installed"
    for node, other in ((a, b), (b, a)):
        origins[other].commit({"README.md": "Another commit, so that the store does not serve.\n"})
        job = build(node, origins[other], f"again-{origins[other].folder.name}")
        files = json.loads(job.communicate()[0])["files"]
        assert files["from_cache"] == files["done"] > 0
