"""Each known cause, set up for real, is mended or refused before any job is submitted."""

import json
import os
import shutil
import sys
import time

import pytest

from tests.beds import pretend
from tests.beds.machine import sh, unavailable
from tests.beds.researcher import NO_GPU, contents, site_packages

SETUP = """\
import torch
from setuptools import Extension, setup
setup(name="package", ext_modules=[Extension("native", ["kernel.cu"])])
"""


@pytest.fixture
def user(user):
    return with_torch_package(user)


@pytest.fixture
def researcher(researcher):
    return with_torch_package(researcher)


@pytest.fixture
def no_modules(user):
    """Or else the developer's own modules would mend what the test breaks."""
    profile = user.write("home/.bash_profile", "export MODULEPATH=\n")
    user.variables.update(HOME=str(profile.parent), MODULEPATH="")


def with_torch_package(person):
    pretend.torch(person.env)
    person.write("package/setup.py", SETUP)
    person.write("package/kernel.cu", "")
    return person


def findings(person, *options, status=0, **more):
    options = options if person.cluster or "--arch" in options else (*options, *NO_GPU)
    report = person.json("doctor", "./package", *options, status=status, **more)
    return {finding["cause"]: finding for finding in reversed(report["findings"])}


def refused(person, cause, *options, status=1, **more):
    """`submit` must stop with an error of this cause, having started nothing and changed nothing."""
    options = options if person.cluster or "--arch" in options else (*options, *NO_GPU)
    before = contents(person.env)
    document = person.json("submit", "./package", *options, status=status, **more)
    assert (document["run"], document["jobs"]) == (None, [])
    assert not (person.home / "runs").exists() and contents(person.env) == before
    errors = [f for f in document["findings"] if f["level"] == "error" and f["cause"] == cause]
    assert errors and errors[0]["fix"], document["findings"]
    return errors[0]


def script(person, *options, **more):
    return person.json("submit", "./package", *options, "--dry-run", **more)["scripts"]["build"]


def test_a_healthy_setup_gets_no_error_and_the_usual_traps_are_mended(researcher):
    researcher.env = researcher.new_env("real", torch=True)
    habits = '# FORCE_CUDA, -std=c++17, os.getenv("FLASH_ATTENTION_FORCE_BUILD", "FALSE") == "TRUE", a.whl\n'
    researcher.write("package/setup.py", SETUP + habits)
    found = findings(researcher)
    assert {finding["level"] for finding in found.values()} == {"mended"}
    text = script(researcher)
    for cause, remedy in {
        "unknown-compute-capability": "TCNN_CUDA_ARCHITECTURES='80;86' TORCH_CUDA_ARCH_LIST='8.0;8.6'",
        "built-without-cuda": "FORCE_CUDA=1",
        "build-isolation": "--no-build-isolation",
        "libcuda-not-found": "LIBRARY_PATH=$CUDA_HOME/lib64:$CUDA_HOME/lib64/stubs",
        "out-of-memory": "MAX_JOBS=$jobs",
        "no-network": "--no-index",
        "glibc-too-old": "FLASH_ATTENTION_FORCE_BUILD=TRUE",
        "cxx-standard-too-old": "CXX=$work/bin/g++",
    }.items():
        assert cause in found and remedy in text
    table = researcher.run("doctor", "./package").stdout
    assert "torch    CUDA 13.0  75 80 86 90" in table and "building needs 13.x" in table


def test_all_findings_come_at_once(researcher):
    pretend.torch(researcher.env, "1.11.0+cu102", "10.2", "sm_37 sm_50 sm_60 sm_70", ninja="--version")
    found = findings(researcher, "--account", "nope", status=1)
    causes = {"torch-lacks-gpu-arch", "torch-cuda-mismatch", "ninja-version-edit", "slurm-invalid-account"}
    assert causes <= {cause for cause, finding in found.items() if finding["level"] == "error"}


