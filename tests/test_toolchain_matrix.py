"""Real builds on stacks other than this machine's own. They download gigabytes."""

import os
import shutil
import sys

import pytest

from orchestrator.payload.base import fatbin
from tests.beds import pretend, stacks
from tests.beds.machine import sh, unavailable
from tests.beds.researcher import NO_GPU, site_packages
from tests.standin import repository as standin

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]
each_package = pytest.mark.parametrize(
    "package", ["stand-in", pytest.param("torchsort", marks=pytest.mark.slow)]
)


def request_for(package, person, era="E"):
    if package == "torchsort":
        return ["submit", "torchsort==0.1.9", *NO_GPU]
    return ["submit", "--source", standin.create(person.folder / "upstream", era).url, *NO_GPU]


def assert_built(package, person, nvcc):
    (entry,) = person.json("store", "list")["entries"]
    assert entry["parts"]["nvcc"].startswith(nvcc)
    binaries = site_packages(person.env).glob("t*/*.so")
    assert {arch for binary in binaries for arch in fatbin.architectures(binary)} == {86}
    if package == "torchsort":
        person.python("import torch, torchsort.isotonic_cuda")


@each_package
def test_cuda_13_torch_on_a_machine_without_nvcc(user, package):
    if os.geteuid() != 0:
        unavailable("hiding this machine's nvcc needs root")
    user.env = user.new_env("torch", torch=True)
    hide = 'for d in /usr/local/cuda*/; do mount -t tmpfs none "$d"; done; mount --bind /dev/null "$0"; exec "$@"'
    without_nvcc = ["unshare", "--mount", "sh", "-ec", hide, shutil.which("nvcc")]
    done = user.shell(*without_nvcc, *user.program, *request_for(package, user))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "fetching CUDA 13.0 from NVIDIA's wheels, about" in done.stderr
    assert_built(package, user, "13.0")


@each_package
def test_cuda_12_torch_where_the_site_offers_only_cuda_13(researcher, package):
    researcher.env = researcher.new_env("torch", torch=stacks.cuda12_torch_env())
    done = researcher.run(*request_for(package, researcher, era="D"))
    assert "from conda-forge, about" in done.stderr
    assert_built(package, researcher, "12.")
    if package == "stand-in":
        assert "start your own jobs" not in done.stdout
        researcher.load_without_variables("tinycudann_bindings._86_C")


@pytest.mark.slow  # test_old_stacks.py builds with CUDA 11.8 too, and test_preflight.py chooses a stack.
@pytest.mark.parametrize(("package", "era"), [("stand-in", "A"), ("stand-in", "C"), ("torchsort", None)])
def test_python_39_with_a_cuda_11_torch_and_toolkit(researcher, package, era):
    toolkit, cxx = stacks.cuda11_toolkit()
    researcher.write("modules/cuda/11.8.lua", f'prepend_path("PATH", "{toolkit}/bin")\n')
    researcher.write("modules/gcc/11.lua", f'setenv("CXX", "{cxx}")\n')
    old = f"{{name: old, modules: [use {researcher.folder}/modules, load gcc/11 cuda/11.8]}}"
    researcher.site(f"stacks: [{{name: new, modules: load cuda/13.0}}, {old}]")
    researcher.env = researcher.new_env("torch", torch=stacks.cuda11_torch_env())
    assert "(stack old)" in researcher.run(*request_for(package, researcher, era), "--no-fetch").stdout
    assert_built(package, researcher, "11.8")


@pytest.mark.slow  # test_authors_program.py raises the standard too.
def test_era_b_gets_the_newer_standard_that_torch_needs(user):
    user.env = user.new_env("torch", torch=True)
    user.run(*request_for("stand-in", user, era="B"))
    assert_built("stand-in", user, "13.0")


def test_gcc_is_fetched_even_without_a_conda(user):
    """The stack's only compiler is too old, and no conda is on PATH."""
    path = pretend.path_without(user, "gcc", "g++", "c++", "conda", "mamba")
    user.site(f"stacks: {{name: bare, cuda_home: {os.path.realpath('/usr/local/cuda')}}}")
    origin, bare = user.repository(), {"PATH": path, "MAMBA_EXE": "", "CONDA_EXE": ""}
    done = user.run("submit", origin.url, *NO_GPU, env=bare)
    assert "fetching GCC 11 from conda-forge" in done.stderr
    origin.release(2)
    assert user.json("submit", origin.url, *NO_GPU, env=bare)["files"]["from_cache"] == 2
    assert user.edition() == 2


def assert_jobs_can_compile(researcher, done):
    assert done["run_time"][0].startswith("module load")
    kernel = researcher.write("kernel.cu", "#include <stdio.h>\n__global__ void k() {}\n")
    script = "\n".join([*done["run_time"], f"nvcc --preprocess -arch sm_86 {kernel}"])
    assert researcher.shell("bash", "-lec", script).returncode == 0


def test_a_package_that_runs_nvcc_later_says_what_jobs_must_load(researcher):
    recipe = researcher.write("tinykernel.yaml", "compiles_at_run_time: yes\n")
    done = researcher.json("submit", researcher.repository().url, "--recipe", recipe, "--no-gpu-check")
    assert_jobs_can_compile(researcher, done)


@pytest.mark.slow
def test_pycuda_builds_on_the_cluster_and_says_what_jobs_must_load(researcher):
    done = researcher.json("submit", "pycuda==2026.1", "--no-gpu-check")
    packages = {path.name.partition("-")[0] for path in site_packages(researcher.env).glob("*.dist-info")}
    assert {"pycuda", "pytools", "numpy"} <= packages
    assert "export PATH=" in done["run_time"][1]
    assert_jobs_can_compile(researcher, done)


def test_the_architectures_of_upstream_binaries_are_read():
    binaries = sorted(stacks.conda_tiny_cuda_nn().rglob("tinycudann_bindings/_*_C*.so"))
    assert binaries
    for binary in binaries:
        assert fatbin.architectures(binary) == {int(binary.name.split("_")[1])}


def test_a_conda_env_is_found_by_name_and_installed_into(user):
    prefix = user.folder / "root/envs/lab"
    sh("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"python={sys.version_info[0]}.12")
    variables = {"MAMBA_ROOT_PREFIX": str(user.folder / "root")}
    user.run("submit", user.repository().url, *NO_GPU, "--env", "lab", env=variables)
    assert user.edition(prefix) == 1
