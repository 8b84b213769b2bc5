"""A build of like files on several nodes, against one of them. Needs root, for the minicluster.

The jobs go through real Slurm. Each stands for a node: it is bound to cores of this machine that no other job gets.
"""

import argparse
import json
import os
import shutil
import sys
import time

from benchmarks.bench import row
from tests.beds.cluster import Cluster
from tests.beds.machine import public_folder
from tests.beds.researcher import NO_GPU, Researcher
from tests.spreading.packages import like_files, start_jobs_with

FUNCTION = """
__attribute__((used)) static double work{0}(double* x, int n) {{
    double sum = {0};
    for (int i = 0; i < n; i++)
        for (int j = 0; j < 8; j++) sum += x[i + j] > {0} ? x[i * j] / (sum + j) : x[i - j] * sum;
    return sum;
}}
"""


def bind_jobs(researcher, nodes, cores):
    mine = sorted(os.sched_getaffinity(0))
    if nodes * cores > len(mine):
        sys.exit(
            f"{nodes} nodes of {cores} cores need {nodes * cores} cores, and this machine has {len(mine)}"
        )
    shares = [",".join(map(str, mine[node * cores : (node + 1) * cores])) for node in range(nodes)]
    binding = 'taskset -pc "${shares[${SLURM_ARRAY_TASK_ID:--1} + 1]}" $$'
    start_jobs_with(researcher, f"shares=({' '.join(shares)})\n{binding}")
    researcher.site(f"queues: {{cpu: {{cores: {cores}, fixed_cores: yes, memory: {8 * cores}G}}}}")


def cold_build(researcher, origin, nodes):
    """Return the seconds from `submit` to installed, and how many files came from helpers."""
    for name in ("ccache", "store"):
        shutil.rmtree(researcher.home / name, ignore_errors=True)
    env = researcher.new_env(f"env-{os.urandom(4).hex()}")
    request = ["submit", origin.url, *NO_GPU, "--env", env, "--partition", "cpu", "--nodes", nodes, "--json"]
    begun = time.perf_counter()
    done = researcher.run(*request)
    seconds = time.perf_counter() - begun
    assert researcher.edition(env) == 1
    return seconds, json.loads(done.stdout)["files"]["from_cache"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=64)
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--cores", type=int, default=4, help="of each node")
    parser.add_argument(
        "--functions", type=int, default=2000, help="in each file, which sets its compile time"
    )
    options = parser.parse_args()

    folder = public_folder()
    try:
        researcher = Researcher(folder, Cluster())
        bind_jobs(researcher, options.nodes, options.cores)
        padding = "".join(map(FUNCTION.format, range(options.functions)))
        origin = like_files(researcher, "tinykernel", options.files, padding=padding)
        researcher.run(
            "submit", origin.url, *NO_GPU, "--dry-run"
        )  # So that neither side pays for the probes.
        alone, _ = cold_build(researcher, origin, 1)
        row(f"{options.files} files on 1 node of {options.cores} cores", f"{alone:.1f} s")
        spread, helped = cold_build(researcher, origin, options.nodes)
        row(
            f"On {options.nodes} nodes",
            f"{spread:.1f} s",
            f"{alone / spread:.2f}x",
            f"{helped} files by helpers",
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
