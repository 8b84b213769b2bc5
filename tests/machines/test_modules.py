"""Modules as centres have them."""

import re
import shutil

import pytest

from orchestrator.config import catalog
from orchestrator.config.request import Request
from orchestrator.home import Home
from orchestrator.model.facts import Cluster
from orchestrator.planning import compatibility, targets
from orchestrator.planning.toolchain import describe
from orchestrator.probe import modules
from tests.beds import pretend
from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, site_packages
from tests.machines.centre import Centre
from tests.test_sites import CLUSTERS

CU128 = ("2.8.0+cu128", "12.8", "sm_70 sm_75 sm_80 sm_86 sm_90")
TORCHES = [CU128, ("2.7.1+cu118", "11.8", CU128[2]), ("2.14.1+cu130", "13.0", pretend.CU130_GPUS)]


@pytest.fixture(params=["lmod", "environment-modules"])
def centre(request, user):
    pretend.torch(user.env, *CU128)
    return Centre(user, request.param)


@pytest.fixture
def lmod(user):
    pretend.torch(user.env, *CU128)
    return Centre(user, "lmod")


def first(selection):
    return next(selection.options()).toolchain


def move_torch_to_a_module(centre, *lines):
    """Like EasyBuild's PyTorch, in a folder that the user adds with `module use`."""
    folder = centre.person.folder / "sw"
    folder.mkdir()
    for name in ("torch", "nvidia"):
        shutil.move(site_packages(centre.person.env) / name, folder)
    centre.module("PyTorch/2.8.0", f"prepend-path PYTHONPATH {folder}", *lines, tree=folder / "modules")
    return f"module use {folder}/modules"


@pytest.mark.parametrize(
    ("cuda", "gcc"),
    [
        ("CUDA/12.4.1", "GCC/12.3.0"),
        ("CUDAcore/12.4.1", "GCCcore/12.3.0"),
        ("cuda12.4/toolkit/12.4.1", "gcc12/12.3.0"),
        ("cuda/12.4.1-fasrc01", "gnu12/12.3.0"),
        ("cuda-12.4.1-gcc-11.4.0-vglutoe", "gcc-12.3.0-gcc-8.4.1-fxgnsyr"),
        ("cuda/12.4.1/blza2ps", "gcc/12.3.0/i62tgso"),
        ("devel/cuda/12.4", "compiler/gnu/12.3"),
        ("cudatoolkit/24.5_12.4", "gcc-native/12"),
        ("cuda/12.4.1_550.54.15", "gcc-toolset/12"),
        ("cudatoolkit-standalone/12.4.1", "compilers/gcc/12"),
        ("libs/nvidia-cuda/12.4.0/bin", "devtoolset-12"),
    ],
)
def test_the_names_that_centres_give_cuda_and_gcc(cuda, gcc):
    others = (
        "cuda12.8/blas/12.8.1 cuda-dcgm/3.1 cudnn/9.1-cuda12 UCX-CUDA/1.14 openmpi/cuda/12.9 petsc/gcc/13.1"
    )
    others += f" PrgEnv-gnu/8.5.0 gnuplot/13.0 gcc-arm/13.2 gcc/14.2.0 cuda/ {cuda}/cudnn/9.1"
    listing = "\n".join(["/sw/modules:", *others.split(), f"{cuda}(default)", f"{gcc} <L>"])
    ((version, stack),) = modules.stacks_from_modules(modules.parse_module_list(listing)).items()
    assert version.startswith("12.4") and stack.modules == (f"load {gcc} {cuda}",)


def test_other_modules_are_found_and_take_the_place_of_loaded_ones(centre, monkeypatch):
    for version in ("11.8", "12.8", "12.9"):
        centre.cuda(f"CUDA/{version}.0", version, "conflict CUDA")
    centre.gcc("GCC/13.3.0", "13.3.0", "conflict GCC")
    centre.gcc("GCC/7.2.0", "7.2.0", "conflict GCC")
    selection = centre.selection(monkeypatch, "module load GCC/7.2.0 CUDA/11.8.0")
    assert describe(first(selection)) == "CUDA 12.8, GCC 13.3.0"


def test_a_torch_from_a_module_outlasts_a_purge_and_so_does_a_sticky_module(centre, monkeypatch):
    centre.cuda("cuda/12.8", "12.8")
    centre.sticky("StdEnv/2023")
    use = move_torch_to_a_module(centre)
    centre.person.site("stacks: {name: clean, modules: [purge, load cuda/12.8]}")
    selection = centre.selection(monkeypatch, f"{use}; module load StdEnv/2023 PyTorch")
    assert first(selection).stack.modules == ("purge", "load cuda/12.8", "load PyTorch/2.8.0")


def test_a_torch_whose_library_comes_from_a_module_keeps_it(centre, monkeypatch):
    folder, torch = centre.person.folder, site_packages(centre.person.env) / "torch"
    sh("gcc", "-shared", "-xc", "/dev/null", "-o", folder / "libcudnn.so")
    sh("gcc", "-shared", f"-L{folder}", "-Wl,--no-as-needed", "-lcudnn", "-o", torch / "_C.abi3.so")
    centre.module("cudnn/9", f"prepend-path LD_LIBRARY_PATH {folder}")
    centre.cuda("cuda/12.8", "12.8")
    centre.person.site("stacks: {name: clean, modules: [purge, load cuda/12.8]}")
    assert first(centre.selection(monkeypatch, "module load cudnn")).stack.modules[-1] == "load cudnn/9"


