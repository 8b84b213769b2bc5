"""Builds for a venv on an image, whose Python, torch and compilers the host does not have."""

import shutil
from pathlib import Path

import pytest

from orchestrator.payload.base import fatbin
from tests.beds import images
from tests.beds.machine import PROJECT, sh
from tests.beds.researcher import NO_GPU, contents, driver_stub, fake_driver, site_packages
from tests.faults.envs import wheel
from tests.standin import repository as standin

TRAIN = """\
import layers, six, tinykernel, torch
print(six.__version__, torch.__version__, tinykernel.native.answer())
"""
AFTER_THE_HELPER = """
import glob, os, time
while "HPCBUILD_ASKING" not in os.environ and "HPCBUILD_HELPER" not in os.environ:
    if glob.glob("RUNS/*/help-0.result"):
        break
    time.sleep(0.2)
"""
EDITION = "import tinykernel as t; assert t.native.answer() == 42; print(t.EDITION)"


def move_in(person, kind="full"):
    """Give the person an env on `latest`, a link to an image, and return that link."""
    images.equip(person)
    latest = images.point(person.folder / "latest", images.image(kind))
    person.env = images.new_env(person, "boxed", latest)
    return latest


def python_in(person, code, *options):
    return person.run("exec", *options, "python", "-B", "-c", code, cwd="/").stdout.strip()


def kernel_folder(person, name="tinykernel"):
    return shutil.copytree(PROJECT / "tests/packages/tinykernel", person.folder / name)


def state_of(person, name, *options):
    return next(each for each in person.json("list", *options)["packages"] if each["name"] == name)


@pytest.mark.long
def test_the_stand_in_is_built_on_isolated_nodes_and_serves_a_second_env(researcher):
    latest = move_in(researcher)
    origin = standin.create(researcher.folder / "upstream")
    request = ("submit", "--source", origin.url, "--no-cmake", "--image", latest, *NO_GPU)
    built = researcher.json(*request)
    assert (built["state"], built["cached"], len(built["jobs"])) == ("installed", False, 1)
    (extension,) = (site_packages(researcher.env) / "tinycudann_bindings").glob("*.so")
    assert (extension.name, fatbin.architectures(extension)) == (
        "_86_C.cpython-312-x86_64-linux-gnu.so",
        {86},
    )
    assert len(list(researcher.env.rglob("*"))) < 2000

    other = images.new_env(researcher, "other", latest)
    hit = researcher.json(*request, "--env", other)
    assert (hit["state"], hit["cached"], hit["jobs"]) == ("installed", True, [])
    driver = driver_stub() / "libcuda.so.1"
    researcher.variables["APPTAINER_BIND"] = str(driver)
    code = f"import ctypes; ctypes.CDLL('{driver}'); import torch, tinycudann_bindings._86_C; print(torch.__file__)"
    assert python_in(researcher, code, "--env", other) == f"/{images.SITE_PACKAGES}/torch/__init__.py"


@pytest.mark.long
def test_a_project_starts_with_the_pre_release_torch_and_the_pins_of_an_ngc_image(researcher):
    latest = move_in(researcher, "ngc")
    before = contents(researcher.env)
    kernel_folder(researcher, "paper/kernel")
    (researcher.folder / "wheels").mkdir()
    wheel(researcher.folder / "wheels", "layers", "1.0", {"layers.py": ""}, ["torch>=2.14", "six"])
    researcher.write("paper/requirements.txt", "-f ../wheels\ntorch>=2.14\nlayers==1.0\n./kernel\n")
    researcher.write("paper/train.py", TRAIN)
    options = ("--entry", "train.py", "--image", latest, "--as-of", "today", "--nodes", "2", *NO_GPU)
    done = researcher.run("setup", "paper", *options)
    assert "starts   train.py" in done.stdout and "never changes torch" not in done.stdout + done.stderr
    (helper,) = researcher.home.glob("runs/*/help.sbatch")
    assert helper.read_text().index(f"{latest} bash") < helper.read_text().index("payload is-wanted")
    trained = researcher.run("exec", "python", "-B", "paper/train.py")
    assert trained.stdout.split() == ["1.16.0", images.NGC_TORCH, "42"]

    researcher.run("rollback")
    assert contents(researcher.env) == before
    six = wheel(researcher.folder / "wheels", "six", "1.17.0", {"six.py": ""})
    refused = researcher.run("submit", six, "--dry-run", status=1)
    assert "six==1.16.0" in refused.stdout + refused.stderr
    researcher.run("submit", six, "--dry-run", env={"PIP_CONSTRAINT": ""})


@pytest.mark.long
def test_a_build_is_stale_once_its_image_is_replaced(researcher):
    latest, folder = move_in(researcher), kernel_folder(researcher)
    researcher.site(
        f"containers: {{binds: ['{fake_driver()}/libcuda.so.1:/.singularity.d/libs/libcuda.so.1']}}"
    )
    first = researcher.json("submit", folder, "--image", latest, "--arch", "86")
    assert (
        first["gpu_checked"]
        and f"--nv {latest} " in (researcher.run_folder(first) / "build.sbatch").read_text()
    )
    assert researcher.json("sync")["events"] == []

    images.point(latest, images.image("rebuilt"))
    (reason,) = state_of(researcher, "tinykernel")["reasons"]
    assert reason.startswith("image changed from ")
    late = researcher.shell("bash", researcher.run_folder(first) / "build.sbatch")
    assert (late.returncode, "[env-changed]" in late.stderr) == (1, True)

    module = folder / "tinykernel/__init__.py"
    module.write_text(module.read_text().replace("EDITION = 1", "EDITION = 2"))
    started, installed = researcher.json("sync")["events"]
    assert (reason in started["detail"], installed["kind"]) == (True, "installed")
    assert researcher.json("status", installed["run"])["files"] == {"done": 2, "total": 2, "from_cache": 0}
    assert python_in(researcher, EDITION) == "2"

    researcher.run("rollback", "--image", images.image("full"))
    assert python_in(researcher, EDITION) == "1"


def test_an_image_without_compilers_is_to_get_fetched_ones(user):
    latest = move_in(user, "light")
    request = ("submit", kernel_folder(user), "--image", latest, "--dry-run", *NO_GPU)
    plan = user.run(*request).stdout
    assert "To be fetched: CUDA" in plan and "To be fetched: GCC" in plan
    assert "Take an image that has" in user.run(*request, "--no-fetch", status=1).stdout


def test_the_fetched_nvcc_gcc_and_git_build_inside_the_image(user):
    latest = move_in(user, "light")
    # Any image with torch has it.
    library = sh("g++", "-print-file-name=libstdc++.so.6").strip()
    user.site(f"containers: {{binds: ['{Path(library).resolve()}:/usr/lib/libstdc++.so.6']}}")
    user.run("submit", user.repository().url, "--image", latest, *NO_GPU)
    assert {path.name.partition("-")[0] for path in user.home.glob("tools/*")} >= {"cuda", "gcc", "git"}
    assert python_in(user, EDITION) == "1"


def test_a_helper_compiles_inside_the_image_for_the_build(researcher):
    latest, script = move_in(researcher), kernel_folder(researcher) / "setup.py"
    script.write_text(AFTER_THE_HELPER.replace("RUNS", str(researcher.home / "runs")) + script.read_text())
    done = researcher.json("submit", script.parent, "--image", latest, "--nodes", "2", *NO_GPU)
    assert done["files"] == {"done": 2, "total": 2, "from_cache": 2}
