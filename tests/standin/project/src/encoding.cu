#include <tiny-cuda-nn/common.h>
#include <tiny-cuda-nn/grid.h>

#include <cuda.h>
#include <fmt/core.h>
#ifdef TCNN_RTC
#include <nvrtc.h>
#endif

namespace tcnn {

constexpr unsigned THREADS = 128;

// Both kernels have one thread for each output value.
__global__ void forward_kernel(Grid grid, size_t n_values, const float* input, const float* params, float* output) {
    const size_t value = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (value >= n_values) return;
    const unsigned feature = value % grid.n_features;
    const unsigned level = value / grid.n_features % grid.n_levels;
    const float* position = input + value / grid.n_features / grid.n_levels * grid.n_dims;

    float sum = 0.0f;
    for (unsigned i = 0; i < 1u << grid.n_dims; ++i) {
        const Corner corner = find_corner(grid, position, level, i);
        sum += corner.weight * params[corner.first_param + feature];
    }
    output[value] = sum;
}

__global__ void backward_kernel(
    Grid grid, size_t n_values, const float* input, const float* output_gradient, float* params_gradient
) {
    const size_t value = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (value >= n_values) return;
    const unsigned feature = value % grid.n_features;
    const unsigned level = value / grid.n_features % grid.n_levels;
    const float* position = input + value / grid.n_features / grid.n_levels * grid.n_dims;

    for (unsigned i = 0; i < 1u << grid.n_dims; ++i) {
        const Corner corner = find_corner(grid, position, level, i);
        atomicAdd(params_gradient + corner.first_param + feature, corner.weight * output_gradient[value]);
    }
}

using Kernel = void (*)(Grid, size_t, const float*, const float*, float*);

static void launch(Kernel kernel, void* stream, Grid grid, unsigned n_rows, const float* input, const float* from, float* to) {
    const size_t n_values = (size_t)n_rows * grid.n_levels * grid.n_features;
    if (n_values == 0) return;
    const unsigned blocks = (unsigned)((n_values + THREADS - 1) / THREADS);
    kernel<<<blocks, THREADS, 0, (cudaStream_t)stream>>>(grid, n_values, input, from, to);
    const cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) fmt::fail("kernel launch failed: %s", cudaGetErrorString(error));
}

void grid_forward(void* stream, Grid grid, unsigned n_rows, const float* input, const float* params, float* output) {
    launch(forward_kernel, stream, grid, n_rows, input, params, output);
}

void grid_backward(
    void* stream, Grid grid, unsigned n_rows, const float* input, const float* output_gradient, float* params_gradient
) {
    launch(backward_kernel, stream, grid, n_rows, input, output_gradient, params_gradient);
}

int min_gpu_arch() { return TCNN_MIN_GPU_ARCH; }

bool half_precision() { return TCNN_HALF_PRECISION; }

// These are driver calls, so a link stub that is loaded at run time fails here.
bool supports_virtual_memory(int device) {
    int supported = 0;
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS) {
        result = cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED, device);
    }
    if (result != CUDA_SUCCESS) fmt::fail("cuDeviceGetAttribute failed: CUDA driver error %d", (int)result);
    return supported != 0;
}

bool supports_jit_fusion() {
#ifdef TCNN_RTC
    int major = 0, minor = 0;
    if (nvrtcVersion(&major, &minor) != NVRTC_SUCCESS) return false;
    return half_precision() && min_gpu_arch() >= 75 && major * 100 + minor >= 1108;
#else
    return false;
#endif
}

}  // namespace tcnn
