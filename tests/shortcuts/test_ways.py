"""Which way each file takes through a real build, and that the run's record says so."""

import json

import pytest

from tests.beds import stacks
from tests.beds.researcher import NO_GPU

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="guarded",
    version="1.0",
    ext_modules=[CUDAExtension("guarded", {files!r})],
    cmdclass={{"build_ext": BuildExtension}},
)
"""
# It uses, without naming them, what a lean header could lack with no error.
BINDINGS = """
#include <torch/extension.h>

struct Anything { template <class T> Anything(const T&) {} };
const char* isnan(Anything) { return "the file's own"; }
std::string chosen(const char* name) { return name; }
std::string chosen(const torch::Tensor&) { return "torch's"; }
torch::Tensor doubled(torch::Tensor values);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
#if TORCH_VERSION_MAJOR >= 1
  m.attr("has_macro") = true;
#endif
  m.def("overload", [](torch::Tensor values) { return chosen(isnan(values)); });
  m.def("casters", [](torch::Tensor values, c10::optional<double> factor, at::IntArrayRef shape, at::Device where) {
    return std::make_tuple((values * factor.value_or(1)).reshape(shape).to(where), std::vector<int>{1});
  });
  m.def("doubled", &doubled);
}
"""
KERNEL = """
#include <torch/extension.h>

template <class T> __global__ void twice(T* values) { values[threadIdx.x] *= 2; }

torch::Tensor doubled(torch::Tensor values) {
  if (!values.is_cuda()) return values + values;
  AT_DISPATCH_FLOATING_TYPES(values.scalar_type(), "doubled", [&] {
    twice<<<1, values.numel()>>>(values.data_ptr<scalar_t>());
  });
  return values;
}
"""
USE = """
import torch, guarded
ones = torch.ones(2)
print(guarded.has_macro, guarded.overload(ones), guarded.doubled(ones).tolist())
print(guarded.casters(ones, 3.0, [2, 1], torch.device("cpu"))[0].tolist())
"""
SMALL = """
#include <c10/macros/Macros.h>
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "guarded", nullptr, -1, nullptr};
PyMODINIT_FUNC PyInit_guarded() { return PyModule_Create(&definition); }
"""
# It compiles only as written, like a file that needs something that was left out.
ONLY_AS_WRITTEN = """
#include <c10/macros/Macros.h>
struct Opaque;
void drop(Opaque* pointer) { delete pointer; }
"""


def package(user, files, torch=True):
    user.env = user.new_env("torch-env", torch=torch)
    user.write("guarded/setup.py", SETUP.format(files=list(files)))
    for name, text in files.items():
        user.write(f"guarded/{name}", text)
    return user.folder / "guarded"


def ways(run):
    """From each file to its way. Whether steps overlap depends on the idle cores."""
    return {name: way.replace("+overlapped", "") for way, names in run["ways"].items() for name in names}


@pytest.mark.long
@pytest.mark.parametrize(
    "torch",
    [
        stacks.torch_env,
        pytest.param(stacks.cuda12_torch_env, marks=pytest.mark.slow),
        pytest.param(stacks.python37_torch_env, marks=pytest.mark.slow),
    ],
)
def test_torchs_macros_casters_and_overloads_work_with_lean_headers(user, torch):
    folder = package(user, {"bindings.cpp": BINDINGS, "kernel.cu": KERNEL}, torch())
    if torch is stacks.python37_torch_env:
        user.site(f"network: {{cuda11_channel: '{stacks.cuda11_channel()}'}}")
    assert ways(user.json("submit", folder, *NO_GPU)) == {"bindings.cpp": "lean", "kernel.cu": "lean"}
    assert user.python(USE) == "True torch's [2.0, 2.0]\n[[3.0], [3.0]]"


def test_a_file_that_fails_lean_is_compiled_as_written_and_remembered(user):
    folder = package(user, {"module.cpp": SMALL, "odd.cpp": ONLY_AS_WRITTEN})
    first = user.json("submit", folder, *NO_GPU)
    assert ways(first) == {"module.cpp": "lean", "odd.cpp": "fell-back"} and len(first["jobs"]) == 1
    assert "incomplete type" in (user.run_folder(first) / "odd.cpp.shortcuts.txt").read_text()
    user.python("import torch, guarded")

    second = user.json("submit", folder, *NO_GPU, "--set", "CXXFLAGS=-DANOTHER", "--set", "CFLAGS=-DANOTHER")
    assert ways(second) == {"module.cpp": "lean", "odd.cpp": "as-written"}


def test_overlapped_steps_keep_the_compiler_cache_and_its_list_of_headers(user):
    repository = user.repository()
    kernel = (repository.folder / "kernel.cu").read_text()
    repository.commit({"kernel.cu": f'#include "size.h"\n{kernel}', "size.h": "const int size = 1;\n"})

    def way(*options):
        run = user.json("submit", repository.url, *NO_GPU, *options)
        return next(way for way, names in run["ways"].items() if "kernel.cu" in names)

    assert way() == "overlapped"
    repository.release(2)
    assert way() == "cached"
    repository.commit({"size.h": "const int size = 2;\n"})
    assert way() == "overlapped"
    assert way("--plain-compile") == "as-written"


def test_a_plain_compile_is_a_build_of_its_own(user):
    url = user.repository().url

    def submit(*options):
        run = user.json("submit", url, *NO_GPU, *options)
        build = json.loads((user.run_folder(run) / "job.json").read_text())["packages"][0]["build"]
        return run["packages"][0]["how"], build["plain_compile"], "compile" in build["provenance"]["parts"]

    assert submit() == ("built", False, False)
    assert submit("--plain-compile") == ("built", True, True)
    assert submit() == ("store", False, False)


def test_a_file_is_lean_without_ninja_and_its_list_of_headers(user):
    folder = package(user, {"module.cpp": SMALL})
    setup = SETUP.format(files=["module.cpp"])
    user.write(
        "guarded/setup.py", setup.replace("BuildExtension}", "BuildExtension.with_options(use_ninja=False)}")
    )
    assert ways(user.json("submit", folder, *NO_GPU)) == {"module.cpp": "lean"}
