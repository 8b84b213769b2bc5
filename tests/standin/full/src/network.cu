#include <tiny-cuda-nn/activation.h>
#include <tiny-cuda-nn/common.h>
#include <tiny-cuda-nn/model.h>

#include <fmt/format.h>
#include <nvrtc.h>
#include <pcg32/pcg32.h>

#include <cmath>
#include <stdexcept>

// With upstream's release of fmt, nvcc fails on its consteval checks.
#if __cplusplus >= 202002L
#error The CUDA files must stay at C++17.
#endif

namespace tcnn {

// Weights are laid out as [input][output].
struct Layer {
    unsigned n_rows, n_inputs, n_outputs;
    bool is_hidden;
};

__global__ void dense_forward(Layer layer, const float* input, const float* weights, float* output) {
    const unsigned row = blockIdx.x;
    for (unsigned o = threadIdx.x; o < layer.n_outputs; o += blockDim.x) {
        float sum = 0.0f;
        for (unsigned i = 0; i < layer.n_inputs; ++i) {
            sum += input[row * layer.n_inputs + i] * weights[i * layer.n_outputs + o];
        }
        output[row * layer.n_outputs + o] = layer.is_hidden ? relu(sum) : sum;
    }
}

__global__ void dense_backward(
    Layer layer, const float* input, const float* weights, const float* output, const float* output_gradient,
    float* input_gradient, float* weights_gradient
) {
    const unsigned row = blockIdx.x;
    for (unsigned i = threadIdx.x; i < layer.n_inputs; i += blockDim.x) {
        float sum = 0.0f;
        for (unsigned o = 0; o < layer.n_outputs; ++o) {
            const unsigned value = row * layer.n_outputs + o;
            if (layer.is_hidden && output[value] <= 0.0f) continue;
            sum += output_gradient[value] * weights[i * layer.n_outputs + o];
            atomicAdd(weights_gradient + i * layer.n_outputs + o, output_gradient[value] * input[row * layer.n_inputs + i]);
        }
        if (input_gradient) input_gradient[row * layer.n_inputs + i] = sum;
    }
}

static void check_launch() {
    const cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) throw std::runtime_error(fmt::format("kernel launch failed: {}", cudaGetErrorString(error)));
}

Model::Model(unsigned n_inputs, unsigned n_outputs, const json& encoding, const json& network) : m_n_inputs(n_inputs) {
    if (!encoding.is_null()) {
        const std::string type = encoding.value("otype", "");
        if (type != "HashGrid") throw std::runtime_error(fmt::format("Invalid encoding type: {}", type));
        m_grid = {
            n_inputs,
            encoding.value("n_levels", 16u),
            encoding.value("n_features_per_level", 2u),
            encoding.value("log2_hashmap_size", 19u),
            encoding.value("base_resolution", 16.0f),
            encoding.value("per_level_scale", 2.0f),
        };
        m_widths.push_back(m_grid.n_levels * m_grid.n_features);
        m_hyperparams["encoding"] = encoding;
    }
    if (!network.is_null()) {
        const unsigned n_neurons = network.value("n_neurons", 128u);
        const bool is_fused = network.value("otype", "") == "FullyFusedMLP" && TCNN_MIN_GPU_ARCH > 70;
        if (is_fused && n_neurons != 16 && n_neurons != 32 && n_neurons != 64 && n_neurons != 128) {
            throw std::runtime_error(
                fmt::format("FullyFusedMLP only supports 16, 32, 64, and 128 neurons, but got {}.", n_neurons)
            );
        }
        if (network.value("activation", "ReLU") != "ReLU" || network.value("output_activation", "None") != "None") {
            throw std::runtime_error("The stand-in has ReLU in its hidden layers, and no other activation.");
        }
        m_widths.insert(m_widths.end(), network.value("n_hidden_layers", 5u), n_neurons);
        m_widths.push_back(n_outputs);
        m_hyperparams["network"] = network;
    }
}

size_t Model::n_stage_params(size_t stage) const {
    return is_grid(stage) ? (size_t)m_widths[0] << m_grid.log2_table_size : n_stage_inputs(stage) * m_widths[stage];
}

size_t Model::n_activations() const {
    size_t count = 0;
    for (unsigned width : m_widths) count += width;
    return count;
}

size_t Model::n_params() const {
    size_t count = 0;
    for (size_t stage = 0; stage < m_widths.size(); ++stage) count += n_stage_params(stage);
    return count;
}

std::vector<float> Model::initial_params(unsigned long long seed) const {
    std::vector<float> params;
    for (size_t stage = 0; stage < m_widths.size(); ++stage) {
        const float limit = is_grid(stage) ? 1e-4f : std::sqrt(6.0f / (n_stage_inputs(stage) + m_widths[stage]));
        for (size_t i = 0; i < n_stage_params(stage); ++i) params.push_back((2 * next_float(seed) - 1) * limit);
    }
    return params;
}

void Model::forward(void* stream, unsigned n_rows, const float* input, const float* params, float* activations) const {
    for (size_t stage = 0; stage < m_widths.size(); ++stage) {
        if (is_grid(stage)) {
            grid_forward(stream, m_grid, n_rows, input, params, activations);
        } else {
            const Layer layer = {n_rows, n_stage_inputs(stage), m_widths[stage], stage + 1 < m_widths.size()};
            dense_forward<<<n_rows, 64, 0, (cudaStream_t)stream>>>(layer, input, params, activations);
            check_launch();
        }
        input = activations;
        params += n_stage_params(stage);
        activations += (size_t)n_rows * m_widths[stage];
    }
}

void Model::backward(
    void* stream, unsigned n_rows, const float* input, const float* params, const float* activations,
    float* gradients, float* params_gradient
) const {
    size_t first_param = n_params(), first_value = n_rows * n_activations();
    for (size_t stage = m_widths.size(); stage-- > 0;) {
        first_param -= n_stage_params(stage);
        first_value -= (size_t)n_rows * m_widths[stage];
        if (is_grid(stage)) {
            grid_backward(stream, m_grid, n_rows, input, gradients, params_gradient);
            continue;
        }
        const Layer layer = {n_rows, n_stage_inputs(stage), m_widths[stage], stage + 1 < m_widths.size()};
        const size_t first_input = first_value - (size_t)n_rows * layer.n_inputs;
        dense_backward<<<n_rows, 64, 0, (cudaStream_t)stream>>>(
            layer, stage ? activations + first_input : input, params + first_param, activations + first_value,
            gradients + first_value, stage ? gradients + first_input : nullptr, params_gradient + first_param
        );
        check_launch();
    }
}

std::string compile_to_ptx(const std::string& source, const std::string& include_dir) {
    const std::string include = fmt::format("-I{}", include_dir);
    const std::string architecture = fmt::format("--gpu-architecture=compute_{}", TCNN_MIN_GPU_ARCH);
    const char* options[] = {include.c_str(), architecture.c_str()};
    nvrtcProgram program;
    if (nvrtcCreateProgram(&program, source.c_str(), "jit.cu", 0, nullptr, nullptr) != NVRTC_SUCCESS) {
        throw std::runtime_error("nvrtcCreateProgram failed");
    }
    const bool compiled = nvrtcCompileProgram(program, 2, options) == NVRTC_SUCCESS;
    size_t size = 0;
    (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
    std::vector<char> text(size + 1);
    (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data());
    nvrtcDestroyProgram(&program);
    if (!compiled) throw std::runtime_error(fmt::format("NVRTC failed: {}", text.data()));
    return text.data();
}

}  // namespace tcnn
