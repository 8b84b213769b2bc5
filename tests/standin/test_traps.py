"""Plain use of the stand-in goes wrong in the ways that plain use of tiny-cuda-nn does."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.beds.machine import require, sh
from tests.beds.stacks import torch_env
from tests.standin.repository import HISTORY, create, project_files

REVISIONS = {revision.era: revision for revision in HISTORY} | {"v2.0": HISTORY[3]}
# Enough of torch and setuptools to run setup.py, and to import the package, with no compiler or GPU.
STUBS = {
    "torch/__init__.py": """
import os
from types import SimpleNamespace

gpus = [divmod(int(cc), 10) for cc in os.environ.get("GPUS", "").split()]
cuda = SimpleNamespace(
    is_available=lambda: bool(gpus), device_count=lambda: len(gpus), get_device_capability=lambda i=0: gpus[i]
)
nn, autograd = SimpleNamespace(Module=object), SimpleNamespace(Function=object)
float16 = float32 = relu = sigmoid = tanh = None
""",
    "torch/utils/cpp_extension.py": "BuildExtension, CUDAExtension = None, dict",
    "setuptools.py": """
import json, os

def setup(**options):
    print(json.dumps({**options, "torch_archs": os.environ["TORCH_CUDA_ARCH_LIST"]}))