def test_a_torch_module_that_conflicts_with_the_stack_brings_its_own_toolchain(centre, monkeypatch):
    centre.cuda("cuda/12.8", "12.8")
    centre.cuda("cuda/12.6", "12.6")
    use = move_torch_to_a_module(centre, "conflict cuda/12.8")
    centre.person.site("stacks: {name: clean, modules: [purge, load cuda/12.8]}")
    typed = f"{use}; module load cuda/12.6 PyTorch"
    assert first(centre.selection(monkeypatch, typed)).stack.modules[-1] == "load cuda/12.6 PyTorch/2.8.0"

    insisting = centre.selection(monkeypatch, typed, stack="clean")
    assert not list(insisting.options())
    finding = insisting.findings(None)[0]
    assert finding.cause == "module-hides-env" and "no torch" in finding.found


def test_a_cuda_that_lmod_hides_behind_other_modules_is_found(lmod, monkeypatch):
    gpu, by_gcc = lmod.person.folder / "gpu", lmod.person.folder / "by-gcc"
    lmod.module("gpu/0.17", f"prepend-path MODULEPATH {gpu}")
    lmod.gcc("gcc/13.2.0", "13.2.0", f"prepend-path MODULEPATH {by_gcc}", tree=gpu)
    lmod.cuda("cuda/12.8", "12.8", tree=by_gcc)
    lmod.cuda("cuda11.8/toolkit/11.8.0", "11.8", tree=gpu)
    lmod.gcc("gcc/11.3.0", "11.3.0", tree=gpu)
    assert first(lmod.selection(monkeypatch)).stack.modules == ("load gpu/0.17 gcc/13.2.0 cuda/12.8",)
    pretend.torch(lmod.person.env, *TORCHES[1])
    assert describe(first(lmod.selection(monkeypatch))) == "CUDA 11.8, GCC 11.3.0"


def test_a_job_builds_with_a_torch_from_a_module(centre):
    user = centre.person
    pretend.torch(user.env)
    centre.module("cuda/13.0", "setenv CUDA_HOME /usr/local/cuda")
    centre.sticky("StdEnv/2023")
    use = move_torch_to_a_module(centre)
    clearing = "reset" if centre.system == "lmod" else "purge"
    user.site(f"stacks: {{name: clean, modules: [{clearing}, load cuda/13.0]}}")
    origin = user.repository()
    origin.edit("setup.py", "import subprocess", "import subprocess\nimport torch")
    loaded = centre.variables_after(f"{use}; module load StdEnv/2023 PyTorch")
    assert user.json("submit", origin.url, *NO_GPU, env=loaded)["state"] == "installed"


def _offer_the_modules_of(centre, site):
    for name in {name for stack in site.stacks for step in stack.modules for name in step.split()[1:]}:
        version = re.search(r"(?:/|_)([\d.]+)$", name)
        if name.startswith("cuda"):
            centre.cuda(name, compatibility.short(version[1]) if version else "12.4")
        elif name.startswith("gcc"):
            centre.gcc(name, version[1] if version else "10.2.0")
        else:
            centre.module(name)


@pytest.mark.parametrize("state", ["as listed", "withdrawn"])
@pytest.mark.parametrize("name", CLUSTERS)
def test_every_shipped_site_has_a_toolchain_for_all_its_gpus(lmod, monkeypatch, name, state):
    site = catalog.find_site(Home.from_environment(), name)
    if state == "as listed":
        _offer_the_modules_of(lmod, site)
    for version, cuda, torch_gpus in TORCHES:
        pretend.torch(lmod.person.env, version, cuda, torch_gpus)
        offered = {gpu.arch for gpu in targets.offered_gpus(site, Request(), Cluster())}
        archs = {arch for arch in offered if arch >= int(torch_gpus.split()[0][3:])}
        toolchain = first(lmod.selection(monkeypatch, site=name, archs=archs))
        toolkit, gcc = toolchain.toolkit, compatibility.release(toolchain.compiler.version)[0]
        assert toolkit.version[:2] == cuda[:2] and archs <= set(toolkit.archs)
        assert compatibility.oldest_gcc(version) <= gcc <= toolkit.max_gcc


def test_a_toolkit_that_leaves_out_a_gpu_is_the_last_resort(lmod, monkeypatch):
    pretend.torch(lmod.person.env, *TORCHES[1])
    lmod.cuda("cuda/11.4", "11.4")
    lmod.gcc("gcc/10.3.0", "10.3.0")
    lmod.person.site("stacks: {name: old, modules: load gcc/10.3.0 cuda/11.4}")
    selection = lmod.selection(monkeypatch, archs=(80, 90))
    option = next(selection.options())
    assert describe(option.toolchain) == "CUDA 11.8 (hpcbuild's own), GCC 10.3.0"
    assert "cannot build for sm_90" in selection.findings(option)[0].found
    offline = lmod.selection(monkeypatch, archs=(80, 90), fetch_toolchains=False)
    assert describe(first(offline)) == "CUDA 11.4, GCC 10.3.0"
