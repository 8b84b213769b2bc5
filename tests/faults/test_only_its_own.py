"""Pruning, repairs and `setup --create` delete only what hpcbuild made, and only while it is unchanged."""

import hashlib
import json
import os
import shutil
import signal
import tarfile

import pytest

from orchestrator.config.site import Network
from orchestrator.errors import HpcbuildError, InputError
from orchestrator.home import Home
from orchestrator.payload.base import ownership
from orchestrator.runs import pruning
from orchestrator.sources.git import Mirror
from orchestrator.store import downloads, envs
from orchestrator.store.entries import Store
from orchestrator.toolchains import envs as new_envs
from orchestrator.toolchains.provision import provide, tool_folder
from tests.beds.machine import SYSTEM_PYTHON, sh
from tests.beds.researcher import NO_GPU, contents
from tests.faults.envs import new_env, put, wheel
from tests.faults.test_kills import in_child
from tests.papers.lookalikes import write
from tests.test_changes import project

LONG_AGO = (1e9, 1e9)
TOOL = {"bin/nvcc": "compiler", "include/cuda.h": "header"}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "state", tmp_path / "cache", tmp_path / "unused", ()).with_large_files_in(
        tmp_path / "work"
    )


def fetch(home, name):
    folder = tool_folder(home, name)
    provide(folder, lambda: write(folder, TOOL))
    return folder


def prune_all(home):
    return [each.path for each in pruning.prune(home, Store(home.store), 0, dry_run=False)[1]]


@pytest.mark.parametrize(
    ("change", "is_deleted"),
    [
        (lambda top: None, True),
        (lambda top: os.utime(top / "bin/nvcc", LONG_AGO), True),
        (lambda top: (top / "bin/nvcc").unlink(), True),
        (lambda top: write(top, {"__pycache__/x.pyc": ""}), True),
        (lambda top: write(top, {"__pycache__/notes.txt": ""}), False),
        (lambda top: write(top, {"include/.mine": ""}), False),
        (lambda top: (top / "include/cuda.h").write_text("HEADER"), False),
        (lambda top: (top / "link").symlink_to("bin"), False),
        (lambda top: (top / ownership.INVENTORY_FILE).write_text("{"), False),
    ],
)
def test_one_file_without_proof_keeps_the_whole_folder(home, change, is_deleted):
    folder = fetch(home, "cuda")
    os.utime(folder / "include/cuda.h", LONG_AGO)
    change(folder)
    before = contents(folder)
    assert prune_all(home) == [folder] * is_deleted
    assert contents(folder) == ({} if is_deleted else before)


def test_a_tool_of_an_earlier_release_goes_unless_it_was_edited(home):
    for name in ("edited", "untouched"):
        listing = json.dumps({"format": 1, "files": list(TOOL)})
        write(home.tools / name, {**TOOL, ownership.INVENTORY_FILE: listing})
    os.utime(home.tools / "edited/bin/nvcc", (4e9, 4e9))
    assert fetch(home, "untouched") == home.tools / "untouched"
    assert prune_all(home) == [home.tools / "untouched"]


def test_the_users_folders_with_hpcbuilds_names_are_left(home):
    names = ["snapshots/best.ckpt", f"snapshots/{'a' * 64}.tar", f"snapshots/{'b' * 64}.wheels/x.whl"]
    names += [
        "mirrors/mine-0123456789.git/HEAD",
        "tools/wheels/a/b/x.whl",
        "tools/gcc-12/bin/gcc",
        "ccache/0/x",
    ]
    write(home.large, dict.fromkeys(names, "mine"))
    layer = home.snapshots / "layer"  # Named by its checksum too, as an image's layers are.
    with tarfile.open(layer, "w") as tar:
        tar.add(home.snapshots / "best.ckpt")
    layer.rename(home.snapshots / f"{hashlib.sha256(layer.read_bytes()).hexdigest()}.tar")
    for path in home.large.rglob("*"):
        os.utime(path, LONG_AGO)
    before = contents(home.large)

    fetched = fetch(home, "gcc-12")
    pruning.prune_runs(home, 1)

    assert prune_all(home) == [fetched] == [home.tools / "gcc-12-2"]
    assert contents(home.large) == before and not home.compiler_cache.exists()


def test_a_purged_tool_is_fetched_again_without_losing_the_users_file(home):
    folder = write(fetch(home, "cuda"), {"include/cudnn.h": "mine"})
    (folder / "bin/nvcc").unlink()
    assert fetch(home, "cuda") == folder and (folder / "bin/nvcc").exists()
    assert [path.read_text() for path in home.tools.glob("cuda.kept-*/include/cudnn.h")] == ["mine"]


