// The only file that includes torch. It takes data pointers, as torch's tensor headers cost minutes to compile.
#include <Python.h>

#include <torch/version.h>

// What torch/all.h demands of the compiler, without the rest of that header.
#define TORCH_AT_LEAST(major, minor) (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major) * 100 + (minor))
#if TORCH_AT_LEAST(2, 14) && __cplusplus < 202002L
#error C++20 or later compatible compiler is required to use PyTorch.
#elif TORCH_AT_LEAST(2, 1) && __cplusplus < 201703L
#error C++17 or later compatible compiler is required to use PyTorch.
#endif

#include <c10/core/DeviceType.h>

// torch's CUDA context header includes these, so the real bindings need them too.
#include <cublas_v2.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include <tiny-cuda-nn/cpp_api.h>

#include <cstdio>
#include <exception>

namespace {

template <decltype(tcnn::grid_forward) pass>
PyObject* run_grid(PyObject*, PyObject* arguments) {
    tcnn::Grid grid;
    unsigned n_rows;
    unsigned long long stream, input, from, to;
    const bool parsed = PyArg_ParseTuple(
        arguments, "K(IIIIff)IKKK", &stream, &grid.n_dims, &grid.n_levels, &grid.n_features, &grid.log2_table_size,
        &grid.base_resolution, &grid.per_level_scale, &n_rows, &input, &from, &to
    );
    if (!parsed) return nullptr;
    try {
        pass((void*)stream, grid, n_rows, (const float*)input, (const float*)from, (float*)to);
    } catch (const std::exception& error) {
        return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
    }
    Py_RETURN_NONE;
}

PyObject* open_device(PyObject*, PyObject* arguments) {
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device)) return nullptr;
    try {
        if (!tcnn::supports_virtual_memory(device)) {
            std::fprintf(stderr, "GPUMemoryArena: GPU %d does not support virtual memory.\n", device);
        }
    } catch (const std::exception& error) {
        return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
    }
    // A real c10 symbol, whose name depends on torch's C++ ABI.
    return PyUnicode_FromFormat("%s:%d", c10::DeviceTypeName(c10::DeviceType::CUDA, true).c_str(), device);
}

PyObject* min_gpu_arch(PyObject*, PyObject*) { return PyLong_FromLong(tcnn::min_gpu_arch()); }

PyObject* half_precision(PyObject*, PyObject*) { return PyBool_FromLong(tcnn::half_precision()); }

PyObject* supports_jit_fusion(PyObject*, PyObject*) { return PyBool_FromLong(tcnn::supports_jit_fusion()); }

PyObject* has_networks(PyObject*, PyObject*) {
#ifdef TCNN_NO_NETWORKS
    Py_RETURN_FALSE;
#else
    Py_RETURN_TRUE;
#endif
}

PyMethodDef methods[] = {
    {"grid_forward", run_grid<tcnn::grid_forward>, METH_VARARGS, nullptr},
    {"grid_backward", run_grid<tcnn::grid_backward>, METH_VARARGS, nullptr},
    {"open_device", open_device, METH_VARARGS, nullptr},
    {"min_gpu_arch", min_gpu_arch, METH_NOARGS, nullptr},
    {"half_precision", half_precision, METH_NOARGS, nullptr},
    {"supports_jit_fusion", supports_jit_fusion, METH_NOARGS, nullptr},
    {"has_networks", has_networks, METH_NOARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, 0, methods};

}  // namespace

#define PASTE(a, b) a##b
#define INIT_FUNCTION(name) PASTE(PyInit_, name)

PyMODINIT_FUNC INIT_FUNCTION(TORCH_EXTENSION_NAME)() { return PyModuleDef_Init(&definition); }
