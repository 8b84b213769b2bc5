"""What the launcher changes in a command leaves the program as its author wrote it."""

import re
from pathlib import Path

from tests.beds.researcher import NO_GPU, site_packages
from tests.traps.test_traps import fixed_line, gpu_code, plain_package, submit

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

old = dict(extra_compile_args={"cxx": ["-std=c++17"], "nvcc": ["-std=c++17"]})
setup(
    name="authors",
    version="1.0",
    ext_modules=[
        CUDAExtension("kept", ["kept.cpp", "kept_kernel.cu"], **old),
        CUDAExtension("raised", ["raised.cpp", "raised_kernel.cu"], **old),
        CUDAExtension("unnamed", ["unnamed.cpp", "unnamed_kernel.cu"]),
        CppExtension("host", ["host.cpp", "table.c", "cuda.cpp"], define_macros=[("PLUGINS", '"$ORIGIN/plugins"')]),
    ],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
)
"""
MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit_NAME() { return PyModule_Create(&definition); }
"""
# The weight comes first here, and last in std::lerp.
LERP = """
template <class T> __host__ __device__ T lerp(T t, T a, T b) { return a + t * (b - a); }
__global__ void blend(float* x) { x[0] = lerp(x[1], x[2], x[3]); }
extern "C" int blended() { return 10 * lerp(0.25f, 10.f, 20.f); }
extern "C" int standard() { return __cplusplus / 100; }
"""
# This header needs C++20, and says so with no #error.
NEEDS_CXX20 = "#include <c10/util/TypeIndex.h>\n"
# std::erase is found through the type of its argument, and std::midpoint through the using-directive.
# torch's header calls std::ssize, and must still get it.
OTHER_NAMES = """
#include <c10/util/ssize.h>
#include <numeric>
#include <vector>
template <class List, class Index> void erase(List& list, const Index& index) { list.erase(list.begin() + index); }
template <class A, class B> int midpoint(A, B) { return 7; }
template <class List> int ssize(const List&, int = 0) { return 0; }
using namespace std;
extern "C" int left() { vector<int> list{1, 0}; erase(list, 0); return 10 * midpoint(2, 4) + list[0] + ssize(list); }
"""
# A C++ file finds this header only on its second try. The package makes way for one name, and not for the other.
BEHIND_A_MISSING_HEADER = """
#include <thrust/version.h>
#include <cmath>
#include <numeric>
#include "choice.h"
#if OWN_MIDPOINT
template <class A, class B> int midpoint(A, B) { return 7; }
#endif
#if __cplusplus < 202002L
inline float lerp(float a, float b, float t) { return a + t * (b - a); }
#endif
using namespace std;
extern "C" int middle() { return midpoint(2, 4) + lerp(10.f, 30.f, 0.5f); }
"""
HOST = """
#if __has_include(<cuda_runtime_api.h>)
#error CUDA's headers were added to a file that does not need them
#endif
extern "C" const char* plugins() { return PLUGINS; }
"""
C_FILE = """
#include <stdlib.h>
int ten(void) { int* cell = calloc(1, sizeof *cell); int sum = *cell + 10; free(cell); return sum; }
"""
USE = """
import ctypes, torch, host, kept, raised, unnamed
host, kept, raised, unnamed = (ctypes.CDLL(module.__file__) for module in (host, kept, raised, unnamed))
host.plugins.restype = ctypes.c_char_p
print(kept.standard(), kept.blended(), raised.standard(), raised.blended(), raised.left())
print(unnamed.standard(), unnamed.blended(), unnamed.middle())
print(host.plugins().decode(), host.ten())
"""


