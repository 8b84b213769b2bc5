"""From an edit of one kernel to the import of the new build, beside that file's compile alone."""

import argparse
import os
import sys
import tempfile
import time

from benchmarks.bench import Bench, adopt_jobs, commit, cpu_seconds, row, timed
from orchestrator.schedulers.resources import probe_local_gpus

GPUS = probe_local_gpus()
ARCH = GPUS[0].arch if GPUS else 86
OPTIONS = ["--arch", ARCH, *([] if GPUS else ["--no-gpu-check"])]
KERNEL = """\
__global__ void scale{number}(float* values) {{ values[threadIdx.x] *= {factor}; }}
int launch{number}(float* values) {{
    if (values) scale{number}<<<1, 32>>>(values);
    return {factor};
}}
"""
BINDINGS = """\
#include <torch/extension.h>
int launch0(float* values);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("scale", [](torch::Tensor values) { return launch0(values.data_ptr<float>()); });
    m.def("factor", [] { return launch0(nullptr); });
}
"""
SETUP = """\
import glob
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

extension = CUDAExtension("myops._C", sorted(glob.glob("csrc/*")))
setup(name="myops", version="1", packages=["myops"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


def checkout(folder, kernels):
    """A torch extension with one file of bindings. All its kernels include torch but the one to be edited."""
    files = {
        "setup.py": SETUP,
        "myops/__init__.py": "import torch\nfrom ._C import *\n",
        "csrc/ops.cpp": BINDINGS,
    }
    for number in range(kernels):
        include = "#include <torch/extension.h>\n" if number else ""
        files[f"csrc/k{number}.cu"] = include + KERNEL.format(number=number, factor=1)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    commit(folder)
    return folder


def measured(action):
    """Return the seconds and the CPU seconds that `action` takes."""
    used, begun = cpu_seconds(), time.perf_counter()
    action()
    return time.perf_counter() - begun, cpu_seconds() - used


def edit(bench, folder, env, factor):
    """Return the figures of one edit, and those of its file's compile."""
    kernel = folder / "csrc/k0.cu"
    kernel.write_text(KERNEL.format(number=0, factor=factor))

    def to_import():
        files = bench.submit("-e", folder, *OPTIONS, "--env", env)[1]["files"]
        assert files["done"] - files["from_cache"] == 1, files
        # The clock stops at the import, and not once torch has been unloaded.
        use = f"import myops, os; assert myops.factor() == {factor}; os._exit(0)"
        timed(env / "bin/python", "-c", use, env=bench.variables)

    command = ["nvcc", f"-arch=sm_{ARCH}", "-Xcompiler=-fPIC", "-c", kernel, "-o", bench.folder / "alone.o"]
    return (*measured(to_import), *measured(lambda: timed(*command)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    parser.add_argument("--kernels", type=int, default=4, help="how many kernel files the package has")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    adopt_jobs()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(temporary, options.torch_python)
        bench.warm_up()
        folder, env = checkout(bench.folder / "myops", options.kernels), bench.new_env("env")
        first = measured(lambda: bench.submit("-e", folder, *OPTIONS, "--env", env))
        # Only this one asks the build backend again.
        after_commit = edit(bench, folder, env, factor=2)
        rounds = sorted(edit(bench, folder, env, factor) for factor in range(3, 3 + options.rounds))
    seconds, cpu, compile_seconds, compile_cpu = rounds[len(rounds) // 2]
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}; median of {options.rounds}")
    for case, wall, used in (
        (f"the first submit -e, of {options.kernels + 1} files", *first),
        ("from the first edit after a commit to import", *after_commit[:2]),
        ("from a kernel edit to import", seconds, cpu),
        ("that file's compile alone", compile_seconds, compile_cpu),
        ("the difference", seconds - compile_seconds, cpu - compile_cpu),
    ):
        row(case, f"{wall:.1f} s", f"{used:.1f} CPU-s")


if __name__ == "__main__":
    main()
