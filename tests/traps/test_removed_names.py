"""What CUDA 13, torch and NumPy have removed comes back with its old meaning."""

import re
import sys
from pathlib import Path

import pytest

from orchestrator.config.fixes import FixEntry, as_fix, known_fixes
from orchestrator.home import Home
from orchestrator.payload.base import typed_json
from orchestrator.payload.launcher.fixes import cython_names, editing
from orchestrator.payload.launcher.fixes.compiler_errors import CompilerError, errors_in
from orchestrator.payload.launcher.fixes.sources import Sources
from orchestrator.secrecy import public_document
from tests.beds import stacks
from tests.beds.machine import made_once, require, sh
from tests.beds.researcher import NO_GPU, site_packages
from tests.traps.test_source_fixes import MARK


def shipped(name):
    (fix,) = [fix for fix in known_fixes(Home.from_environment()) if fix.name == name]
    return fix


def test_a_lock_can_hold_each_fix():
    for fix in known_fixes(Home.from_environment()):
        values = typed_json.dump(fix)
        del values["name"]
        assert as_fix(fix.name, FixEntry.model_validate(public_document(values))) == fix


def fixed(folder, text, names, message="", lines=()):
    """Return the text of a file after these fixes, which a second round must not change."""
    source = folder / "a.cpp"
    source.write_text(text)
    error = CompilerError(str(source), message, tuple((str(source), line) for line in lines))
    texts = []
    for _ in range(2):
        for name in names.split():
            sources = Sources(str(folder), str(source), [str(source)])
            for path, new, _ in editing.edits(sources, shipped(name), [(error, re.match("", ""))]):
                Path(path).write_text(new)
        texts.append(source.read_text())
    assert texts[0] == texts[1]
    return texts[0]


@pytest.mark.parametrize(
    ("text", "message", "is_restored"),
    [
        ("cub::Max m;", "namespace 'cub' has no member 'Max'", True),
        ("using namespace ::cub;\nMax m;", "identifier 'Max' is undefined", True),
        ("struct Max {};\ncub::Max m;", "namespace 'cub' has no member 'Max'", True),
        ("// using namespace cub;\nMax m;", "identifier 'Max' is undefined", False),
        ("lab::Max m;", "namespace 'lab' has no member 'Max'", False),
        ("cub::Max m;\nnamespace cub { struct Max {}; }", "namespace 'cub' has no member 'Max'", False),
        ("cub::Max m;\n#define Max(a, b) a", "namespace 'cub' has no member 'Max'", False),
    ],
)
def test_only_the_librarys_missed_name_is_restored(tmp_path, text, message, is_restored):
    after = fixed(tmp_path, text, "cub-names", message)

    assert after.endswith(text)
    assert re.findall(r"#define HPCBUILD_RESTORED_(\w+)", after) == (["cub_Max"] if is_restored else [])


OLD = "«→hpcbuild_with_old_members(»"
OLD_AT = "«→hpcbuild_with_old_members(*»"


@pytest.mark.parametrize(
    "text",
    [
        f"int f() {{ return (int){OLD}a[g(1)].b«→)».clockRate * 2 + {OLD}::all::c«→)».computeMode; }}",
        f"int f() {{ return {OLD_AT}at::cuda::getCurrentDeviceProperties()«->→).»clockRate; }}",
        f'#define HZ(p) ({OLD}(p)«→)».clockRate) // p.clockRate\nconst char* s = "p.clockRate";',
        f"struct I {{ int clockRate; }};\nint f() {{ i.clockRate = {OLD}p«→)».clockRate; }}\nint x = i.clockRate;",
        "int x = cast<P*>(p)->clockRate + (int)(p).clockRate + p.clockRate() + clockRate;",
        "#define clockRate major\nint x = p.clockRate;",
    ],
)
def test_which_members_are_asked_for(tmp_path, text):
    declarations = shipped("device-properties").declarations
    # Line 2 is what the compiler names, before the declarations move it.
    after = fixed(tmp_path, MARK.sub(r"\1", text), "device-properties", lines=[2])

    assert after.replace(declarations, "") == MARK.sub(r"\2", text)


