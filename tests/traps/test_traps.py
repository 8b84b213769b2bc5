"""Packages with the habits of real build scripts must install unedited."""

import shlex
import shutil
from pathlib import Path

import pytest

from orchestrator.payload.base import fatbin
from orchestrator.probe.tools import probe_toolkit
from orchestrator.sources import selection
from orchestrator.sources.surrounding import surrounding
from tests.beds.machine import require, sh
from tests.beds.researcher import NO_GPU, contents, site_packages

PACKAGES = Path(__file__).with_name("packages")
KERNEL = "__global__ void fill(float* out) { out[threadIdx.x] = 1.0f; }\n"
MODULE = """
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&definition); }
"""
# Needs no torch, so it builds in seconds. It compiles each file of FLAGS, all at once.
PLAIN_SETUP = """
import os, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = {flags!r}

class Build(build_ext):
    def run(self):
        {before}
        running = [
            subprocess.Popen([{nvcc!r}, "-Xcompiler", "-fPIC", *words, "-c", name, "-o", name + ".o"])
            for name, words in FLAGS.items()
        ]
        assert not any([each.wait() for each in running])
        super().run()

extension = Extension(
    "plain._C", ["module.cpp"], extra_objects=[name + ".o" for name in FLAGS], libraries={libraries!r}
)
setup(name="plain", version="1.0", packages=["plain"], ext_modules=[extension], cmdclass={{"build_ext": Build}})
"""


@pytest.fixture
def torch_user(user):
    user.env = user.new_env("torch-env", torch=True)
    return user


def trap(user, name, files=None):
    """Copy a trap out of this checkout, and lay `files` over it."""
    folder = Path(shutil.copytree(PACKAGES / name, user.folder / name))
    for file, text in (files or {}).items():
        user.write(f"{name}/{file}", text)
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def plain_package(user, files, flags=None, nvcc="nvcc", before="", libraries=()):
    flags = {**{name: [] for name in files if name.endswith(".cu")}, **(flags or {})}
    setup = PLAIN_SETUP.format(flags=flags, nvcc=nvcc, before=before, libraries=["cudart", *libraries])
    everything = {"setup.py": setup, "plain/__init__.py": "from . import _C\n", "module.cpp": "", **files}
    everything["module.cpp"] = "#include <Python.h>\n" + everything["module.cpp"] + MODULE
    for name, text in everything.items():
        user.write(f"plain/{name}", text)
    return user.folder / "plain"


def submit(user, folder, *options, status=0):
    """Return what `submit` prints, once it is clear that the user's folder has not changed."""
    before = contents(folder)
    done = user.run("submit", folder, *(options or NO_GPU), status=None)
    logs = "".join(log.read_text()[-6000:] for log in user.home.glob("runs/*/*.log"))
    assert done.returncode == status, done.stdout + done.stderr + logs
    assert contents(folder) == before
    return done.stdout + done.stderr


def fixed_line(output):
    (line,) = [line for line in output.splitlines() if line.startswith("fixed ")]
    return line


def gpu_code(user):
    """Return the architectures of each CUDA file of the env's one extension."""
    (library,) = site_packages(user.env).glob("*/_C*.so")
    return sorted(sorted(fatbin.architectures_in(each)) for each in fatbin.containers(library))


def test_every_way_to_name_an_architecture_gets_the_planned_one(user):
    hopper_only = '__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }\n'
    flags = {
        "gencode.cu": ["-gencode", "arch=compute_50,code=sm_50", "-gencode=arch=compute_80,code=sm_80"],
        "arch.cu": ["-arch=compute_50", "-code", "sm_50,compute_50"],
        "native.cu": ["--gpu-architecture=native"],
        "hopper.cu": ["-arch=sm_90a"],
        "newer.cu": ["-arch=sm_90"],
    }
    files = dict.fromkeys(flags, f"static {KERNEL}")
    files["hopper.cu"] = hopper_only
    files["newer.cu"] = '__global__ void wait() { asm volatile("griddepcontrol.wait;"); }\n'
    folder = plain_package(user, files, flags, nvcc="/opt/no-such-cuda/bin/nvcc")

    said = fixed_line(submit(user, folder))

    assert gpu_code(user) == [[86], [86], [86], [90], [90]]
    assert "hopper.cu is written for sm_90a" in said
    assert "newer.cu is written for sm_90," in said
    assert "calls /opt/no-such-cuda/bin/nvcc" in said


