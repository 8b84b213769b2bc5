"""What watching a build costs, what a store hit costs, and whether harmless changes still get one."""

import argparse
import json
import shutil
import sys
import tempfile

from benchmarks.bench import PROJECT, Bench, adopt_jobs, commit, cpu_seconds, row, timed
from benchmarks.build_speed import ARCH, CHECK, store_hit, unpacked_nerfacc
from tests.beds import no_ptrace
from tests.standin import repository as standin

HPCBUILD = [sys.executable, "-m", "orchestrator"]


def watching(bench, request, pairs):
    """Where ptrace is forbidden, a build is not watched, its inputs are not hashed and its objects not kept."""
    seconds, cpu = {"unwatched": [], "watched": []}, {"unwatched": [], "watched": []}
    for number in range(pairs):
        for name, wrapper in (("unwatched", no_ptrace.COMMAND), ("watched", [])):
            bench.start_afresh(f"home-{name}-{number}")
            command = [*wrapper, *HPCBUILD, "submit", *request, bench.new_env(f"{name}-{number}")]
            before = cpu_seconds()
            seconds[name].append(timed(*command, env=bench.variables, cwd=PROJECT)[0])
            cpu[name].append(cpu_seconds() - before)
            row(f"nerfacc, cold and {name}", f"{seconds[name][-1]:.1f} s", f"{cpu[name][-1]:.1f} CPU s")
    wall, busy = (sum(each["watched"]) / sum(each["unwatched"]) - 1 for each in (seconds, cpu))
    row("watching adds", f"{wall:.1%}", f"{busy:.1%} of CPU time")


def file_calls(bench, *command):
    """Return how many system calls of a command and its children name a file or list a folder."""
    table = bench.folder / "calls"
    timed(
        "strace",
        "-fc",
        "-o",
        table,
        "-e",
        "trace=%file,getdents64",
        *command,
        env=bench.variables,
        cwd=PROJECT,
    )
    return int(table.read_text().splitlines()[-1].split()[3])


def calls_of_a_hit(bench, request):
    env = bench.new_env("counted")
    planning = file_calls(bench, *HPCBUILD, "submit", *request, env, "--dry-run")
    whole = file_calls(bench, *HPCBUILD, "submit", *request, env)
    importing = file_calls(bench, env / "bin/python", "-c", "import nerfacc, nerfacc.csrc")
    row("file system calls of a hit", str(whole), f"to plan it: {planning}", f"importing it: {importing}")


def harmless_changes(bench, name, request, tree):
    """`request` is in the store, and `tree` is its folder. Each change stays while the next is made."""
    env, before = bench.new_env(f"{name}-second"), dict(bench.variables)

    def try_it(change, **variables):
        bench.variables.update(variables)
        _, run = bench.submit(*request, env)
        row(f"{name}: {change}", "no build" if run["cached"] else "BUILT")

    try_it("a second env")
    try_it("an unrelated variable", UNRELATED="1")
    (tree / "slurm-123.out").write_text("log")
    try_it("a job's log")
    try_it("a new login", SSH_TTY="/dev/pts/9", TERM="vt100", PATH=f"{bench.folder}/bin:{before['PATH']}")
    of_cron = {
        name: value for name, value in before.items() if name.startswith(("HPCBUILD_", "PIP_", "XDG_"))
    }
    _, said = timed(*HPCBUILD, "sync", "--json", env={**of_cron, "PATH": "/usr/bin:/bin"}, cwd=PROJECT)
    row(f"{name}: sync from cron", f"{len(json.loads(said)['events'])} things to do")
    colleague, env = bench.folder / f"{name}-colleague", bench.new_env(f"{name}-theirs")
    colleague.mkdir()
    (colleague / "store").symlink_to(f"{before['HPCBUILD_HOME']}/store")
    try_it("a colleague", HPCBUILD_HOME=str(colleague), HOME=str(colleague), USER="colleague")
    bench.variables = before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    parser.add_argument("--pairs", type=int, default=2, help="how often to build nerfacc each way")
    options = parser.parse_args()
    adopt_jobs()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.torch_python)
        bench.warm_up()
        for header in bench.torch_python.parents[1].glob("lib/*/*/torch/include/**/*.h"):
            header.read_bytes()

        stand_in = standin.create(bench.folder / "upstream").work
        of_stand_in = ["--source", stand_in, "--arch", ARCH, *CHECK, "--env"]
        bench.submit(*of_stand_in, bench.new_env("stand-in-first"))  # This also warms the compilers.

        tree, _ = unpacked_nerfacc(bench, "repository")
        commit(tree)
        request = [tree, "--arch", ARCH, *CHECK, "--env"]
        watching(bench, request, options.pairs)
        store_hit(bench, request)
        harmless_changes(bench, "nerfacc", request, tree)
        if shutil.which("strace"):
            calls_of_a_hit(bench, request)
        bench.start_afresh("home")
        harmless_changes(bench, "stand-in", of_stand_in, stand_in)


if __name__ == "__main__":
    main()
