"""Builds that are really broken, with the real tools, and what `explain` makes of their output."""

import io
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.diagnosis.explain import explain_stream
from tests.beds.machine import require, unavailable

LMOD = Path("/usr/share/lmod/lmod/init/bash")
PIP = '"$PYTHON" -m pip --isolated --disable-pip-version-check'
MAIN = "echo 'int main() {}' > a.cpp; cp a.cpp a.cu\n"
LOAD = '"$PYTHON" -c "import ctypes; ctypes.CDLL(\'./ext.so\')"'


def cmake(*lines):
    project = "\n".join(["cmake_minimum_required(VERSION 3.18)", *lines])
    return f"echo '{project}' > CMakeLists.txt\ncmake . -B build"


def pip_project(backend):
    """A project whose build needs no download."""
    return f"""mkdir p; echo "{backend}" > p/backend.py
        printf '%s\\n' '[build-system]' 'requires = []' 'build-backend = "backend"' \\
            'backend-path = ["."]' > p/pyproject.toml
        {PIP} wheel --no-index ./p"""


def needing_version(library, version):
    """An extension linked against a later release of a system library than the one that is installed."""
    return f"""echo 'void later(void) {{}}' > lib.c; echo '{version} {{ later; }};' > lib.map
        gcc -shared -nostdlib lib.c -Wl,--version-script=lib.map,-soname={library} -o newer.so
        echo 'void later(void); void f(void) {{ later(); }}' > ext.c
        gcc -shared -fPIC -nostdlib ext.c newer.so -o ext.so
        {LOAD}"""


