"""A package of like files, and a way to start each of its jobs with a line of one's own."""

from tests.beds.machine import PROJECT

SETUP = """\
import glob
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def nvcc(source):
    subprocess.run(["nvcc", "-c", source, "-o", source + ".o", "-Xcompiler=-fPIC"], check=True)
    return source + ".o"


class Build(build_ext):
    def build_extension(self, extension):
        if "FAULT" in os.environ:
            exec(open(os.environ["FAULT"]).read(), {"os": os})
        with ThreadPoolExecutor(int(os.environ["MAX_JOBS"])) as pool:
            extension.extra_objects += pool.map(nvcc, sorted(glob.glob("*.cu")))
        super().build_extension(extension)


libraries = ["cudart", "stdc++"] if glob.glob("*.cu") else []
setup(
    name="NAME",
    version="1.0",
    packages=["NAME"],
    ext_modules=[Extension("NAME._native", sorted(glob.glob("*.c")), libraries=libraries)],
    cmdclass={"build_ext": Build},
)
"""


def like_files(person, name, count, kernels=0, padding="", folder=None):
    """tinykernel in git, with `count` C files whose functions add up to the answer, and `kernels` CUDA files."""
    origin = person.repository(folder or name)
    (origin.folder / "kernel.cu").unlink()
    (origin.folder / "tinykernel").rename(origin.folder / name)
    texts = {"setup.py": SETUP.replace("NAME", name), "term.h": "#define TERM 1\n"}
    for number in range(1, count):
        texts[f"term{number}.c"] = f'#include "term.h"\nint term{number}(void) {{ return TERM; }}\n{padding}'
    for number in range(kernels):
        texts[f"kernel{number}.cu"] = (
            f"__global__ void k{number}(float* x) {{ x[threadIdx.x] *= {number + 2}; }}\n"
        )
    calls = [f"term{number}()" for number in range(1, count)]
    declarations = "".join(f"int {call};\n" for call in calls)
    answer = " + ".join([str(43 - count), *calls])
    texts["native.c"] = f"{declarations}int answer(void) {{ return {answer}; }}\n{padding}"
    origin.commit(texts)
    return origin


def start_jobs_with(person, lines):
    """Give the person a job template that runs these lines first. Returns its path."""
    shipped = (PROJECT / "templates/job.sbatch.j2").read_text()
    assert shipped.count("\nrun=") == 1
    own = shipped.replace("\nrun=", f"\n{{% raw %}}{lines}{{% endraw %}}\n\nrun=")
    return person.write("hpcbuild/config/templates/job.sbatch.j2", own)
