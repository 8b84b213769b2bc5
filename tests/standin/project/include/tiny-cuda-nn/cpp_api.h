#pragma once

namespace tcnn {

// Parameters are laid out as [level][table entry][feature], and outputs as [row][level][feature].
struct Grid {
    unsigned n_dims;
    unsigned n_levels;
    unsigned n_features;
    unsigned log2_table_size;
    float base_resolution;
    float per_level_scale;
};

void grid_forward(void* stream, Grid grid, unsigned n_rows, const float* input, const float* params, float* output);

// Adds to params_gradient.
void grid_backward(
    void* stream, Grid grid, unsigned n_rows, const float* input, const float* output_gradient, float* params_gradient
);

// What the CUDA code was compiled for.
int min_gpu_arch();
bool half_precision();

bool supports_virtual_memory(int device);
bool supports_jit_fusion();

}  // namespace tcnn
