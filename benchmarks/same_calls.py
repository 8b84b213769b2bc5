"""Real releases with the compile shortcuts and with --plain-compile: whether they choose the same functions.

Their host code is compiled at -O0, and what each function calls is compared. Their GPU code is compiled as they ask,
and its machine code is compared, which needs cuobjdump on PATH.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.bench import Bench, row
from benchmarks.build_speed import ARCH
from benchmarks.shortcuts import PACKAGES, installed_kernels
from tests.beds import calls


def build(folder, torch_python, requirement, *options):
    """Return how many files were lean, the calls of each object, and the kernels."""
    bench = Bench(folder, torch_python)
    stacks = [{"name": "recording", "cxx": str(calls.recording_compiler(folder / "compiler"))}]
    settings = Path(bench.variables["XDG_CONFIG_HOME"], "hpcbuild/user.yaml")
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"stacks": stacks}))
    env = bench.new_env("env")
    _, run = bench.submit(requirement, "--arch", ARCH, "--no-gpu-check", "--env", env, *options)
    lean_files = sum(len(names) for way, names in run["ways"].items() if "lean" in way)
    return lean_files, calls.recorded(folder / "compiler"), installed_kernels(env)


def compare(folder, torch_python, requirement):
    """Print one release's figures and differences, and return whether it has none."""
    with ThreadPoolExecutor() as pool:
        building = pool.submit(build, folder / "plain", torch_python, requirement, "--plain-compile")
        lean_files, lean, lean_kernels = build(folder / "lean", torch_python, requirement)
    _, plain, plain_kernels = building.result()
    differences = [f"only one build has {name}" for name in lean.keys() ^ plain.keys()]
    for name in sorted(lean.keys() & plain.keys()):
        differences += [f"{name}: {each}" for each in calls.differences(lean[name], plain[name])]
    functions = sum(len(each.targets) for each in lean.values())
    row(
        requirement,
        f"{lean_files} of {len(lean)} files lean",
        f"{len(differences)} of {functions} functions differ",
        f"{sum((lean_kernels & plain_kernels).values())} of {sum(plain_kernels.values())} kernels equal",
    )
    for difference in differences:
        print(f"  {difference}", flush=True)
    return lean_files > 0 and functions > 0 and not differences and lean_kernels == plain_kernels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES, metavar="REQUIREMENT")
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    parser.add_argument("--at-once", type=int, default=1, help="how many releases to build side by side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.at_once) as pool:
        comparing = [
            pool.submit(compare, Path(folder, str(number)), options.torch_python, requirement)
            for number, requirement in enumerate(options.packages)
        ]
        return 0 if all(each.result() for each in comparing) else 1


if __name__ == "__main__":
    sys.exit(main())
