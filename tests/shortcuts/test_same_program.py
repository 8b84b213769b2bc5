"""With the real torch, a build with the shortcuts is the same program as one without."""

import pytest

from tests.beds import calls
from tests.beds.researcher import NO_GPU

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = ["bindings.cpp", "size.cpp", "unit.cpp", "kernel.cu"]
options = {"cxx": ["-std=c++20", "-finput-charset=ISO-8859-1"], "nvcc": ["-O3"]}
setup(
    name="choosy",
    version="1.0",
    ext_modules=[CUDAExtension("choosy", sources, extra_compile_args=options)],
    cmdclass={"build_ext": BuildExtension},
)
"""
BINDINGS = """
#include <torch/extension.h>
#include <c10/util/BFloat16-math.h>

double size();
std::string unit();
float gain();

torch::Tensor step_up(torch::Tensor values) {
  TORCH_CHECK(values.dim() == 1, "the shape is ", values.sizes(), " on ", values.device());
  auto result = torch::zeros({values.size(0)}, values.options()), other = 2 * values + 1;
  std::swap(result, other);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, values.scalar_type(), "step_up", [&] {
    result.data_ptr<scalar_t>()[0] = std::nextafter(values.data_ptr<scalar_t>()[0], scalar_t(1000));
  });
  return result;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("step_up", &step_up).def("size", &size).def("unit", &unit).def("gain", &gain);
}
TORCH_LIBRARY(choosy, m) { m.def("step_up", &step_up); }
"""
SIZE = """
#include <c10/util/complex.h>

template <class T> double magnitude(T value) {
  if constexpr (requires { std::abs(value); }) return std::abs(value); else return 0;
}
double size() { return magnitude(c10::complex<float>(3, 4)); }
"""
UNIT = """
#include <c10/macros/Macros.h>
#include <string>

std::string unit() { return "5 µm"; }
"""
# One instantiation sets a private variable, and the others read it.
KERNEL = """
#include <c10/util/Half.h>

static float factor = 1;
namespace { template <class T> __global__ void scale(T* values, float by) { values[threadIdx.x] *= by; } }
static __global__ void clear(float* values) { values[threadIdx.x] = 0; }
template <class T> void set_factor(T to) { factor = to; }
template <class T> float run(T* values) {
  if (values) { scale<T><<<1, 32>>>(values, factor); clear<<<1, 1>>>(nullptr); }
  return factor;
}
template void set_factor<float>(float);
template float run<float>(float*);
template float run<c10::Half>(c10::Half*);
float gain() { set_factor(3.0f); return run<float>(nullptr); }
"""
USE = """
import torch, choosy
print(choosy.step_up(torch.ones(1, dtype=torch.bfloat16)).item(), choosy.size(), ascii(choosy.unit()), choosy.gain())
"""


@pytest.mark.long
def test_lean_and_plain_builds_call_the_same_functions(user):
    user.env = user.new_env("torch-env", torch=True)
    files = {"setup.py": SETUP, "bindings.cpp": BINDINGS, "size.cpp": SIZE, "kernel.cu": KERNEL}
    for name, text in files.items():
        user.write(f"choosy/{name}", text)
    user.write("choosy/unit.cpp", "").write_text(UNIT, "latin-1")

    def build(name, *options):
        folder = user.write(f"{name}/objects/empty", "").parents[1]
        user.site(f"stacks: {{name: recording, cxx: {calls.recording_compiler(folder)}}}")
        run = user.json("submit", user.folder / "choosy", *NO_GPU, *options)
        assert user.python(USE) == "1.0078125 5.0 '5 \\xb5m' 3.0"
        return {way.replace("+overlapped", "") for way in run["ways"]}, calls.recorded(folder)

    lean_ways, lean = build("lean")
    plain_ways, plain = build("plain", "--plain-compile")
    assert (lean_ways, plain_ways) == ({"lean"}, {"as-written"})
    assert list(lean) == list(plain) == ["bindings.o", "kernel.o", "size.o", "unit.o"]
    assert len(lean["bindings.o"].targets) > 1000
    for name in lean:
        assert calls.differences(lean[name], plain[name]) == []
