"""`hpcbuild env`: the toolchain for a job of the user's own, and a cache folder that no dead job can block."""

import shlex
from pathlib import Path

from orchestrator.payload.base import fatbin, slurm
from orchestrator.toolchains.jit_cache import borrow_folder
from tests.beds import pretend


def test_a_folder_is_lent_to_one_live_job_and_its_locks_go_with_that_job(tmp_path, monkeypatch):
    living = set()
    monkeypatch.setattr(slurm, "has_processes", lambda job, is_mine: None if job in living else False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def start(job, restarts="0"):
        living.add(job)
        monkeypatch.setattr(slurm, "this_job", lambda: job)
        monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
        return borrow_folder(tmp_path / "cache")

    first = start("1@c")
    (first / "plugin").mkdir()
    lock, built = first / "plugin/lock", first / "plugin/plugin.so"
    lock.touch(), built.touch()
    others = [start(f"{number}@c") for number in range(2, 8)]
    assert len({first, *others}) == 7 and start("1@c") == first and lock.exists()

    assert start("1@c", restarts="1") == first and not lock.exists()
    lock.touch()
    living.remove("1@c")
    assert start("8@c") == first and built.exists() and not lock.exists()
    assert start("") == start("") not in [first, *others]


def test_a_failure_fails_the_eval_too(user):
    pretend.torch(user.env, gpus="sm_75")
    done = user.shell("bash", "-c", f'eval "$({shlex.join(user.program)} env --arch 90)"')
    assert done.returncode == 1 and "not for sm_90" in done.stderr and "Traceback" not in done.stderr


def test_a_job_compiles_at_first_use_even_after_one_was_killed_doing_so(researcher):
    researcher.env = researcher.new_env("my env", torch=True)
    researcher.write("k.cu", "__global__ void fill(float* out) { *out = 1; }\n")
    load = "from torch.utils.cpp_extension import load; load('k', ['k.cu'], is_python_module=False)"
    start = f'#!/bin/bash -l\nset -eu\neval "$({researcher.program[0]} env)"\necho "$TORCH_EXTENSIONS_DIR"\n'
    start += 'test "$MAX_JOBS" = 1\n'  # Two cores, but memory for one compile.
    researcher.write(
        "killed.sh", f'{start}mkdir "$TORCH_EXTENSIONS_DIR/k"; touch "$TORCH_EXTENSIONS_DIR/k/lock"', 0o755
    )
    researcher.write("job.sh", f'{start}timeout 300 "$VIRTUAL_ENV/bin/python" -B -c "{load}"', 0o755)
    researcher.run("env")  # Whatever must be fetched is fetched on the login node.

    folders = []
    for script in ("killed.sh", "job.sh"):
        done = researcher.shell("srun", "-A", "test-cpu", "-p", "cpu", "-c2", "--mem=4G", f"./{script}")
        assert done.returncode == 0, done.stderr
        folders.append(Path(done.stdout.splitlines()[0]))
    assert folders[0] == folders[1] and fatbin.architectures(folders[1] / "k/k.so") == {80, 86}