def test_unknown_compute_capability(user):
    report = user.json("submit", "./package", "--no-gpu-check", status=1, env={"PATH": "/usr/bin:/bin"})
    assert report["cause"] == "unknown-compute-capability"


def test_built_for_other_gpu(researcher):
    assert "sm_90" in refused(researcher, "built-for-other-gpu", "--arch", "h100")["found"]


def test_arch_unsupported_by_toolchain(user):
    pretend.torch(user.env, gpus="sm_70 sm_80")
    assert (
        "sm_70" in refused(user, "arch-unsupported-by-toolchain", "--arch", "v100", "--no-gpu-check")["found"]
    )


def test_a_gpu_that_the_toolchain_lacks_is_left_out_and_named(researcher):
    pretend.torch(researcher.env, gpus="sm_70 sm_80")
    researcher.site("queues: {old: {partition: gpuA40x4, gpus: v100}}")
    assert "V100 (sm_70) is left out" in findings(researcher)["arch-unsupported-by-toolchain"]["found"]
    assert "TCNN_CUDA_ARCHITECTURES='80;86'" in script(researcher)


def test_driver_not_loaded(user):
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has a GPU")
    assert "--no-gpu-check" in refused(user, "driver-not-loaded", "--arch", "86")["fix"]


def test_stubs_on_the_loader_path_are_dropped(user):
    variables = {"LD_LIBRARY_PATH": "/sw/cuda/lib64/stubs:/sw/lib"}
    assert findings(user, env=variables)["driver-not-loaded"]["level"] == "mended"
    line = next(line for line in script(user, *NO_GPU, env=variables).splitlines() if "/stubs/*" in line)
    assert user.shell("bash", "-c", f"{line}\necho $LD_LIBRARY_PATH", env=variables).stdout == "/sw/lib\n"


def test_driver_too_old(researcher):
    researcher.site("queues: {a40: {driver: 535.104}, a100: {driver: 535.104}}")
    assert "whl/cu126" in refused(researcher, "driver-too-old")["fix"]


def test_torch_lacks_gpu_arch(user):
    pretend.torch(user.env, "1.11.0+cu102", "10.2", "sm_37 sm_50 sm_60 sm_70")
    assert (
        "-m pip install --force-reinstall torch --index-url" in refused(user, "torch-lacks-gpu-arch")["fix"]
    )


def test_torch_missing_broken_or_without_cuda(user):
    folder = pretend.torch(user.env, "2.13.0+cpu", None)
    refused(user, "torch-cpu-only")
    pretend.torch(user.env)
    (folder / "__init__.py").write_text("raise ImportError('libcudnn.so.9')")
    assert "libcudnn" in refused(user, "torch-missing")["found"]
    shutil.rmtree(folder)
    refused(user, "torch-missing")


def test_nvcc_not_found(user, no_modules):
    user.site("stacks: {name: none, cuda_home: /nonexistent}")
    assert "--no-fetch" in refused(user, "nvcc-not-found", "--no-fetch")["fix"]
    mended = findings(user)["nvcc-not-found"]
    assert mended["level"] == "mended" and "NVIDIA's wheels, about 300 MiB" in mended["fix"]
    assert not any(path.is_file() for path in (user.home / "tools").rglob("*"))


def test_stale_system_nvcc(user):
    variables = {"PATH": f"{pretend.toolkit(user, '10.1')}/bin:{os.environ['PATH']}", "CUDA_HOME": ""}
    assert findings(user, env=variables)["stale-system-nvcc"]["level"] == "mended"
    assert "cuda-10.1" not in script(user, *NO_GPU, env=variables)


def test_torch_cuda_mismatch(user):
    pretend.torch(user.env, "2.0.1+cu118", "11.8")
    assert "CUDA 11.x" in refused(user, "torch-cuda-mismatch", "--no-fetch")["needed"]