# name: (cause, programs, script)
BREAKS = {
    "an architecture that nvcc lacks": (
        "arch-unsupported-by-toolchain",
        "nvcc",
        MAIN + "nvcc -arch=sm_13 -c a.cu",
    ),
    "a gcc above nvcc's limit": (
        "gcc-too-new",
        "nvcc",
        MAIN + "nvcc -Xcompiler -U__GNUC__,-D__GNUC__=99 -c a.cu",
    ),
    "no driver library": ("libcuda-not-found", "g++", MAIN + "g++ -c a.cpp; ld -nostdlib a.o -lcuda"),
    "no driver library, with gold": (
        "libcuda-not-found",
        "ld.gold",
        MAIN + "g++ -c a.cpp; ld.gold -nostdlib a.o -lcuda",
    ),
    "no runtime library": ("cuda-dev-files-missing", "g++", MAIN + "g++ -c a.cpp; ld -nostdlib a.o -lcudart"),
    "no toolkit headers": (
        "cuda-dev-files-missing",
        "g++",
        "echo '#include <cuda_runtime_api.h>' > a.cpp; g++ -nostdinc -I. -fdiagnostics-color=always -c a.cpp",
    ),
    "no Python headers": ("system-headers-missing", "gcc", "echo '#include <Python.h>' > a.c; gcc -c a.c"),
    "a standard that gcc does not know": ("gcc-too-old", "g++", MAIN + "g++ -std=c++47 -c a.cpp"),
    "C++17 code built as C++14": (
        "cxx-standard-too-old",
        "g++",
        "printf '#include <optional>\\nstd::optional<int> x;' > a.cpp; g++ -std=c++14 -c a.cpp",
    ),
    "too little memory": (
        "out-of-memory",
        "g++",
        "echo '#include <regex>' > a.cpp; ulimit -v 90000; g++ -c a.cpp",
    ),
    "a killed compiler": (
        "out-of-memory",
        "g++",
        MAIN + "printf '#!/bin/sh\\nkill -9 $$' > cc1plus; chmod +x cc1plus; g++ -B. -c a.cpp",
    ),
    "a full disk": ("disk-full", "g++", MAIN + "g++ -E a.cpp > /dev/full"),
    "cmake without nvcc": (
        "nvcc-not-found",
        "cmake",
        "export CUDACXX=$PWD/bin/nvcc\n" + cmake("project(p CUDA)"),
    ),
    "cmake without ninja": (
        "ninja-missing",
        "cmake",
        cmake("project(p NONE)") + " -G Ninja -DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=0"
        " -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=0",
    ),
    "a clone that is not recursive": (
        "missing-submodules",
        "git cmake",
        """git init -q fmt; touch fmt/CMakeLists.txt; git -C fmt add .; git -C fmt commit -qm x
        git init -q top; git -C top -c protocol.file.allow=always submodule -q add ../fmt dependencies/fmt
        git -C top commit -qm x; git clone top clone; cd clone
        """
        + cmake("project(p NONE)", "add_subdirectory(dependencies/fmt)"),
    ),
    "ninja misses a submodule's source": (
        "missing-submodules",
        "ninja",
        "echo 'build f.o: phony dependencies/fmt/src/format.cc' > build.ninja; ninja",
    ),
    "ninja --version": (
        "ninja-version-edit",
        "ninja g++",
        "ninja --version; g++ -shared build/ext.o -o ext.so",
    ),
    "an isolated build": ("build-isolation", "", pip_project("import torch")),
    "no pkg_resources": ("setuptools-too-new", "", '"$PYTHON" -S -c "import pkg_resources"'),
    "another torch": (
        "torch-abi-mismatch",
        "g++",
        "echo 'namespace c10 { void gone(); } void f() { c10::gone(); }' > a.cpp\n"
        "g++ -shared -fPIC a.cpp -o ext.so\n" + LOAD,
    ),
    "a newer libstdc++": ("libstdcxx-too-old", "gcc", needing_version("libstdc++.so.6", "GLIBCXX_3.4.99")),
    "a newer glibc": ("glibc-too-old", "gcc", needing_version("libm.so.6", "GLIBC_2.99")),
    "no module command": ("shell-not-initialized", "", "module load cuda; nvcc-of-that-module --version"),
    "a source that is not there": ("source-file-missing", "g++", "g++ -c csrc/ops.cpp"),
    "a source that is not there, with nvcc": ("source-file-missing", "nvcc", "nvcc -c csrc/ops.cu"),
    "a setup.py that imports a build tool": (
        "build-dependency-missing",
        "",
        "echo 'import psutil' > setup.py; \"$PYTHON\" -S setup.py",
    ),
    "a setup.py that asks git for a tag": (
        "git-metadata-missing",
        "git",
        """git init -q; git commit -q --allow-empty -m x
        "$PYTHON" -c "import subprocess; subprocess.check_output(['git', 'describe'])" """,
    ),
    "another Python's home": ("mixed-pythons", "", 'PYTHONHOME=$PWD "$PYTHON" -c pass'),
    "a Python without its library": (
        "env-damaged",
        "",
        """library=env/lib/$("$PYTHON" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
        mkdir -p env/bin "$library/lib-dynload"; touch "$library/os.py"
        cp "$(realpath "$PYTHON")" env/bin/python; env/bin/python -c pass""",
    ),
    "an nvcc away from its toolkit": (
        "toolkit-mixed",
        "nvcc",
        MAIN + "eval \"$(nvcc --dryrun -c a.cu 2>&1 | grep -o '_HERE_=.*')\"; cp $_HERE_/nvcc .\n"
        "./nvcc -I$_HERE_/../include -ptx a.cu",
    ),
    "PTX from a newer toolkit": (
        "toolkit-mixed",
        "nvcc",
        "printf '.version 99.0\\n.target sm_75\\n' > a.ptx; nvcc -cubin a.ptx",
    ),
    "a removed member": (
        "removed-cuda-api",
        "nvcc",
        "printf '#include <cuda_runtime_api.h>\\nint f(cudaDeviceProp p) { return p.computeMode; }' > a.cpp"
        "; nvcc -c a.cpp",
    ),
    "cmake without a C++ compiler": (
        "toolchain-broken",
        "cmake",
        "export CXX=$PWD/bin/g++\n" + cmake("project(p CXX)"),
    ),
    "an instruction of a newer GPU": (
        "arch-too-old-for-source",
        "nvcc",
        """echo '__global__ void k() { asm volatile("cp.async.commit_group;"); }' > a.cu
        nvcc -arch=sm_75 -cubin a.cu""",
    ),
    "a typo": ("unknown", "nvcc", "echo 'int f() { return widht; }' > a.cu; nvcc -c a.cu"),
    "a ref that does not exist": ("unknown", "git", "git init -q r; git clone -b v9 r clone"),
}