def test_suffixes_reach_the_compiler_and_the_key(user):
    checks = """
#if __CUDA_ARCH__ == 900 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error not 90a
#elif __CUDA_ARCH__ == 1000 && !defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
#error not 100f
#endif
"""
    before = 'assert os.environ["CUDAARCHS"].startswith("86-real;90-real")'
    folder = plain_package(user, {"kernel.cu": checks + KERNEL}, before=before)

    submit(user, folder, "--arch", "8.6+PTX,90a,100f", "--no-gpu-check")

    assert gpu_code(user) == [[86, 90, 100]]
    assert "not 90a" in submit(user, folder, "--arch", "86,90", "--no-gpu-check", status=1) + "".join(
        log.read_text() for log in user.home.glob("runs/*/*.log")
    )


def test_files_that_share_a_header_are_fixed_once_and_the_patch_is_kept(user):
    shared = "#ifndef SHARED_H\r\n#define SHARED_H\r\nstatic const float most = FLT_MAX;\r\n#endif"
    files = {
        "shared.cuh": shared,
        "a.cu": '#include "shared.cuh"\n__global__ void a(float* x) { *x = most; }\n',
        "b.cu": '#include "shared.cuh"\n__global__ void b(float* x) { *x = most; }\n',
        "module.cpp": '#include <thrust/version.h>\n#include "nvToolsExt.h"\nstd::vector<int> numbers;\n',
    }
    probe = 'assert subprocess.call(["g++", "-c", "probe.cpp"])'
    folder = plain_package(user, files, before=f'open("probe.cpp", "w").write("float x = FLT_MAX;"); {probe}')
    edit(folder / "setup.py", "['cudart']", "['cudart', 'nvToolsExt']")

    said = fixed_line(submit(user, folder))

    for phrase in ("shared.cuh lacks <cfloat>", "module.cpp lacks <vector>", "nvtx3/", "links nvToolsExt"):
        assert phrase in said
    user.env = user.new_env("second")
    from_store = submit(user, folder)
    assert "built before" in from_store
    assert fixed_line(from_store) == said
    sh("git", "apply", said.partition("patch: ")[2], cwd=folder)
    assert (folder / "shared.cuh").read_bytes().count(b"#define SHARED_H\r\n#include <cfloat>\r\n") == 1


def test_cxx20_names_and_cuda_13_linkage(user):
    files = {
        "math.cuh": "#pragma once\ninline __host__ __device__ float lerp(float a, float b, float t) { return 7; }\n",
        "define.cu": """#include "math.cuh"
template <typename T> __global__ void fill(T* out) { *out = lerp(0.f, 1.f, 0.5f); }
template __global__ void fill<float>(float*);
extern "C" int seven() { return lerp(0.f, 1.f, 0.5f); }
""",
        "launch.cu": """template <typename T> __global__ void fill(T* out);
void launch(float* out) { fill<<<1, 1>>>(out); }
""",
    }
    folder = plain_package(user, files, {"define.cu": ["-std=c++20"]})

    said = fixed_line(submit(user, folder))

    assert "math.cuh defines lerp" in said
    assert "as before CUDA 13" in said
    assert user.python("import ctypes, plain; print(ctypes.CDLL(plain._C.__file__).seven())") == "7"


def test_a_fix_of_the_users_own_and_a_change_to_it(user):
    folder = plain_package(user, {"kernel.cu": KERNEL + 'extern "C" int size() { return OLD_SIZE; }\n'})
    ask = "import ctypes, plain; print(ctypes.CDLL(plain._C.__file__).size())"
    for size in ("3", "4"):
        fix = f"fixes:\n  size:\n    undeclared: OLD_SIZE\n    edits: {{find: OLD_SIZE, replace: '{size}'}}\n"
        user.write("hpcbuild/config/fixes/lab.yaml", fix)
        assert "kernel.cu needs the fix size" in fixed_line(submit(user, folder))
        assert user.python(ask) == size


