"""The build environment: toolkit, launcher, parallelism, compiler cache and the wheel's architectures."""

import os
import shutil
import subprocess

import pytest

from orchestrator.payload.records.spec import Tools
from orchestrator.payload.steps import allocation, toolkit
from orchestrator.probe.tools import probe_toolkit
from tests.beds import pretend
from tests.beds.machine import require, sh
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.standin import repository as standin


@pytest.mark.parametrize("kind", ["link", "wrapper"])
def test_the_real_toolkit_is_found_behind_a_link_or_a_wrapper(tmp_path, kind):
    real = probe_toolkit(require("nvcc"), "g++")
    nvcc = tmp_path / "nvcc"
    if kind == "link":
        nvcc.symlink_to(real.nvcc)
    else:
        nvcc.write_text(f'#!/bin/sh\nexec {real.nvcc} "$@"\n')
        nvcc.chmod(0o755)
    assert probe_toolkit(str(nvcc), "g++") == real
    assert os.path.isfile(f"{real.include_dirs[0]}/cuda_runtime.h") and 86 in real.archs


def test_a_program_links_against_the_generated_stub_but_can_never_load_it(tmp_path):
    real = probe_toolkit(require("nvcc"), "g++")
    cuda = tmp_path / "cuda"
    toolkit.link_toolkit(cuda, Tools(real.nvcc, "gcc", "g++", list(real.include_dirs), [], 17))
    (tmp_path / "main.c").write_text("#include <cuda.h>\nint main() { return cuInit(0) + cuMemFree(0); }\n")
    stubs = cuda / "lib64/stubs"
    sh("gcc", "main.c", f"-I{cuda}/include", f"-L{stubs}", "-lcuda", "-o", "main", cwd=tmp_path)
    libraries = sh("ldd", tmp_path / "main", env={"LD_LIBRARY_PATH": str(stubs), "PATH": os.environ["PATH"]})
    assert "libcuda.so.1" in libraries and str(stubs) not in libraries


@pytest.mark.parametrize(
    ("slurm", "site_memory", "expected"),
    [
        ({"SLURM_CPUS_PER_TASK": "16", "SLURM_MEM_PER_NODE": "59392"}, None, 14),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_MEM_PER_NODE": "59392"}, None, 4),
        ({"SLURM_CPUS_PER_TASK": "16", "SLURM_MEM_PER_CPU": "1000"}, None, 3),
        ({"SLURM_CPUS_PER_TASK": "32"}, 20 * 1024, 5),
        ({"SLURM_MEM_PER_NODE": "256"}, None, 1),
    ],
)
def test_parallelism_follows_the_allocation_not_the_node(monkeypatch, slurm, site_memory, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128))
    monkeypatch.setattr(allocation, "_machine_memory", lambda: 1 << 20)
    capacity = allocation.capacity_of_job(4096, site_memory, slurm, None)
    assert min(capacity.slots, capacity.at_first) == expected


@pytest.mark.parametrize(("most", "expected"), [(None, (4, 6)), (64, (4, 6)), (5, (4, 5)), (2, (2, 2))])
def test_a_limit_never_raises_parallelism_past_what_memory_allows(monkeypatch, most, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4))
    monkeypatch.setattr(allocation, "_machine_memory", lambda: 24 * 1024)
    capacity = allocation.capacity_of_job(4096, None, {}, most)
    assert (capacity.slots, capacity.at_first) == expected


MEETING = """\
case "$*" in *-c\\ *meet*.c | *-c\\ *meet*.c\\ *)
    touch {folder}/here.$$
    for _ in $(seq 100); do [ "$(ls {folder} | grep -c here)" -ge 2 ] && break; sleep 0.1; done
    sleep 0.3; ls {folder} | grep -c here >> {folder}/company; sleep 0.3; rm {folder}/here.$$
esac"""


