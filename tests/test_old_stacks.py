"""Python 3.7, CUDA 11 and the GCC releases that go with them. No test reaches NVIDIA's conda channel."""

import shutil
import subprocess

import pytest

from orchestrator.env import PAYLOAD
from orchestrator.model.facts import Toolkit
from orchestrator.payload.base import fatbin
from orchestrator.planning import compatibility
from orchestrator.planning.toolchain import gccs_to_fetch
from tests.beds import pretend, stacks
from tests.beds.machine import PROJECT
from tests.beds.researcher import NO_GPU, site_packages
from tests.standin import repository as standin

TORCH_SETUP = """\
import torch
from setuptools import Extension, setup
setup(name="package", ext_modules=[Extension("native", ["kernel.cu"])])
"""


def only_cuda_13(channel):
    """A site whose stack is this machine's toolkit. --stack keeps any modules out."""
    return f"stacks: {{name: new}}\nnetwork: {{cuda11_channel: '{channel}'}}"


def read_by_python_37(path, work):
    """Return the files that the watcher, run by conda's Python 3.7, sees a build's Python read."""
    build = f"import os; os.access('/proc/hpcbuild/python', os.F_OK); open({path!r})"
    watcher = (
        f"import os, sys; sys.path.append({str(PAYLOAD.parent)!r}); from payload.watch import tracer\n"
        f"_, trace = tracer.run([sys.executable, '-S', '-c', {build!r}], os.environ, {str(work)!r}, {{}})\n"
        "print(*trace.asked_by_python.files)"
    )
    python = stacks.python("3.7") / "bin/python"
    return subprocess.check_output([python, "-B", "-c", watcher], text=True).split()


def test_the_watcher_runs_under_python_37(tmp_path):
    assert read_by_python_37("/usr/include/stdio.h", tmp_path) == ["/usr/include/stdio.h"]


def test_the_cpu_counts_under_python_37_which_cannot_say_who_read_it(tmp_path):
    assert read_by_python_37("/proc/cpuinfo", tmp_path) == ["/proc/cpuinfo"]


def test_a_python_37_env_builds_and_rebuilds_when_a_variable_changes(user):
    user.env = user.new_env("old", torch=stacks.python("3.7"))
    folder = shutil.copytree(PROJECT / "tests/packages/tinykernel", user.folder / "package")
    setup = folder / "setup.py"
    setup.write_text(setup.read_text().replace('"1.0"', 'os.environ.get("TINY_VERSION", "1.0")'))

    def submit(**variables):
        (package,) = user.json("submit", folder, *NO_GPU, env=variables)["packages"]
        return package["version"], package["how"]

    assert submit() == ("1.0", "built")
    assert user.edition() == 1
    assert submit(TINY_VERSION="2.0") == ("2.0", "built")
    assert submit(UNRELATED="1") == ("1.0", "store")
    user.run("rollback")
    assert (site_packages(user.env) / "tinykernel-2.0.dist-info").is_dir()


def test_cuda_11_is_announced_and_a_bad_channel_names_its_key(user):
    pretend.torch(user.env, "1.13.1+cu117", "11.7")
    user.write("package/setup.py", TORCH_SETUP)
    user.write("package/kernel.cu", "")
    user.site(only_cuda_13((user.folder / "no-channel").as_uri()))
    request = ["./package", *NO_GPU, "--stack", "new"]
    assert "CUDA 11.8 from NVIDIA's conda packages" in " ".join(user.run("doctor", *request).stdout.split())
    done = user.run("submit", *request, status=None)
    assert done.returncode != 0 and "network.cuda11_channel" in done.stdout + done.stderr
    assert not list((user.home / "tools").glob("cuda-*"))


@pytest.mark.parametrize(
    ("cuda", "gccs"), [("11.0", [9]), ("11.3", [10]), ("11.5", [10]), ("11.6", [11, 10]), ("12.4", [11])]
)
def test_gcc_10_is_fetched_where_nvcc_needs_it(cuda, gccs):
    toolkit = Toolkit(nvcc="nvcc", version=cuda, archs=(80,), max_gcc=compatibility.newest_gcc(cuda))
    assert gccs_to_fetch(toolkit) == gccs


@pytest.mark.parametrize(("torch", "gcc"), [(None, 6), ("1.13.1", 8), ("2.13.0", 10), ("2.14.1+cu130", 11)])
def test_the_oldest_gcc_follows_torch(torch, gcc):
    assert compatibility.oldest_gcc(torch) == gcc


@pytest.mark.timeout(3600)
def test_the_stand_in_builds_with_python_37_torch_1_13_and_a_fetched_cuda_11(user):
    user.env = user.new_env("old", torch=stacks.python37_torch_env())
    user.site(only_cuda_13(stacks.cuda11_channel()))
    origin = standin.create(user.folder / "upstream", "C")
    path = pretend.path_without(user, "g++-11")  # Other tests install it, and it would be used.
    done = user.run("submit", "--source", origin.url, *NO_GPU, "--stack", "new", env={"PATH": path})
    assert "fetching CUDA 11.8 from NVIDIA's conda packages" in done.stderr
    assert "fetching GCC 11 from conda-forge" in done.stderr
    (entry,) = user.json("store", "list")["entries"]
    assert entry["parts"]["nvcc"].startswith("11.8")
    (binary,) = site_packages(user.env).glob("tinycudann_bindings/*.cpython-37m-*.so")
    assert fatbin.architectures(binary) == {86}
    # The binding links the driver, so the toolkit's stub stands in for it. The package itself asks for a GPU.
    (stub,) = (user.home / "tools").glob("cuda-11.8*/lib/stubs/libcuda.so")
    user.python(f"import ctypes; ctypes.CDLL('{stub}'); import torch, tinycudann_bindings._86_C")
