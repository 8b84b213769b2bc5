"""Build each shipped recipe on this machine, run its check on the real GPU, and install it."""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.bench import PROJECT, Bench
from tests.standin import repository as standin

RELEASES = {"nerfacc": "0.5.3", "torchsort": "0.1.9", "pycuda": "2026.1", "gsplat": "1.5.3"}


def build(bench, name):
    if name == "stand-in":
        request = ["--source", standin.create(bench.folder / "upstream").url]
    else:
        request = [f"{name}=={RELEASES[name]}"]
    command = [sys.executable, "-m", "orchestrator", "submit", *request, "--env", str(bench.new_env(name))]
    done = subprocess.run(command, env=bench.variables, cwd=PROJECT, capture_output=True, text=True)
    run = next((line.split()[1] for line in done.stdout.splitlines() if line.startswith("run ")), "")
    log = Path(bench.variables["HPCBUILD_HOME"], "runs", run, "build.log")
    lines = log.read_text().splitlines()[-25 if done.returncode else -6 :] if log.exists() else []
    print(
        f"==== {name}",
        done.stderr + done.stdout,
        *(f"  | {line[:200]}" for line in lines),
        sep="\n",
        flush=True,
    )
    return done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=["stand-in", *RELEASES])
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        bench = Bench(folder, options.torch_python)
        return max(pool.map(lambda name: build(bench, name), options.packages))


if __name__ == "__main__":
    sys.exit(main())