def run(script, folder, programs="", **settings):
    for program in programs.split():
        require(program)
    git = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHON": sys.executable, **git, **settings}
    return subprocess.run(
        ["bash", "-c", script], cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def assert_fails_with(cause, done):
    log = done.stdout if isinstance(done.stdout, bytes) else (done.stdout + done.stderr).encode()
    assert done.returncode != 0, log
    explanation = explain_stream(io.BytesIO(log))
    assert (explanation.cause, bool(explanation.evidence)) == (cause, True), log.decode()


@pytest.mark.parametrize("name", BREAKS)
def test_broken_build(name, tmp_path):
    cause, programs, script = BREAKS[name]
    assert_fails_with(cause, run(script, tmp_path, programs))


@pytest.mark.parametrize(
    ("compiler", "file", "source"),
    [
        ("nvcc", "a.cu", "float best = FLT_MAX;"),
        ("g++", "a.cpp", "uint32_t count;"),
        ("g++", "a.cpp", "int most = std::numeric_limits<int>::max();"),
        ("g++", "a.cpp", "std::vector<int> values;"),
        ("g++", "a.cpp", "std::bitset<8> bits;"),
    ],
)
def test_the_include_that_is_advised_makes_the_file_compile(compiler, file, source, tmp_path):
    (tmp_path / file).write_text(f"{source}\n")
    failed = run(f"{compiler} -c {file}", tmp_path, compiler)
    assert_fails_with("missing-include", failed)
    include = re.search("#include <.*?>", explain_stream(io.BytesIO(failed.stdout)).fix)[0]
    (tmp_path / file).write_text(f"{include}\n{source}\n")
    assert run(f"{compiler} -c {file}", tmp_path).returncode == 0


def test_the_successors_that_are_advised_make_the_file_compile(tmp_path):
    source = "__global__ void k(int* x) { *x = cub::Max()(cub::Min()(1, 2), cub::Sum()(3, cub::LaneId())); }"
    (tmp_path / "a.cu").write_text(f"namespace cub {{}}\n{source}\n")
    failed = run("nvcc -ptx a.cu", tmp_path, "nvcc")
    assert_fails_with("removed-cuda-api", failed)
    fix = explain_stream(io.BytesIO(failed.stdout)).fix
    for new, old in re.findall("`([^`]+)` for `(cub::\\w+)`", fix):
        source = source.replace(old, new)
    (tmp_path / "a.cu").write_text("\n".join([*re.findall("#include <.*?>", fix), source]))
    assert run("nvcc -ptx a.cu", tmp_path).returncode == 0


@pytest.mark.parametrize("language", ["de", "es", "fr", "ja", "ru", "uk", "zh_CN", "zh_TW", "tr", "vi"])
def test_the_linker_in_other_languages(language, tmp_path):
    if not Path(f"/usr/share/locale/{language}/LC_MESSAGES/ld.mo").exists():
        pytest.skip("this machine has no translations")
    done = run("ld -nostdlib -lcuda", tmp_path, "ld", LC_ALL="C.UTF-8", LANGUAGE=language)
    assert_fails_with("libcuda-not-found", done)


@pytest.mark.parametrize(
    "script", ["git clone http://{}/r.git", PIP + " download --retries 1 --index-url http://{}/simple ninja"]
)
def test_a_server_that_cannot_be_reached(script, tmp_path):
    # A port that is ours but does not listen refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = run(script.format(address), tmp_path, "git", PIP_CONFIG_FILE=os.devnull)
    assert_fails_with("no-network", done)


def test_a_module_that_does_not_exist(tmp_path):
    if not LMOD.exists():
        unavailable("Lmod is not installed")
    done = run(f"source {LMOD}; module load cuda/0.1; ./bin/nvcc", tmp_path, MODULEPATH=str(tmp_path))
    assert_fails_with("module-not-found", done)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--account=nope", "slurm-invalid-account"),
        ("--partition=nope", "slurm-invalid-partition"),
        ("--mem=999G", "slurm-invalid-partition"),
        ("--qos=nope", "slurm-qos-limit"),
    ],
)
def test_a_request_that_slurm_refuses(cluster, option, cause):
    assert_fails_with(
        cause, cluster.as_user("sbatch", "--test-only", "-A", "test-cpu", option, "--wrap=true")
    )


def test_a_build_that_is_mended_and_run_again(tmp_path):
    configure = cmake("project(p C)", "add_executable(a a.c)")
    script = f"""echo '#include <Python.h>' > a.c; {configure}; cmake --build build
        echo 'int main() {{}}' > a.c; cmake --build build"""
    done = run(script, tmp_path, "cmake gcc make")
    assert b"Python.h" in done.stdout
    assert (done.returncode, explain_stream(io.BytesIO(done.stdout)).cause) == (0, "none")