def test_the_stack_that_suits_torch_is_chosen(user):
    user.site(f"stacks: [{{name: old, cuda_home: {pretend.toolkit(user, '12.4')}}}, {{name: new}}]")
    assert "from the stack 'new'" in findings(user)["torch-cuda-mismatch"]["fix"]
    refused(user, "torch-cuda-mismatch", "--stack", "old", "--no-fetch")


def test_a_toolkit_newer_than_the_tables_gets_a_trial_compile(user):
    user.write("package/setup.py", SETUP.replace("import torch\n", ""))
    home = pretend.toolkit(user, "19.0")
    for name in ("include", "lib64"):
        (home / name).symlink_to(f"/usr/local/cuda/{name}")
    user.site(f"stacks: {{name: future, cuda_home: {home}}}")
    assert "CUDA 19.0" in user.run("doctor", "./package", *NO_GPU).stdout


def test_the_trial_compile_runs_once_and_while_torch_is_being_imported(user):
    trials = user.folder / "trials"
    cxx = pretend.gcc(user, "12.2.0", before=f'case "$*" in *host.cpp) echo trial >>{trials} ;; esac')
    user.site(f"stacks: {{name: watched, cxx: {cxx}}}")
    module = site_packages(user.env) / "torch/__init__.py"
    wait = f"timeout 60 sh -c 'until [ -e {trials} ]; do sleep 0.1; done'"
    module.write_text(f"import os\nassert os.system({wait!r}) == 0\n{module.read_text()}")
    assert "torch-missing" not in findings(user)
    assert trials.read_text() == "trial\n"


def test_cuda_dev_files_missing(user):
    (site_packages(user.env) / "nvidia").unlink()
    if os.path.exists("/usr/local/cuda/include/cublas_v2.h"):
        pytest.skip("this machine's toolkit is complete")
    assert "cublas_v2.h" in refused(user, "cuda-dev-files-missing", "--no-fetch")["found"]
    assert "cuda-13.0-cublas-cusolver-cusparse" in findings(user)["cuda-dev-files-missing"]["fix"]


def request_needing(user, header):
    recipe = user.write("package.yaml", f"headers: [{header}]")
    return ["submit", "--recipe", recipe, "--source", user.repository().url, *NO_GPU]


def test_a_trial_that_passed_through_cpath_is_not_trusted_without_it(user):
    header = user.write("include/only_here.h", "")
    request = [*request_needing(user, "only_here.h"), "--no-fetch", "--dry-run"]
    user.run(*request, env={"CPATH": str(header.parent)})
    assert "only_here.h" in str(user.json(*request, status=1)["findings"])


def test_a_header_that_the_toolkit_lacks_is_fetched_and_the_advice_works_too(user):
    if os.path.exists("/usr/local/cuda/include/nvml.h"):
        pytest.skip("this machine's toolkit is complete")
    request = request_needing(user, "nvml.h")
    advice = user.run(*request, "--no-fetch", status=1)
    assert "pip install --target nvml nvidia-nvml-dev" in advice.stdout + advice.stderr

    sh(sys.executable, "-m", "pip", "install", "--target", "nvml", "nvidia-nvml-dev", cwd=user.folder)
    (header,) = (user.folder / "nvml").rglob("nvml.h")
    user.run(*request, "--no-fetch", "--dry-run", env={"CPATH": str(header.parent)})

    assert "cuda-13.0-nvml" in user.run(*request).stderr
    assert user.edition() == 1


@pytest.mark.parametrize(("version", "cause"), [("16.1.0", "gcc-too-new"), ("7.5.0", "gcc-too-old")])
def test_gcc_out_of_range(user, no_modules, version, cause):
    cxx = pretend.gcc(user, version)
    assert "GCC 12" in findings(user, env={"CXX": str(cxx)})[cause]["fix"]
    user.site(f"stacks: {{name: only, cxx: {cxx}}}")
    assert version in refused(user, cause, "--no-fetch")["found"]


