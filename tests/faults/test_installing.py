"""What an install takes, leaves and refuses."""

import shutil
import subprocess

import pytest

from orchestrator.payload.base import files
from orchestrator.payload.base.failure import StepError
from orchestrator.payload.base.lock import Lock, LockBusyError, Owner
from orchestrator.payload.install import backups, changes, installed, transaction
from tests.beds.machine import sh
from tests.beds.researcher import contents
from tests.faults.envs import new_env, pip, put, two_versions, wheel


@pytest.fixture
def env(tmp_path):
    return new_env(tmp_path / "my 'env'")


def undo(env, package=None):
    return changes.rollback(env.prefix, package)


def refused(env, cause, *wheels):
    before = contents(env.prefix)
    with pytest.raises(StepError) as failure:
        put(env, *wheels)
    assert failure.value.cause == cause
    assert contents(env.prefix) == before and not transaction.is_unsettled(env.prefix)
    return failure.value.message


def test_scripts_data_and_dependencies_come_and_go(tmp_path, env):
    old, new, helper = two_versions(tmp_path)
    empty = contents(env.prefix)
    put(env, old)
    first = contents(env.prefix)
    assert sh(env.prefix / "bin/demo") == "1\n"

    assert [each.name for each in put(env, new, helper) if not each.unchanged] == ["demo", "helper"]
    assert sh(env.prefix / "bin/demo") == "2\n"
    assert [path.name for path in (env.prefix / "share").iterdir()] == ["demo2"]
    assert "No broken requirements" in pip(env, "check")

    assert undo(env).dependencies == ["helper"]
    assert contents(env.prefix) == first
    undo(env)
    assert contents(env.prefix) == empty
    assert undo(env) is None


def test_pip_and_hpcbuild_can_each_replace_the_others_copy(tmp_path, env):
    old, new, helper = two_versions(tmp_path)
    pip(env, "install", "--no-index", old)
    by_pip = contents(env.prefix)
    put(env, new, helper)
    undo(env)
    assert contents(env.prefix) == by_pip

    put(env, new, helper)
    pip(env, "install", "--no-index", old)
    assert not list(env.site_packages.glob("demo*/only_in_2")) + list(env.site_packages.glob("demo-2*"))
    with pytest.raises(StepError, match="something else has replaced demo"):
        undo(env)


def test_a_dependency_is_never_upgraded_and_stays_while_it_is_needed(tmp_path, env):
    _, new, helper = two_versions(tmp_path)
    put(env, new, helper)
    later = wheel(tmp_path, "helper", 2, {"helper.py": "LATER = True"})
    assert put(env, wheel(tmp_path, "other", 1, {"other.py": ""}, ["helper"]), later)[1].unchanged
    assert undo(env, "demo").dependencies == []
    assert (env.site_packages / "helper.py").read_text() == ""


def test_the_same_wheel_again_changes_nothing_unless_a_file_is_gone(tmp_path, env):
    old, _, _ = two_versions(tmp_path)
    put(env, old)
    whole = contents(env.prefix)
    assert put(env, old)[0].unchanged and len(backups.readable(env.prefix)) == 1
    (env.site_packages / "demo_1.py").unlink()
    assert not put(env, old)[0].unchanged
    assert contents(env.prefix) == whole


@pytest.mark.parametrize("installer", ["pip", "hpcbuild"])
def test_a_file_that_another_package_lists_too_stays(tmp_path, env, installer):
    other = wheel(tmp_path, "other", 1, {"space/__init__.py": "# shared", "space/other.py": ""})
    ours = wheel(tmp_path, "demo", 1, {"space/__init__.py": "# shared", "space/demo.py": ""})
    put(env, other)
    pip(env, "install", "--no-index", ours) if installer == "pip" else put(env, ours)
    put(env, wheel(tmp_path, "demo", 2, {"demo.py": ""}))
    assert installed.is_whole(env.layout, "other")
    assert not (env.site_packages / "space/demo.py").exists()


