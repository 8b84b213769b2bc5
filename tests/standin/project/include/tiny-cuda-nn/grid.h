#pragma once

#include <cutlass/cutlass.h>
#include <tiny-cuda-nn/cpp_api.h>

namespace tcnn {

struct Corner {
    size_t first_param;
    float weight;
};

// One corner of the cell around `position`. Bit d of `corner` picks the upper side in dimension d.
CUTLASS_HOST_DEVICE Corner find_corner(Grid grid, const float* position, unsigned level, unsigned corner) {
    const float resolution = grid.base_resolution * powf(grid.per_level_scale, (float)level);
    unsigned hash = 0;
    float weight = 1.0f;
    for (unsigned d = 0; d < grid.n_dims; ++d) {
        const float scaled = position[d] * resolution;
        const float lower = floorf(scaled);
        const unsigned upper = (corner >> d) & 1u;
        weight *= upper ? scaled - lower : 1.0f - (scaled - lower);
        hash ^= ((unsigned)(int)lower + upper) * cutlass::hash_factor(d);
    }
    const size_t table_size = (size_t)1 << grid.log2_table_size;
    return {(level * table_size + (hash & (table_size - 1))) * grid.n_features, weight};
}

}  // namespace tcnn