def test_nvcc_gcc_header_bug(user):
    pretend.torch(user.env, "1.11.0+cu115", "11.5")
    user.site(
        f"stacks: {{name: a, cuda_home: {pretend.toolkit(user, '11.5')}, cxx: {pretend.gcc(user, '11.3.0')}}}"
    )
    assert "GCC 10" in refused(user, "nvcc-gcc-header-bug", "--no-fetch")["fix"]


def test_libstdcxx_too_old(user, no_modules):
    """The compiler links against a C++ library with a symbol version that the system's lacks."""
    source = user.write(
        "newer/lib.c", "void _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE() {}\n"
    )
    versions = user.write("newer/versions", "GLIBCXX_3.4.99 { global: _ZN*; };\n")
    link = ["-Wl,-soname,libstdc++.so.6", f"-Wl,--version-script={versions}"]
    sh("gcc", "-shared", "-fPIC", source, *link, "-o", source.with_name("libstdc++.so"))
    cxx = pretend.gcc(user, "14.2.0", before=f'case "$*" in *host.so) set -- -L{source.parent} "$@";; esac')
    user.site(f"stacks: {{name: only, cxx: {cxx}}}")
    assert "GLIBCXX_3.4.99" in refused(user, "libstdcxx-too-old", "--no-fetch")["found"]


def test_system_headers_missing(user):
    recipe = user.write("recipe.yaml", "headers: [EGL/no-such-egl.h]\n")
    assert "EGL/no-such-egl.h" in refused(user, "system-headers-missing", "--recipe", recipe)["found"]


def test_ninja_missing_and_setuptools_too_new(user):
    user.write("package/setup.py", "import pkg_resources\n" + SETUP)
    (site_packages(user.env) / "setuptools-82.0.0.dist-info").mkdir()
    broken = user.write("bin/ninja", "#!/bin/sh\nexit 127\n", 0o755).parent
    variables = {"PATH": f"{broken}:{os.environ['PATH']}"}
    found = findings(user, env=variables)
    assert found["ninja-missing"]["level"] == found["setuptools-too-new"]["level"] == "mended"
    assert "/tools/overlays/" in script(user, *NO_GPU, env=variables)


def test_ninja_version_edit(user):
    folder = pretend.torch(user.env, ninja="--version")
    sh("sh", "-c", refused(user, "ninja-version-edit")["fix"])
    assert (folder / "utils/cpp_extension.py").read_text() == "command = ['ninja', '-v']\n"


def test_missing_submodules(user):
    user.write("package/.gitmodules", '[submodule "fmt"]\n\tpath = deps/fmt\n\turl = ../fmt\n')
    (user.folder / "package/deps/fmt").mkdir(parents=True)
    assert "deps/fmt" in refused(user, "missing-submodules")["found"]


def test_env_not_writable(researcher):
    researcher.run("--version")
    sh("chown", "nobody", site_packages(researcher.env))
    assert "venv" in refused(researcher, "env-not-writable")["fix"]
    assert "system Python" in refused(researcher, "env-not-writable", "--env", "/usr/bin/python3")["found"]


def test_torch_abi_mismatch(user):
    build = {"parts": {"torch": "2.9.1 abc"}, "archs": [], "cmake": False}
    record = json.dumps({"format": 1, "package": "package", "build": build})
    user.write(f"{site_packages(user.env)}/package-1.dist-info/hpcbuild.json", record)
    user.write(f"{site_packages(user.env)}/package-1.dist-info/RECORD", "package-1.dist-info/RECORD,,\n")
    assert "2.9.1" in findings(user)["torch-abi-mismatch"]["found"]


def test_stale_jit_lock(user):
    lock = user.write("extensions/py311_cu130/nerfacc_cuda/lock", "")
    variables = {"TORCH_EXTENSIONS_DIR": str(user.folder / "extensions")}
    assert "stale-jit-lock" not in findings(user, env=variables)
    os.utime(lock, (0, time.time() - 86400))
    assert findings(user, env=variables)["stale-jit-lock"]["fix"].endswith(f"rm {lock}")
    assert lock.exists()


