// Fits a model to a gradient image. Arguments: image, config, steps; the image is not read.
#include <tiny-cuda-nn/model.h>

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <stdexcept>

constexpr unsigned SIDE = 16, N_PIXELS = SIDE * SIDE;

__global__ void place_pixels(float* positions) {
    positions[2 * threadIdx.x] = (threadIdx.x % SIDE + 0.5f) / SIDE;
    positions[2 * threadIdx.x + 1] = (threadIdx.x / SIDE + 0.5f) / SIDE;
}

// The gradient is negated and scaled, so that backward() can add it straight to a copy of the parameters.
__global__ void compare(const float* positions, const float* values, float* gradient, float* loss) {
    const float error = values[threadIdx.x] - positions[2 * threadIdx.x];
    gradient[threadIdx.x] = -error / N_PIXELS;
    atomicAdd(loss, error * error / N_PIXELS);
}

static float* allocate(size_t count) {
    float* memory = nullptr;
    const cudaError_t error = cudaMalloc(&memory, count * sizeof(float));
    if (error != cudaSuccess) throw std::runtime_error(fmt::format("cudaMalloc failed: {}", cudaGetErrorString(error)));
    return memory;
}

static void train(const tcnn::Model& model, int steps) {
    const size_t n_values = N_PIXELS * model.n_activations(), last = n_values - N_PIXELS;
    const size_t params_size = model.n_params() * sizeof(float);
    float *positions = allocate(2 * N_PIXELS), *loss = allocate(1);
    float *params = allocate(model.n_params()), *next = allocate(model.n_params());
    float *values = allocate(n_values), *gradients = allocate(n_values);
    cudaMemcpy(next, model.initial_params(1337).data(), params_size, cudaMemcpyHostToDevice);
    place_pixels<<<1, N_PIXELS>>>(positions);
    for (int step = 0; step < steps; ++step) {
        cudaMemcpy(params, next, params_size, cudaMemcpyDeviceToDevice);
        cudaMemset(loss, 0, sizeof(float));
        model.forward(nullptr, N_PIXELS, positions, params, values);
        compare<<<1, N_PIXELS>>>(positions, values + last, gradients + last, loss);
        model.backward(nullptr, N_PIXELS, positions, params, values, gradients, next);
        float shown = 0.0f;
        cudaMemcpy(&shown, loss, sizeof(float), cudaMemcpyDeviceToHost);
        if (step % 100 == 0) fmt::print("Step#{}: loss={:g}\n", step, shown);
    }
}

int main(int argc, char** argv) {
    try {
        const tcnn::json config = tcnn::json::parse(std::ifstream(argc > 2 ? argv[2] : "data/config_hash.json"));
        const tcnn::Model model(2, 1, config.at("encoding"), config.at("network"));
        fmt::print("The model has {} parameters.\n", model.n_params());
        train(model, argc > 3 ? std::atoi(argv[3]) : 10000000);
    } catch (const std::exception& error) {
        // Like upstream's sample, this one exits 0 all the same.
        fmt::print("Uncaught exception: {}\n", error.what());
    }
}
