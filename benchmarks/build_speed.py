"""hpcbuild beside plain pip and a hand-tuned build, on the same cores in one run."""

import argparse
import os
import platform
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.bench import PROJECT, Bench, adopt_jobs, commit, row, timed, timed_within
from benchmarks.phases import Phases
from orchestrator.config.catalog import find_recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.gpus import dotted
from orchestrator.home import Home
from orchestrator.probe.tools import probe_toolkit
from orchestrator.schedulers.resources import probe_local_gpus
from orchestrator.sources.fetcher import Fetcher
from orchestrator.sources.target import resolve_target
from tests.standin import repository as standin

CORES = len(os.sched_getaffinity(0))
GPUS = probe_local_gpus()
ARCH = GPUS[0].arch if GPUS else 86
CHECK = [] if GPUS else ["--no-gpu-check"]
CAUSAL_CONV1D = "causal-conv1d==1.7.0"


def warm_compilers(bench):
    """Build something once, or else the first case alone would pay for a cold disk and for byte code."""
    bench.start_afresh("home-warm-up")
    origin, env = standin.create(bench.folder / "upstream-warm-up"), bench.new_env("warm-up")
    bench.submit("--source", origin.url, "--arch", ARCH, "--no-cmake", *CHECK, "--env", env)
    bench.start_afresh("home")
    for header in bench.torch_python.parents[1].glob("lib/*/*/torch/include/**/*.h"):
        header.read_bytes()
    if GPUS:
        use = "import torch; torch.ones(2, device='cuda').cumsum(0).cpu()"
        timed(bench.torch_python, "-c", use, env=bench.variables)


def unpacked(bench, name, requirement):
    os.environ["HPCBUILD_HOME"] = str(bench.folder / "download")
    home, tree = Home.from_environment(), bench.folder / name / requirement.partition("=")[0]
    target = resolve_target(home, Request(what=requirement))
    source = Fetcher(home, Network(), target, platform.python_version()).pin()
    tree.mkdir(parents=True)
    timed("tar", "-xf", source.snapshot, "-C", tree)
    return tree


def unpacked_nerfacc(bench, name):
    return unpacked(bench, name, "nerfacc==0.5.3"), find_recipe(Home.from_environment(), "nerfacc")


def variables_by_hand(bench):
    toolkit = Path(probe_toolkit(shutil.which("nvcc"), None).nvcc).parent.parent
    variables = {**bench.variables, "CUDA_HOME": str(toolkit), "TORCH_CUDA_ARCH_LIST": dotted(ARCH)}
    variables.update(MAX_JOBS=str(CORES), TORCH_NO_COMPILER_WRAPPER="1")
    variables["CPATH"] = ":".join(map(str, bench.torch_python.parents[1].glob("lib/*/*/nvidia/*/include")))
    return variables


def by_hand(bench, name, tuned):
    """Given for free: the right CUDA_HOME, the architecture, and the source edit that new torch needs."""
    (tree, recipe), env = unpacked_nerfacc(bench, f"{name}-source"), bench.new_env(name)
    changes = [(edit.file, edit.find, edit.replace) for edit in recipe.edits]
    for file, old, new in changes + [("setup.py", "use_ninja=False", "use_ninja=True")] * tuned:
        (tree / file).write_text((tree / file).read_text().replace(old, new))
    python, variables = env / "bin/python", variables_by_hand(bench)
    check = shutil.copyfile(recipe.check, bench.folder / "check.py")
    install = [python, "-m", "pip", "install", "--no-build-isolation", tree]
    if not tuned:  # It may run beside another case, whose processes must not be waited for.
        return timed(*install, env=variables)[0], None
    with Phases(bench.folder) as phases:
        seconds, _ = timed(*install, env=variables)
        if GPUS:
            seconds += timed(python, check, env=variables)[0]
    return seconds, phases