def test_pycuda_runtime_compile(user):
    assert "pycuda-runtime-compile" in findings(user, "--recipe", "pycuda")
    before_the_build = script(user, *NO_GPU, "--recipe", "pycuda").partition("compile()")[0]
    assert "export PATH=/" in before_the_build and "-ccbin /" in before_the_build


def test_time_limit(researcher):
    researcher.site("queues: {a40: {max_time: 10m}}")
    assert findings(researcher)["time-limit"]["level"] == "warning"
    assert "#SBATCH --time=00:10:00" in script(researcher)


def test_disk_full(user):
    if os.geteuid() != 0:
        unavailable("mounting a small file system needs root")
    sh("mount", "-t", "tmpfs", "-o", "size=5m", "none", user.home)
    try:
        assert "has room for" in refused(user, "disk-full")["found"]
    finally:
        sh("umount", user.home)


def test_no_network(user):
    assert "bundle" in refused(user, "no-network", "--source", "http://127.0.0.1:9/package", status=3)["fix"]


def test_module_not_found(researcher):
    researcher.site("stacks: {name: gone, modules: load cuda/11.6.1}")
    assert "cuda/11.6.1" in refused(researcher, "module-not-found", "--stack", "gone")["found"]
    assert "from the stack 'cuda-13.0'" in findings(researcher)["module-not-found"]["fix"]


def test_shell_not_initialized(researcher):
    researcher.site(f"module_init: {researcher.write('init.sh', 'unset -f module')}")
    assert "module_init" in refused(researcher, "shell-not-initialized")["fix"]


def test_slurm_invalid_account(researcher):
    assert (
        "Did you mean 'test-gpu'"
        in refused(researcher, "slurm-invalid-account", "--account", "test-gpo")["fix"]
    )


def test_slurm_invalid_partition(researcher):
    found = refused(researcher, "slurm-invalid-partition", "--partition", "gpuA40x5")
    assert "Did you mean 'gpuA40x4'" in found["fix"]


def test_slurm_qos_limit(researcher):
    researcher.site("queues: {a40: {qos: premium}}")
    assert "Invalid qos" in refused(researcher, "slurm-qos-limit")["found"]


def test_an_edit_that_does_not_match_is_reported(user):
    recipe = user.write("recipe.yaml", "edits: {file: setup.py, find: no such text}\n")
    assert findings(user, "--recipe", recipe)["edit-not-applied"]["level"] == "warning"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", SETUP.replace('"package"', '"package", python_requires="<3.6"')),
        ("setup.cfg", "[options]\npython_requires = <3.6\n"),
        ("pyproject.toml", '[project]\nname = "package"\nrequires-python = "<3.6"\n'),
        ("PKG-INFO", "Name: package\nRequires-Python: <3.6\n"),
    ],
    ids=lambda value: value.split()[0],
)
def test_a_source_for_another_python_is_refused(user, name, text):
    user.write(f"package/{name}", text)
    assert refused(user, "dependency-conflict")["needed"] == "Python <3.6"


def test_a_recipe_may_lift_the_limit_on_python(user):
    user.write("package/setup.cfg", "[options]\npython_requires = <3.6\n")
    recipe = user.write("recipe.yaml", "edits: {file: setup.cfg, find: <3.6, replace: <4}\n")
    assert "dependency-conflict" not in findings(user, "--recipe", recipe)


def test_the_job_stops_if_torch_changed_while_it_queued(researcher):
    researcher.site("options: [--hold]")
    run = researcher.json("submit", "./package", "--detach")
    pretend.torch(researcher.env, "2.15.0+cu130")
    researcher.shell("scontrol", "release", run["jobs"][0])
    assert researcher.json("status", run["run"], "--wait", status=1)["cause"] == "env-changed"