TWO_DEVICES = """#include <cuda_runtime_api.h>
#include <cstdio>
cudaError_t cudaGetDeviceCount(int* count) { *count = 2; return cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  *value = 1000 * device + which;
  return cudaSuccess;
}
struct Own { int clockRate; };
int main() {
  cudaDeviceProp card{}, *p = &card;
  card.pciDomainID = 1000 + cudaDevAttrPciDomainId;
  card.pciBusID = 1000 + cudaDevAttrPciBusId;
  card.pciDeviceID = 1000 + cudaDevAttrPciDeviceId;
  Own own{7};
  own.clockRate += card.clockRate;
  printf("%d %d %d %d %d %d %d", own.clockRate, p->memoryClockRate, p->computeMode, p->deviceOverlap,
         p->kernelExecTimeoutEnabled, p->maxTexture1DLinear, p->singleToDoublePrecisionPerfRatio);
}
"""


def test_a_removed_property_is_that_of_its_own_device(tmp_path):
    compile_it = [require("nvcc"), "-cudart=none", "--no-device-link", "a.cpp"]
    (tmp_path / "a.cpp").write_text(TWO_DEVICES)
    with pytest.raises(AssertionError) as failure:
        sh(*compile_it, cwd=tmp_path)
    errors = errors_in(str(failure.value).encode())
    assert len(errors) == 7 and all(re.search(shipped("device-properties").error, e.message) for e in errors)

    fixed(tmp_path, TWO_DEVICES, "device-properties", lines=[errors[0].places[0][1]])
    sh(*compile_it, cwd=tmp_path)

    assert sh(tmp_path / "a.out") == "1020 1036 1020 1015 1017 1069 1087"


# cuBLAS needs a GPU, so these stand-ins print what it is handed. The CPU's functions really run.
BLAS = r"""#include <THC/THC.h>
#include <THC/THCBlas.h>
#include <TH/THBlas.h>
#include <cstdio>
extern THCState* state;
using Status = cublasStatus_t;
using Op = cublasOperation_t;
cublasHandle_t at::cuda::getCurrentCUDABlasHandle(bool) { return nullptr; }
Status cublasSgemm(cublasHandle_t, Op ta, Op tb, int m, int n, int k, const float* alpha,
    const float* a, int lda, const float* b, int ldb, const float* beta, float* c, int ldc) {
  printf("gemm %d%d %d %d %d, %g %g/%d %g/%d %g %g/%d\n", ta, tb, m, n, k, *alpha, *a, lda, *b, ldb, *beta, *c, ldc);
  return CUBLAS_STATUS_SUCCESS;
}
Status cublasSgemmBatched(cublasHandle_t handle, Op ta, Op tb, int m, int n, int k, const float* alpha,
    const float* const* a, int lda, const float* const* b, int ldb, const float* beta, float* const* c,
    int ldc, int count) {
  printf("%d of ", count);
  return cublasSgemm(handle, ta, tb, m, n, k, alpha, *a, lda, *b, ldb, beta, *c, ldc);
}
Status cublasSgemmStridedBatched(cublasHandle_t handle, Op ta, Op tb, int m, int n,
    int k, const float* alpha, const float* a, int lda, long long sa, const float* b, int ldb, long long sb,
    const float* beta, float* c, int ldc, long long sc, int count) {
  printf("%d at %lld %lld %lld of ", count, sa, sb, sc);
  return cublasSgemm(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
Status cublasSgemv(cublasHandle_t, Op t, int m, int n, const float* alpha, const float* a, int lda,
    const float* x, int incx, const float* beta, float* y, int incy) {
  printf("gemv %d %d %d, %g %g/%d %g/%d %g %g/%d\n", t, m, n, *alpha, *a, lda, *x, incx, *beta, *y, incy);
  return CUBLAS_STATUS_SUCCESS;
}
Status cublasSger(cublasHandle_t, int m, int n, const float* alpha, const float* x, int incx, const float* y, int incy,
    float* a, int lda) {
  printf("ger %d %d, %g %g/%d %g/%d %g/%d\n", m, n, *alpha, *x, incx, *y, incy, *a, lda);
  return CUBLAS_STATUS_SUCCESS;
}
Status cublasSdot(cublasHandle_t, int n, const float* x, int incx, const float* y, int incy, float* result) {
  *result = n * 100 + *x * incx + *y * incy;
  return CUBLAS_STATUS_SUCCESS;
}
int main() {
  float a[] = {1, 2, 3, 4, 5, 6}, b[] = {7, 8, 9, 10, 11, 12}, c[] = {20, 30, 40, 50};
  const float *as[] = {a}, *bs[] = {b};
  float* cs[] = {c};
  THCudaBlas_Sgemm(state, 't', 'n', 2, 3, 4, 1.5, a, 5, b, 6, 0, c, 7);
  THCudaBlas_SgemmBatched(state, 'n', 't', 2, 3, 1, 1.0f, as, 1, bs, 1, 2.0f, cs, 7, 9);
  THCudaBlas_SgemmStridedBatched(state, 't', 'n', 1, 1, 4, 1, a, 1, 10, b, 1, 11, 0, c, 7, 12, 9);
  THCudaBlas_Sgemv(state, 't', 4, 1, 1, a, 1, b, 2, 3, c, 5);
  THCudaBlas_Sger(state, 2, 3, 4, a, 5, b, 6, c, 7);
  printf("%g\n", THCudaBlas_Sdot(state, 3, a, 2, b, 4));
  THFloatBlas_gemm('t', 'n', 2, 2, 3, 2.0f, a, 3, b, 3, 1.0f, c, 2);
  printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  THFloatBlas_gemv('t', 3, 2, 1.0f, a, 3, b, 2, 0.0f, c, 1);
  printf("%g %g\n", c[0], c[1]);
}
"""