def test_the_standard_the_include_path_and_the_languages_are_the_authors(user):
    user.env = user.new_env("torch-env", torch=True)
    files = {
        "setup.py": SETUP,
        "kept.cpp": MODULE.replace("NAME", "kept"),
        "kept_kernel.cu": "#include <c10/macros/Macros.h>\n" + LERP,
        "raised.cpp": MODULE.replace("NAME", "raised") + NEEDS_CXX20 + OTHER_NAMES,
        "raised_kernel.cu": NEEDS_CXX20 + LERP,
        "unnamed.cpp": MODULE.replace("NAME", "unnamed") + BEHIND_A_MISSING_HEADER,
        "unnamed_kernel.cu": LERP,
        "host.cpp": MODULE.replace("NAME", "host") + HOST,
        "cuda.cpp": "#include <cuda_runtime_api.h>\n#include <thrust/version.h>\n",
        "table.c": C_FILE,
        "choice.h": "#define OWN_MIDPOINT 1\n",
    }
    for name, text in files.items():
        user.write(f"authors/{name}", text)

    said = fixed_line(submit(user, user.folder / "authors"))

    expected = "2017 125 2020 125 70\n2020 125 27\n$ORIGIN/plugins 10"
    assert user.python(USE) == expected
    assert "raised.cpp gets c++20, and keeps its own erase, midpoint, ssize" in said

    # The compiler cache keeps the guard's answers for another env, until a header that they rest on changes.
    user.write("authors/choice.h", "#define OWN_MIDPOINT __cplusplus < 202002L\n")
    user.env = user.new_env("second-env", torch=True)
    run = user.json("submit", user.folder / "authors", *NO_GPU)
    assert set(run["ways"]["cached"]) == set(files) - {"setup.py", "choice.h", "unnamed.cpp"}
    assert user.python(USE) == expected.replace("27", "23")


def test_a_ninja_that_the_env_lacks_changes_no_flag_and_no_language(user):
    user.env = user.new_env("torch-env", torch=True)
    setup = re.sub(r" +CUDAExtension\(.*\n|, \"cuda.cpp\"|\.with_options\(.*\)", "", SETUP)
    for name, text in {
        "setup.py": setup,
        "host.cpp": MODULE.replace("NAME", "host") + HOST,
        "table.c": C_FILE,
    }.items():
        user.write(f"authors/{name}", text)
    path = user.folder / "no-ninja"
    path.mkdir()
    for program in (each for folder in ("/usr/bin", "/usr/local/bin") for each in Path(folder).iterdir()):
        if "ninja" not in program.name and not (path / program.name).is_symlink():
            (path / program.name).symlink_to(program)
    user.variables["PATH"] = str(path)

    submit(user, user.folder / "authors")

    use = "import ctypes, torch, host; c = ctypes.CDLL(host.__file__); c.plugins.restype = ctypes.c_char_p"
    assert user.python(f"{use}; print(c.plugins().decode(), c.ten())") == "$ORIGIN/plugins 10"


def kernel(name, condition):
    """Return a kernel that stores the first four bytes of its name, if the condition holds."""
    number = int.from_bytes(name.upper().encode()[:4], "little")
    body = f"  int i = threadIdx.x;\n#if __CUDA_ARCH__ {condition}\n  x[i] = {number};\n#endif\n"
    return f'extern "C" __global__ void {name}(int* x) {{\n{body}}}\n'


def test_other_architectures_never_empty_a_kernel(user):
    cases = {
        "equal": ("== 800", "-gencode=arch=compute_80,code=sm_80"),
        "below": ("< 800", "-arch=sm_75"),
        "newer": (">= 900", "-gencode=arch=compute_90,code=sm_90"),
        "alike": (">= 600", "-gencode=arch=compute_60,code=sm_60"),
    }
    files = {f"{name}.cu": kernel(name, condition) for name, (condition, _) in cases.items()}
    flags = {f"{name}.cu": [option, "--no-compress"] for name, (_, option) in cases.items()}

    said = fixed_line(submit(user, plain_package(user, files, flags)))

    assert gpu_code(user) == [[86], [86], [86], [90]]
    assert "equal.cu tests __CUDA_ARCH__, so sm_86 gets its code for sm_80" in said
    assert "below.cu tests __CUDA_ARCH__, so sm_86 gets its code for sm_75" in said
    assert "newer.cu is written for sm_90" in said and "alike.cu" not in said
    (library,) = site_packages(user.env).glob("plain/_C*.so")
    assert [name for name in cases if name.upper().encode()[:4] not in library.read_bytes()] == []
    # Only -arch=sm_75 asks for PTX.
    assert re.findall(rb"\.target (sm_\d+)", library.read_bytes()) == [b"sm_75"]


def test_a_kernel_that_only_a_dropped_architecture_fills_is_refused(user):
    folder = plain_package(user, {"old.cu": kernel("old", "== 600")}, {"old.cu": ["-arch=sm_60"]})
    assert "the kernel old would be empty on sm_86" in submit(user, folder, status=1)


def test_a_command_that_is_not_understood_runs_as_written(user):
    asked = ["-odir", ".", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=sm_86"]
    folder = plain_package(user, {"odd.cu": kernel("odd", "> 0")}, {"odd.cu": asked})
    run = user.json("submit", folder, *NO_GPU)
    assert gpu_code(user) == [[80, 86]] and "odd.cu" in run["ways"]["as-written"]
