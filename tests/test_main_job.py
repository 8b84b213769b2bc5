"""The main job, end to end, as an unprivileged user on a real Slurm cluster."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from orchestrator.payload.base import fatbin
from tests.beds import libraries
from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import NO_GPU, contents, driver_stub, site_packages
from tests.standin import repository as standin

# All that needs no GPU: JSON in and out, a message from fmt, and a run-time compile with the package's headers.
USE_THE_BINDINGS = """
import ctypes, sys
ctypes.CDLL(sys.argv[1] + "/libcuda.so.1")
import torch
from tinycudann_bindings import _86_C as bindings

grid = {"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 10}
network = {"otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 1}
model = bindings.create_network_with_input_encoding(3, 2, grid, network)
print(model.n_params(), model.hyperparams()["network"])
try:
    bindings.create_network(3, 3, {**network, "n_neurons": 20})
except RuntimeError as error:
    print(error)
kernel = '''
#include <cuda_fp16.h>
#include <tiny-cuda-nn/activation.h>
__global__ void fused(__half* values) { *values = tcnn::relu(*values); }
'''
print([line for line in bindings.compile_to_ptx(kernel, sys.argv[2]).splitlines() if ".target" in line])
"""


def use_site_init(researcher):
    site = researcher.home / "config/site-configs/mini.yaml"
    site.unlink()
    researcher.run("site", "init", "--output", site)
    researcher.site("poll_interval: 2s")


def test_a_package_is_built_installed_reused_and_rolled_back_without_slurm(user):
    origin, before = user.repository(), contents(user.env)
    first = user.run("submit", origin.url, *NO_GPU)
    assert "NOT checked on a GPU" in first.stdout
    assert user.edition() == 1

    origin.release(2)
    second = user.json("submit", origin.url, *NO_GPU)
    assert (second["state"], second["cached"], second["gpu_checked"]) == ("installed", False, False)
    assert second["files"] == {"done": 2, "total": 2, "from_cache": 2}
    assert user.edition() == 2

    other = user.new_env("other")
    hit = user.json("submit", origin.url, *NO_GPU, "--env", other)
    assert (hit["state"], hit["cached"], hit["jobs"]) == ("installed", True, [])
    assert user.edition(other) == 2

    user.run("rollback")
    assert user.edition() == 1
    user.run("rollback", "tinykernel")
    assert contents(user.env) == before
    assert "no install" in user.run("rollback", status=1).stderr


def test_a_checkout_that_is_not_installed_can_build(user):
    tool = user.folder / "tool"
    sh(sys.executable, "-m", "venv", "--without-pip", tool)
    (site_packages(tool) / "dependencies.pth").write_text(str(site_packages(sys.prefix)))
    done = user.shell(
        tool / "bin/python", "-m", "orchestrator", "submit", user.repository().url, *NO_GPU, cwd=PROJECT
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert user.edition() == 1


@pytest.mark.long
def test_the_stand_in_builds_on_isolated_nodes_with_a_probed_site_file(researcher):
    use_site_init(researcher)
    origin = standin.create(researcher.folder / "upstream", libraries=libraries.fmt_and_json())
    researcher.env = researcher.new_env("nerf", torch=True)
    before = contents(researcher.env)
    request = ("submit", "--source", origin.url, "--partition", "gpuA40x4")

    failed = researcher.json(*request, status=1)
    assert (failed["state"], failed["cause"]) == ("failed", "driver-not-loaded")
    assert contents(researcher.env) == before
    accounting = researcher.cluster.as_admin(
        "squeue", "-h", "-t", "all", "-j", failed["jobs"][0], "-o", "%P %u"
    )
    assert accounting.split() == ["gpuA40x4", "researcher"]
    script = (researcher.run_folder(failed) / "build.sbatch").read_text()
    for command in ("clone --recursive", "-DCMAKE_BUILD_TYPE=RelWithDebInfo", "pip wheel"):
        assert command in script

    installed = researcher.run(*request, "--no-gpu-check")
    extensions = sorted((site_packages(researcher.env) / "tinycudann_bindings").glob("*.so"))
    assert [(path.name[:5], fatbin.architectures(path)) for path in extensions] == [
        ("_80_C", {80}),
        ("_86_C", {86}),
    ]
    researcher.load_without_variables("tinycudann_bindings._86_C")
    headers = site_packages(researcher.env) / "tinycudann/rtc/include"
    using = researcher.shell(
        researcher.env / "bin/python", "-B", "-c", USE_THE_BINDINGS, driver_stub(), headers
    )
    assert using.stdout.splitlines() == [
        "4288 {'n_hidden_layers': 1, 'n_neurons': 32, 'otype': 'FullyFusedMLP'}",
        "FullyFusedMLP only supports 16, 32, 64, and 128 neurons, but got 20.",
        "['.target sm_86']",
    ], using.stderr
    load = next(line for line in installed.stdout.splitlines() if line.startswith("cmake"))[9:]
    listing = researcher.shell(
        "bash", "-lc", f'{load}; which mlp_learning_an_image; ls "$TINY_CUDA_NN_ROOT/lib"'
    )
    assert "bin/mlp_learning_an_image" in listing.stdout and "libtiny-cuda-nn.a" in listing.stdout
    sample = Path(listing.stdout.splitlines()[0])
    assert fatbin.architectures(sample) == {80, 86}
    config = origin.work / "data/config_hash.json"
    started = researcher.shell(
        "bash", "-lc", f"{load}; LD_LIBRARY_PATH+=:{driver_stub()} mlp_learning_an_image image {config} 1"
    )
    assert started.stdout.startswith("The model has 4176 parameters.\n"), started.stderr
    (wheel,) = researcher.home.glob("store/tiny-cuda-nn/*/*.whl")
    listed = zipfile.ZipFile(wheel).read("tinycudann-2.0.dist-info/RECORD").decode()
    assert all(f"{name}," in listed for name in zipfile.ZipFile(wheel).namelist())


def test_one_gpu_job_builds_checks_and_installs(researcher):
    researcher.use_fake_gpus()
    researcher.write("check.py", "import tinykernel\nassert tinykernel.native.answer() == 42\n")
    recipe = researcher.write("tinykernel.yaml", "check: check.py\nsource: {git: ./tinykernel}\n")
    researcher.repository()
    done = researcher.json("submit", recipe)
    assert (done["state"], done["gpu_checked"], len(done["jobs"])) == ("installed", True, 1)
    assert (done["kernel_ran"], done["run_time"]) == (False, [])
    (entry,) = researcher.json("store", "list")["entries"]
    assert (entry["archs"], entry["checked_on"]) == ([80, 86], ["Fake A40"])

    researcher.write("check.py", "raise SystemExit('wrong answer')\n")
    before = contents(researcher.env)
    failed = researcher.json("submit", recipe, status=1)
    assert (failed["cause"], failed["cached"]) == ("check-failed", True)
    assert contents(researcher.env) == before


@pytest.mark.parametrize(("placement", "jobs"), [("split", 4), ("array", 5)])
def test_a_split_run_compiles_on_cpus_and_checks_on_each_gpu_type(researcher, placement, jobs):
    researcher.use_fake_gpus()
    origin = researcher.repository()
    origin.edit(
        "setup.py", '"tinykernel._native"', '"tinykernel._native" + os.environ["TCNN_CUDA_ARCHITECTURES"]'
    )
    separate = "yes" if placement == "array" else "no"
    recipe = researcher.write("tinykernel.yaml", f"architectures: {{separate_trees: {separate}}}\n")
    done = researcher.json("submit", origin.url, "--recipe", recipe, "--placement", placement)
    assert (done["state"], len(done["jobs"])) == ("installed", jobs)
    assert researcher.json("store", "list")["entries"][0]["checked_on"] == ["Fake A100", "Fake A40"]
    assert researcher.edition() == 1


def test_a_failed_parent_ends_the_whole_chain(researcher):
    origin = researcher.repository()
    origin.commit({"kernel.cu": "__global__ void k() { undeclared_name(); }\n"})
    failed = researcher.json("submit", origin.url, "--placement", "split", status=1)
    assert failed["cause"] == "unknown"
    assert "undeclared_name" in failed["evidence"][0]["text"]
    states = researcher.cluster.as_admin(
        "squeue", "-h", "-t", "all", "-j", ",".join(failed["jobs"]), "-o", "%T"
    )
    assert sorted(states.split()) == ["CANCELLED"] * 3 + ["FAILED"]

    # Slurm runs a child whose parent it has forgotten, so each script checks its own input.
    orphan = researcher.shell("bash", "-l", researcher.run_folder(failed) / "install.sbatch")
    assert orphan.returncode == 1 and "[input-missing]" in orphan.stderr
    shell = researcher.shell(
        "bash", "-l", researcher.run_folder(failed) / "shell.sh", "nvcc", "-c", "kernel.cu"
    )
    assert "undeclared_name" in shell.stderr
    assert researcher.json("explain", failed["run"][:5])["evidence"] == failed["evidence"]
    assert "undeclared_name" in researcher.run("logs").stdout


def test_where_jobs_cannot_write_the_next_status_installs(researcher):
    researcher.site("install_on: login")
    queued = researcher.json("submit", researcher.repository().url, *NO_GPU, "--detach")
    assert queued["state"] == "pending"
    researcher.shell("sbatch", "-W", "-o", "/dev/null", f"-dafterany:{queued['jobs'][0]}", "--wrap=true")
    assert not list(site_packages(researcher.env).glob("tinykernel*"))
    assert [run["state"] for run in researcher.json("status")["runs"]] == ["installed"]
    assert researcher.edition() == 1


def test_the_script_runs_again_under_plain_sbatch(researcher):
    done = researcher.json("submit", researcher.repository().url, *NO_GPU)
    researcher.run("rollback")
    shutil.rmtree(researcher.home / "store")
    assert researcher.shell("sbatch", "--wait", researcher.run_folder(done) / "build.sbatch").returncode == 0
    assert researcher.edition() == 1


def test_torchsort_from_the_index_needs_no_variable_set_by_hand(researcher):
    use_site_init(researcher)
    researcher.env = researcher.new_env("sorting", torch=True)
    before = contents(researcher.env)
    failed = researcher.json("submit", "torchsort==0.1.9", status=1)
    assert failed["cause"] == "driver-not-loaded"
    assert contents(researcher.env) == before

    researcher.run("submit", "torchsort==0.1.9", "--no-gpu-check")
    ranks = "import torch, torchsort.isotonic_cuda; print(torchsort.soft_rank(torch.tensor([[8., 0, 5]])).tolist())"
    assert json.loads(researcher.python(ranks)) == [[3, 1, 2]]