def store_hit(bench, request, checkout=PROJECT):
    """Each hit is into a new env, and each import is of what that hit installed."""
    hits, imports = [], []
    for number in range(5):
        env = bench.new_env(f"hit-{checkout.name}-{number}")
        seconds, run = bench.submit(*request, env, checkout=checkout)
        assert run["cached"] and not run["jobs"]
        hits.append(seconds)
        imports.append(
            timed(env / "bin/python", "-c", "import nerfacc, nerfacc.csrc", env=bench.variables)[0]
        )
    hit, imported = statistics.median(hits), statistics.median(imports)
    row("the same request for another env", f"{hit:.2f} s", f"importing it: {imported:.2f} s", "no job")


def other_checkout(bench, checkout):
    """A cold nerfacc and a store hit by another revision of hpcbuild."""
    tree, _ = unpacked_nerfacc(bench, "for-other-checkout")
    commit(tree)
    bench.start_afresh("home-other-checkout")
    timed(sys.executable, "-m", "compileall", "-q", checkout / "orchestrator", env=bench.variables)
    env, request = bench.new_env("other-checkout"), [tree, "--arch", ARCH, *CHECK, "--env"]
    with Phases(bench.folder) as phases:
        cold, run = bench.submit(*request, env, checkout=checkout)
    row(f"nerfacc, cold: {checkout.name}", f"{cold:.1f} s", f"GPU-checked: {run['gpu_checked']}", str(phases))
    store_hit(bench, request, checkout)


def nerfacc(bench):
    """Return the seconds of a cold build, after timing it and the builds that can reuse it."""
    bench.start_afresh("home-nerfacc")
    tree, _ = unpacked_nerfacc(bench, "repository")
    commit(tree)
    request = [tree, "--arch", ARCH, *CHECK, "--env"]
    first = bench.new_env("first")
    with Phases(bench.folder) as phases:
        cold, run = bench.submit(*request, first)
    row("nerfacc, cold: hpcbuild", f"{cold:.1f} s", f"GPU-checked: {run['gpu_checked']}", str(phases))
    store_hit(bench, request)
    with open(tree / "nerfacc/__init__.py", "a") as module:
        module.write("\n# A change to Python only.\n")
    commit(tree)
    with Phases(bench.folder) as phases:
        warm, run = bench.submit(*request, first)
    again = run["files"]["done"] - run["files"]["from_cache"]
    figures = f"{warm:.1f} s", f"{cold / warm:.1f}x", f"recompiled: {again}", str(phases)
    row("a commit that changes only Python", *figures)
    return cold


def nerfacc_tuned(bench, cold):
    seconds, phases = by_hand(bench, "tuned", tuned=True)
    faster = f"hpcbuild is {seconds / cold:.2f}x faster"
    row("nerfacc, hand-tuned build, install and check", f"{seconds:.1f} s", faster, str(phases))


def nerfacc_by_pip(bench, cold):
    seconds, _ = by_hand(bench, "plain", tuned=False)
    row("nerfacc, plain pip", f"{seconds:.1f} s", f"hpcbuild is {seconds / cold:.2f}x faster")


def causal_conv1d_by_pip(bench, cold, stop_ratio):
    """Time pip against hpcbuild's `cold` seconds. It compiles nine architectures, whatever is asked."""
    tree, python = unpacked(bench, "own-source", CAUSAL_CONV1D), bench.new_env("own") / "bin/python"
    variables = {**variables_by_hand(bench), "CAUSAL_CONV1D_FORCE_BUILD": "TRUE"}
    install = [python, "-m", "pip", "install", "--no-build-isolation", tree]
    seconds, is_finished = timed_within(cold * stop_ratio, *install, env=variables)
    ending = "finished" if is_finished else "stopped unfinished"
    row("causal-conv1d, pip with its own architectures", f"{seconds:.1f} s", ending)
    ratio = f"{seconds / cold:.2f}x faster"
    row("causal-conv1d, cold: hpcbuild against pip", ratio if is_finished else f"over {ratio}")


def causal_conv1d(bench):
    bench.start_afresh("home-causal-conv1d")
    env = bench.new_env("one-architecture")
    seconds, run = bench.submit(CAUSAL_CONV1D, "--arch", ARCH, *CHECK, "--env", env)
    ways = ", ".join(f"{len(names)} {way}" for way, names in run["ways"].items())
    row("causal-conv1d, cold: hpcbuild", f"{seconds:.1f} s", f"GPU-checked: {run['gpu_checked']}", ways)
    return seconds


