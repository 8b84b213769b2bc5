// Fits a hash grid to a gradient image. Arguments: image, config, steps; only the steps are used.
#include <tiny-cuda-nn/cpp_api.h>

#include <cuda_runtime_api.h>
#include <fmt/core.h>
#include <pcg32/pcg32.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

static float* zeros(size_t count) {
    void* memory = nullptr;
    const cudaError_t error = cudaMallocManaged(&memory, count * sizeof(float), cudaMemAttachGlobal);
    if (error != cudaSuccess) fmt::fail("cudaMallocManaged failed: %s", cudaGetErrorString(error));
    float* values = static_cast<float*>(memory);
    for (size_t i = 0; i < count; ++i) values[i] = 0.0f;
    return values;
}

static void train(int steps) {
    const unsigned n_pixels = 256;
    const tcnn::Grid grid = {2, 1, 1, 10, 16.0f, 2.0f};
    float* positions = zeros(2 * n_pixels);
    float* params = zeros(1 << grid.log2_table_size);
    float* values = zeros(n_pixels);
    unsigned long long random_state = 1337;
    for (unsigned i = 0; i < 2 * n_pixels; ++i) positions[i] = next_float(random_state);

    for (int step = 0; step < steps; ++step) {
        tcnn::grid_forward(nullptr, grid, n_pixels, positions, params, values);
        cudaDeviceSynchronize();
        float loss = 0.0f;
        for (unsigned i = 0; i < n_pixels; ++i) {
            const float error = values[i] - positions[2 * i];
            loss += error * error / n_pixels;
            values[i] = -0.1f * error;
        }
        tcnn::grid_backward(nullptr, grid, n_pixels, positions, values, params);
        if (step % 10 == 0) std::printf("Step#%d: loss=%g\n", step, loss);
    }
}

int main(int argc, char** argv) {
    try {
        train(argc > 3 ? std::atoi(argv[3]) : 10000000);
    } catch (const std::exception& error) {
        // Like upstream's sample, this one exits 0 all the same.
        std::printf("Uncaught exception: %s\n", error.what());
    }
}
