"""A store hit for a venv on a container image, beside one for a plain venv."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile

from benchmarks.bench import PROJECT, Bench, cpu_seconds, row, timed
from tests.beds import images

NO_GPU = ["--arch", "86", "--no-gpu-check"]


def venv_on(bench, image, name):
    venv = ["python3", "-m", "venv", "--system-site-packages", "--without-pip", bench.folder / name]
    timed("apptainer", "exec", "--bind", bench.folder, image, *venv, env=bench.variables)
    return ["--env", bench.folder / name, "--image", image]


def hit(bench, request):
    """Return its seconds and its CPU seconds."""
    before = cpu_seconds()
    seconds, run = bench.submit(*request)
    assert run["cached"], "the store missed"
    return seconds, cpu_seconds() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="the Python of the plain venvs")
    parser.add_argument("--image", help="a SIF file or a folder; the default is the tests' folder image")
    parser.add_argument("--times", type=int, default=3, help="how many hits to take the median of")
    options = parser.parse_args()
    image = os.path.abspath(options.image or images.image())
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.torch_python)
        # The first builds leave byte code, which an installed hpcbuild and a real image have.
        bench.variables.pop("PYTHONDONTWRITEBYTECODE", None)
        bench.variables["PYTHONPYCACHEPREFIX"] = str(bench.folder / "byte-code")
        if not shutil.which("apptainer"):
            bench.variables["PATH"] += f"{os.pathsep}{images.apptainer().parent}"
            bench.variables["APPTAINER_USERNS"] = "1"
        request = [shutil.copytree(PROJECT / "tests/packages/tinykernel", bench.folder / "kernel"), *NO_GPU]
        plain, on_image = [], []
        for number in range(options.times + 1):
            envs = [["--env", bench.new_env(f"plain-{number}")], venv_on(bench, image, f"boxed-{number}")]
            for env, figures in zip(envs, (plain, on_image)):
                if number:
                    figures.append(hit(bench, [*request, *env]))
                else:
                    bench.submit(*request, *env)
        for case, figures in (("a store hit", plain), ("a store hit on an image", on_image)):
            seconds, cpu = map(statistics.median, zip(*figures))
            row(case, f"{seconds:.1f} s", f"{cpu:.1f} CPU s")
        row("the machine's load", f"{os.getloadavg()[0]:.1f} on {len(os.sched_getaffinity(0))} cores")


if __name__ == "__main__":
    main()