def stand_in(bench, weight, with_four):
    origin = standin.create(bench.folder / "upstream", weight=weight)

    def cold(name, *options):
        bench.start_afresh(f"home-{name}")
        env = bench.new_env(name)
        with Phases(bench.folder) as phases:
            seconds, _ = bench.submit("--source", origin.url, *options, *CHECK, "--env", env)
        return seconds, str(phases)

    alone, phases = cold("one", f"--arch={ARCH}", "--no-cmake")
    row("the stand-in, one architecture", f"{alone:.1f} s", phases)
    plain, phases = cold("plain-compile", f"--arch={ARCH}", "--no-cmake", "--plain-compile")
    row("the same with --plain-compile", f"{plain:.1f} s", f"{plain / alone:.2f}x as long", phases)
    if with_four:
        four = sorted({ARCH, *[arch for arch in (75, 80, 86, 89) if arch != ARCH][:3]})
        together, _ = cold("four", *(f"--arch={arch}" for arch in four))
        row("the stand-in, four architectures and cmake", f"{together:.1f} s", f"{together / alone:.2f}x")


def torch_change(bench, other_python):
    origin = standin.create(bench.folder / "upstream-light")
    request = ["--source", origin.url, "--arch", ARCH, *CHECK, "--env"]
    bench.submit(*request, bench.new_env("before"))
    _, run = bench.submit(*request, bench.new_env("after", other_python))
    progress = Path(run["folder"], "build.progress").read_text().splitlines()
    missed = [line.split()[2] for line in progress if line.startswith("compiled") and " hit " not in line]
    row(
        "the stand-in after a torch change",
        f"of {run['files']['done']} files, recompiled: {', '.join(missed)}",
    )


def run_cases(bench, cases, overlap):
    """Run the cases side by side or in turn."""
    if overlap:
        with ThreadPoolExecutor() as pool:
            running = [pool.submit(case, bench) for case in cases]
        for future in running:
            future.result()
    else:
        for case in cases:
            case(bench)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    parser.add_argument("--other-torch-python", help="one with another torch of the same CUDA")
    parser.add_argument(
        "--against", type=Path, help="a checkout of another revision of hpcbuild, to time too"
    )
    parser.add_argument("--weight", type=int, default=30, help="seconds of nvcc for each heavy stand-in file")
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        choices=["warm-up", "nerfacc", "tuned", "plain", "stand-in", "four-architectures", "causal-conv1d"],
    )
    parser.add_argument(
        "--overlap",
        action="store_true",
        help="save time on many cores: while pip builds causal-conv1d on four, time its nerfacc on another",
    )
    parser.add_argument(
        "--stop-pip-at",
        type=float,
        default=0,
        metavar="RATIO",
        help="stop pip's build of causal-conv1d at this many times hpcbuild's time, which gives a lower bound",
    )
    options = parser.parse_args()
    os.chdir(PROJECT)
    adopt_jobs()
    print(f"{CORES} cores, {GPUS[0].name if GPUS else 'no GPU, so no GPU check'}, sm_{ARCH}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.torch_python)
        bench.warm_up()
        if "warm-up" not in options.skip:
            warm_compilers(bench)
        if options.other_torch_python:
            torch_change(bench, options.other_torch_python)
        if "stand-in" not in options.skip:
            stand_in(bench, options.weight, "four-architectures" not in options.skip)
        if options.against:
            other_checkout(bench, options.against.absolute())
        cold = None if "nerfacc" in options.skip else nerfacc(bench)
        if cold and "tuned" not in options.skip:
            nerfacc_tuned(bench, cold)
        cases = []
        if "causal-conv1d" not in options.skip:
            # Its ptxas takes every idle core, so beside it a baseline would seem slower than it is.
            alone = causal_conv1d(bench)
            cases.append(partial(causal_conv1d_by_pip, cold=alone, stop_ratio=options.stop_pip_at))
        if cold and "plain" not in options.skip:
            cases.append(partial(nerfacc_by_pip, cold=cold))
        run_cases(bench, cases, options.overlap)


if __name__ == "__main__":
    main()
