"""What `--host` adds to a command, once hpcbuild is on the cluster. Needs the minicluster, hence root.

python -m benchmarks.remote_overhead [ROUNDS]
"""

from __future__ import annotations

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from tests.beds.cluster import Cluster
from tests.beds.machine import public_folder
from tests.beds.ssh import Laptop, Sshd

TARGET_SECONDS = 1.0
TRANSPORTS = {"paramiko": "paramiko", "automatic": "", "openssh": "openssh"}
Call = Callable[[], "subprocess.CompletedProcess[str]"]


def seconds(call: Call) -> float:
    begun = time.perf_counter()
    done = call()
    if done.returncode != 0:
        sys.exit(done.stderr)
    return time.perf_counter() - begun


def medians(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    """The calls take turns, so that other load falls on all alike. The first round warms up."""
    times = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(timing[name] for timing in times[1:]) for name in calls}


def main(rounds: int = 15) -> int:
    cluster, folder = Cluster(), public_folder()
    worst = 0.0
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        server = stack.enter_context(contextlib.closing(Sshd(cluster, folder / "sshd")))
        laptops = {}
        for name in TRANSPORTS:  # One each, or the automatic choice would find openssh's connection.
            laptops[name] = stack.enter_context(contextlib.closing(Laptop(cluster, folder / name)))
            laptops[name].introduce("login", server)
        site = folder / "mine.yaml"
        site.write_text("extends: local\n")
        for words in (["status"], ["site", "show", str(site)]):
            calls: dict[str, Call] = {
                "login node": partial(cluster.as_user, cluster.hpcbuild, *words, env={"HOME": server.home})
            }
            for name, setting in TRANSPORTS.items():
                calls[name] = partial(
                    laptops[name].hpcbuild, "--host", "login", *words, env={"HPCBUILD_SSH": setting}
                )
            results = medians(calls, rounds)
            base = results.pop("login node") - medians({"": partial(cluster.as_user, "true")}, rounds)[""]
            print(f"hpcbuild {' '.join(words[:2])}: {base:.2f} s on the login node")
            for name, taken in results.items():
                print(f"  {name:<10} {taken:.2f} s  ({taken - base:+.2f} s)")
                worst = max(worst, taken - base)
    print(f"medians of {rounds}; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"at most {TARGET_SECONDS:g} s more: {'met' if worst <= TARGET_SECONDS else 'NOT met'}")
    return int(worst > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