def test_a_toolkit_stays_while_a_library_of_the_env_or_of_a_backup_names_it(home, tmp_path):
    toolkit, env = fetch(home, "cuda"), new_env(tmp_path / "env")
    envs.remember(home, env.layout)
    sh("gcc", "-shared", "-xc", os.devnull, f"-Wl,-rpath,{toolkit}/lib", "-o", tmp_path / "n.so")
    put(env, wheel(tmp_path, "demo", 1, {"demo/_n.so": (tmp_path / "n.so").read_bytes()}))
    assert prune_all(home) == []
    put(env, wheel(tmp_path, "demo", 2, {"demo/not-elf.so": "text"}))
    assert prune_all(home) == []
    shutil.rmtree(env.prefix)
    assert prune_all(home) == [toolkit]


def test_what_real_runs_leave_is_bounded_and_pruned_unless_the_user_has_touched_it(user, monkeypatch):
    user.site("storage: {store_size: 1M}")
    home = Home(user.home, user.home / "cache", user.home, ())
    package = project(user, "demo", compiled=True)
    user.write("demo/table.h", " " * (2 << 20))
    runs = []
    for edit in ("int a;", "#error no", "int b;"):
        user.write("demo/demo.c", edit + "\nvoid *PyInit__demo(void) { return 0; }\n")
        done = user.json("submit", package, *NO_GPU, "--check", "false", status=1)
        runs.append(user.run_folder(done))
        assert len(downloads.snapshots(home)) == 1

    edited, untouched = Store(home.store).entries()
    (edited.folder / "notes.txt").write_text("mine")
    assert user.json("store", "prune", "--max-size", "0")["removed"] == [str(untouched.folder)]
    assert edited.is_whole() and not downloads.snapshots(home)

    monkeypatch.setattr(pruning, "_RUNS_ALWAYS_KEPT", -len(runs))
    (runs[0] / "train.log").write_text("mine")
    with open(runs[1] / "build.sbatch", "a") as script:
        script.write("# mine\n")
    pruning.prune_runs(home, 0)
    assert [run.exists() for run in runs] == [True, True, False]


def test_a_mirror_is_pruned_unless_the_user_has_pushed_to_it(home, user):
    origin = user.repository()
    mirror = Mirror(home.mirrors, origin.folder.as_uri(), Network())
    mirror.obtain(origin.git("rev-parse", "HEAD"))
    origin.git("push", mirror.path, "HEAD:refs/heads/mine")
    mirror.obtain(origin.release(2))
    assert prune_all(home) == []
    (mirror.path / "refs/heads/mine").unlink()
    assert prune_all(home) == [mirror.path]


class TestNewEnv:
    @pytest.fixture
    def prefix(self, tmp_path):
        return tmp_path / "a folder" / "new"

    @pytest.fixture
    def create(self, home, prefix, monkeypatch):
        """`meanwhile` takes the place of pip, which would fetch torch."""

        def create(meanwhile=lambda: None):
            monkeypatch.setattr(new_envs.WheelIndex, "pip", lambda index, scratch: [])
            monkeypatch.setattr(new_envs, "run_pip", lambda *words, fix: meanwhile())
            return new_envs.create_env(
                home, Network(), new_envs.NewEnv(prefix, "3", str(SYSTEM_PYTHON)), print
            )

        return create

    def kill(self, create):
        assert in_child(lambda: create(lambda: os.kill(os.getpid(), signal.SIGKILL)))

    def test_a_killed_attempt_is_cleared(self, create, prefix):
        self.kill(create)
        create()
        assert os.listdir(prefix.parent) == ["new"]
        assert sh("bash", "-c", '. "$0/bin/activate"; echo "$VIRTUAL_ENV"', prefix) == f"{prefix}\n"
        with pytest.raises(InputError, match="exists already"):
            create()

    @pytest.mark.parametrize("is_made_anew", [True, False])
    def test_what_the_user_did_after_a_killed_attempt_stays(self, create, prefix, is_made_anew):
        self.kill(create)
        if is_made_anew:
            shutil.rmtree(prefix)
            new_env(prefix)
        before = contents(write(prefix, {"src/work.py": "mine"}))
        with pytest.raises(InputError, match="exists already"):
            create()
        assert contents(prefix) == before

    def test_a_failure_leaves_what_the_user_added_meanwhile(self, create, prefix):
        def work_and_fail():
            write(prefix, {"src/work.py": "mine"})
            raise HpcbuildError("no such torch")

        with pytest.raises(HpcbuildError):
            create(work_and_fail)
        assert (prefix / "src/work.py").exists()

    def test_a_failed_check_leaves_what_the_user_added_while_the_job_ran(self, user):
        paper = write(
            user.folder / "paper", {"requirements.txt": str(wheel(user.folder, "a", 1, {"a.py": ""}))}
        )
        work = user.folder / "new/work.py"
        done = user.run(
            "setup", paper, "--create", "./new", *NO_GPU, "--check", f"touch {work}; false", status=1
        )
        assert work.exists() and "kept" in done.stdout