def test_the_habits_of_torch_packages_in_one(torch_user):
    setup = """
import os, subprocess
os.environ["CUDA_HOME"] = "/opt/no-such-cuda"
import psutil, torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

assert torch.cuda.is_available() and torch.cuda.device_count() == 1
assert torch.cuda.get_device_capability("cuda:0") == (8, 6) and torch.cuda.get_device_properties(0).minor == 6
subprocess.run("/opt/no-such-cuda/bin/nvcc -V", shell=True, check=True)
os.environ["TORCH_CUDA_ARCH_LIST"] = "3.0;Fermi"
flags = {"cxx": ["-isystem", "include"], "nvcc": ["-Iinclude"]}
setup(
    name="ninja-off",
    version="1.0",
    packages=["ninja_off"],
    ext_modules=[
        CUDAExtension("ninja_off._C", ["module.cpp", "kernel.cu"], extra_compile_args=flags, libraries=["nccl"])
    ],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
)
"""
    module = """#include <Python.h>
#include <one.h>
#include <cudnn.h>
#include <nccl.h>
#include <c10/util/Exception.h>
void check(int* version) { AT_CHECK(ncclGetVersion(version) == ncclSuccess, "AT_CHECK"); }
"""
    folder = trap(torch_user, "ninja-off", {"setup.py": setup, "module.cpp": module + MODULE})

    said = fixed_line(submit(torch_user, folder))

    assert gpu_code(torch_user) == [[86]]
    assert '+void check(int* version) { TORCH_CHECK(ncclGetVersion(version) == ncclSuccess, "AT_CHECK")' in (
        Path(said.partition("patch: ")[2]).read_text()
    )
    assert not list(site_packages(torch_user.env).glob("psutil*"))


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("old-gencode", "asks for sm_53, sm_70, sm_80, and gets sm_86"),
        ("host-thrust", None),
        ("fixed-cuda-path", "calls /usr/local/cuda-11.8/bin/nvcc"),
        # Other tests have these too, several to a build.
        pytest.param(
            "own-arch-list", "asks for sm_50, sm_61, sm_70, sm_75, and gets sm_86", marks=pytest.mark.slow
        ),
        pytest.param("demands-gpu", None, marks=pytest.mark.slow),
        pytest.param("asks-capability", None, marks=pytest.mark.slow),
        pytest.param("forgot-cfloat", "kernel.cu lacks <cfloat>", marks=pytest.mark.slow),
        pytest.param("type-dispatch", "module.cpp dispatches on .type()", marks=pytest.mark.slow),
        pytest.param("thc-header", "module.cpp uses THC", marks=pytest.mark.slow),
        pytest.param("needs-cudnn", None, marks=pytest.mark.slow),
        pytest.param("ninja-off", None, marks=pytest.mark.slow),
        pytest.param("undeclared-dep", None, marks=pytest.mark.slow),
    ],
)
def test_a_trap_installs(torch_user, name, fixed):
    output = submit(torch_user, trap(torch_user, name))

    assert gpu_code(torch_user) == [[86]]
    assert fixed in fixed_line(output) if fixed else "\nfixed " not in output
    assert not list(site_packages(torch_user.env).glob("psutil*"))


@pytest.mark.parametrize("file", ["module.cpp", "kernel.cu"])
def test_code_for_torch_1_0_with_either_compiler(torch_user, file):
    old = """
#include <ATen/ATen.h>
#include <ATen/CUDAGeneratorImpl.h>
#include "THC/THC.h"
#include <THC/THCDeviceUtils.cuh>
extern THCState *state;

int old(const at::Tensor& t, const at::Tensor* p) {
    THCState *state = at::globalContext().lazyInitCUDA();
    const at::cuda::OptionalCUDAGuard guard(t.device());
    AT_CHECK(t.type().is_cuda(), "not on the GPU");
    CHECK_EQ(t.dim(), 1);
    THArgCheck(t.dim() == 1, 1, "not flat");
    cudaStream_t stream = THCState_getCurrentStream(state);
    void* space = THCudaMalloc(state, THCCeilDiv(t.numel(), int64_t(64)));
    THCudaFree(state, space);
    THCudaCheck(cudaStreamSynchronize(stream));
    const auto& kind = t.type();
    AT_DISPATCH_FLOATING_TYPES(kind, "a", [&] { t.data<scalar_t>(); });
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16,
        p->type(), "b", ([&] { t.data<scalar_t>(); }));
    return 0;
}
"""
    folder = trap(torch_user, "thc-header")
    if file == "module.cpp":
        old = old.replace("#include <THC/THCDeviceUtils.cuh>\n", "")
    edit(folder / "module.cpp", "#include <THC/THC.h>\n", "")
    (folder / file).write_text(old + (folder / file).read_text())

    assert f"{file} uses THC" in fixed_line(submit(torch_user, folder))


def test_code_for_an_older_thrust(user):
    code = """#include <cub/detail/nvtx.cuh>
namespace nvtx3 { struct domain {}; }
nvtx3::domain own_domain;
struct twice : public thrust::unary_function<int, int> { result_type operator()(int x) { return 2 * x; } };
int distinct(int* keys, int count) {
    thrust::sort(thrust::device, keys, keys + count);
    return thrust::unique(thrust::device, keys, keys + count) - keys;
}
"""
    said = fixed_line(submit(user, plain_package(user, {"kernel.cu": code})))

    for phrase in ("lacks <thrust/sort.h>", "Thrust has removed", "its own nvtx3.hpp"):
        assert phrase in said


