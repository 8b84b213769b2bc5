"""What the proof that a project starts adds to `setup`, beside the imports' own time, and how reading scales."""

import argparse
import itertools
import os
import sys
import tempfile
import time

from benchmarks.bench import Bench, adopt_jobs, cpu_seconds, median, row, timed
from orchestrator.projects import entry_points
from tests.papers.lookalikes import write

USUAL_MODULES = 150
RELEASES = {
    "pyyaml": "yaml",
    "tqdm": "tqdm",
    "pillow": "PIL.Image",
    "einops": "einops",
    "rich": "rich.console",
}
CLASS = """
class Block{number}(torch.nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.Linear(width, width) for _ in range(4)])

    def forward(self, values):
        for layer in self.layers:
            values = values + layer(values).relu()
        return values
"""


def project(folder, modules):
    """Write modules of 200 lines, which each of five scripts reaches."""
    files = {"requirements.txt": "\n".join(RELEASES), "net/__init__.py": ""}
    outside = f"import torch, {', '.join(RELEASES.values())}\n"
    for number in range(modules):
        inner = [
            f"from . import part{child}\n" for child in (2 * number + 1, 2 * number + 2) if child < modules
        ]
        classes = [CLASS.format(number=each) for each in range(20)]
        files[f"net/part{number}.py"] = "".join([outside, *inner, *classes])
    scripts = ["train.py", "render.py", "evaluate.py", "view.py", "export.py"]
    files.update(dict.fromkeys(scripts, "import net.part0\n"))
    files["README.md"] = "".join(f"```\npython {script}\n```\n" for script in scripts)
    return write(folder, files)


def reading(folder):
    begun = time.process_time()
    entry_points.reached(folder)
    return time.process_time() - begun


def measured(run, *words, **options):
    """Return the CPU seconds and the seconds of a command."""
    before = cpu_seconds()
    seconds, _ = run(*words, **options)
    return cpu_seconds() - before, seconds


def compare(bench, case, folder, envs, rounds):
    """Print the medians. The three take turns, and each setup gets the next env. Returns the last."""
    results = []
    for _ in range(rounds):
        without = measured(bench.hpcbuild, "setup", folder, "--env", next(envs), "--no-start-check")
        env = next(envs)
        proven = measured(bench.hpcbuild, "setup", folder, "--env", env)
        own = measured(timed, env / "bin/python", "-B", "train.py", env=bench.variables, cwd=folder)
        results.append((without, proven, own))
    figures = []
    for label, times in zip(("no proof", "proof", "the imports alone"), zip(*results)):
        cpu, seconds = sorted(times)[rounds // 2]
        figures.append(f"{label}: {seconds:.1f} s, {cpu:.1f} CPU-s")
    row(case, *figures)
    return env


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="the Python of an env with torch")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}; median of {options.rounds}")
    adopt_jobs()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(temporary, options.torch_python)
        usual = project(bench.folder / "usual", USUAL_MODULES)
        large = project(bench.folder / "large", 10 * USUAL_MODULES)
        small, big = (median(lambda each=each: reading(each), options.rounds) for each in (usual, large))
        case = f"read {USUAL_MODULES} and {10 * USUAL_MODULES} modules"
        row(case, f"{small:.2f} CPU-s", f"{big:.2f} CPU-s", f"{big / small:.1f}x")

        envs = (bench.new_env(f"env-{number}") for number in itertools.count())
        bench.hpcbuild("setup", usual, "--env", next(envs), "--no-start-check")  # It downloads the wheels.
        env = compare(bench, f"setup of {len(RELEASES)} releases", usual, envs, options.rounds)
        compare(bench, "setup with nothing to install", usual, itertools.repeat(env), options.rounds)


if __name__ == "__main__":
    main()