def test_thcs_blas_calls(tmp_path):
    fixed(tmp_path, BLAS, "thc-headers thc-state thc-blas th-blas")
    for name in re.findall(r"TH\w*Blas_\w+", BLAS):
        assert re.fullmatch(f"{shipped('thc-blas').undeclared}|{shipped('th-blas').undeclared}", name)
    torch = site_packages(stacks.torch_env()) / "torch"
    includes = [f"-I{torch}/include", f"-I{torch.parent}/nvidia/cu13/include"]
    libraries = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-lc10", "-ltorch_cpu", "-ltorch_cuda"]
    sh(require("nvcc"), "-std=c++20", *includes, "-c", "a.cpp", cwd=tmp_path)
    sh("g++", "a.o", *libraries, "-Wl,--allow-shlib-undefined", cwd=tmp_path)

    assert sh(tmp_path / "a.out").splitlines() == [
        "gemm 10 2 3 4, 1.5 1/5 7/6 0 20/7",
        "9 of gemm 01 2 3 1, 1 1/2 7/3 2 20/7",
        "9 at 10 11 12 of gemm 10 1 1 4, 1 1/4 7/4 0 20/1",
        "gemv 1 4 1, 1 1/4 7/2 3 20/5",
        "ger 2 3, 4 1/5 7/6 20/7",
        "330",
        "120 274 176 384",
        "58 139",
    ]


FLOAT = "«np.float→__import__('builtins').float»"


@pytest.mark.parametrize(
    "text",
    [
        f"cimport numpy as np\nctypedef np.«int_t→npy_long» T # np.int_t\nx = {FLOAT} if a else 'np.float'",
        "cimport cython, numpy\ncdef numpy.ndarray[numpy.«long_t→npy_longlong», ndim=1] a = b.numpy.float",
        "from numpy cimport (ndarray,\n  «int_t→npy_long as int_t», «uint_t→npy_ulong» as U)\ncdef int_t x",
        'import numpy as np\n"""it\'s\nnp.float"""\nf(np.«float_→float64», np.float32, np.bool)',
        "import numpy as np\ndef f(np.float limit): return <np.float>limit",
        "import numpy as np\nnp.float = float\nx = np.float",
        "import numpy\nimport jax.numpy as np\nx = np.float",
        "import numpy as np\ndef f(np): return np.float",
        "from lab cimport int_t\nctypedef int long_t",
    ],
)
def test_names_in_cython(text):
    texts = {"a.pyx": MARK.sub(r"\1", text), "a.pxd": "cimport numpy as np\n"}

    after = cython_names.with_names_replaced(
        texts, shipped("numpy-types").cython, lambda _, name: name != "bool"
    )

    assert after == {**texts, "a.pyx": MARK.sub(r"\2", text)}