def test_extensions_and_their_files_compile_at_once_but_within_the_limit(user):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    (meeting := user.folder / "meeting").mkdir()
    user.site(
        f"stacks: {{name: watched, cxx: {pretend.gcc(user, '12.2.0', MEETING.format(folder=meeting))}}}"
    )
    for number in range(4):
        user.write(f"many/meet{number}.c", f"int f{number}(void) {{ return 0; }}\n")
    extensions = 'Extension("a", ["meet0.c", "meet1.c"]), Extension("b", ["meet2.c", "meet3.c"])'
    user.write("many/setup.py", f'from setuptools import *\nsetup(name="many", ext_modules=[{extensions}])\n')
    recipe = user.write("many.yaml", "architectures: {compiled: no}\nmemory_per_compile: 100M\n")
    two_cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    done = user.shell(*two_cores, *user.program, "submit", "./many", "--recipe", recipe, "--no-gpu-check")
    assert done.returncode == 0, done.stdout + done.stderr
    assert max(map(int, (meeting / "company").read_text().split())) == 2


def test_the_cache_sees_a_change_that_only_the_host_side_of_a_cuda_file_shows(user):
    origin = user.repository()
    kernel = (origin.folder / "kernel.cu").read_text() + '#ifndef __CUDA_ARCH__\n#include "host.h"\n#endif\n'
    for value in (1, 2):
        origin.commit({"kernel.cu": kernel, "host.h": f'extern "C" int host() {{ return {value}; }}\n'})
        user.run("submit", origin.url, *NO_GPU, "--arch", "80")
        assert user.python("import tinykernel; print(tinykernel.native.host())") == str(value)


def test_a_wheel_without_the_architecture_asked_for_is_not_installed(user):
    origin, before = user.repository(), contents(user.env)
    origin.edit("setup.py", 'os.environ["TCNN_CUDA_ARCHITECTURES"]', '"120a"')
    failed = user.json("submit", origin.url, *NO_GPU, status=1)
    assert failed["cause"] == "built-for-other-gpu" and "sm_120" in failed["summary"]
    assert contents(user.env) == before and user.json("store", "list")["entries"] == []


def test_a_uv_venv_without_pip_gains_only_the_package(user):
    uv = shutil.which("uv", path=os.path.dirname(user.program[0])) or require("uv")
    sh(uv, "venv", "--python", "/usr/bin/python3", prefix := user.folder / "uv-env")
    before = set(os.listdir(site_packages(prefix)))
    user.run("submit", user.repository().url, *NO_GPU, "--env", prefix)
    added = set(os.listdir(site_packages(prefix))) - before - {"__pycache__"}
    assert added == {"tinykernel", "tinykernel-1.0.dist-info"} and user.edition(prefix) == 1
    subprocess.run([uv, "pip", "uninstall", "--python", prefix, "tinykernel"], check=True)
    assert not (site_packages(prefix) / "tinykernel").exists()


def test_after_a_torch_change_only_files_that_include_torch_are_compiled(user):
    origin = standin.create(user.folder / "upstream")
    user.env = user.new_env("before", torch=True)
    request = ["submit", "--source", origin.url, *NO_GPU, "--no-cmake"]
    user.run(*request)

    # Another build of torch, in another env.
    real = site_packages(user.env).joinpath("shared.pth").read_text().strip()
    torch = site_packages(after := user.new_env("after", torch=True)) / "torch"
    sh("cp", "-as", f"{real}/torch", torch)
    (torch.parent / "nvidia").symlink_to(f"{real}/nvidia")
    for path in (torch / "version.py", torch / "include/torch/headeronly/version.h"):
        text = path.read_text()
        path.unlink()
        path.write_text(text.replace("2.14.1", "2.14.2") + "\n")
    run = user.json(*request, "--env", after)
    events = (user.run_folder(run) / "build.progress").read_text().splitlines()
    assert [event for event in events if event.startswith("compiled") and " hit " not in event] == [
        "compiled miss bindings.cpp"
    ]
    assert run["files"]["done"] > 2