""",
    "pkg_resources.py": "parse_version = float",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(*command, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)


def stubbed_python(folder, era, *arguments, **variables):
    write(folder / "checkout", project_files(REVISIONS[era]))
    write(folder / "stubs", STUBS)
    env = {"PATH": str(folder / "cuda/bin"), "PYTHONPATH": str(folder / "stubs"), **variables}
    return run(sys.executable, "-S", *arguments, cwd=folder / "checkout/bindings/torch", env=env)


@pytest.fixture
def setup_py(tmp_path):
    def call(era, architectures, nvcc="12.4", **variables):
        if nvcc:
            write(tmp_path, {"cuda/bin/nvcc": f"#!/bin/sh\necho 'Cuda compilation tools, release {nvcc}, V'"})
            (tmp_path / "cuda/bin/nvcc").chmod(0o755)
        return stubbed_python(tmp_path, era, "setup.py", TCNN_CUDA_ARCHITECTURES=architectures, **variables)

    return call


def options(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def extensions(done):
    return {extension["name"]: extension for extension in options(done)["ext_modules"]}


@pytest.fixture(scope="module")
def standin(tmp_path_factory):
    return create(tmp_path_factory.mktemp("standin") / "with a space")


def test_the_history_has_tags_and_nested_submodules(standin, tmp_path):
    commit = standin.commit({"docs/new.md": "text"}, "Add a page")
    standin.git("clone", "--recursive", standin.url, str(tmp_path / "clone"))
    assert standin.git("rev-parse", "master", cwd=tmp_path / "clone") == commit == standin.head()
    assert standin.git("tag", "--no-contains", "HEAD~1", cwd=tmp_path / "clone").split() == ["v1.6", "v2.0"]
    assert (tmp_path / "clone/dependencies/cutlass/third_party/primes/primes.h").exists()
    assert "cmrc" not in standin.git("show", "v1.6:.gitmodules")
    assert len(set(standin.git("rev-parse", "v2.0:dependencies/fmt", "HEAD:dependencies/fmt").split())) == 2


@pytest.mark.parametrize(
    ("marker", "eras"),
    [
        ("pkg_resources", "BCDE"),
        ("cpp_standard", "CDE"),
        ("nvrtc", "DE"),
        ("return 120", "DE"),
        ("TCNN_HALF_PRECISION", "E"),
        ("-mf16c", "AB"),
    ],
)
def test_each_era_has_only_its_own_markers(marker, eras):
    scripts = {era: project_files(REVISIONS[era])["bindings/torch/setup.py"] for era in "ABCDE"}
    assert "".join(era for era, script in scripts.items() if marker in script) == eras


@pytest.mark.parametrize("architectures", ["8.6", "sm_86", "86+PTX", "80 86", "86;"])
def test_architectures_must_be_plain_integers(setup_py, architectures):
    assert "ValueError: invalid literal for int()" in setup_py("E", architectures).stderr


def test_without_a_gpu_torchs_own_architecture_list_does_not_help(setup_py):
    assert "OSError: Unknown compute capability." in setup_py("E", "", TORCH_CUDA_ARCH_LIST="8.6").stderr
    assert options(setup_py("E", "", GPUS="80", TORCH_CUDA_ARCH_LIST="8.6"))["torch_archs"] == ""


@pytest.mark.parametrize(
    ("era", "nvcc", "requested", "built"),
    [
        ("E", "13.0", "70", [120]),
        ("E", "13.0", "70;80,86", [80, 86]),
        ("E", "11.6", "86;90", [86]),
        ("C", "13.0", "120", [90]),
        ("v2.0", "13.0", "70", [70]),
        ("E", None, "70", [70]),
    ],
)
def test_unsupported_architectures_are_dropped_or_swapped(setup_py, era, nvcc, requested, built):
    assert list(extensions(setup_py(era, requested, nvcc))) == [f"tinycudann_bindings._{n}_C" for n in built]


def test_era_a_builds_one_extension_named_after_the_lowest(setup_py):
    done = setup_py("A", "86;80")
    flags = extensions(done)["tinycudann_bindings_80._C"]["extra_compile_args"]["nvcc"]
    assert {"-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=compute_86"} <= set(flags)
    assert options(done)["version"] == "1.6"


@pytest.mark.parametrize(
    ("era", "nvcc", "standard"), [("B", "12.4", 14), ("C", "12.4", 17), ("D", None, 14), ("E", None, 17)]
)
def test_the_standard_is_explicit(setup_py, era, nvcc, standard):
    (extension,) = extensions(setup_py(era, "86", nvcc)).values()
    assert [flags[0] for flags in extension["extra_compile_args"].values()] == [f"-std=c++{standard}"] * 2


@pytest.mark.parametrize(
    ("architectures", "variables", "half"),
    [("80;86", {}, 1), ("61;86", {}, 0), ("86", {"TCNN_HALF_PRECISION": ""}, 0)],
)
def test_one_precision_holds_for_every_extension(setup_py, architectures, variables, half):
    extension = extensions(setup_py("E", architectures, **variables))["tinycudann_bindings._86_C"]
    assert f"-DTCNN_HALF_PRECISION={half}" in extension["extra_compile_args"]["nvcc"]


def test_rtc_headers_come_from_beside_the_nvcc_on_path(setup_py, tmp_path):
    copied = tmp_path / "checkout/bindings/torch/tinycudann/rtc/include/vector_types.h"
    write(tmp_path, {"cuda/include/vector_types.h": ""})
    options(setup_py("E", "86"))
    assert copied.exists()
    (tmp_path / "cuda/include").rename(tmp_path / "include")
    options(setup_py("E", "86", CUDA_HOME=str(tmp_path)))
    assert not copied.exists()


@pytest.mark.parametrize(
    ("era", "gpus", "expected"),
    [
        ("E", "", "OSError: Unknown compute capability. Ensure PyTorch with CUDA support is installed."),
        ("E", "86", "tinycudann_bindings._86_C"),
        ("E", "86 80", "tinycudann_bindings._80_C"),
        ("E", "90", "built for lower compute capability (86) than the system's (90)"),
        ("B", "75", "OSError: Could not find compatible tinycudann extension for compute capability 75."),
        ("A", "75", "NameError: name '_C' is not defined"),
    ],
)
def test_import_picks_an_extension_by_gpu(tmp_path, era, gpus, expected):
    write(tmp_path / "stubs/tinycudann_bindings", {f"_{n}_C.py": "half_precision = bool" for n in (80, 86)})
    done = stubbed_python(
        tmp_path, era, "-c", "import tinycudann as t; print(t.modules._C.__name__)", GPUS=gpus
    )
    assert expected in done.stdout + done.stderr


def test_the_full_package_imports(tmp_path):
    write(tmp_path, project_files(REVISIONS["E"], is_full=True))
    write(tmp_path / "stubs", {**STUBS, "tinycudann_bindings/_86_C.py": ""})
    (tmp_path / "bindings/torch/tinycudann/native.py").unlink()
    env = {"PYTHONPATH": str(tmp_path / "stubs"), "GPUS": "86"}
    done = run(sys.executable, "-S", "-c", "import tinycudann", cwd=tmp_path / "bindings/torch", env=env)
    assert done.returncode == 0, done.stderr


def test_setup_py_fails_in_a_fresh_torch_env(standin):
    done = run(torch_env() / "bin/python", "-B", "setup.py", "--version", cwd=standin.work / "bindings/torch")
    assert "No module named 'pkg_resources'" in done.stderr


def test_the_bindings_need_the_standard_that_torch_demands(standin):
    (torch,) = torch_env().glob("lib/*/site-packages/torch/include")
    folders = (torch, torch / "torch/csrc/api/include", sysconfig.get_path("include"))
    source = standin.work / "bindings/torch/tinycudann/bindings.cpp"
    done = run(require("g++"), "-std=c++17", "-E", *(f"-I{folder}" for folder in folders), source)
    assert "error: #error C++20 or later compatible compiler is required to use PyTorch." in done.stderr


def test_cmake_prefers_the_environment_and_needs_the_driver(tmp_path):
    work, build = create(tmp_path, era="C").work, tmp_path / "build"
    env = {name: value for name, value in os.environ.items() if name != "TCNN_CUDA_ARCHITECTURES"}

    def targets(*definitions, **variables):
        nvcc = f"-DCMAKE_CUDA_COMPILER={require('nvcc')}"
        output = sh(require("cmake"), work, "-B", build, nvcc, *definitions, env={**env, **variables})
        return output.partition("Targeting CUDA architectures: ")[2].split()[0]

    assert targets("-DTCNN_CUDA_ARCHITECTURES=80", "-DCMAKE_CUDA_ARCHITECTURES=75") == "80"
    assert targets(TCNN_CUDA_ARCHITECTURES="") == "90"
    assert targets(TCNN_CUDA_ARCHITECTURES="86") == "86"
    assert "-lcuda" in Path(build, "CMakeFiles/mlp_learning_an_image.dir/link.txt").read_text().split()
    sh("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
