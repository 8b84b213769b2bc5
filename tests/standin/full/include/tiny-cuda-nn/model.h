#pragma once

#include <json/json.hpp>
#include <tiny-cuda-nn/cpp_api.h>

#include <string>
#include <vector>

namespace tcnn {

using json = nlohmann::json;

// A hash grid, dense layers, or one after the other. A config that is null leaves its part out.
// The activations of a batch are the outputs of each stage in turn, each as [row][value].
class Model {
public:
    Model(unsigned n_inputs, unsigned n_outputs, const json& encoding, const json& network);

    unsigned n_inputs() const { return m_n_inputs; }
    unsigned n_outputs() const { return m_widths.back(); }
    size_t n_activations() const;
    size_t n_params() const;
    const json& hyperparams() const { return m_hyperparams; }
    std::vector<float> initial_params(unsigned long long seed) const;

    void forward(void* stream, unsigned n_rows, const float* input, const float* params, float* activations) const;

    // `gradients` is laid out like the activations, and starts with its last stage set. Adds to params_gradient.
    void backward(
        void* stream, unsigned n_rows, const float* input, const float* params, const float* activations,
        float* gradients, float* params_gradient
    ) const;

private:
    bool is_grid(size_t stage) const { return stage == 0 && m_grid.n_levels > 0; }
    unsigned n_stage_inputs(size_t stage) const { return stage == 0 ? m_n_inputs : m_widths[stage - 1]; }
    size_t n_stage_params(size_t stage) const;

    unsigned m_n_inputs;
    Grid m_grid = {};
    std::vector<unsigned> m_widths;
    json m_hyperparams;
};

// Compiles CUDA source with NVRTC, which needs no GPU.
std::string compile_to_ptx(const std::string& source, const std::string& include_dir);

}  // namespace tcnn