def test_a_device_number_where_cuda_13_takes_a_location(user):
    header = """/* A licence. */
#pragma once
inline void to_host(int* values) { cudaMemPrefetchAsync(values, 4, cudaCpuDeviceId); }
"""
    code = """#include "prefetch.h"
void to_gpu(int* values, int device, cudaStream_t stream) {
    cudaMemAdvise(values, sizeof(*values), cudaMemAdviseSetPreferredLocation, device);
    cudaMemPrefetchAsync(values, sizeof(*values), device, stream);
}
"""
    folder = plain_package(user, {"kernel.cu": code})
    (folder / "prefetch.h").write_text(header)

    assert "kernel.cu (and 1 more) names a device by its number" in fixed_line(submit(user, folder))


def test_a_torch_header_that_needs_the_whole_tensor_class(torch_user):
    folder = trap(torch_user, "thc-header")
    edit(folder / "module.cpp", "#include <THC/THC.h>\n", "")
    (folder / "module.cpp").write_text(
        "#include <ATen/cuda/CUDAUtils.h>\n" + (folder / "module.cpp").read_text()
    )

    # Lean headers would leave out the function that fails, since nothing here calls it.
    said = fixed_line(submit(torch_user, folder, *NO_GPU, "--plain-compile"))

    assert "module.cpp lacks <ATen/ATen.h>" in said


def test_new_setuptools(torch_user):
    target = site_packages(torch_user.env)
    sh(torch_user.env / "bin/python", "-m", "pip", "install", "-q", "--target", target, "setuptools==66.1.1")

    submit(torch_user, trap(torch_user, "new-setuptools"))

    assert torch_user.python("import new_setuptools, setuptools; print(setuptools.__version__)") == "66.1.1"


def test_argv_option(torch_user):
    folder = trap(torch_user, "argv-option")
    assert "--build-option=--with_kernels" in submit(torch_user, folder, status=1)

    submit(torch_user, folder, "--build-option=--with_kernels", *NO_GPU)

    assert gpu_code(torch_user) == [[86]]


@pytest.mark.parametrize(
    ("path", "takes_parent"),
    [
        ('"../src/kernel.cu"', True),
        ('os.path.join(here, "..", "src", "kernel.cu")', True),
        ('Path(__file__).resolve().parent.parent / "src"', True),
        ('Path(__file__).parent / "src"', False),
        ('open("../README.md")', False),
    ],
)
def test_only_the_code_that_a_build_names_is_taken_from_above(user, path, takes_parent):
    for name in ("src/kernel.cu", "common.h", "README.md", "thesis/notes.txt", "private.txt"):
        user.write(f"project/{name}", "")
    folder = user.write("project/bindings/setup.py", f"source = {path}\n").parent

    around = surrounding(folder)

    names = {entry.name for entry in selection.select(around.root, exclude=around.unrelated, keep=()).entries}
    assert names == ({"bindings/setup.py", "src/kernel.cu", "common.h"} if takes_parent else {"setup.py"})


def test_parent_sources(torch_user):
    submit(torch_user, trap(torch_user, "parent-sources") / "bindings")

    assert gpu_code(torch_user) == [[86]]


def test_jit_only(torch_user):
    output = submit(torch_user, trap(torch_user, "jit-only"))

    advice = output.partition("Start them with: ")[2].partition("\n")[0]
    assert advice == 'eval "$(hpcbuild env)"'
    # With no toolkit on PATH, and no GPU from which torch could take the architecture.
    torch_user.site(
        f"stacks: {{name: own, cuda_home: {Path(probe_toolkit(require('nvcc'), 'g++').nvcc).parents[1]}}}"
    )
    script = f"""
        hpcbuild() {{ {shlex.join(torch_user.program)} "$@" --arch 86; }}
        {advice} && cd / &&
        "$VIRTUAL_ENV/bin/python" -B -c 'import jit_only; jit_only.plugin()' && echo "$TORCH_EXTENSIONS_DIR"
    """
    done = torch_user.shell("bash", "-c", script, env={"PATH": "/usr/bin:/bin"})
    assert done.returncode == 0, done.stderr
    (library,) = Path(done.stdout.splitlines()[-1]).glob("*/*.so")
    assert fatbin.architectures(library) == {86} and torch_user.home in library.parents