PACKAGE = {
    "setup.py": """
import subprocess
import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def run(self):
        subprocess.run(["nvcc", "-std=c++17", "-Xcompiler=-fPIC", "-c", "kernel.cu", "-o", "kernel.o"], check=True)
        super().run()

old = Extension("old", ["old.pyx"], [numpy.get_include()], extra_objects=["kernel.o"],
                extra_compile_args=["-O0", "-g0"], libraries=["cudart", "stdc++"])
setup(name="old", version="1.0", ext_modules=cythonize([old]), cmdclass={"build_ext": Build})
""",
    "old.pyx": """
import numpy as np
cimport numpy as np
cdef extern void host_values(double*)
WHOLE = np.int

def values():
    cdef np.ndarray[np.int_t, ndim=1] whole = np.array([2 ** 40], dtype=WHOLE)
    cdef np.ndarray[np.float_t, ndim=1] found = np.zeros(9, dtype=np.float)
    host_values(&found[0])
    return int(whole[0]), found.tolist()
""",
    "peak.cuh": """#pragma once
#include <cub/warp/warp_reduce.cuh>
__device__ inline float peak(float x) {
  __shared__ cub::WarpReduce<float>::TempStorage scratch;
  return cub::WarpReduce<float>(scratch).Reduce(x, cub::Max());
}
""",
    "kernel.cu": """#include <cub/iterator/transform_input_iterator.cuh>
#include <math.h>
#include <memory>
#include <vector>
#include "peak.cuh"
using namespace cub;
__global__ void kernel(float* out) {
  cub::CTA_SYNC();
  cub::WARP_SYNC(LaneMaskLt() | LaneMaskLe() | LaneMaskGt() | LaneMaskGe());
  out[cub::LaneId()] = peak(out[WarpId()]) + CTA_SYNC_AND(1) + CTA_SYNC_OR(1);
  *out = WARP_ANY(1, 1) + WARP_ALL(1, 1) + WARP_BALLOT(1, 1);
  *cub::DiscardOutputIterator<>() = 1;
}
int kilohertz(const cudaDeviceProp* card) { cudaThreadSynchronize(); return card->clockRate; }

struct Items { std::vector<int> list; };
template <class T> struct List { std::shared_ptr<Items> items; int at(size_t) const; };
template <class T> int List<T>::at(size_t index) const {
  return *(items->list.begin() + static_cast<typename decltype(items->list)::difference_type>(index));
}
template <class T> T lerp(T, T, T) { return 30; }
struct Half { __host__ __device__ float operator()(int x) const { return x / 2.f; } };

extern "C" void host_values(double* out) {
  int numbers[] = {3, 5, 7};
  TransformInputIterator<int, Half, int*> halves(numbers, Half());
  *out++ = halves[1] + *(halves + 2);
  *out++ = cub::CountingInputIterator<int>(5)[3] + cub::ConstantInputIterator<int>(10)[3];
  *out++ = cub::Max()(1, 2.5) + cub::Min()(1, 2.5) + cub::Sum()(1, 2) + cub::Difference()(5, 1) + cub::Division()(7, 2);
  *out++ = isnan(cub::Max()(NAN, 1.f)) + cub::Max()(1.f, NAN);
  *out++ = cub::Equality()(1, 1) + 2 * cub::Inequality()(1, 1) + thrust::identity<bool>()(7) + thrust::identity<>()(7);
  *out++ = CUB_MAX(1, 2) + CUB_MIN(10, 20) + CUB_QUOTIENT_CEILING(201, 2);
  *out++ = cub::DivideAndRoundUp(7, 2) + cub::Int2Type<10>::VALUE;
  *out++ = List<int>{std::make_shared<Items>(Items{{4, 6}})}.at(1);
  *out++ = lerp(0.f, 8.f, 0.5f);
}
""",
}


@pytest.mark.long
def test_an_old_package_builds_with_cuda_13_3_and_numpy_2(user):
    def make(folder):
        parts = "cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]==13.3.*"
        sh(sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder, parts)

    user.site(f"stacks: {{name: new, cuda_home: {made_once('cuda-13.3', make)}/nvidia/cu13}}")
    user.env = user.new_env("numpy-env", torch=True)
    for name, text in PACKAGE.items():
        user.write(f"old/{name}", text)

    said = user.run("submit", user.folder / "old", *NO_GPU).stdout

    assert user.python("import old; print(old.values())") == str(
        (2**40, [5.0, 18.0, 13.5, 2.0, 9.0, 113.0, 14.0, 6.0, 30.0])
    )
    assert "old.pyx uses types that NumPy has removed" in said and "kernel.cu gets C++20" in said
    (patch,) = user.home.glob("store/**/fixes.patch")
    sh("git", "apply", "--check", patch, cwd=user.folder / "old")
