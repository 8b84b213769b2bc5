"""How long the everyday commands take, each beside its baseline."""

import argparse
import json
import os
import resource
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import PROJECT, Bench, commit, median, row, timed
from tests.standin import repository as standin

ONE_COMMAND_APP = "import typer\ndef main(name: str = 'x'): pass\ntyper.run(main)"
NO_GPU = ["--arch", "86", "--no-gpu-check"]


def help_text(bench):
    ours = median(lambda: bench.hpcbuild("--help")[0], 15)
    theirs = median(lambda: timed(sys.executable, "-c", ONE_COMMAND_APP, "--help")[0], 15)
    row("--help, and a one-command typer app's", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}x")


def status(bench):
    """Ten runs are queued. The squeue on PATH counts its calls and answers for them."""
    calls, squeue = bench.folder / "calls", bench.folder / "bin/squeue"
    squeue.parent.mkdir()
    answer = "".join(f"{n}|PENDING|N/A|Priority|job{n}\n" for n in range(10))
    squeue.write_text(f"#!/bin/sh\necho >> {calls}\nprintf '{answer}'\n")
    squeue.chmod(0o755)
    path = bench.variables["PATH"]
    bench.variables["PATH"] = f"{squeue.parent}:{path}"
    for count in (1000, 10000):
        bench.start_afresh(f"runs-{count}")
        for number in range(count):
            job = [f"job{number}", str(number), "", "me"]
            stage = {"name": "build", "tasks": None, "on_login_node": False, "queue_name": "gpu", "job": job}
            record = {
                **dict.fromkeys(("package", "site", "env", "entry"), "x"),
                "format": 1,
                "scheduler": "slurm",
            }
            record.update(cached=False, created=number, poll_interval=30, stages=[stage])
            record["outcome"] = {"state": "installed", "time": number} if number >= 10 else None
            folder = Path(bench.variables["HPCBUILD_HOME"], "runs", f"{number:08x}")
            folder.mkdir(parents=True)
            (folder / "run.json").write_text(json.dumps(record))
        calls.write_text("")
        seconds = median(lambda: bench.hpcbuild("status")[0], 5)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        queries = len(calls.read_text()) / 5
        row(f"status with {count} runs", f"{seconds:.2f} s", f"{queries:g} query", f"at most {peak:.0f} MB")
    bench.variables["PATH"] = path


def doctor(bench):
    bench.start_afresh("doctor")
    bench.warm_up()
    env, origin = bench.new_env("doctor-env"), standin.create(bench.folder / "upstream")
    command = ["doctor", "--source", origin.url, *NO_GPU, "--env", env]
    first = bench.hpcbuild(*command)[0]
    later = median(lambda: bench.hpcbuild(*command)[0], 5)
    baseline = timed(env / "bin/python", "-c", "import torch")[0]
    row("doctor, first and later; `import torch`", f"{first:.1f} s", f"{later:.2f} s", f"{baseline:.1f} s")


def sync(bench):
    bench.start_afresh("sync")
    env, trees = bench.new_env("sync-env"), [bench.folder / f"package{number}" for number in range(20)]
    for tree in trees:
        shutil.copytree(PROJECT / "tests/packages/tinykernel", tree)
        (tree / "tinykernel").rename(tree / tree.name)
        (tree / "setup.py").write_text((tree / "setup.py").read_text().replace("tinykernel", tree.name))
        commit(tree)
        bench.submit(f"git+{tree.as_uri()}", *NO_GPU, "--env", env)
    seconds, printed = median(lambda: bench.hpcbuild("sync"), 5)
    baseline = sum(timed("git", "ls-remote", tree.as_uri())[0] for tree in trees)
    row(
        "sync, 20 packages up to date; 20 `git ls-remote`",
        f"{seconds:.2f} s",
        f"{baseline:.2f} s",
        f"printed {printed!r}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    options = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores; medians", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.torch_python)
        for case in (help_text, status, doctor, sync):
            case(bench)


if __name__ == "__main__":
    main()