@pytest.mark.parametrize("member", ["taken.py", "taken.py/inner.py", "DATA/scripts/python", "dangling.py"])
def test_nothing_of_anothers_is_overwritten(tmp_path, env, member):
    put(env, wheel(tmp_path, "other", 1, {"taken.py": "theirs"}))
    (env.site_packages / "dangling.py").symlink_to(env.prefix / "bin/python")
    message = refused(env, "install-conflict", wheel(tmp_path, "demo", 1, {member: "ours"}))
    assert "belongs to something else" in message


def test_a_dependency_cannot_overwrite_the_package(tmp_path, env):
    pair = [wheel(tmp_path, name, 1, {"same.py": name}) for name in ("demo", "helper")]
    assert "same.py" in refused(env, "install-conflict", *pair)


def test_the_users_own_files_in_the_package_stay(tmp_path, env):
    old, new, helper = two_versions(tmp_path)
    put(env, old)
    notes = env.site_packages / "demo/only_in_1/my notes.txt"
    notes.write_text("mine")
    for change in (lambda: put(env, new, helper), lambda: undo(env), lambda: undo(env)):
        change()
        assert notes.read_text() == "mine"
    assert [path for path in (env.site_packages / "demo").rglob("*") if path.is_file()] == [notes]


def test_a_package_moved_behind_a_link_is_left_where_it_lies(tmp_path, env):
    old, new, helper = two_versions(tmp_path)
    put(env, old)
    moved = (env.site_packages / "demo").rename(tmp_path / "on-scratch")
    (env.site_packages / "demo").symlink_to(moved)
    before = contents(moved)
    put(env, new, helper)
    assert contents(moved) == before and sh(env.prefix / "bin/demo") == "2\n"
    undo(env)
    assert (env.site_packages / "demo").resolve() == moved


def test_an_egg_from_setup_py_install_is_replaced_and_restored(tmp_path, env):
    egg = env.site_packages / "demo-0.9-py3.11-linux-x86_64.egg"
    (egg / "demo").mkdir(parents=True)
    (egg / "demo/__init__.py").write_text("def main():\n    print('egg')\n")
    (env.site_packages / "easy-install.pth").write_text(f"./{egg.name}\n")
    before, ask = contents(env.prefix), (env.python, "-Bc", "import demo; demo.main()")
    put(env, two_versions(tmp_path)[0])
    assert not egg.exists() and sh(*ask) == "1\n"
    undo(env)
    assert contents(env.prefix) == before and sh(*ask) == "egg\n"


@pytest.mark.parametrize("listing", ["", "\0\0\0", '"' + "x" * 200_000], ids=["empty", "zeros", "garbled"])
def test_a_copy_without_a_usable_file_list_is_refused(tmp_path, env, listing):
    old, new, helper = two_versions(tmp_path)
    put(env, old)
    (env.site_packages / "demo-1.dist-info/RECORD").write_text(listing)
    assert "no list of its files" in refused(env, "install-conflict", new, helper)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"../../escaped.py": ""}, "wheel-invalid"),
        ({"TMP/escaped.py": ""}, "wheel-invalid"),
        ({"DATA/data/../../../escaped.py": ""}, "wheel-invalid"),
        ({"DATA/elsewhere/escaped.py": ""}, "wheel-invalid"),
        ({"INFO/entry_points.txt": "[console_scripts]\n../../escaped.py = a:b"}, "wheel-invalid"),
        ({"INFO/entry_points.txt": "no section"}, "wheel-invalid"),
        ({"INFO/METADATA": "Name: another\nVersion: 1\n"}, "wheel-invalid"),
        ({"demo-1.database/escaped.py": ""}, "wheel-invalid"),
        ({"a": "", "a/b": ""}, "wheel-invalid"),
        ({"torch/escaped.py": ""}, "install-conflict"),
        ({"DATA/data/.hpcbuild/escaped.py": ""}, "install-conflict"),
        ({"torch-2.dist-info/escaped.py": ""}, "install-conflict"),
    ],
)
def test_a_wheel_that_is_invalid_or_would_write_elsewhere_is_refused(tmp_path, env, members, cause):
    members = {name.replace("TMP", str(tmp_path)): text for name, text in members.items()}
    refused(env, cause, wheel(tmp_path, "demo", 1, members))
    assert not list(tmp_path.rglob("escaped.py"))


def test_a_truncated_wheel_is_refused(tmp_path, env):
    path = two_versions(tmp_path)[0]
    path.write_bytes(path.read_bytes()[:-100])
    refused(env, "wheel-invalid", path)


def test_a_process_keeps_the_library_that_it_has_loaded(tmp_path, env):
    def release(number):
        source = f"int answer(void) {{ return {number}; }}"
        sh("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib.so", input=source)
        return wheel(tmp_path, "demo", number, {"demo/lib.so": (tmp_path / "lib.so").read_bytes()})

    def start():
        code = (
            "import ctypes, sys; l = ctypes.CDLL(sys.argv[1]); print(flush=True); input(); print(l.answer())"
        )
        command = [env.python, "-c", code, env.site_packages / "demo/lib.so"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        process.stdout.readline()
        return process

    put(env, release(1))
    on_old = start()
    put(env, release(2))
    on_new = start()
    undo(env)
    assert [process.communicate("\n")[0] for process in (on_old, on_new)] == ["1\n", "2\n"]


def test_only_the_last_backups_are_kept(tmp_path, env):
    for version in range(1, 7):
        put(env, wheel(tmp_path, "demo", version, {"demo.py": str(version)}))
    assert [undo(env).removed[0].replaced for _ in range(3)] == [["demo-5"], ["demo-4"], ["demo-3"]]
    assert undo(env) is None


@pytest.mark.parametrize("purged", ["backup.json", "files/bin/demo"])
def test_a_half_purged_backup_is_named_and_never_restored(tmp_path, env, purged):
    old, new, helper = two_versions(tmp_path)
    put(env, old)
    put(env, new, helper)
    before = contents(env.prefix)
    (backups.readable(env.prefix)[-1].folder / purged).unlink()
    with pytest.raises(files.DamagedFileError, match="backups/00000002"):
        undo(env)
    assert contents(env.prefix) == before
    put(env, old)
    undo(env)
    assert contents(env.prefix) == before


def test_a_rollback_in_a_copied_env_leaves_the_original_alone(tmp_path, env):
    old, new, helper = two_versions(tmp_path)
    put(env, old)
    first = contents(env.prefix)
    put(env, new, helper)
    second = contents(env.prefix)
    copy = shutil.copytree(env.prefix, tmp_path / "copy", symlinks=True)
    changes.rollback(copy, None)
    assert (contents(copy), contents(env.prefix)) == (first, second)


def test_a_scratch_folder_that_cannot_be_deleted_blocks_nothing(tmp_path, env, monkeypatch):
    """As on NFS, while a process has one of its files open."""
    old, new, helper = two_versions(tmp_path)
    remove = files.remove
    with monkeypatch.context() as patch:
        patch.setattr(files, "remove", lambda path: path.name == "staging" or remove(path))
        put(env, old)
        put(env, new, helper)
    undo(env)
    assert not transaction.is_unsettled(env.prefix) and not list(env.prefix.glob(".hpcbuild/.*"))


def test_a_silent_owner_elsewhere_loses_the_lock_and_a_beating_one_keeps_it(tmp_path, monkeypatch):
    path = tmp_path / "lock"
    with monkeypatch.context() as patch:
        patch.setattr(Owner, "me", lambda: Owner("login2", "another-boot", "1", "1", "", "token"))
        owner = Lock(path, silence=0.2)
    with owner:
        with pytest.raises(LockBusyError, match="login2"), Lock(path, patience=0, outwait_silence=True):
            pass
        owner._released.set()  # Its heartbeat stops, as if the node had frozen.
        with Lock(path, silence=0.2), pytest.raises(LockBusyError, match="taken over"):
            owner.confirm()
